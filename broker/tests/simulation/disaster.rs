//! Losses beyond the promises: the only copy's journal, and the majority.

use leveret_broker::engine::Input;
use leveret_broker::meta::QueueKind;
use leveret_protocol::FieldTable;
use rand::RngExt;

use crate::any_faults::for_each_seed;
use crate::clients::Mode;
use crate::cluster::Cluster;
use crate::world::{MILLI, NODES, SECOND};

fn run_a_while(cluster: &mut Cluster, most: u64) {
    let duration = cluster.world.random.random_range(1..most);
    cluster.run_for(duration);
}

#[test]
fn a_flipped_bit_in_the_journal_costs_an_only_copy_one_record() {
    for_each_seed(8, |seed| {
        let mut cluster = Cluster::of(2 + seed as u32 % 2, seed, 2 * MILLI);
        cluster.client_nodes = NODES[..1].into();
        cluster.declare(NODES[1], "local", QueueKind::Classic);
        let alone = FieldTable::new().with("x-quorum-initial-group-size", 1);
        cluster.declare_with(NODES[1], "quorum", QueueKind::Quorum, false, alone);
        for _ in 0..3 {
            let random = &mut cluster.world.random;
            cluster.queues.iter_mut().for_each(|it| (it.consume, it.hoard) = random.random());
            run_a_while(&mut cluster, 600 * MILLI);
        }
        cluster
            .queues
            .iter_mut()
            .for_each(|it| (it.mode, it.is_replicated, it.hoard) = (Mode::Graveyard, false, false));
        cluster.world.damage_journal(NODES[1]);
        cluster.revive_all();
        cluster.set_clients(false, true);
        (0..2).for_each(|index| cluster.drain(index));
        // A base holds as many as were in memory, and the records before it may have been written over.
        let missing: Vec<_> = cluster.queues.iter().map(|clients| clients.missing_count()).collect();
        assert!(missing.contains(&0) && missing.iter().all(|count| *count < 300), "{missing:?} are missing");
        cluster.finish();
    });
}

#[test]
fn the_best_survivor_goes_on_when_the_majority_is_lost() {
    for_each_seed(6, |seed| {
        let mut cluster = Cluster::of(5, seed, 2 * MILLI);
        let members = cluster.members();
        let (survivors, lost) = members.split_at(1 + seed as usize % 2);
        cluster.client_nodes = survivors.into();
        cluster.change(members[0], Cluster::mirror_on(&members));
        cluster.declare(lost[0], "ha.orders", QueueKind::Classic);
        cluster.queues[0].is_replicated = true;
        cluster.declare(lost[1], "local", QueueKind::Classic);
        // Its messages are lost, so none may be left.
        cluster.queues[1].publish = false;
        run_a_while(&mut cluster, 300 * MILLI);

        // Of two survivors, the one that the operator turns to has missed a queue and its messages.
        survivors[1..].iter().for_each(|_| cluster.world.crash(survivors[0]));
        cluster.declare(lost[1], "ha.late", QueueKind::Classic);
        (cluster.queues[0].consume, cluster.queues[2].consume) = (false, false);
        run_a_while(&mut cluster, 600 * MILLI);
        cluster.queues.iter_mut().for_each(|clients| clients.publish = false);
        cluster.run_for(500 * MILLI);
        lost.iter().for_each(|&node| cluster.world.crash(node));
        cluster.world.members = survivors.into();

        for is_interrupted in [true, true, false] {
            for &node in survivors {
                if cluster.world.engine(node).is_none() {
                    cluster.world.start(node);
                }
            }
            cluster.run_for(50 * MILLI);
            cluster.world.input(survivors[0], Input::Recover(survivors.into()));
            let most = [5 * MILLI, 50 * MILLI, 4 * SECOND][cluster.world.random.random_range(0..3)];
            run_a_while(&mut cluster, most);
            let victim = survivors[cluster.world.random.random_range(0..survivors.len())];
            if is_interrupted {
                cluster.world.crash(victim);
            }
        }
        cluster.revive_all();
        assert_eq!(cluster.topology(survivors[0]).members().count(), survivors.len());

        lost.iter().for_each(|&node| cluster.world.start(node));
        cluster.wait("dismissals", |cluster| lost.iter().all(|&node| cluster.world.is_dismissed(node)));
        lost.iter().for_each(|&node| cluster.world.crash(node));
        cluster.finish();
    });
}
