//! Three nodes in one thread, under faults that one seed replays.
//!
//! `LEVERET_SEEDS=100..5000 cargo test --release -p leveret-broker --test simulation any_faults` runs more seeds.

mod clients;
mod cluster;
mod world;

use std::io::IoSlice;

use leveret_broker::engine::api::{QueryKind, Reason};
use leveret_broker::engine::{Input, Token};
use leveret_broker::meta::{Change, QueueKind};
use leveret_storage::{Disk, segment};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::cluster::Cluster;
use crate::world::{BUDGET, DISK, MILLI, Micros, NODES, SECOND, World};

/// A mirrored queue that node 1 leads, with its clients on the other two.
fn mirrored(seed: u64) -> Cluster {
    let mut cluster = Cluster::new(seed, 2 * MILLI);
    cluster.change(NODES[0], Cluster::mirror_on(&NODES));
    cluster.client_nodes = NODES[1..].into();
    cluster.declare(NODES[0], "ha.orders", QueueKind::Classic);
    cluster.queues[0].is_replicated = true;
    cluster.run_for(300 * MILLI);
    assert_eq!(cluster.status(NODES[1], 0).leader, NODES[0]);
    cluster
}

/// Returns the longest pause in confirms, and the trace.
fn fail_over(seed: u64, fault: impl FnOnce(&mut World)) -> (Micros, u64) {
    let mut cluster = mirrored(seed);
    cluster.queues[0].longest_pause = 0;
    fault(&mut cluster.world);
    let failed_at = cluster.world.now;
    cluster.wait("confirms", |cluster| cluster.queues[0].last_confirm > failed_at + 100 * MILLI);
    assert_ne!(cluster.status(NODES[1], 0).leader, NODES[0]);
    (cluster.queues[0].longest_pause, cluster.finish())
}

#[test]
fn a_failover_loses_nothing_and_replays_identically() {
    let run = |seed| fail_over(seed, |world| world.crash(NODES[0]));
    let runs = [1, 2, 3].map(run);
    assert!(runs.iter().all(|&(pause, _)| pause < 60 * MILLI), "{runs:?}");
    assert_eq!(runs[0], run(1));
    assert_ne!(runs[0].1, runs[1].1);
}

#[test]
fn a_frozen_or_cut_off_leader_is_replaced_within_two_seconds() {
    assert!(fail_over(1, |world| world.freeze(NODES[0], 3 * SECOND)).0 < 2 * SECOND);
    assert!(fail_over(2, |world| world.cut_off(NODES[0])).0 < 2 * SECOND);
}

#[test]
fn the_lead_goes_to_the_node_that_reaches_both_sides_of_a_broken_link() {
    let mut cluster = mirrored(1);
    cluster.client_nodes = NODES[1..2].into();
    cluster.world.cut(NODES[0], NODES[1]);
    cluster.run_for(2 * SECOND);
    assert_eq!(cluster.status(NODES[1], 0).leader, NODES[2]);
    cluster.declare(NODES[1], "declared during the cut", QueueKind::Quorum);
    cluster.finish();
}

#[test]
fn a_leader_whose_disk_hangs_or_fills_steps_down() {
    let (pause, _) = fail_over(1, |world| world.hang_disk(NODES[0], 20 * SECOND));
    assert!(pause < 3 * SECOND);
    let mut cluster = mirrored(2);
    cluster.world.disk(NODES[0]).set_capacity(0);
    cluster.wait("another leader", |cluster| cluster.status(NODES[1], 0).leader != NODES[0]);
    cluster.finish();
}

#[test]
fn a_leader_that_stops_hands_over() {
    assert!(fail_over(1, |world| world.input(NODES[0], Input::Stop)).0 < 30 * MILLI);
}

#[test]
fn a_policy_replicates_a_backlog_in_place() {
    let mut cluster = Cluster::new(1, 2 * MILLI);
    cluster.client_nodes = NODES[1..].into();
    cluster.declare(NODES[0], "ha.orders", QueueKind::Classic);
    cluster.queues[0].consume = false;
    cluster.run_for(SECOND);
    assert!(segment::list(cluster.world.disk(NODES[0])).unwrap().len() > 3);
    cluster.change(NODES[1], Cluster::mirror_on(&NODES));
    cluster.queues[0].is_replicated = true;
    cluster.wait("three replicas", |cluster| cluster.status(NODES[1], 0).synchronised == NODES);

    // The copies alone must be enough.
    cluster.world.crash(NODES[0]);
    (cluster.queues[0].publish, cluster.queues[0].consume) = (false, true);
    cluster.wait("the backlog", |cluster| cluster.queues[0].is_settled());
    assert!(cluster.queues[0].confirmed_count() > 2000);
    cluster.finish();
}

