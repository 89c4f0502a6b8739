//! The node's settings, from a file in the form of rabbitmq.conf, the environment and the flags.
//!
//! All three are written onto one [`Sheet`] of keys, from which each topic takes its own. What is left over has no
//! meaning here: it is listed, or stops the start if doing without it would be unsafe.

mod clients;
mod cluster;
mod entry;
mod files;
mod flows;
mod foreign;
mod logging;
mod login;
mod ports;
mod sheet;
mod syntax;
#[cfg(test)]
mod tests;
mod tls;
mod values;

use std::path::{Path, PathBuf};

use leveret_broker::node::{Setting, Settings};
use leveret_cluster::home::Home;
use leveret_flow::allow::Allowed;
use leveret_mgmt_api::Exposure;

pub use self::entry::Entry;
use self::ports::Ports;
use self::sheet::Sheet;
use crate::command::{self, Command, Mode};
use crate::log;

const DEFAULT_NAME: &str = "leveret";
/// What several nodes cannot share.
const NOT_IN_A_TRIAL: [&str; 8] = [
    "listeners.ssl.",
    "management.ssl.",
    "management.listener.ssl",
    "prometheus.tcp.port",
    "prometheus.ssl.",
    "cluster_formation.classic_config.",
    "cluster_formation.dns.",
    "pid_file",
];

pub struct Config {
    pub settings: Settings,
    pub exposure: Exposure,
    pub allowed: Allowed,
    pub log: log::Settings,
    pub pid_file: Option<PathBuf>,
    pub workers: Option<usize>,
    /// Whether the data folder was chosen, and is not the one that goes with the node's name.
    pub has_data_dir: bool,
    pub files: Vec<PathBuf>,
    pub effective: Vec<Setting>,
    /// For the log.
    pub remarks: Vec<String>,
}

impl Config {
    /// Reads the certificates too.
    pub fn read(command: Command) -> anyhow::Result<Self> {
        let mut sheet = Sheet::default();
        let files = command.config.map(|path| files::read(&path, &mut sheet)).transpose()?.unwrap_or_default();
        command.overrides.into_iter().try_for_each(|entry| sheet.put(entry))?;
        let idle = command::idle_variables();
        if !idle.is_empty() {
            sheet.remark(format!("these variables have no effect on Leveret: {}", idle.join(", ")));
        }
        Ok(Self { files, ..Self::from_sheet(sheet, Home::locate()?, command.mode)? })
    }

    fn from_sheet(mut sheet: Sheet, home: Home, mode: Mode) -> anyhow::Result<Self> {
        if let Mode::Trial(_) = mode {
            let is_unfit = |key: &str| key == "node" || NOT_IN_A_TRIAL.iter().any(|start| key.starts_with(start));
            let unfit = sheet.unread().find(|entry| is_unfit(&entry.key));
            entry::needs(unfit, false, "a node that is started on its own, without --nodes")?;
        }
        foreign::refuse_the_unsafe(&mut sheet)?;
        let node = sheet.get_or("node", DEFAULT_NAME, values::node)?;
        let chosen_dir = sheet.take("data_dir").map(|entry| entry.path()).transpose()?;
        let data_dir = chosen_dir.clone().unwrap_or_else(|| home.data_dir(&node));
        sheet.assume("data_dir", data_dir.display());
        let Ports { cluster_address, ports, verifies_clients } = ports::read(&mut sheet, mode)?;
        let log = logging::read(&mut sheet, &home, &node, mode)?;
        let house_rules = clients::house_rules(&mut sheet)?;
        let settings = Settings {
            advertise: sheet.get("advertise", values::host)?,
            http_headers: ports::http_headers(&mut sheet)?,
            admission: login::read(&mut sheet, verifies_clients)?,
            max_connections: clients::max_connections(&mut sheet)?,
            watermark: clients::watermark(&mut sheet)?,
            disk_free_limit: clients::disk_free_limit(&mut sheet)?,
            replace_after: sheet
                .get("replica_replacement_delay", values::number(1..=u64::from(u32::MAX)))?
                .map(std::time::Duration::from_secs),
            copy_rate: sheet.get("mirroring_sync_max_throughput", cluster::copy_rate)?,
            peers: cluster::peers(&mut sheet, &node)?,
            furnishing: cluster::furnishing(&mut sheet, &house_rules)?,
            house_rules,
            home,
            node,
            data_dir,
            cluster_address,
            ports,
        };
        let exposure = Exposure {
            login: sheet.get("prometheus.authentication.enabled", values::flag)?,
            per_object: sheet.get_or("prometheus.return_per_object_metrics", false, values::flag)?,
        };
        let workers = sheet.get("workers", values::number(1..=1024))?;
        let pid_file = sheet.take("pid_file").map(|entry| entry.path()).transpose()?;
        let mut private = sheet.take_private();
        private.extend(log.file.iter().map(|(path, ..)| path.clone()).chain(pid_file.clone()));
        if let Mode::TrialMember(_) = mode {
            // The other nodes' data is there too.
            private.extend(chosen_dir.as_deref().and_then(Path::parent).map(Path::to_owned));
        }
        let allowed = flows::allowed(&mut sheet, &settings, private)?;
        let (effective, remarks) = sheet.finish()?;
        let has_data_dir = chosen_dir.is_some();
        Ok(Self {
            settings,
            exposure,
            allowed,
            log,
            pid_file,
            workers,
            has_data_dir,
            files: Vec::new(),
            effective,
            remarks,
        })
    }
}
