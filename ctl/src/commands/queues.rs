//! Listing, declaring, purging and deleting queues.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Map, Value, json};

use super::columns::Columns;
use super::{Context, Name};
use crate::client::{Call, Refusal};
use crate::failure::{Exit, Failure};

const QUEUES: Columns = Columns {
    fields: &[
        "name",
        "type",
        "state",
        "durable",
        "auto_delete",
        "exclusive",
        "arguments",
        "policy",
        "operator_policy",
        "effective_policy_definition",
        "messages",
        "messages_ready",
        "messages_unacknowledged",
        "messages_delayed",
        "message_bytes",
        "consumers",
        "leader",
        "members",
        "online",
    ],
    renamed: &[
        ("pid", "node"),
        ("slave_pids", "slave_nodes"),
        ("mirror_pids", "slave_nodes"),
        ("synchronised_slave_pids", "synchronised_slave_nodes"),
        ("synchronised_mirror_pids", "synchronised_slave_nodes"),
    ],
    unmeasured: &[
        "memory",
        "owner_pid",
        "exclusive_consumer_pid",
        "exclusive_consumer_tag",
        "consumer_utilisation",
        "consumer_capacity",
        "head_message_timestamp",
        "disk_reads",
        "disk_writes",
        "messages_ram",
        "messages_ready_ram",
        "messages_unacknowledged_ram",
        "messages_persistent",
        "message_bytes_ready",
        "message_bytes_unacknowledged",
        "message_bytes_ram",
        "message_bytes_persistent",
    ],
};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// List the queues of a virtual host
    ListQueues(List),
    /// List the queues of a virtual host that do not answer
    ListUnresponsiveQueues {
        /// Separated by spaces or commas
        #[arg(value_name = "COLUMN", value_parser = QUEUES.parser(), value_delimiter = ',', default_value = "name")]
        columns: Vec<String>,
    },
    /// Make a durable queue, unless it is there already
    DeclareQueue {
        queue: Name,
        /// Otherwise the virtual host's default
        #[arg(long, value_parser = ["classic", "quorum", "stream"])]
        r#type: Option<String>,
        /// Such as '{"x-message-ttl": 60000}'
        #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Map<String, Value>>(text))]
        arguments: Option<Map<String, Value>>,
    },
    /// Remove the messages that are ready in a queue
    PurgeQueue { queue: Name },
    /// Delete a queue with its messages
    DeleteQueue(Delete),
}

impl Command {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (vhost, output) = (context.vhost, context.output);
        match self {
            Self::ListQueues(List { columns, filter }) => {
                output.banner(&format!("Timeout: {:.1} seconds ...", context.client.timeout().as_secs_f64()))?;
                output.banner(&format!("Listing queues for vhost {vhost} ..."))?;
                list(context, &columns, filter).await
            }
            Self::ListUnresponsiveQueues { columns } => {
                output.banner(&format!("Listing unresponsive queues for vhost {vhost} ..."))?;
                list(context, &columns, Filter { offline: true, ..Filter::default() }).await
            }
            Self::DeclareQueue { queue, r#type, arguments } => {
                output.banner(&format!("Declaring queue '{queue}' in vhost '{vhost}' ..."))?;
                let mut arguments = arguments.unwrap_or_default();
                arguments.extend(r#type.map(|kind| ("x-queue-type".to_owned(), kind.into())));
                let definition = json!({ "durable": true, "arguments": arguments });
                let declared = context.client.send(Method::PUT, &["queues", vhost, &queue], Some(definition)).await;
                declared.map(drop).map_err(Refusal::missing(Failure::no_vhost(vhost)))
            }
            Self::PurgeQueue { queue } => {
                output.banner(&format!("Purging queue '{queue}' in vhost '{vhost}' ..."))?;
                let purged = context.client.send(Method::DELETE, &["queues", vhost, &queue, "contents"], None).await;
                purged.map(drop).map_err(Refusal::missing(Failure::no_queue(&queue, vhost)))
            }
            Self::DeleteQueue(which) => delete(context, which).await,
        }
    }
}

#[derive(Args)]
pub struct List {
    /// Separated by spaces or commas
    #[arg(value_name = "COLUMN", value_parser = QUEUES.parser(), value_delimiter = ',')]
    #[arg(default_values = ["name", "messages"])]
    columns: Vec<String>,
    #[command(flatten)]
    filter: Filter,
}

#[derive(Args, Default)]
#[group(multiple = false)]
struct Filter {
    /// Only the queues that answer
    #[arg(long)]
    online: bool,
    /// Only the queues that do not answer
    #[arg(long)]
    offline: bool,
    /// Only the queues that this node leads
    #[arg(long)]
    local: bool,
}

#[derive(Args)]
pub struct Delete {
    queue: Name,
    /// Only if it holds no messages
    #[arg(short = 'e', long)]
    if_empty: bool,
    /// Only if it has no consumers
    #[arg(short = 'u', long)]
    if_unused: bool,
}

async fn list(mut context: Context<'_>, columns: &[String], filter: Filter) -> Result<(), Failure> {
    let path = ["queues", context.vhost];
    let mut queues = QUEUES.fetch(&mut context, &path, columns, filter.fields()).await?;
    queues.retain(|queue| filter.admits(queue, &context.client.node));
    QUEUES.print(&context, columns, &queues)
}

impl Filter {
    fn fields(&self) -> &'static [&'static str] {
        if self.online || self.offline || self.local { &["state", "node"] } else { &[] }
    }

    fn admits(&self, queue: &Value, this_node: &str) -> bool {
        let is_hidden = if queue["state"] == "running" { self.offline } else { self.online };
        !is_hidden && (!self.local || queue["node"] == this_node)
    }
}

async fn delete(Context { mut client, vhost, output, .. }: Context<'_>, which: Delete) -> Result<(), Failure> {
    let Delete { queue, if_empty, if_unused } = which;
    let conditions = match (if_empty, if_unused) {
        (true, true) => "if queue is empty and if queue is unused ",
        (true, false) => "if queue is empty ",
        (false, true) => "if queue is unused ",
        (false, false) => "",
    };
    output.banner(&format!("Deleting queue '{queue}' on vhost '{vhost}' {conditions}..."))?;
    let call =
        Call::new(Method::DELETE, &["queues", vhost, &queue]).query("if-empty", if_empty).query("if-unused", if_unused);
    let no_queue = Failure::new(Exit::Usage, "No such queue was found");
    client.call(call).await.map_err(Refusal::missing(no_queue))?;
    let count = client.header("x-message-count").and_then(|count| count.parse::<u64>().ok());
    let with = count.map(|count| format!(" with {count} ready messages")).unwrap_or_default();
    Ok(output
        .either(&json!({ "result": "ok", "messages": count }), [format!("Queue was successfully deleted{with}")])?)
}
