//! What a run will do: the flags, the workload and the defaults merged, and checked against each other.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leveret_protocol::FieldTable;

use super::address::{Address, DEFAULT_PORT};
use super::args::{Args, Chore, Exchange, Load, QueueType};
use super::workloads;

pub struct Plan {
    pub chore: Option<Chore>,
    pub declare_on: Address,
    pub publish_on: Address,
    pub consume_on: Address,
    pub shape: Shape,
    pub queue_type: QueueType,
    pub queue_arguments: FieldTable,
    pub exchange: Exchange,
    pub bindings: u32,
    pub keys: u32,
    pub size: usize,
    pub headers: bool,
    pub persistent: bool,
    pub confirm_window: Option<u64>,
    pub auto_ack: bool,
    pub prefetch: u16,
    pub straggler: bool,
    pub rate: Option<u64>,
    /// Each publisher's share.
    pub ahead: Option<u64>,
    pub count: Option<u64>,
    pub prefill: bool,
    pub warm_up: Duration,
    pub duration: Option<Duration>,
    pub timeout: Duration,
    pub write_size: usize,
    pub check_every_byte: bool,
}

/// Who is connected to whom. Clients are dealt to the queues in turn.
#[derive(Clone, Copy)]
pub struct Shape {
    pub publishers: usize,
    pub queues: usize,
    pub consumers: usize,
    /// Every queue gets every publisher's messages.
    pub broadcast: bool,
}

impl Shape {
    pub fn queue_of(&self, client: usize) -> usize {
        client % self.queues
    }

    /// How many queues a message reaches.
    pub fn copies(&self) -> usize {
        if self.broadcast { self.queues } else { 1 }
    }

    fn new(load: &Load) -> Result<Self> {
        let broadcast = matches!(load.exchange, Some(Exchange::Fanout | Exchange::Topic | Exchange::Headers));
        let queues = load.queues.unwrap_or(1);
        let publishers = load.publishers.unwrap_or(if broadcast { 1 } else { queues });
        let consumers = load.consumers.unwrap_or(queues);
        ensure!(broadcast || publishers >= queues, "each queue needs a publisher: raise --publishers to {queues}");
        ensure!(consumers == 0 || consumers >= queues, "each queue needs a consumer: make --consumers {queues}, or 0");
        Ok(Self { publishers: publishers as usize, queues: queues as usize, consumers: consumers as usize, broadcast })
    }
}

impl Plan {
    pub fn new(args: &Args) -> Result<Self> {
        let preset = args.workload.as_deref().map(workloads::load).transpose()?;
        let load = args.load.clone().or(preset.unwrap_or_default());
        let shape = Shape::new(&load)?;
        let exchange = load.exchange.unwrap_or(Exchange::Default);
        let prefill = load.prefill.unwrap_or_default();
        let timed = load.count.is_none();
        let warm_up = load.warm_up.unwrap_or(Duration::from_secs(if timed { 2 } else { 0 }));
        ensure!(
            exchange.has_keys() || load.bindings.or(load.keys).is_none(),
            "--bindings and --keys need --exchange topic or headers"
        );
        ensure!(!prefill || !timed && shape.consumers > 0, "--prefill needs --count and a consumer");
        ensure!(!prefill || warm_up.is_zero(), "--prefill measures from the first delivery, and takes no --warm-up");
        ensure!(load.duration != Some(Duration::ZERO), "--duration must be more than 0");
        let straggler = load.straggler.unwrap_or_default();
        ensure!(!straggler || shape.consumers > 0 && load.chore.is_none(), "--straggler needs messages and a consumer");
        let is_bounded = load.count.is_some() && load.duration.is_some();
        ensure!(load.chore != Some(Chore::Hold) || is_bounded, "--chore hold needs --count and --duration");
        if load.queue_type == Some(QueueType::Stream) {
            ensure!(shape.consumers <= shape.queues, "each consumer of a stream gets all its messages: give it one");
            let has_credit = load.auto_ack != Some(true) && load.prefetch != Some(0);
            ensure!(has_credit, "a stream's consumer must acknowledge, and needs a --prefetch");
            ensure!(!straggler, "--straggler needs a queue: a stream keeps every message anyway");
        }

        let nonzero = |number: Option<u32>| number.filter(|&number| number > 0).map(u64::from);
        let consumers_keep_up = shape.consumers > 0 && !prefill;
        let ahead = nonzero(load.ahead.or(Some(20_000))).filter(|_| consumers_keep_up);
        let bindings = load.bindings.unwrap_or(1);
        let keys = load.keys.unwrap_or(bindings);
        ensure!(
            exchange != Exchange::Headers || keys <= bindings,
            "on a headers exchange each of --keys needs a binding"
        );
        Ok(Self {
            chore: load.chore,
            declare_on: node(args, load.declare_on.as_deref()).context("--declare-on")?,
            publish_on: node(args, load.publish_on.as_deref()).context("--publish-on")?,
            consume_on: node(args, load.consume_on.as_deref()).context("--consume-on")?,
            shape,
            queue_type: load.queue_type.unwrap_or(QueueType::Classic),
            queue_arguments: load.queue_arguments.unwrap_or_default(),
            exchange,
            bindings,
            keys,
            size: load.size.unwrap_or(100) as usize,
            headers: load.headers.unwrap_or_default(),
            persistent: load.persistent.unwrap_or_default(),
            confirm_window: nonzero(load.confirm),
            auto_ack: load.auto_ack.unwrap_or_default(),
            prefetch: load.prefetch.unwrap_or(1_000),
            straggler,
            rate: nonzero(load.rate),
            ahead: ahead.map(|ahead| (ahead / shape.publishers as u64).max(1)),
            count: load.count,
            prefill,
            warm_up,
            duration: load.duration.or(timed.then_some(Duration::from_secs(5))),
            timeout: Duration::from_secs(args.timeout.into()),
            write_size: load.write_size.unwrap_or(64_000) as usize,
            check_every_byte: args.check_every_byte,
        })
    }

