//! The named workloads, each written as the flags that it stands for.

use anyhow::{Context, Result};
use clap::Parser;

use super::args::Load;

/// The failover workloads keep their clients off node 1, which leads the queue, so that it can be killed or frozen.
const WORKLOADS: &[(&str, &str)] = &[
    ("transient", "--size 100 --auto-ack"),
    ("acked", "--size 1024 --headers"),
    ("durable", "--size 1024 --headers --persistent --confirm 1000"),
    ("one-confirm", "--queue-type quorum --size 1024 --persistent --confirm 1"),
    ("prefetch-one", "--size 1024 --prefetch 1"),
    ("large", "--size 1048576 --ahead 50"),
    ("fanout", "--size 100 --auto-ack --exchange topic --queues 20"),
    ("topic", "--size 100 --auto-ack --exchange topic --bindings 5000 --keys 65000"),
    ("many-queues", "--size 1024 --persistent --confirm 100 --queues 50"),
    ("latency", "--size 1024 --rate 10000"),
    ("replicated", "--queue-type quorum --size 1024 --headers --persistent --confirm 1000"),
    ("replicated-small", "--queue-type quorum --size 100 --persistent --confirm 5000 --prefetch 5000"),
    ("mirrored", "--queue-type mirrored --size 1024 --persistent --confirm 1000 --consume-on 2"),
    ("replicated-many", "--queue-type quorum --size 1024 --persistent --confirm 100 --queues 50 --consume-on 2"),
    ("replicated-one-confirm", "--queue-type quorum --size 1024 --persistent --confirm 1"),
    ("replicated-latency", "--queue-type quorum --size 1024 --persistent --confirm 1000 --rate 2000"),
    ("failover", FAILOVER),
    ("frozen-leader", FAILOVER),
    (
        "mirrored-failover",
        "--queue-type mirrored --size 1024 --persistent --confirm 1000 --publish-on 2 --consume-on 3",
    ),
    ("backlog", "--queue-type quorum --size 100 --persistent --confirm 5000 --count 2000000 --consumers 0"),
    ("drain", "--size 100 --persistent --confirm 5000 --count 2000000 --prefill"),
    ("connections", "--chore hold --count 5000 --duration 5"),
    ("churn", "--chore churn --exchange direct"),
    ("thousand-replicated", "--chore declare --queue-type quorum --queues 1000"),
    ("one-unacked", "--size 1024 --persistent --confirm 1000 --count 10485760 --straggler"),
    ("stream", "--queue-type stream --size 100 --persistent --confirm 5000 --prefetch 5000"),
    (
        "stream-replay",
        "--queue-type stream --size 100 --persistent --confirm 5000 --prefetch 5000 --count 1000000 --prefill",
    ),
    ("empty-bodies", "--chore empty"),
    ("medium", "--size 16384 --ahead 2000"),
    ("huge", "--size 100000000 --persistent --confirm 2 --ahead 2 --prefetch 2"),
    ("single-writes", "--size 100 --auto-ack --write-size 256"),
    ("many-publishers", "--size 1024 --persistent --confirm 20 --publishers 500"),
    ("many-consumers", "--size 1024 --prefetch 10 --consumers 1000"),
    ("many-channels", "--chore channels"),
    ("transactions", "--chore transactions --size 1024 --persistent"),
    ("basic-get", "--chore get"),
    ("headers", "--size 100 --auto-ack --exchange headers --bindings 5000 --ahead 2000"),
    ("nack-storm", "--chore nacks"),
    ("rpc", "--chore rpc"),
    ("stream-backlog", "--queue-type stream --size 100 --persistent --confirm 5000 --count 50000000 --consumers 0"),
];

const FAILOVER: &str =
    "--queue-type quorum --size 1024 --persistent --confirm 1000 --rate 5000 --publish-on 2 --consume-on 3";

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Preset {
    #[command(flatten)]
    load: Load,
}

pub fn load(name: &str) -> Result<Load> {
    let (_, flags) = WORKLOADS
        .iter()
        .find(|(known, _)| *known == name)
        .with_context(|| format!("there is no workload {name:?}: --list shows them"))?;
    Ok(Preset::try_parse_from(flags.split(' '))?.load)
}

pub fn list() -> String {
    let width = WORKLOADS.iter().map(|(name, _)| name.len()).max().unwrap_or_default();
    WORKLOADS.iter().map(|(name, flags)| format!("{name:width$}  {flags}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::perf::plan::Plan;

    #[test]
    fn every_workload_makes_a_plan() {
        for (name, _) in WORKLOADS {
            assert!(Plan::parse(name).is_ok(), "{name}");
        }
    }
}
