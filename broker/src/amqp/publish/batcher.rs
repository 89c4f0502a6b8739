//! Gathering one wake-up's messages into as few batches as keep each queue's order.
//!
//! A batch belongs to one channel and goes to one set of queues, which share its bytes. Each queue has at most one batch
//! open per channel, and batches leave in the order in which they were opened: that is what keeps the order.

use bytes::Bytes;
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::amqp::limits::{BATCH_SIZE, LARGE, REQUEST_COST, UNANSWERED_PUBLISHES};
use crate::id_set::IdList;
use crate::ids::QueueId;
use crate::message::{Batch, Head, Message};
use crate::ops::Handling;

/// How much longer a message is as three frames than in its stored form.
const WIRE_EXCESS: usize = 31;
/// After this many messages in a row to the same queues, more are likely, and worth closing their own batches for.
const STREAK_TO_SHARE: u32 = 4;

pub type Queues = SmallVec<[QueueId; 2]>;

/// A channel, told apart from earlier ones with its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sender {
    pub channel: u16,
    pub serial: u64,
}

#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub message: Message<'a>,
    /// The message in its stored form, if it had to be assembled.
    pub stored: Option<&'a Bytes>,
    pub mandatory: bool,
    /// How much input follows it, as a guide to how large its batch will get.
    pub following: usize,
}

impl<'a> Incoming<'a> {
    pub fn with_head(&self, head: Head<'a>) -> Self {
        Self { message: Message { head, body: self.message.body }, stored: None, ..*self }
    }
}

pub struct Sealed {
    pub sender: Sender,
    pub queues: Queues,
    /// The confirm tags of its messages.
    pub tags: IdList,
    pub batch: Batch,
}

struct Draft {
    sender: Sender,
    queues: Queues,
    tags: IdList,
    persistent: bool,
    has_keys: bool,
    has_deadlines: bool,
    count: u32,
    bytes: Vec<u8>,
    /// A large message that is the whole batch, in place of `bytes`.
    assembled: Option<Bytes>,
}

#[derive(Default)]
pub struct Batcher {
    drafts: Vec<Draft>,
    /// Where in `drafts` each queue's open batch is.
    open: HashMap<(Sender, QueueId), usize>,
    /// The open batch that took the last message.
    current: Option<usize>,
    /// The last set of queues that overlapped other batches, and how often in a row.
    overlapping: (Queues, u32),
    /// What routing has added to the size of the input: requests, and copies of messages.
    overhead: usize,
}

/// A message with what was decided about it.
#[derive(Clone, Copy)]
struct Entry<'a> {
    sender: Sender,
    incoming: &'a Incoming<'a>,
    handling: Handling,
    tag: Option<u64>,
    len: usize,
}

impl Batcher {
    /// Returns the number of batches that the message went into.
    #[inline]
    pub fn add(
        &mut self,
        sender: Sender,
        queues: &[QueueId],
        incoming: &Incoming,
        handling: Handling,
        tag: Option<u64>,
    ) -> usize {
        if queues.is_empty() {
            return 0;
        }
        let len = incoming.message.stored_len();
        let entry = Entry { sender, incoming, handling, tag, len };
        if let Some(draft) = self.current.map(|index| &mut self.drafts[index])
            && draft.accepts(queues, &entry)
        {
            draft.append(&entry);
            return 1;
        }
        if queues.len() > 1 && self.is_cheaper_to_copy(queues, &entry) {
            queues.iter().for_each(|queue| self.add_to(&[*queue], &entry));
            self.overhead += len * queues.len();
            return queues.len();
        }
        self.add_to(queues, &entry);
        1
    }

    /// As [`Self::add`], where [`Handling::undelayed`] is not 0.
    #[cold]
    pub fn add_partly_delayed(
        &mut self,
        sender: Sender,
        queues: &[QueueId],
        incoming: &Incoming,
        handling: Handling,
        tag: Option<u64>,
    ) -> usize {
        let (undelayed, delayed) = queues.split_at(handling.undelayed as usize);
        let plain = incoming.with_head(Head { envelope: &[], ..incoming.message.head });
        self.add(sender, undelayed, &plain, handling, tag) + self.add(sender, delayed, incoming, handling, tag)
    }

    /// When sets of queues overlap and keep changing, sharing would end in one batch for each message.
    fn is_cheaper_to_copy(&mut self, queues: &[QueueId], entry: &Entry) -> bool {
        let mut open = queues.iter().filter_map(|queue| self.open.get(&(entry.sender, *queue)));
        if entry.len * queues.len() >= LARGE || open.all(|&index| *self.drafts[index].queues == *queues) {
            return false;
        }
        let (last, streak) = &mut self.overlapping;
        if **last != *queues {
            last.clear();
            last.extend_from_slice(queues);
            *streak = 0;
        }
        *streak += 1;
        *streak < STREAK_TO_SHARE
    }

    fn add_to(&mut self, queues: &[QueueId], entry: &Entry) {
        let existing = queues.first().and_then(|queue| self.open.get(&(entry.sender, *queue)).copied());
        if let Some(index) = existing.filter(|&index| self.drafts[index].accepts(queues, entry)) {
            self.drafts[index].append(entry);
            self.current = Some(index);
            return;
        }
        for queue in queues {
            self.close(entry.sender, *queue);
        }
        // The first batch of a read usually gets all of it.
        let expected = if self.drafts.is_empty() { entry.incoming.following / (entry.len + WIRE_EXCESS) } else { 0 };
        let draft = Draft::new(queues, entry, 1 + expected);
        self.current = draft.assembled.is_none().then_some(self.drafts.len());
        if let Some(index) = self.current {
            self.open.extend(queues.iter().map(|queue| ((entry.sender, *queue), index)));
        }
        self.overhead += queues.len() * REQUEST_COST;
        self.drafts.push(draft);
    }

