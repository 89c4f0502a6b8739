//! The command line. A flag that a workload can set is optional, so that one given by the user wins.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ValueEnum, value_parser};
use leveret_protocol::{FieldTable, FieldValue};

use super::body::MIN_BODY_LEN;

const MAX_SIZE: i64 = 512 << 20;
/// Of publishers, of consumers and of queues.
const MAX_CLIENTS: i64 = 2_000;
/// Routing keys have five digits to tell them apart.
const MAX_KEYS: i64 = 100_000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A named set of the flags below, which can still be overridden; see --list
    pub(super) workload: Option<String>,
    /// Show the workloads and their flags
    #[arg(long)]
    pub(super) list: bool,
    /// The broker's nodes, in order [default: guest on 127.0.0.1, ports 5672, 5673 and 5674]
    #[arg(long = "uri", value_name = "URI,...", value_delimiter = ',')]
    pub(super) uris: Vec<String>,
    /// For amqps:// URIs: the authorities to trust in place of the system's, as PEM
    #[arg(long, value_name = "FILE")]
    pub(super) cacert: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Show no progress
    #[arg(short, long)]
    pub(super) quiet: bool,
    /// Leave the queues and the exchange in place
    #[arg(long)]
    pub(super) keep: bool,
    /// Compare whole bodies, not just the first 128 bytes of each 4 KB
    #[arg(long)]
    pub(super) check_every_byte: bool,
    /// Give up when nothing has happened for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u32).range(2..))]
    pub(super) timeout: u32,
    #[command(flatten)]
    pub(super) load: Load,
}

/// Declares the flags once, for clap and for [`Load::or`].
macro_rules! load_flags {
    ($($(#[$attribute:meta])* $name:ident: $type:ty,)*) => {
        #[derive(Clone, Debug, Default, clap::Args)]
        #[command(next_help_heading = "Load")]
        pub struct Load {
            $($(#[$attribute])* pub $name: Option<$type>,)*
        }

        impl Load {
            pub fn or(self, fallback: Self) -> Self {
                Self { $($name: self.$name.or(fallback.$name),)* }
            }
        }
    };
}

load_flags! {
    /// Do this instead of keeping up a stream of messages
    #[arg(long)]
    chore: Chore,

    /// Where to declare, which makes that node the leader: a place in --uri, from 1, or a URI [default: 1]
    #[arg(long, value_name = "NODE")]
    declare_on: String,
    /// Where publishers connect [default: 1]
    #[arg(long, value_name = "NODE")]
    publish_on: String,
    /// Where consumers connect [default: 1]
    #[arg(long, value_name = "NODE")]
    consume_on: String,

    /// The size of a body [default: 100]
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(MIN_BODY_LEN as i64..=MAX_SIZE))]
    size: u32,
    /// The most bytes to pass in one write [default: 64000]
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(1..=16 << 20))]
    write_size: u32,
    /// Add a content type, a message id and three headers
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    headers: bool,
    /// Publish persistent messages
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    persistent: bool,
    /// Use confirms, with at most N unconfirmed for each publisher; 0 for none [default: 0]
    #[arg(long, value_name = "N")]
    confirm: u32,
    /// Consume without acknowledging; otherwise each message gets its own basic.ack
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    auto_ack: bool,
    /// Unacknowledged messages for each consumer; 0 for no limit [default: 1000]
    #[arg(long, value_name = "N")]
    prefetch: u16,
    /// Keep one more message of the first queue unacknowledged throughout, and then check that it is still there
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    straggler: bool,

    /// How many queues [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_CLIENTS))]
    queues: u32,
    /// How many publishers, each on its own connection [default: 1 for fanout and topic, else one for each queue]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_CLIENTS))]
    publishers: u32,
    /// How many consumers, each on its own connection; 0 leaves a backlog [default: one for each queue]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=MAX_CLIENTS))]
    consumers: u32,
    /// The kind of queue [default: classic]
    #[arg(long, value_name = "TYPE")]
    queue_type: QueueType,
    /// More arguments for each queue, such as x-message-ttl=60000,x-max-priority=5
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = arguments)]
    queue_arguments: FieldTable,
    /// What to publish through [default: default]
    #[arg(long, value_name = "TYPE")]
    exchange: Exchange,
    /// Bindings for each queue on a topic or headers exchange [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_KEYS))]
    bindings: u32,
    /// Different routing keys or headers on such an exchange, each matching one binding [default: one for each binding]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_KEYS))]
    keys: u32,

    /// Messages a second from all publishers together, evenly spaced; 0 for as fast as possible [default: 0]
    #[arg(long, value_name = "N")]
    rate: u32,
    /// How many messages all publishers together may be ahead of the consumers; 0 for no limit [default: 20000]
    #[arg(long, value_name = "N")]
    ahead: u32,
    /// Stop after N messages from all publishers together, or N operations of a chore
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: u64,
    /// Publish all --count messages first, and measure reading them back
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    prefill: bool,
    /// How long to run before measuring [default: 2, or 0 with --count]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    warm_up: Duration,
    /// How long to measure [default: 5, or to the end with --count]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    duration: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Chore {
    /// Open --count connections, each with an exclusive queue and a consumer, and keep them for --duration
    Hold,
    /// Open and close such connections, one at a time; with --exchange, each binds its queue
    Churn,
    /// Declare the queues, one at a time
    Declare,
    /// Publish and acknowledge messages without a body, in rounds of 1,000 on one connection
    Empty,
    /// The same with bodies, on 1,000 channels that each publish and consume
    Channels,
    /// Commit transactions of ten publishes and ten acknowledgements, one at a time
    Transactions,
    /// Fetch messages with basic.get, one at a time
    Get,
    /// Requeue the same 1,000 messages again and again, each with a basic.nack of its own
    Nacks,
    /// Send a request and its direct reply, one at a time
    Rpc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum QueueType {
    /// Durable, on one node
    Classic,
    /// Declared with x-queue-type=quorum
    Quorum,
    /// Named ha.* and declared with x-ha-policy=all; RabbitMQ 3 needs an ha-mode policy for those names
    Mirrored,
    /// Declared with x-queue-type=stream, and read from its first offset
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Exchange {
    /// Each publisher feeds one queue, by its name
    Default,
    /// Each publisher feeds one queue, through a binding
    Direct,
    /// Every queue gets every message
    Fanout,
    /// Every queue gets every message, through wildcard bindings
    Topic,
    /// Every queue gets every message, through bindings that each match two headers
    Headers,
}

impl Exchange {
    /// Whether --bindings and --keys apply.
    pub fn has_keys(self) -> bool {
        matches!(self, Self::Topic | Self::Headers)
    }
}

/// A value is an integer, `true`, `false` or text.
fn arguments(text: &str) -> Result<FieldTable, String> {
    let argument = |pair: &str| {
        let (name, value) = pair.split_once('=').ok_or_else(|| format!("expected NAME=VALUE, not {pair:?}"))?;
        let typed = value.parse().map(FieldValue::I64).or_else(|_| value.parse().map(FieldValue::Bool));
        Ok((name.to_owned(), typed.unwrap_or_else(|_| value.into())))
    };
    text.split(',').map(argument).collect()
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected seconds, from 0 to 1000000000")
}
