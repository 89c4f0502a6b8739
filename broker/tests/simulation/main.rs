//! Three or five nodes in one thread, under faults that one seed replays.
//!
//! `LEVERET_SEEDS=100..5000 cargo test --release -p leveret-broker --test simulation lose_nothing` runs more seeds.

mod any_faults;
mod clients;
mod cluster;
mod disaster;
mod ending;
mod failover;
mod repair;
mod stream_users;
mod streams;
mod world;

use leveret_broker::engine::api::QueryKind;
use leveret_broker::meta::QueueKind;
use leveret_storage::segment;

use crate::cluster::Cluster;
use crate::world::{BUDGET, MILLI, NODES, SECOND};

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