#[test]
fn a_full_disk_blocks_publishers_until_it_is_drained() {
    let mut cluster = Cluster::new(1, 2 * MILLI);
    cluster.declare(NODES[0], "local", QueueKind::Classic);
    cluster.declare(NODES[0], "quorum", QueueKind::Quorum);
    cluster.queues.iter_mut().for_each(|clients| clients.consume = false);
    NODES.into_iter().for_each(|node| cluster.world.disk(node).set_capacity(18 * BUDGET.journal.file));
    cluster.wait("the alarm", |cluster| cluster.world.has_disk_alarm(NODES[1]));

    // Another program takes all that is freed, too.
    NODES.into_iter().for_each(|node| cluster.world.disk(node).set_capacity(0));
    cluster.queues.iter_mut().for_each(|clients| clients.consume = true);
    cluster.wait("empty queues", |cluster| (0..2).all(|index| cluster.status(NODES[0], index).ready == 0));
    cluster.wait("freed files", |cluster| segment::list(cluster.world.disk(NODES[0])).unwrap().is_empty());
    assert!(cluster.world.has_disk_alarm(NODES[1]));
    cluster.finish();
}

#[test]
fn a_deleted_queue_leaves_no_files_even_on_a_node_that_was_down() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.run_for(500 * MILLI);
    cluster.world.crash(NODES[2]);
    let queue = cluster.queues.remove(0).queue;
    assert!(cluster.query(NODES[1], queue, QueryKind::Delete { if_empty: false, if_unused: false }).ready > 500);
    cluster.finish();
}

#[test]
fn disk_does_not_grow_behind_unacknowledged_messages() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.run_for(2 * SECOND);
    let in_segments = |cluster: &Cluster| NODES.map(|node| cluster.world.segment_bytes(node));
    let before = in_segments(&cluster);
    let clients = &mut cluster.queues[0];
    (clients.publish, clients.consume, clients.hoard) = (false, true, true);
    cluster
        .wait("rewritten segments", |cluster| in_segments(cluster).iter().zip(before).all(|(now, was)| now * 10 < was));

    // The hoarded messages must then be read back from the new files.
    let held = cluster.status(NODES[1], 0).unacknowledged;
    assert!(held > 100);
    NODES.into_iter().for_each(|node| cluster.world.crash(node));
    cluster.queues[0].consume = false;
    cluster.revive_all();
    assert!(cluster.status(NODES[1], 0).ready >= held);
    cluster.finish();
}

#[test]
fn idle_groups_sleep_and_wake_for_a_failover() {
    let mut cluster = mirrored(1);
    (cluster.queues[0].publish, cluster.queues[0].consume) = (false, false);
    cluster.run_for(2 * SECOND);
    let sent = cluster.world.parcels_sent;
    cluster.run_for(30 * SECOND);
    assert_eq!(cluster.world.parcels_sent, sent);
    cluster.world.crash(NODES[0]);
    let failed_at = cluster.world.now;
    assert_ne!(cluster.status(NODES[1], 0).leader, NODES[0]);
    assert!(cluster.world.now - failed_at <= 60 * MILLI);
    cluster.finish();
}

#[test]
fn an_auto_delete_queue_outlives_a_failover_and_a_restart_but_not_its_consumers() {
    let mut cluster = Cluster::new(1, 2 * MILLI);
    cluster.change(NODES[0], Cluster::mirror_on(&NODES));
    cluster.client_nodes = NODES[2..].into();
    cluster.declare_with(NODES[0], "ha.replies", QueueKind::Classic, true, Default::default());
    let exists =
        |cluster: &Cluster| cluster.world.engine(NODES[2]).unwrap().topology().queue("/", "ha.replies").is_some();
    cluster.run_for(100 * MILLI);
    cluster.world.crash(NODES[0]);
    cluster.run_for(2 * SECOND);
    assert!(exists(&cluster));

    NODES.into_iter().for_each(|node| cluster.world.crash(node));
    cluster.queues[0].consume = false;
    cluster.revive_all();
    cluster.run_for(2 * SECOND);
    assert!(exists(&cluster));

    for consume in [true, false] {
        cluster.queues[0].consume = consume;
        cluster.run_for(100 * MILLI);
    }
    assert!(!exists(&cluster));
}

#[test]
fn a_damaged_segment_is_survived_by_a_replicated_queue() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.run_for(SECOND);
    let disk = cluster.world.disk(NODES[0]);
    let name = format!("segment-{}", segment::list(disk).unwrap()[1]);
    disk.open(&name).unwrap().write(500, &mut [IoSlice::new(b"damage")]).unwrap();
    (cluster.queues[0].publish, cluster.queues[0].consume) = (false, true);
    cluster.wait("the backlog", |cluster| cluster.queues[0].is_settled());
    assert!(cluster.world.disk(NODES[0]).open(&format!("damaged-{name}")).is_ok());
    cluster.finish();
}