    fn close(&mut self, sender: Sender, queue: QueueId) {
        if let Some(&index) = self.open.get(&(sender, queue)) {
            for queue in &self.drafts[index].queues {
                self.open.remove(&(sender, *queue));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.drafts.is_empty()
    }

    pub fn overhead(&self) -> usize {
        self.overhead
    }

    /// A few bytes of input can ask for a request to each of thousands of queues, so the input's size is no bound.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.overhead >= UNANSWERED_PUBLISHES
    }

    pub fn seal(&mut self) -> impl Iterator<Item = Sealed> + use<> {
        std::mem::take(self).drafts.into_iter().map(Draft::seal)
    }
}

impl Draft {
    fn new(queues: &[QueueId], entry: &Entry, expected_count: usize) -> Self {
        let Entry { sender, handling: Handling { persistent, has_key: has_keys, .. }, .. } = *entry;
        let assembled = entry.incoming.stored.filter(|stored| stored.len() >= LARGE).cloned();
        let capacity = if assembled.is_some() { 0 } else { entry.len * expected_count };
        let bytes = Vec::with_capacity(capacity);
        let (queues, tags) = (queues.into(), IdList::default());
        let mut draft =
            Self { sender, queues, tags, persistent, has_keys, has_deadlines: false, count: 0, bytes, assembled };
        draft.append(entry);
        draft
    }

    #[inline]
    fn accepts(&self, queues: &[QueueId], entry: &Entry) -> bool {
        self.sender == entry.sender
            && (self.persistent, self.has_keys) == (entry.handling.persistent, entry.handling.has_key)
            && *self.queues == *queues
            && self.bytes.len() + entry.len <= BATCH_SIZE
            && (entry.len < LARGE || entry.incoming.stored.is_none())
    }

    #[inline]
    fn append(&mut self, entry: &Entry) {
        if self.assembled.is_none() {
            self.bytes.reserve(entry.len);
            entry.incoming.message.write(&mut self.bytes);
        }
        self.count += 1;
        self.has_deadlines |= entry.handling.has_deadline;
        if let Some(tag) = entry.tag {
            self.tags.push(tag..tag + 1);
        }
    }

    fn seal(self) -> Sealed {
        let Self { sender, queues, tags, persistent, has_deadlines, count, bytes, assembled, .. } = self;
        // A queue accounts for a batch by its length, and may keep it for long. Allocators do not shrink in place.
        let is_slack = bytes.capacity() - bytes.len() > bytes.len() / 4;
        let bytes = assembled.unwrap_or_else(|| if is_slack { Bytes::copy_from_slice(&bytes) } else { bytes.into() });
        Sealed { sender, queues, tags, batch: Batch { count, persistent, has_deadlines, is_forwarded: false, bytes } }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::message::messages;

    /// Publishes each (set of queues, persistent) with its position as body and tag.
    fn batches(publishes: &[(Vec<u64>, bool)]) -> (Vec<Sealed>, Vec<usize>) {
        let mut batcher = Batcher::default();
        let head = Head { route: &[0, 0], envelope: &[], properties: &[0, 0] };
        let copies = (0u8..).zip(publishes).map(|(position, (queues, persistent))| {
            let queues: Vec<_> = queues.iter().copied().map(QueueId).collect();
            let message = Message { head, body: &[position] };
            let incoming = Incoming { message, stored: None, mandatory: false, following: 0 };
            let handling = Handling { persistent: *persistent, ..Handling::default() };
            batcher.add(Sender { channel: 1, serial: 1 }, &queues, &incoming, handling, Some(position.into()))
        });
        let copies = copies.collect();
        (batcher.seal().collect(), copies)
    }

    #[test]
    fn a_fanout_shares_one_batch() {
        let (sealed, _) = batches(&vec![((1..=20).collect(), false); 100]);
        assert_eq!(sealed.iter().map(|it| (it.queues.len(), it.batch.count)).collect::<Vec<_>>(), [(20, 100)]);
    }

    #[test]
    fn changing_sets_of_queues_do_not_make_a_batch_for_each_message() {
        let (sealed, _) = batches(&(0..100).map(|n| (vec![1, 2 + n % 3], false)).collect::<Vec<_>>());
        assert!(sealed.len() <= 5, "{} batches", sealed.len());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_queue_gets_its_messages_once_and_in_order(
            runs in prop::collection::vec((prop::collection::btree_set(0..4u64, 1..4), prop::bool::weighted(0.2), 1..7usize), 0..30),
        ) {
            let publishes: Vec<_> = runs
                .into_iter()
                .flat_map(|(queues, persistent, repeats)| vec![(Vec::from_iter(queues), persistent); repeats])
                .collect();
            let (sealed, copies) = batches(&publishes);
            for queue in 0..4 {
                let sent = (0u8..).zip(&publishes).filter(|(_, it)| it.0.contains(&queue)).map(|(n, it)| (n, it.1));
                let received = sealed.iter().filter(|it| it.queues.contains(&QueueId(queue))).flat_map(|it| {
                    messages(&it.batch.bytes).map(|message| (message.body[0], it.batch.persistent))
                });
                prop_assert!(received.eq(sent));
            }
            for (tag, copies) in (0..).zip(copies) {
                prop_assert_eq!(sealed.iter().filter(|it| it.tags.ranges().any(|tags| tags.contains(&tag))).count(), copies);
            }
        }
    }
}