    #[cfg(test)]
    pub fn parse(flags: &str) -> Result<Self> {
        use clap::{Args as _, FromArgMatches};
        let command = Args::augment_args(clap::Command::new("perf").no_binary_name(true));
        Self::new(&Args::from_arg_matches(&command.try_get_matches_from(flags.split_whitespace())?)?)
    }
}

/// Without URIs, the nodes are those of `leveret --nodes 3`.
fn node(Args { uris, cacert, .. }: &Args, choice: Option<&str>) -> Result<Address> {
    let choice = choice.unwrap_or("1");
    let Ok(number) = choice.parse::<usize>() else { return Address::parse(choice, cacert.as_deref()) };
    let local = [0, 1, 2].map(|offset| format!("amqp://127.0.0.1:{}", DEFAULT_PORT + offset));
    let uris = if uris.is_empty() { &local[..] } else { uris };
    let uri = number.checked_sub(1).and_then(|index| uris.get(index));
    Address::parse(
        uri.with_context(|| format!("there is no node {number}, as --uri names {}", uris.len()))?,
        cacert.as_deref(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_override_the_workload() {
        let plan = Plan::parse("durable --size 64 --persistent=false --confirm 0").unwrap();
        assert_eq!((plan.size, plan.persistent, plan.confirm_window, plan.headers), (64, false, None, true));
    }

    #[test]
    fn queue_arguments_get_their_types() {
        let plan = Plan::parse("--queue-arguments a=5,b=true,c=text,d=").unwrap();
        assert_eq!(
            plan.queue_arguments,
            FieldTable::new().with("a", 5_i64).with("b", true).with("c", "text").with("d", "")
        );
    }

    #[test]
    fn publishers_share_the_lead_and_have_no_limit_without_live_consumers() {
        let ahead = |workload| Plan::parse(workload).unwrap().ahead;
        assert_eq!(["transient", "many-queues", "backlog", "drain"].map(ahead), [Some(20_000), Some(400), None, None]);
    }

    #[test]
    fn nodes_are_chosen_by_place_or_by_uri() {
        let plan = Plan::parse("failover --uri amqp://a,amqp://b --consume-on amqp://c").unwrap();
        assert_eq!([plan.declare_on.host, plan.publish_on.host, plan.consume_on.host], ["a", "b", "c"]);
    }

    #[test]
    fn contradictions_are_named() {
        for (flags, expected) in [
            ("mirrored --uri amqp://a", "--consume-on: there is no node 2, as --uri names 1"),
            ("--queues 3 --consumers 2", "each queue needs a consumer"),
            ("--queues 3 --publishers 2", "each queue needs a publisher"),
            ("--keys 5", "need --exchange topic"),
            ("--prefill", "needs --count"),
            ("backlog --straggler", "needs messages and a consumer"),
            ("--chore hold --count 5", "needs --count and --duration"),
            ("--queue-arguments x-max-length", "expected NAME=VALUE"),
            ("stream --consumers 2", "gets all its messages"),
            ("stream --auto-ack", "must acknowledge"),
            ("stream --straggler", "needs a queue"),
            ("--duration nan", "expected seconds"),
            ("nonesuch", "no workload \"nonesuch\""),
        ] {
            let error = format!("{:#}", Plan::parse(flags).err().unwrap());
            assert!(error.contains(expected), "{flags}: {error}");
        }
    }
}