#[test]
fn replicas_that_are_all_damaged_mend_each_other_before_anybody_reads() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.run_for(500 * MILLI);
    cluster.queues[0].publish = false;
    cluster.run_for(SECOND);
    let damaged = [0, 1, 2].map(|index| {
        let disk = cluster.world.disk(NODES[index]).clone();
        let number = segment::list(&disk).unwrap()[2 * index];
        disk.open(&format!("segment-{number}")).unwrap().truncate(700).unwrap();
        (disk, number)
    });
    cluster.wait("new files", |_| damaged.iter().all(|(disk, number)| !segment::list(disk).unwrap().contains(number)));

    // Now each copy is enough by itself.
    for node in [NODES[0], NODES[1]] {
        cluster.change(node, Change::Evacuate { node });
    }
    cluster.wait("one replica", |cluster| cluster.status(NODES[2], 0).members == NODES[2..]);
    cluster.queues[0].consume = true;
    cluster.wait("the backlog", |cluster| cluster.queues[0].is_settled());
}

#[test]
fn nodes_that_leave_pass_on_all_their_queues() {
    let mut cluster = Cluster::new(1, 2 * MILLI);
    cluster.client_nodes = NODES[2..].into();
    cluster.declare(NODES[0], "local", QueueKind::Classic);
    cluster.declare(NODES[0], "quorum", QueueKind::Quorum);
    cluster.queues.iter_mut().for_each(|clients| clients.consume = false);
    cluster.run_for(500 * MILLI);
    for node in [NODES[0], NODES[1]] {
        cluster.change(node, Change::Evacuate { node });
        cluster.wait("its queues to move", |it| it.world.engine(node).unwrap().topology().queues_on(node).count() == 0);
        cluster.world.input(
            node,
            Input::Change { token: Token(0), change: Change::RemoveMember { node, lost: None }, is_patient: false },
        );
        cluster.wait("its dismissal", |cluster| cluster.world.is_dismissed(node));
        cluster.world.crash(node);
    }

    // One that comes back is told again, and its full disk blocks nobody.
    cluster.world.disk(NODES[0]).set_capacity(0);
    cluster.world.start(NODES[0]);
    cluster.wait("another dismissal", |cluster| cluster.world.is_dismissed(NODES[0]));
    assert!(!cluster.world.has_disk_alarm(NODES[2]));
    cluster.change(NODES[2], Cluster::mirror_on(&NODES));
    cluster.queues.iter_mut().for_each(|clients| (clients.publish, clients.consume) = (false, true));
    cluster.wait("the backlogs", |cluster| cluster.queues.iter().all(|clients| clients.is_settled()));
    assert!(cluster.queues.iter().all(|clients| clients.confirmed_count() > 500));
}

#[test]
fn a_queue_with_two_replicas_goes_on_whole_once_the_dead_one_is_forgotten() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.change(NODES[0], Cluster::mirror_on(&NODES[..2]));
    cluster.wait("two replicas", |cluster| cluster.status(NODES[1], 0).members == NODES[..2]);
    cluster.run_for(100 * MILLI);
    cluster.world.crash(NODES[0]);
    cluster.change(NODES[2], Change::RemoveMember { node: NODES[0], lost: Some(Vec::new()) });
    (cluster.queues[0].publish, cluster.queues[0].consume) = (false, true);
    cluster.wait("the backlog", |cluster| cluster.queues[0].is_settled());
}

#[test]
fn a_damaged_only_copy_does_not_hold_up_its_replication() {
    let mut cluster = Cluster::new(1, 2 * MILLI);
    cluster.declare(NODES[0], "ha.orders", QueueKind::Classic);
    cluster.queues[0].consume = false;
    cluster.run_for(500 * MILLI);
    let disk = cluster.world.disk(NODES[0]);
    disk.open(&format!("segment-{}", segment::list(disk).unwrap()[1])).unwrap().truncate(700).unwrap();
    cluster.change(NODES[0], Cluster::mirror_on(&NODES));
    cluster.wait("three replicas", |cluster| cluster.status(NODES[1], 0).synchronised == NODES);
    assert!(cluster.status(NODES[1], 0).dropped[&Reason::Unreadable] > 0);
}

fn one_fault(cluster: &mut Cluster) {
    let world = &mut cluster.world;
    let (node, other) = (*NODES.choose(&mut world.random).unwrap(), *NODES.choose(&mut world.random).unwrap());
    if world.engine(node).is_none() {
        tracing::info!(world.now, ?node, "start");
        return world.start(node);
    }
    let fault = world.random.random_range(0..20);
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
        // One copy stays whole.
        14 | 15 if node != NODES[2] && cluster.queues.iter().all(|clients| clients.is_replicated) => {
            world.flip_bit(node)
        }
        _ => cluster.queues.iter_mut().for_each(|clients| (clients.consume, clients.hoard) = world.random.random()),
    }
}

fn any_faults(seed: u64) -> u64 {
    let mut cluster = Cluster::new(seed, [200, 2 * MILLI, 20 * MILLI][seed as usize % 3]);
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
