//! One fault of a leader, and how long clients wait.

use leveret_broker::engine::Input;
use leveret_broker::meta::QueueKind;

use crate::mirrored;
use crate::world::{MILLI, Micros, NODES, SECOND, World};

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
fn elections_end_although_the_links_are_slower_than_the_gap_between_candidates() {
    for seed in 0..6 {
        let mut cluster = mirrored(seed);
        cluster.world.link_delay = 20 * MILLI;
        NODES.into_iter().for_each(|node| cluster.world.crash(node));
        cluster.finish();
    }
}

#[test]
fn a_candidate_that_cannot_win_does_not_keep_the_others_splitting_the_vote() {
    for seed in 0..4 {
        let mut cluster = mirrored(seed);
        cluster.world.crash(NODES[0]);
        cluster.run_for(300 * MILLI);
        cluster.world.link_delay = 20 * MILLI;
        NODES.into_iter().for_each(|node| cluster.world.crash(node));
        cluster.finish();
    }
}

#[test]
fn a_leader_that_stops_hands_over() {
    assert!(fail_over(1, |world| world.input(NODES[0], Input::Stop)).0 < 30 * MILLI);
}
