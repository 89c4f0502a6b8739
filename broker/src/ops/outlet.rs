//! Publishing without a connection: in batches, in order, and with a confirm for each message.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::load::{Load, Part, Publication};
use super::{Session, failure, stopping};
use crate::Error;
use crate::engine::api::{Event, Request};
use crate::ids::QueueId;
use crate::message::Batch;
use crate::registry::{About, Counter, Meter};
use crate::runtime::Client;

const CONFIRM_WAIT: Duration = Duration::from_secs(10);

/// In ascending order of what counts, when a message goes to several queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Published {
    /// It reached no queue, or only one that was being deleted.
    Unroutable,
    Stored,
    /// Nacked by at least one of its queues.
    Refused,
}

/// A publisher. Its owner bounds what it has sent and not yet seen confirmed, and heeds alarms.
pub struct Outlet {
    session: Session,
    client: Client,
    meter: Meter,
    /// For each load, the outcomes so far and the number of its requests that are unanswered.
    loads: VecDeque<(Vec<Published>, usize)>,
    first_load: u64,
    /// By ticket: the load, the queue and the places.
    parts: BTreeMap<u64, (u64, QueueId, Arc<[usize]>)>,
    last_ticket: u64,
}

impl Outlet {
    pub fn send(&mut self, load: Load) {
        let number = self.first_load + self.loads.len() as u64;
        self.loads.push_back((vec![Published::Unroutable; load.count], load.requests()));
        self.meter.routed = load.routed;
        self.meter.add(About::Client, Counter::Publish, load.count as u64);
        self.meter.add(About::Client, Counter::PublishToConfirm, load.count as u64);
        let mut requests = Vec::new();
        for Part { queues, batch, bytes, places, .. } in load.parts {
            let (batch, places) =
                (Batch { bytes: bytes.into_boxed_slice().into(), ..batch }, Arc::<[usize]>::from(places));
            for queue in queues {
                self.meter.add(About::Queue(queue), Counter::Publish, batch.count.into());
                self.last_ticket += 1;
                self.parts.insert(self.last_ticket, (number, queue, places.clone()));
                requests.push(Request::Publish { queue, ticket: self.last_ticket, batch: batch.clone() });
            }
        }
        self.client.send(requests);
        self.meter.flush();
    }

    /// What became of each message of the oldest load. It never returns while there is none, and is safe to cancel.
    pub async fn outcomes(&mut self) -> Result<Vec<Published>, Error> {
        loop {
            if let Some((outcomes, _)) = self.loads.pop_front_if(|(_, unanswered)| *unanswered == 0) {
                self.first_load += 1;
                self.count(&outcomes);
                return Ok(outcomes);
            }
            let Some(Event::Published { ticket, stored }) = self.client.recv().await else {
                return Err(stopping());
            };
            let Some((load, queue, places)) = self.parts.remove(&ticket) else { continue };
            let (outcomes, unanswered) = &mut self.loads[(load - self.first_load) as usize];
            *unanswered -= 1;
            // A deleted queue confirms all that it is sent.
            if self.session.0.broker.topology().queue_by_id(queue).is_some() {
                for (index, &place) in places.iter().enumerate() {
                    let outcome = if index < stored as usize { Published::Stored } else { Published::Refused };
                    outcomes[place] = outcomes[place].max(outcome);
                }
            }
        }
    }

    fn count(&mut self, outcomes: &[Published]) {
        let count = |wanted| outcomes.iter().filter(|outcome| **outcome == wanted).count() as u64;
        self.meter.add(About::Client, Counter::Confirm, outcomes.len() as u64 - count(Published::Refused));
        self.meter.add(About::Client, Counter::Nack, count(Published::Refused));
        self.meter.add(About::Client, Counter::ReturnUnroutable, count(Published::Unroutable));
        self.meter.flush();
    }
}

impl Session {
    pub fn outlet(&self) -> Outlet {
        let (loads, parts) = Default::default();
        Outlet {
            session: self.clone(),
            client: self.0.broker.client(),
            meter: self.meter(),
            loads,
            first_load: 0,
            parts,
            last_ticket: 0,
        }
    }

    /// Returns once every queue has confirmed. After an error for lack of time, the messages may still be stored.
    pub async fn store(&self, load: Load) -> Result<Vec<Published>, Error> {
        if self.0.broker.conditions().borrow().blocks_publishers() {
            return Err(failure("publishers are blocked by a memory or disk alarm"));
        }
        let mut outlet = self.outlet();
        outlet.send(load);
        let late = |_| failure("no confirm came in time; what was sent may still be stored");
        timeout(CONFIRM_WAIT, outlet.outcomes()).await.map_err(late)?
    }

    /// [`Self::load`] and [`Self::store`].
    pub async fn publish(&self, publications: &[Publication<'_>]) -> Result<Vec<Published>, Error> {
        self.store(self.load(publications)?).await
    }
}
