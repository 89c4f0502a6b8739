//! Looking at, taking and deleting chosen messages, wherever they are in the queue.

use leveret_cluster::raft::Millis;

use super::deliver::Read;
use super::{Leader, Queue, Session};
use crate::engine::api::{Browse, Browsed, Delivery, Place, Reason};
use crate::id_set::{IdList, cut};
use crate::queue::note::Answer;

/// How much one answer reads, but for the message that goes past it.
const READ_AT_ONCE: usize = 1 << 20;
/// By then its asker has given up.
const PATIENCE: Millis = 10_000;

/// A request, for as long as it waits for the disk.
pub struct Browser {
    pub session: Session,
    question: u64,
    browse: Browse,
    give_up_at: Millis,
    deleted: IdList,
}

impl Browser {
    pub fn new(session: Session, question: u64, browse: Browse, now: Millis) -> Self {
        Self { session, question, browse, give_up_at: now + PATIENCE, deleted: IdList::default() }
    }
}

impl Leader {
    pub(super) fn serve_browsers(&mut self, queue: &mut Queue) {
        for mut browser in std::mem::take(&mut self.browsers) {
            if self.serve_browser(&mut browser, queue).is_none() && browser.give_up_at > queue.context.host.now {
                self.browsers.push(browser);
            }
        }
    }

    /// `None` if it must wait.
    fn serve_browser(&mut self, browser: &mut Browser, queue: &mut Queue) -> Option<()> {
        let Browser { session, question, .. } = *browser;
        let answer = |result| Answer::Browsed { question, result: Box::new(result) };
        let result = match &browser.browse {
            Browse::Select { among, places, skip, count } => {
                let first = self.dispatcher.find(among, places, skip.saturating_add(*count));
                Browsed { ids: cut(first.ranges(), *skip, *count).collect(), ..Browsed::default() }
            }
            Browse::Read(ids) => self.read_chosen(ids, None, queue)?,
            Browse::Take(ids) => self.read_chosen(ids, Some(session), queue)?,
            Browse::Delete(ids) => {
                self.delete_chosen(ids, &mut browser.deleted, queue)?;
                let ids = std::mem::take(&mut browser.deleted);
                self.agenda.answer_when_stored(session, answer(Browsed { ids, ..Browsed::default() }));
                return Some(());
            }
        };
        self.answer(session, answer(result), queue.context);
        Some(())
    }

    fn delete_chosen(&mut self, ids: &IdList, deleted: &mut IdList, queue: &mut Queue) -> Option<()> {
        // Under a limit in bytes, either what goes or what stays must be read for its weight.
        let mut ready = self.dispatcher.find(ids, &[Place::Ready], u64::MAX);
        let weighs_them = self.rules.max_bytes.is_some() && 2 * ready.count() <= self.dispatcher.ready.ids().count();
        while let Some(first) = ready.first().filter(|_| weighs_them) {
            match self.read(first, READ_AT_ONCE, queue) {
                Read::Run(run) => {
                    ready.remove(run.ids());
                    deleted.push(run.ids());
                    self.drop_run(Reason::Purged, &run);
                }
                Read::Dropped => ready = self.dispatcher.find(ids, &[Place::Ready], u64::MAX),
                Read::Later => return None,
            }
        }
        let delayed = self.dispatcher.find(ids, &[Place::Delayed], u64::MAX);
        let rest: IdList = ready.ranges().chain(delayed.ranges()).collect();
        deleted.extend(rest.ranges());
        if ready.is_empty() {
            self.drop_messages(Reason::Purged, rest)
        } else {
            self.purge(rest)
        }
        Some(())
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
        let mut left = self.dispatcher.find(ids, places, u64::MAX);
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
                Read::Dropped => left = self.dispatcher.find(&left.to_list(), places, u64::MAX),
                Read::Later if runs.is_empty() => return None,
                Read::Later => break,
            }
        }
        Some(Browsed { ids: left.to_list(), runs, taken })
    }
}
