//! Watching, restarting and deleting shovels. `set_parameter shovel` defines them.

use clap::Subcommand;
use hyper::Method;
use serde_json::Value;

use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::{Exit, Failure};

/// Each column, and its field in the API.
const COLUMNS: [(&str, &str); 14] = [
    ("name", "name"),
    ("type", "type"),
    ("state", "state"),
    ("source", "src_uri"),
    ("vhost", "vhost"),
    ("destination", "dest_uri"),
    ("last_changed", "timestamp"),
    ("termination_reason", "reason"),
    ("source_queue", "src_queue"),
    ("source_exchange", "src_exchange"),
    ("destination_queue", "dest_queue"),
    ("destination_exchange", "dest_exchange"),
    ("forwarded", "forwarded"),
    ("node", "node"),
];

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Show the state of the cluster's shovels
    ShovelStatus,
    /// Delete a shovel
    DeleteShovel { name: Name },
    /// Make a shovel connect afresh
    RestartShovel { name: Name },
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (vhost, output) = (context.vhost, context.output);
        let (name, action, step) = match &self {
            Self::ShovelStatus => {
                output.banner(&format!("Shovel status on node {}", context.client.node))?;
                let mut shovels: Vec<Value> = context.client.get(&["shovels"]).await?;
                context.warn_of_missing_nodes();
                for shovel in shovels.iter_mut().filter(|shovel| shovel["blocked_status"] == "blocked") {
                    shovel["state"] = "blocked".into();
                }
                let row =
                    |shovel: &Value| COLUMNS.map(|(_, field)| shovel.get(field).cloned().unwrap_or("".into())).into();
                return Ok(output.table(&COLUMNS.map(|(column, _)| column), shovels.iter().map(row).collect())?);
            }
            Self::DeleteShovel { name } => (name, "Deleting", None),
            Self::RestartShovel { name } => (name, "Restarting", Some("restart")),
        };
        output.banner(&format!("{action} shovel {name} in vhost {vhost} ..."))?;
        let path = Vec::from_iter(["shovels", "vhost", vhost, name].into_iter().chain(step));
        let text = format!("Shovel with the given name was not found in virtual host '{vhost}'; see shovel_status");
        let missing = Refusal::missing(Failure::new(Exit::Unavailable, text));
        context.client.send(Method::DELETE, &path, None).await.map(drop).map_err(missing)
    }
}
