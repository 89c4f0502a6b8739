//! Peeking at, copying, moving, replaying and deleting chosen messages of a queue.

use std::sync::Arc;

use super::inlet::{MAX_FETCHED_BYTES, MAX_FETCHED_MESSAGES};
use super::{Inlet, Session, stopping};
use crate::Error;
use crate::engine::api::{Browse, Browsed, Delivery, Event, Place, Request};
use crate::id_set::{IdList, IdSet};
use crate::meta::{QueueDef, Right};

/// So that a request does not grow with the number of gaps in a queue.
const RANGES_AT_ONCE: usize = 1024;

/// Of the messages that are in the queue at the start and have one of these ids, `count` after the first `skip`, in
/// the order of delivery.
#[derive(Clone, Debug)]
pub struct Selection {
    pub among: IdList,
    pub skip: u64,
    pub count: u64,
}

pub enum Transfer {
    Copy(Target),
    Move(Target),
    /// Moves each dead letter to the queue in which it last died.
    Replay,
}

/// A queue that the user may publish to.
pub struct Target(pub(super) Arc<QueueDef>);

#[derive(Debug, Default)]
pub struct Tally {
    pub done: u64,
    /// Chosen, and left in place: a consumer was quicker, or there is nowhere to replay it to.
    pub skipped: u64,
    /// The highest id that was chosen.
    pub last_id: Option<u64>,
}

impl Tally {
    fn new(chosen: &IdSet, done: u64) -> Self {
        Self { done, skipped: chosen.count() - done, last_id: chosen.last_end_through(u64::MAX).map(|end| end - 1) }
    }
}

impl Inlet {
    async fn browse(&mut self, browse: Browse) -> Result<Browsed, Error> {
        self.queue.refuse_if_stream("peeking at, moving and deleting messages")?;
        self.send(Request::Browse { queue: self.queue.id, ticket: 0, browse: Box::new(browse) });
        let Event::Browsed { result: Ok(browsed), .. } = self.next_event().await? else {
            unreachable!("nothing else was asked");
        };
        self.held.insert_all(&browsed.taken);
        Ok(*browsed)
    }

    async fn select(&mut self, Selection { among, skip, count }: Selection, places: &[Place]) -> Result<IdSet, Error> {
        Ok(self.browse(Browse::Select { among, places: places.to_vec(), skip, count }).await?.ids.into())
    }

    /// Reads or takes the next of `left`, and passes over those that have gone meanwhile.
    async fn step(&mut self, left: &mut IdSet, how: fn(IdList) -> Browse) -> Result<Vec<(Place, Delivery)>, Error> {
        let asked: IdList = left.ranges().take(RANGES_AT_ONCE).collect();
        let Browsed { ids: unread, runs, .. } = self.browse(how(asked.clone())).await?;
        left.remove_all(&asked);
        left.insert_all(&unread);
        Ok(runs)
    }
}

impl Session {
    /// Changes nothing: no message is marked, counted or kept from a consumer.
    pub async fn peek(
        &self,
        queue: &str,
        selection: Selection,
        places: &[Place],
    ) -> Result<Vec<(Place, Delivery)>, Error> {
        let (mut inlet, count) = (self.inlet(queue)?, selection.count.min(MAX_FETCHED_MESSAGES));
        let mut left = inlet.select(Selection { count, ..selection }, places).await?;
        let (mut runs, mut bytes) = (Vec::new(), 0);
        while !left.is_empty() && bytes < MAX_FETCHED_BYTES {
            let more = inlet.step(&mut left, Browse::Read).await?;
            bytes += more.iter().map(|(_, delivery)| delivery.run.bytes.len()).sum::<usize>();
            runs.extend(more);
        }
        Ok(runs)
    }

    /// Ready and delayed ones. They are not dead-lettered, and it returns once they are gone for good.
    pub async fn delete_messages(&self, queue: &str, selection: Selection) -> Result<Tally, Error> {
        let mut inlet = self.inlet(queue)?;
        let chosen = inlet.select(selection, &[Place::Ready, Place::Delayed]).await?;
        self.log("deleted", queue, &chosen);
        let done = inlet.browse(Browse::Delete(chosen.to_list())).await?.ids.count();
        Ok(Tally::new(&chosen, done))
    }

    /// Beforehand, since the caller may hang up.
    fn log(&self, what: &str, queue: &str, chosen: &IdSet) {
        let (by, vhost) = (self.login().name(), self.vhost());
        tracing::info!(?by, ?vhost, ?queue, count = chosen.count(), "messages are being {what}");
    }

    /// It takes the same permission as publishing to the queue by its name.
    pub fn target(&self, queue: &str) -> Result<Target, Error> {
        self.check_exchange(Right::Write, "")?;
        self.queue_to_fill(queue).map(Target)
    }

    /// Ready ones. Each leaves its queue only when the other has confirmed it, so after an error one may be in both.
    pub async fn transfer(&self, queue: &str, selection: Selection, transfer: Transfer) -> Result<Tally, Error> {
        if matches!(transfer, Transfer::Replay) {
            self.check_exchange(Right::Write, "")?;
        }
        let mut inlet = self.inlet(queue)?;
        let chosen = inlet.select(selection, &[Place::Ready]).await?;
        let what = match transfer {
            Transfer::Copy(_) => "copied",
            Transfer::Move(_) => "moved",
            Transfer::Replay => "replayed",
        };
        self.log(what, queue, &chosen);
        let (transfer, mut left, mut done) = (Arc::new(transfer), chosen.clone(), 0);
        let how = if matches!(*transfer, Transfer::Copy(_)) { Browse::Read } else { Browse::Take };
        let carried = async {
            while !left.is_empty() {
                let runs = inlet.step(&mut left, how).await?;
                let (session, transfer) = (self.clone(), transfer.clone());
                // In a task of its own, so that a caller who hangs up leaves no message in both queues.
                let step = tokio::spawn(async move { (session.carry(&mut inlet, &runs, &transfer).await, inlet) });
                let (count, result);
                ((count, result), inlet) = step.await.map_err(|_| stopping())?;
                done += count;
                result?;
            }
            Ok(())
        };
        let result: Result<(), Error> = carried.await;
        let stopped = |error: Error| Error::new(error.code, format!("stopped with {done} {what}: {}", error.text));
        result.map(|()| Tally::new(&chosen, done)).map_err(stopped)
    }
}
