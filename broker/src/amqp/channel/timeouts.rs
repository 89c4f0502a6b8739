//! Closing a channel whose consumer holds a message for longer than its consumer timeout.

use std::time::{Duration, Instant};

use foldhash::HashSet;
use leveret_protocol::ReplyCode;

use super::Channel;
use crate::amqp::connection::Shared;
use crate::amqp::fault::Fault;
use crate::meta::{QueueDef, Topology};

/// The queue's own, or else the node's.
pub fn queue_timeout(queue: &QueueDef, shared: &Shared) -> Option<Duration> {
    let own = queue.unsigned_setting("consumer-timeout");
    own.map(Duration::from_millis).or(shared.session.broker().house_rules().consumer_timeout)
}

impl Channel {
    #[inline]
    pub(super) fn watch_acknowledgements(&self, shared: &mut Shared, now: Instant) -> Result<(), Fault> {
        if self.unacked.count() > 0 {
            shared.patrol.schedule(now);
        }
        // A channel that waits must not close: its answer would reach the next one with its number.
        let Some(timeout) = self.exceeded.filter(|_| !self.is_waiting()) else { return Ok(()) };
        let text = format!(
            "delivery acknowledgement on channel {} timed out. Timeout value used: {} ms. \
             This timeout value can be configured, see consumers doc guide to learn more",
            self.id.channel,
            timeout.as_millis()
        );
        Err(Fault::new(ReplyCode::PreconditionFailed, text))
    }

    /// Judges each consumer's oldest delivery. The queue is looked up each time, so that a new policy applies.
    pub fn check_acknowledgements(&mut self, shared: &mut Shared, topology: &Topology, now: Instant) {
        self.ages.note(self.last_delivery_tag, now, |tags| self.unacked.holds_any(tags));
        let mut judged = HashSet::default();
        for held in self.unacked.runs() {
            let Some(number) = held.consumer.filter(|number| judged.insert(*number)) else { continue };
            let own = self.consumers.with_room(number).and_then(|(consumer, _)| consumer.timeout);
            let of_queue = || queue_timeout(topology.queue_by_id(held.queue)?, shared);
            let Some(timeout) = own.or_else(of_queue) else { continue };
            shared.patrol.suit(timeout);
            if self.ages.at_least(held.first_tag, now) >= timeout {
                self.exceeded = Some(timeout);
            }
        }
    }
}
