//! What engines say to each other, and what a queue's log and snapshot carry.
//!
//! A peer has proved the cookie, so this stops at decoding. Whether Raft could believe the result is not asked.

#[allow(dead_code, reason = "only the parsers of these sources are used")]
#[path = "../../../cluster/src/raft/wire.rs"]
mod wire;

use leveret_broker::engine::Envelope;
use leveret_broker::id_set::{self, IdList, IdSet};
use leveret_broker::message::Run;
use leveret_broker::{QueueCommand, QueueMachine};
use leveret_cluster::raft::SavedGroup;

use crate::Target;
use crate::encoded::{read, read_packed, samples, tags};

pub const TARGET: Target = Target { name: "node", seeds, check, fixed_memory: 4 << 10 };

/// `None` for an input that is refused.
type Check = fn(&[u8]) -> Option<()>;

/// The first byte chooses among these.
const KINDS: [Check; 7] = [
    |input| read_packed::<Envelope>(input).map(|envelope| _ = envelope.awaited_queue()),
    raft_message,
    |input| read_packed::<SavedGroup>(input).map(drop),
    |input| read_packed::<QueueCommand>(input).map(drop),
    |input| read::<QueueMachine>(input).map(drop),
    id_list,
    |input| read::<Run>(input).map(|run| assert!(run.ids().start <= run.ids().end)),
];

fn check(input: &[u8]) -> bool {
    input.split_first().and_then(|(&kind, rest)| KINDS[usize::from(kind) % KINDS.len()](rest)).is_some()
}

fn raft_message(input: &[u8]) -> Option<()> {
    let message = read_packed::<wire::Message>(input)?.into_raft()?;
    assert!(message.entries.is_sorted_by(|a, b| a.index < b.index));
    assert_eq!(wire::Message::new(message.clone(), 0, false).unwrap().into_raft(), Some(message));
    Some(())
}

fn id_list(input: &[u8]) -> Option<()> {
    let list: IdList = read(input)?;
    let all: IdList = id_set::cut(list.ranges(), 0, u64::MAX).collect();
    assert_eq!(all.count(), list.count());

    let mut set: IdSet = read(input).unwrap();
    assert!(set.count() <= list.count());
    assert!(list.ranges().all(|ids| set.count_within(ids.clone()) == ids.end - ids.start));
    set.remove_all(&list);
    assert!(set.is_empty() && set.run_count() == 0);
    Some(())
}

fn seeds() -> Vec<Vec<u8>> {
    // After an envelope's tag come a queue and the tag of a note, and then a session and a request's or an answer's.
    let notes = tags(&[]).take(8).flat_map(|envelope| tags(&[envelope[0], 1]).take(16));
    let starts = notes.flat_map(|note| tags(&[&note[..], &[1]].concat()).take(16).chain([note]));
    let envelopes = samples::<Envelope>(starts);
    let ids: IdList = [1..5, 3..9, u64::MAX - 1..u64::MAX].into_iter().collect();
    let by_kind: [_; KINDS.len()] = [
        envelopes,
        samples::<wire::Message>(tags(&[]).take(10)),
        samples::<SavedGroup>(tags(&[]).take(1)),
        samples::<QueueCommand>(tags(&[])),
        samples::<QueueMachine>(tags(&[]).take(3)),
        vec![leveret_storage::encode(&ids).to_vec()],
        samples::<Run>(tags(&[]).take(1)),
    ];
    (0..).zip(by_kind).flat_map(|(kind, seeds)| seeds.into_iter().map(move |it| [vec![kind], it].concat())).collect()
}
