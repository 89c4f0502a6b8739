//! Listing connections, channels and consumers, and closing connections.

use std::time::Duration;

use clap::{Args, Subcommand};
use hyper::Method;
use serde::Deserialize;
use serde_json::json;

use super::columns::{Columns, connection_name};
use super::{Context, Name};
use crate::client::{Call, Refusal};
use crate::failure::{Exit, Failure};

const CONNECTIONS: Columns = Columns {
    fields: &[
        "name",
        "node",
        "user",
        "vhost",
        "state",
        "host",
        "port",
        "peer_host",
        "peer_port",
        "channels",
        "protocol",
        "auth_mechanism",
        "timeout",
        "frame_max",
        "channel_max",
        "client_properties",
        "user_provided_name",
        "connected_at",
        "recv_oct",
        "send_oct",
        "ssl",
        "ssl_protocol",
        "ssl_cipher",
        "peer_cert_subject",
    ],
    renamed: &[("pid", "name")],
    unmeasured: &[
        "recv_cnt",
        "send_cnt",
        "send_pend",
        "ssl_key_exchange",
        "ssl_hash",
        "peer_cert_issuer",
        "peer_cert_validity",
        "container_id",
    ],
};

const CHANNELS: Columns = Columns {
    fields: &[
        "name",
        "number",
        "node",
        "user",
        "vhost",
        "transactional",
        "confirm",
        "consumer_count",
        "messages_unacknowledged",
        "messages_unconfirmed",
        "prefetch_count",
        "global_prefetch_count",
    ],
    renamed: &[("pid", "name"), ("connection", "connection_details.name")],
    unmeasured: &["messages_uncommitted", "acks_uncommitted"],
};

const CONSUMERS: Columns = Columns {
    fields: &["consumer_tag", "ack_required", "prefetch_count", "active", "activity_status", "arguments"],
    renamed: &[("queue_name", "queue.name"), ("channel_pid", "channel_details.name")],
    unmeasured: &[],
};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// List the connections to all nodes
    ListConnections {
        /// Separated by spaces or commas
        #[arg(value_name = "COLUMN", value_parser = CONNECTIONS.parser(), value_delimiter = ',')]
        #[arg(default_value = "user,peer_host,peer_port,state")]
        columns: Vec<String>,
    },
    /// List the channels on all nodes
    ListChannels {
        /// Separated by spaces or commas
        #[arg(value_name = "COLUMN", value_parser = CHANNELS.parser(), value_delimiter = ',')]
        #[arg(default_value = "pid,user,consumer_count,messages_unacknowledged")]
        columns: Vec<String>,
    },
    /// List the consumers of a virtual host
    ListConsumers {
        /// Separated by spaces or commas
        #[arg(value_name = "COLUMN", value_parser = CONSUMERS.parser(), value_delimiter = ',')]
        #[arg(default_value = "queue_name,channel_pid,consumer_tag,ack_required,prefetch_count,active,arguments")]
        columns: Vec<String>,
    },
    /// Close a connection to any node
    CloseConnection {
        /// Its pid or name in list_connections
        connection: Name,
        /// What the client is told
        reason: String,
    },
    /// Close this node's connections to a virtual host
    CloseAllConnections(CloseAll),
    /// Close a user's connections to all nodes
    CloseAllUserConnections {
        user: Name,
        /// What the clients are told
        reason: String,
    },
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (vhost, output) = (context.vhost, context.output);
        match self {
            Self::ListConnections { columns } => {
                output.banner("Listing connections ...")?;
                CONNECTIONS.list(&mut context, &["connections"], &columns).await
            }
            Self::ListChannels { columns } => {
                output.banner("Listing channels ...")?;
                CHANNELS.list(&mut context, &["channels"], &columns).await
            }
            Self::ListConsumers { columns } => {
                output.banner(&format!("Listing consumers in vhost {vhost} ..."))?;
                CONSUMERS.list(&mut context, &["consumers", vhost], &columns).await
            }
            Self::CloseConnection { connection, reason } => {
                output.banner(&format!("Closing connection {connection}, reason: {reason}..."))?;
                let closed =
                    context.client.call(closing(&["connections", &connection_name(&connection)], &reason)).await;
                let text = "there is no such connection; `leveretctl list_connections pid` shows those that there are";
                closed.map(drop).map_err(Refusal::missing(Failure::new(Exit::Unavailable, text)))
            }
            Self::CloseAllConnections(which) => close_all(context, which).await,
            Self::CloseAllUserConnections { user, reason } => {
                output.banner(&format!("Closing connections of user {user}, reason: {reason}..."))?;
                context.client.call(closing(&["connections", "username", &user], &reason)).await?;
                context.warn_of_missing_nodes();
                Ok(())
            }
        }
    }
}

#[derive(Args)]
pub struct CloseAll {
    /// What the clients are told
    reason: String,
    /// To all virtual hosts
    #[arg(long)]
    global: bool,
    /// No more than this many, the oldest first; 0 means all
    #[arg(long, default_value_t = 0)]
    limit: usize,
    /// Pause after each, so that the clients do not all come back at once
    #[arg(long, default_value_t = 0, value_name = "MILLISECONDS")]
    per_connection_delay: u32,
}

fn closing(path: &[&str], reason: &str) -> Call {
    Call::new(Method::DELETE, path).header("x-reason", reason)
}

async fn close_all(Context { mut client, vhost, output, .. }: Context<'_>, which: CloseAll) -> Result<(), Failure> {
    let CloseAll { reason, global, limit, per_connection_delay } = which;
    let how_many = if limit == 0 { "all".to_owned() } else { limit.to_string() };
    let place =
        if global { format!("to node {} (across all vhosts)", client.node) } else { format!("in vhost {vhost}") };
    output.banner(&format!("Closing {how_many} connections {place}, reason: {reason}..."))?;

    let call = Call::new(Method::GET, &["connections"]).query("columns", "name,node,vhost,connected_at");
    let mut connections: Vec<Connection> = client.fetch(call).await?;
    connections.retain(|connection| connection.node == client.node && (global || connection.vhost == vhost));
    connections.sort_by_key(|connection| connection.connected_at);
    connections.truncate(if limit == 0 { usize::MAX } else { limit });

    let (progress, mut closed) = (output.progress("Closing", Some(connections.len() as u64)), 0);
    for Connection { name, .. } in progress.wrap_iter(connections.iter()) {
        match client.call(closing(&["connections", name], &reason)).await {
            Ok(_) => closed += 1,
            Err(Refusal::NotFound) => continue,
            Err(other) => return Err(other.into()),
        }
        if per_connection_delay > 0 {
            tokio::time::sleep(Duration::from_millis(per_connection_delay.into())).await;
        }
    }
    drop(progress);
    Ok(output.either(&json!({ "result": "ok", "closed": closed }), [format!("Closed {closed} connections")])?)
}

#[derive(Deserialize)]
struct Connection {
    name: String,
    node: String,
    vhost: String,
    connected_at: u64,
}
