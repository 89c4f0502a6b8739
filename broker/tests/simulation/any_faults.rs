//! Faults of every kind, drawn from a seed.

use leveret_broker::engine::{Input, Token};
use leveret_broker::meta::{Change, QueueKind};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::cluster::Cluster;
use crate::world::{DISK, MILLI, NODES, SECOND};

fn one_fault(cluster: &mut Cluster) {
    let world = &mut cluster.world;
    let (node, other) = (*NODES.choose(&mut world.random).unwrap(), *NODES.choose(&mut world.random).unwrap());
    if world.engine(node).is_none() {
        tracing::info!(world.now, ?node, "start");
        return world.start(node);
    }
    let fault = world.random.random_range(0..21);
    tracing::info!(world.now, ?node, fault);
    match fault {
        0 | 1 => world.crash(node),
        2 => NODES.into_iter().for_each(|node| world.crash(node)),
        3 => world.cut_off(node),
        4 | 5 => {
            world.heal();
            NODES.into_iter().for_each(|node| world.disk(node).set_capacity(DISK));
        }
        6 => world.reset_link(node, other, MILLI),
        7 => {
            let duration = world.random.random_range(MILLI..2 * SECOND);
            world.freeze(node, duration);
        }
        8 => world.input(node, Input::Stop),
        9 => world.disk(node).set_capacity(0),
        10 | 11 => {
            let nodes: Vec<_> = NODES.into_iter().filter(|_| world.random.random_ratio(2, 3)).collect();
            world.input(node, Input::Change { token: Token(0), change: Cluster::mirror_on(&nodes), is_patient: false });
        }
        12 => world.cut(node, other),
        13 => {
            let duration = world.random.random_range(MILLI..4 * SECOND);
            world.hang_disk(node, duration);
        }
        16 => {
            let is_on = world.random.random();
            world.input(node, Input::Drain(is_on));
        }
        17 => world.input(node, Input::Rebalance),
        18 => {
            let change = Change::Evacuate { node: NODES[0] };
            world.input(node, Input::Change { token: Token(0), change, is_patient: false });
        }
        // One copy stays whole.
        14 | 15 if node != NODES[2] && cluster.queues.iter().all(|clients| clients.is_replicated) => {
            world.flip_bit(node)
        }
        _ => cluster.queues.iter_mut().for_each(|clients| (clients.consume, clients.hoard) = world.random.random()),
    }
}

fn any_faults(seed: u64) -> u64 {
    let mut cluster = Cluster::new(seed, [200, 2 * MILLI, 20 * MILLI][seed as usize % 3]);
    if seed % 5 == 4 {
        cluster.world.link_delay = 20 * MILLI;
    }
    if seed.is_multiple_of(2) {
        cluster.declare(NODES[0], "quorum", QueueKind::Quorum);
        cluster.declare(NODES[1], "ha.sometimes", QueueKind::Classic);
        cluster.declare(NODES[2], "local", QueueKind::Classic);
    } else {
        let kind = *[QueueKind::Classic, QueueKind::Quorum].choose(&mut cluster.world.random).unwrap();
        let overflow = ["drop-head", "reject-publish", "reject-publish-dlx"].choose(&mut cluster.world.random).unwrap();
        cluster.declare_eventful("ha.eventful", kind, overflow);
    }
    for _ in 0..25 {
        one_fault(&mut cluster);
        let most = *[5 * MILLI, 50 * MILLI, 600 * MILLI].choose(&mut cluster.world.random).unwrap();
        let duration = cluster.world.random.random_range(1..most);
        cluster.run_for(duration);
    }
    // Lets stops finish and frozen nodes wake.
    cluster.queues.iter_mut().for_each(|clients| clients.publish = false);
    cluster.revive_all();
    cluster.run_for(4 * SECOND);
    cluster.finish()
}

#[test]
fn any_faults_lose_nothing() {
    tracing_subscriber::fmt().with_test_writer().without_time().with_ansi(false).try_init().ok();
    let seeds = std::env::var("LEVERET_SEEDS").unwrap_or("0..12".into());
    let (first, end) = seeds.split_once("..").expect("LEVERET_SEEDS is a range, such as 0..1000");
    let failed: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap())
        .filter(|&seed| std::panic::catch_unwind(|| any_faults(seed)).inspect_err(|_| println!("seed {seed}")).is_err())
        .collect();
    assert_eq!(failed, [0; 0], "these seeds fail");
}

#[test]
fn a_follower_whose_stale_entries_fill_its_journal_catches_up() {
    any_faults(891);
}

#[test]
fn any_faults_replay_identically() {
    assert_eq!([100, 101].map(any_faults), [100, 101].map(any_faults));
}
