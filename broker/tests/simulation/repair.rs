//! Damaged replicas, and members that leave or are lost.

use std::io::IoSlice;

use leveret_broker::engine::api::Reason;
use leveret_broker::engine::{Input, Token};
use leveret_broker::meta::{Change, QueueKind};
use leveret_storage::{Disk, segment};

use crate::cluster::Cluster;
use crate::mirrored;
use crate::world::{MILLI, NODES, SECOND};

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
fn a_sector_that_the_disk_cannot_read_is_damage_like_any_other() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.run_for(SECOND);
    let disk = cluster.world.disk(NODES[0]).clone();
    let number = segment::list(&disk).unwrap()[1];
    disk.wear_out(&segment::file_name(number), 5000).unwrap();
    cluster.queues[0].publish = false;
    cluster.wait("a new file", |_| !segment::list(&disk).unwrap().contains(&number));
    cluster.finish();
}

#[test]
fn no_voter_is_removed_while_the_rest_could_not_do_without_it() {
    let mut cluster = mirrored(1);
    cluster.queues[0].consume = false;
    cluster.world.hang_disk(NODES[2], 1500 * MILLI);
    cluster.client_nodes = NODES[1..2].into();
    cluster.run_for(SECOND);
    cluster.change(NODES[0], Change::Evacuate { node: NODES[0] });
    cluster.wait("two replicas", |cluster| {
        let status = cluster.status(NODES[1], 0);
        assert!(status.members.len() == 3 || status.synchronised.len() == 2, "{status:?}");
        status.members.len() == 2
    });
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
fn dead_letters_that_a_crash_repeats_are_flagged_although_the_queue_is_replicated_meanwhile() {
    for seed in 0..4 {
        let mut cluster = Cluster::new(seed, 200);
        cluster.declare_eventful("ha.eventful", QueueKind::Classic, "drop-head");
        cluster.queues[0].consume = false;
        cluster.run_for(300 * MILLI);
        cluster.world.hang_disk(NODES[1], 400 * MILLI);
        cluster.run_for(300 * MILLI);
        cluster.world.crash(NODES[1]);
        cluster.change(NODES[0], Cluster::mirror_on(&NODES));
        cluster.queues[0].consume = true;
        cluster.finish();
    }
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
