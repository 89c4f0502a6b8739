//! Faults of every kind, drawn from a seed.

use std::sync::Mutex;
use std::thread;

use leveret_broker::engine::{Input, Token};
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Change, QueueKind};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::cluster::Cluster;
use crate::world::{DISK, MILLI, NODES, SECOND};

/// Which queues a run has, and so which damage they must survive.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A quorum queue, a local one, and one that is mirrored at times. Replicas and members come and go.
    Mixed,
    /// One with every feature. If it is a quorum queue, segments are damaged on all nodes but one.
    Eventful,
    /// All have two replicas or more, and one node loses its journal or its whole disk.
    Replicated,
    /// Its segments are damaged on all nodes but one.
    DamagedStream,
}

fn one_fault(cluster: &mut Cluster, kind: Kind, size: u32, jumps_clocks: bool) {
    let (members, world) = (cluster.members(), &mut cluster.world);
    let [node, other] = [(); 2].map(|()| *members.choose(&mut world.random).unwrap());
    // A delayed message waits as much longer as the clock of its first leader was ahead.
    let longest_jump = if kind == Kind::Eventful { 2 * SECOND } else { 7200 * SECOND };
    if jumps_clocks && world.random.random_ratio(1, 4) {
        world.jump_clock(node, longest_jump);
    }
    if world.engine(node).is_none() {
        tracing::info!(world.now, ?node, "start");
        return world.start(node);
    }
    let fault = world.random.random_range(0..22);
    tracing::info!(world.now, ?node, ?other, fault);
    let ask = |change| Input::Change { token: Token(0), change, is_patient: false };
    match fault {
        0 | 1 => world.crash(node),
        2 => members.into_iter().for_each(|node| world.crash(node)),
        3 => world.cut_off(node),
        4 | 5 => {
            world.heal();
            members.into_iter().for_each(|node| world.disk(node).set_capacity(DISK));
        }
        6 => world.reset_link(node, other, MILLI),
        7 => {
            let duration = world.random.random_range(MILLI..2 * SECOND);
            world.freeze(node, duration);
        }
        8 => world.input(node, Input::Stop),
        9 => world.disk(node).set_capacity(0),
        10 | 11 => {
            let machines = (1..=size).map(NodeId);
            let nodes: Vec<_> = machines.filter(|_| world.random.random_ratio(2, 3)).collect();
            if nodes.len() > 1 || kind != Kind::Replicated {
                world.input(node, ask(Cluster::mirror_on(&nodes)));
            }
        }
        12 => world.cut(node, other),
        13 => {
            let duration = world.random.random_range(MILLI..4 * SECOND);
            world.hang_disk(node, duration);
        }
        14 if kind == Kind::Replicated && !world.has_spoiled_any() => world.damage_journal(node),
        15 if kind == Kind::Replicated && !world.has_spoiled_any() => world.wipe(node),
        14 | 15
            if kind == Kind::Eventful && members.len() == 3 && node != NODES[2] && cluster.queues[0].is_replicated =>
        {
            world.flip_bit(node)
        }
        14 | 15 if kind == Kind::DamagedStream && node != NODES[2] => world.flip_bit(node),
        14 if kind == Kind::Mixed => match world.random.random() {
            true => world.add_machine(size),
            false => {
                let is_wanted: bool = world.random.random();
                // It may be left with one replica.
                cluster.queues[0].is_replicated &= is_wanted;
                world.input(
                    node,
                    ask(Change::SetReplicas { queues: vec![cluster.queues[0].queue], node: other, is_wanted }),
                );
            }
        },
        15 if kind == Kind::Mixed => {
            world.retires = true;
            world.input(node, ask(Change::RemoveMember { node: NODES[0], lost: None }));
        }
        16 => {
            let is_on = world.random.random();
            world.input(node, Input::Drain(is_on));
        }
        17 => world.input(node, Input::Rebalance),
        18 if matches!(kind, Kind::Mixed | Kind::Eventful) => {
            world.input(node, ask(Change::Evacuate { node: NODES[0] }))
        }
        19 => world.cut_one_way(node, other),
        _ => cluster.queues.iter_mut().for_each(|clients| (clients.consume, clients.hoard) = world.random.random()),
    }
}

pub fn many_faults(cluster: &mut Cluster, kind: Kind, size: u32, jumps_clocks: bool) {
    for _ in 0..25 {
        one_fault(cluster, kind, size, jumps_clocks);
        let most = *[5 * MILLI, 50 * MILLI, 600 * MILLI].choose(&mut cluster.world.random).unwrap();
        let duration = cluster.world.random.random_range(1..most);
        cluster.run_for(duration);
    }
}

fn any_faults(seed: u64) -> u64 {
    let size = if seed % 7 == 6 { 5 } else { 3 };
    let mut cluster = Cluster::of(size, seed, [200, 2 * MILLI, 20 * MILLI, 2 * MILLI][seed as usize % 4]);
    if seed % 5 == 4 {
        cluster.world.link_delay = 20 * MILLI;
    }
    let kind = [Kind::Mixed, Kind::Eventful, Kind::Replicated][seed as usize % 3];
    match kind {
        Kind::Mixed => {
            cluster.declare(NODES[0], "quorum", QueueKind::Quorum);
            cluster.declare(NODES[1], "ha.sometimes", QueueKind::Classic);
            cluster.declare(NODES[2], "local", QueueKind::Classic);
        }
        Kind::Eventful => {
            let random = &mut cluster.world.random;
            let kind = *[QueueKind::Classic, QueueKind::Quorum].choose(random).unwrap();
            let overflow = ["drop-head", "reject-publish", "reject-publish-dlx"].choose(random).unwrap();
            cluster.declare_eventful("ha.eventful", kind, overflow);
        }
        Kind::Replicated | Kind::DamagedStream => {
            cluster.change(NODES[0], Cluster::mirror_on(&NODES[..2]));
            cluster.declare(NODES[1], "ha.always", QueueKind::Classic);
            cluster.queues[0].is_replicated = true;
            cluster.declare(NODES[2], "quorum", QueueKind::Quorum);
        }
    }
    many_faults(&mut cluster, kind, size, seed % 11 < 3);
    // Lets stops finish and frozen nodes wake.
    cluster.queues.iter_mut().for_each(|clients| clients.publish = false);
    cluster.revive_all();
    cluster.run_for(4 * SECOND);
    cluster.finish()
}

/// Runs each of `LEVERET_SEEDS`, or else the first few, on all cores.
pub fn for_each_seed(usually: u64, run: fn(u64)) {
    let seeds = std::env::var("LEVERET_SEEDS").unwrap_or(format!("0..{usually}"));
    let (first, end) = seeds.split_once("..").expect("LEVERET_SEEDS is a range, such as 0..1000");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    if seeds.end - seeds.start == 1 {
        tracing_subscriber::fmt().with_test_writer().without_time().with_ansi(false).try_init().ok();
    }
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let work = || {
        while let Some(seed) = { seeds.lock().unwrap().next() } {
            let named = thread::Builder::new().name(format!("seed {seed}"));
            if named.spawn(move || run(seed)).unwrap().join().is_err() {
                failed.lock().unwrap().push(seed);
            }
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| drop(scope.spawn(work))));
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds fail");
}

#[test]
fn any_faults_lose_nothing() {
    for_each_seed(15, |seed| _ = any_faults(seed));
}

#[test]
fn a_handle_that_attaches_to_a_leader_as_it_resigns_finds_the_next() {
    any_faults(2680);
}

#[test]
fn any_faults_replay_identically() {
    assert_eq!([100, 101].map(any_faults), [100, 101].map(any_faults));
}
