//! What a node says of itself.

use clap::Subcommand;
use serde_json::{Value, json};

use super::report::{Alarm, sections};
use super::{Context, cluster, listeners};
use crate::failure::Failure;
use crate::json::items;
use crate::output::as_text;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Show the node's process, files, alarms, memory, disk space, totals and listeners
    Status {
        /// Of the sizes in the text
        #[arg(long, default_value = "gb", ignore_case = true, value_parser = UNITS.map(|(name, _)| name))]
        unit: String,
    },
    /// Print the node's version
    ServerVersion,
    /// List the node's settings, and where each came from
    Environment,
    /// Print the path of the node's log file
    LogLocation,
}

const UNITS: [(&str, f64); 7] = [
    ("bytes", 1.0),
    ("kb", 1e3),
    ("mb", 1e6),
    ("gb", 1e9),
    ("kib", 1024.0),
    ("mib", 1_048_576.0),
    ("gib", 1_073_741_824.0),
];

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Status { unit } => status(context, &unit.to_lowercase()).await,
            Self::ServerVersion => server_version(context).await,
            Self::Environment => environment(context).await,
            Self::LogLocation => log_location(context).await,
        }
    }
}

async fn status(mut context: Context<'_>, unit: &str) -> Result<(), Failure> {
    let (name, client) = (context.client.node.clone(), &mut context.client);
    context.output.banner(&format!("Status of node {name} ..."))?;
    let (node, process): (Value, Value) =
        (client.get(&["nodes", &name]).await?, client.get(&["control", "process"]).await?);
    let mut alarms = cluster::Status::brief(client).await?.alarms;
    alarms.retain(|alarm| alarm.node == name);
    let listeners = listeners::fetch(client).await?;
    let (summary, totals): (Value, Value) = (client.get(&["node-summary"]).await?, client.get(&["node-totals"]).await?);
    // Under `rabbitmqctl`'s names.
    let report = json!({
        "pid": process["pid"],
        "uptime": node["uptime"].as_u64().map(|milliseconds| milliseconds / 1000),
        "product_name": summary["product_name"],
        "product_version": summary["product_version"],
        "rabbitmq_version": summary["rabbitmq_version"],
        "data_directory": process["data_dir"],
        "config_files": process["config_files"],
        "log_files": process["log_files"],
        "alarms": alarms,
        "memory": { "total": { "rss": node["mem_used"] } },
        "vm_memory_high_watermark_limit": node["mem_limit"],
        "file_descriptors": { "total_used": node["fd_used"], "total_limit": node["fd_total"] },
        "disk_free_limit": node["disk_free_limit"],
        "disk_free": node["disk_free"],
        "totals": totals,
        "listeners": listeners,
    });
    let (alarms, listeners) = (alarms.iter().map(Alarm::to_string), listeners.iter().map(ToString::to_string));
    Ok(context.output.either(&report, describe(&name, &report, alarms.collect(), listeners.collect(), unit))?)
}

fn describe(node: &str, report: &Value, alarms: Vec<String>, listeners: Vec<String>, unit: &str) -> Vec<String> {
    let at = |pointer| report.pointer(pointer).unwrap_or(&Value::Null);
    let plain = |label, pointer| format!("{label}: {}", as_text(at(pointer)));
    let size = |label, pointer| format!("{label}: {}", in_unit(at(pointer).as_f64().unwrap_or(f64::NAN), unit));
    let files = |pointer| items(at(pointer)).iter().map(|file| format!(" * {}", as_text(file))).collect();
    let runtime = vec![
        plain("OS PID", "/pid"),
        plain("Uptime (seconds)", "/uptime"),
        plain("Leveret version", "/product_version"),
        format!("Node name: {node}"),
    ];
    let memory = vec![
        size("Total memory used", "/memory/total/rss"),
        size("Memory high watermark", "/vm_memory_high_watermark_limit"),
    ];
    let descriptors =
        format!("Total: {}, limit: {}", at("/file_descriptors/total_used"), at("/file_descriptors/total_limit"));
    let disk = vec![size("Low free disk space watermark", "/disk_free_limit"), size("Free disk space", "/disk_free")];
    let totals = vec![
        plain("Connection count", "/totals/connection_count"),
        plain("Queue count", "/totals/queue_count"),
        plain("Virtual host count", "/totals/virtual_host_count"),
    ];
    sections([
        ("Runtime", runtime),
        ("Data directory", vec![plain("Node data directory", "/data_directory")]),
        ("Config files", files("/config_files")),
        ("Log file(s)", files("/log_files")),
        ("Alarms", alarms),
        ("Memory", memory),
        ("File Descriptors", vec![descriptors]),
        ("Free Disk Space", disk),
        ("Totals", totals),
        ("Listeners", listeners),
    ])
}

fn in_unit(bytes: f64, unit: &str) -> String {
    let scale = UNITS.iter().find(|(name, _)| *name == unit).map_or(1.0, |(_, scale)| *scale);
    format!("{} {unit}", (bytes / scale * 1e4).round() / 1e4)
}

async fn server_version(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Asking node {} for its Leveret version...", client.node))?;
    let version = &client.get::<Value>(&["node-summary"]).await?["product_version"];
    Ok(output.either(version, [as_text(version)])?)
}

async fn environment(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Application environment of node {} ...", client.node))?;
    let settings: Vec<Value> = client.get(&["control", "configuration"]).await?;
    Ok(output.fields(&["key", "value", "source"], &settings)?)
}

async fn log_location(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!("Log file location(s) on node {} ...", client.node))?;
    let process: Value = client.get(&["control", "process"]).await?;
    let files: Vec<_> = items(&process["log_files"]).iter().map(as_text).collect();
    if files.is_empty() {
        output.warn("the node has no log file: it logs to its standard error");
    }
    Ok(output.either(&json!({ "result": "ok", "paths": process["log_files"] }), files)?)
}
