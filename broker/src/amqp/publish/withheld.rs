//! Publishes that have not been given to the engine, which during an alarm lasts as long as that does.
//!
//! Acknowledgements must count meanwhile, or nobody could drain the disk. But a worker's task may be acknowledged ahead
//! of its result only if that result outlives the connection. So they pass only publishes that have a share of the
//! node's [`Shelter`].

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::amqp::requests::Requests;
use crate::engine::api::{Request, Settlement};
use crate::registry::HeldCounts;

/// The bytes that a node keeps for connections that end during an alarm.
#[derive(Clone)]
pub struct Shelter(Arc<Semaphore>);

impl Shelter {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(Semaphore::new(bytes)))
    }
}

pub struct Withheld {
    publishes: Vec<Request>,
    shelter: Shelter,
    share: Option<OwnedSemaphorePermit>,
    /// How many of `publishes` the share covers, and what the others cost.
    sheltered: usize,
    exposed_cost: usize,
    /// The statistics of each, which wait with them.
    sheltered_counts: HeldCounts,
    exposed_counts: HeldCounts,
    /// Those that may not pass.
    acknowledgements: Requests,
}

impl Withheld {
    pub fn new(shelter: Shelter) -> Self {
        Self {
            publishes: Vec::new(),
            shelter,
            share: None,
            sheltered: 0,
            exposed_cost: 0,
            sheltered_counts: HeldCounts::default(),
            exposed_counts: HeldCounts::default(),
            acknowledgements: Requests::default(),
        }
    }

    pub fn add(&mut self, publishes: impl Iterator<Item = Request>, cost: usize) {
        self.publishes.extend(publishes);
        self.exposed_cost += cost;
    }

    /// Those of the publishes that were added last.
    pub fn keep_counts(&mut self, counts: HeldCounts) {
        self.exposed_counts.absorb(counts);
    }

    /// For when the publishes are released.
    pub fn take_counts(&mut self) -> HeldCounts {
        self.sheltered_counts.absorb(std::mem::take(&mut self.exposed_counts));
        std::mem::take(&mut self.sheltered_counts)
    }

    pub fn count(&self) -> usize {
        self.publishes.len()
    }

    /// Publishes go first, so that a worker's result is queued before the task that it came from is acknowledged.
    pub fn release(&mut self, others: Vec<Request>) -> Vec<Request> {
        if self.publishes.is_empty() {
            return others;
        }
        (self.share, self.sheltered, self.exposed_cost) = (None, 0, 0);
        let mut requests = std::mem::take(&mut self.publishes);
        requests.append(&mut self.acknowledgements.take());
        requests.extend(others);
        requests
    }

    /// What may go to the engine during an alarm.
    pub fn let_pass(&mut self, mut others: Vec<Request>) -> Vec<Request> {
        let is_needed = !self.acknowledgements.is_empty() || others.iter().any(removes_messages);
        if is_needed && self.take_shelter() {
            others.append(&mut self.acknowledgements.take());
        }
        for request in others.extract_if(.., |request| self.exposed_cost > 0 && removes_messages(request)) {
            if let Request::Settle { queue, consumer, how, ids } = request {
                ids.ranges().for_each(|ids| self.acknowledgements.settle(queue, consumer, how, ids));
            }
        }
        others
    }

    /// The last requests of a connection that ends during an alarm, and what to keep until they are answered.
    /// Publishes without shelter are dropped, and what was acknowledged after them goes back to its queue.
    pub fn bequeath(&mut self, others: Vec<Request>) -> (Vec<Request>, Option<OwnedSemaphorePermit>, HeldCounts) {
        self.take_shelter();
        let others = self.let_pass(others);
        let mut requests = std::mem::take(&mut self.publishes);
        requests.truncate(std::mem::take(&mut self.sheltered));
        requests.extend(others);
        requests.extend(self.acknowledgements.take().into_iter().map(|request| match request {
            Request::Settle { queue, consumer, ids, .. } => {
                Request::Settle { queue, consumer, how: Settlement::Requeue, ids }
            }
            other => other,
        }));
        (self.exposed_cost, self.exposed_counts) = (0, HeldCounts::default());
        (requests, self.share.take(), self.take_counts())
    }

    /// Returns whether all the publishes have it.
    fn take_shelter(&mut self) -> bool {
        if let Ok(cost @ 1..) = u32::try_from(self.exposed_cost)
            && let Ok(mut share) = self.shelter.0.clone().try_acquire_many_owned(cost)
        {
            self.share.take().into_iter().for_each(|earlier| share.merge(earlier));
            (self.share, self.sheltered, self.exposed_cost) = (Some(share), self.publishes.len(), 0);
            self.sheltered_counts = self.take_counts();
        }
        self.exposed_cost == 0
    }
}

fn removes_messages(request: &Request) -> bool {
    matches!(request, Request::Settle { how: Settlement::Ack | Settlement::Discard, .. })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::QueueId;
    use crate::message::Batch;

    /// Publishes a result that costs 100, and acknowledges its task.
    fn work(held: &mut Withheld, task: u64) -> Vec<String> {
        let (queue, batch) = (QueueId(1), Batch { count: 1, persistent: true, ..Batch::default() });
        held.add([Request::Publish { queue, ticket: task, batch }].into_iter(), 100);
        describe(held.let_pass(vec![Request::Settle {
            queue,
            consumer: None,
            how: Settlement::Ack,
            ids: (task..task + 1).into(),
        }]))
    }

    fn describe(requests: Vec<Request>) -> Vec<String> {
        let describe = |request| match request {
            Request::Publish { ticket, .. } => format!("Publish {ticket}"),
            Request::Settle { how, ids, .. } => format!("{how:?} {}", ids.ranges().next().unwrap().start),
            other => panic!("{other:?}"),
        };
        requests.into_iter().map(describe).collect()
    }

    #[test]
    fn a_task_is_acknowledged_only_if_its_result_outlives_the_connection() {
        let shelter = Shelter::new(150);
        let (mut first, mut second) = (Withheld::new(shelter.clone()), Withheld::new(shelter));
        assert_eq!(work(&mut first, 1), ["Ack 1"]);
        assert!(work(&mut first, 2).is_empty());
        let (requests, share, _) = first.bequeath(Vec::new());
        assert_eq!(describe(requests), ["Publish 1", "Requeue 2"]);

        assert!(work(&mut second, 3).is_empty());
        drop(share);
        assert_eq!(describe(second.let_pass(Vec::new())), ["Ack 3"]);
    }

    #[test]
    fn the_end_of_the_alarm_releases_everything_and_frees_the_shelter() {
        let mut held = Withheld::new(Shelter::new(150));
        work(&mut held, 1);
        work(&mut held, 2);
        assert_eq!(describe(held.release(Vec::new())), ["Publish 1", "Publish 2", "Ack 2"]);
        assert_eq!(work(&mut held, 3), ["Ack 3"]);
    }
}
