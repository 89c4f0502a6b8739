//! Looking at, taking and deleting chosen messages, wherever they are in the queue.

use std::ops::Range;

use super::deliver::Read;
use super::{Leader, Queue, Session};
use crate::engine::api::{Browse, Browsed, Delivery, Place, Reason};
use crate::id_set::IdList;
use crate::queue::note::Answer;

/// How much one answer reads, but for the message that goes past it.
const READ_AT_ONCE: usize = 1 << 20;

impl Leader {
    pub(super) fn serve_browsers(&mut self, queue: &mut Queue) {
        while let Some((session, question, browse)) = self.browsers.pop_front() {
            let result = match &browse {
                Browse::Select { among, places, skip, count } => {
                    let ids = cut(self.dispatcher.find(among, places).ranges(), *skip, *count);
                    Browsed { ids, ..Browsed::default() }
                }
                Browse::Delete(ids) => {
                    let ids = self.dispatcher.find(ids, &[Place::Ready, Place::Delayed]).to_list();
                    self.purge(ids.clone());
                    let result = Box::new(Browsed { ids, ..Browsed::default() });
                    self.agenda.answer_when_stored(session, Answer::Browsed { question, result });
                    continue;
                }
                Browse::Read(ids) | Browse::Take(ids) => {
                    let taker = matches!(browse, Browse::Take(_)).then_some(session);
                    let Some(result) = self.read_chosen(ids, taker, queue) else {
                        return self.browsers.push_front((session, question, browse));
                    };
                    result
                }
            };
            self.answer(session, Answer::Browsed { question, result: Box::new(result) }, queue.context);
        }
    }

    pub(super) fn purge(&mut self, ids: IdList) {
        // Otherwise what is left would be weighed again after each run that goes.
        self.dispatcher.ready.set_weighing(false);
        self.drop_messages(Reason::Purged, ids);
        self.dispatcher.ready.set_weighing(self.rules.max_bytes.is_some());
    }

    /// `None` while the disk has yet to bring the first of them.
    fn read_chosen(&mut self, ids: &IdList, taker: Option<Session>, queue: &mut Queue) -> Option<Browsed> {
        let places = if taker.is_some() { &[Place::Ready][..] } else { &Place::ALL };
        let mut left = self.dispatcher.find(ids, places);
        let (mut runs, mut taken, mut room) = (Vec::new(), IdList::default(), READ_AT_ONCE);
        while let Some(first) = left.first().filter(|_| room > 0) {
            let (ids, place, redelivered) = self.dispatcher.locate(first);
            match self.read(ids, room, queue) {
                Read::Run(run) => {
                    left.remove(run.ids());
                    room = room.saturating_sub(run.bytes.len());
                    if let Some(session) = taker {
                        self.dispatcher.lend(session.node, &run);
                        taken.push(run.ids());
                    }
                    runs.push((place, Delivery { run, redelivered }));
                }
                Read::Dropped => left = self.dispatcher.find(&left.to_list(), places),
                Read::Later if runs.is_empty() => return None,
                Read::Later => break,
            }
        }
        Some(Browsed { ids: left.to_list(), runs, taken })
    }
}

/// `count` ids, after the first `skip`.
fn cut(ranges: impl Iterator<Item = Range<u64>>, mut skip: u64, mut count: u64) -> IdList {
    let part = |ids: Range<u64>| {
        let start = ids.start + skip.min(ids.end - ids.start);
        let end = start + count.min(ids.end - start);
        (skip, count) = (skip - (start - ids.start), count - (end - start));
        start..end
    };
    ranges.map(part).collect()
}
