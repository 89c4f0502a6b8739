//! Retention, compaction, compression and groups under faults of every kind.

use std::collections::{BTreeMap, BTreeSet};

use leveret_broker::engine::api::QueryKind;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::QueueKind;
use leveret_broker::stream::{Codec, StreamStatus};
use leveret_protocol::FieldTable;

use crate::any_faults::{Kind, for_each_seed, many_faults};
use crate::cluster::Cluster;
use crate::stream_users::{Name, Users, is_tombstone, key_of};
use crate::world::{MILLI, NODES, SECOND};

const RETAINED_BYTES: u64 = 40_000;

impl Cluster {
    fn users(&mut self) -> &mut Users {
        self.stream.as_mut().unwrap()
    }

    fn stream_status(&mut self) -> StreamStatus {
        let (node, queue) = (self.members()[0], self.users().queue);
        *self.query(node, queue, QueryKind::Status).stream.unwrap()
    }

    fn whole_stream(&mut self, node: NodeId) -> BTreeMap<u64, Name> {
        self.stream.as_mut().unwrap().read_whole(node, &mut self.world);
        self.wait("the whole stream", |cluster| cluster.users().whole.is_read);
        std::mem::take(&mut self.users().whole.records)
    }
}

/// What must hold of any replica at any time at which nothing is being published.
fn check(log: &BTreeMap<u64, Name>, users: &Users, (compacts, deletes): (bool, bool)) {
    let present: BTreeSet<Name> = log.values().copied().collect();
    assert_eq!(present.len(), log.len(), "a record is there twice");
    let newest = |names: &BTreeSet<Name>| BTreeMap::from_iter(names.iter().map(|&name| (key_of(name), name)));
    let (newest_present, newest_confirmed) = (newest(&present), newest(&users.confirmed));
    for &name in users.confirmed.difference(&present) {
        // Retention only ever takes the oldest.
        if deletes && present.range((name.0, 0)..name).next().is_none() {
            continue;
        }
        assert!(compacts, "{name:?} is lost");
        let key = key_of(name);
        match newest_present.get(&key) {
            Some(&newer) => assert!(newer > name, "{key} has gone back from {name:?} to {newer:?}"),
            None if newest_confirmed[&key] == name => {
                let mut since = users.sent.range(name..(name.0, name.1 + 150));
                assert!(since.any(|&it| key_of(it) == key && is_tombstone(it)), "the value of {key} is lost");
            }
            None => {}
        }
    }
}

fn stream_under_faults(seed: u64) {
    let size = if seed % 7 == 6 { 5 } else { 3 };
    let mut cluster = Cluster::of(size, seed, [200, 2 * MILLI, 20 * MILLI, 2 * MILLI][seed as usize / 4 % 4]);
    let policy = ["compact", "delete", "compact", "compact,delete"][seed as usize % 4];
    let cleans @ (compacts, deletes) = (policy.contains("compact"), policy.contains("delete"));
    let arguments = FieldTable::new()
        .with("x-initial-cluster-size", 3)
        .with("x-max-length-bytes", RETAINED_BYTES as i64)
        .with("x-stream-cleanup-policy", policy)
        .with("x-stream-compression", Codec::ALL[seed as usize % 5].name())
        .with("x-stream-max-segment-size-bytes", 10_000)
        .with("x-stream-min-dirty-ratio", "0.1")
        .with("x-stream-max-compaction-lag-ms", 300)
        .with("x-stream-tombstone-retention-ms", 20);
    cluster.declare_with(NODES[0], "stream", QueueKind::Stream, false, arguments);
    cluster.stream = Some(Users::new(cluster.queues.remove(0).queue));
    cluster.run_for(300 * MILLI);
    let kind = if seed.is_multiple_of(3) && size == 3 { Kind::DamagedStream } else { Kind::Replicated };
    many_faults(&mut cluster, kind, size, false);

    // Lets stops finish and frozen nodes wake.
    cluster.users().publish = false;
    cluster.revive_all();
    cluster.run_for(4 * SECOND);
    cluster.revive_all();
    cluster.users().publish = true;
    let confirmed = cluster.users().confirmed.len();
    cluster.wait("confirms to return", |cluster| cluster.users().confirmed.len() > confirmed);
    cluster.users().publish = false;
    cluster.wait("the last confirms", |cluster| cluster.users().is_settled());
    let mut logs = Vec::new();
    cluster.wait("all replicas to be clean and equal", |cluster| {
        cluster.run_for(SECOND);
        logs = cluster.members().into_iter().map(|node| cluster.whole_stream(node)).collect();
        logs.iter().for_each(|log| check(log, cluster.users(), cleans));
        let keys: BTreeSet<_> = logs[0].values().filter(|&&name| !is_tombstone(name)).map(|&it| key_of(it)).collect();
        logs.iter().all(|log| *log == logs[0]) && (!compacts || keys.len() == logs[0].len())
    });

    cluster.wait("the group to reach the end", |cluster| {
        cluster.stream_status().positions.first().is_some_and(|it| it.lag == 0)
    });
    assert!(
        logs[0].keys().all(|offset| cluster.users().acked_by_group.contains(offset)),
        "the group has skipped records"
    );
    let status = cluster.stream_status();
    if !deletes {
        assert_eq!((status.first_offset, status.records), (0, logs[0].len() as u64));
    }
    if !compacts {
        assert!(logs[0].keys().copied().eq(status.first_offset..status.next_offset));
        assert!(status.stored_bytes < 2 * RETAINED_BYTES, "{status:?}");
        assert!(status.first_offset == 0 || status.raw_bytes > RETAINED_BYTES * 9 / 10, "{status:?}");
    }
    let (node, queue) = (cluster.members()[0], cluster.stream.take().unwrap().queue);
    cluster.query(node, queue, QueryKind::Delete { if_empty: false, if_unused: false });
    cluster.finish();
}

#[test]
fn streams_lose_nothing_and_bring_no_deleted_key_back() {
    for_each_seed(8, stream_under_faults);
}

#[test]
fn a_salvaged_copy_serves_no_reader() {
    stream_under_faults(76);
}
