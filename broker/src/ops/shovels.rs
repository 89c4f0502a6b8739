//! What shovels and migrations need beyond a client's operations.

use leveret_protocol::Properties;
use leveret_protocol::hot::Route;

use super::{Handling, Load, MAX_NAME_BYTES, Publication, Role, Session, check_size, malformed_header};
use crate::Error;
use crate::engine::api::{Query, QueryKind};
use crate::message::{Head, Message};
use crate::meta::{QueueDef, Right};
use crate::queue::Rules;

/// What a queue can take before it reaches a limit.
pub struct Room {
    messages: u64,
    bytes: u64,
}

impl Room {
    /// How many of the bodies fit, from the first.
    pub fn takes(mut self, sizes: impl Iterator<Item = usize>) -> usize {
        sizes.take_while(|&size| self.take(size)).count()
    }

    pub(super) fn take(&mut self, size: usize) -> bool {
        let left = self.messages.checked_sub(1).zip(self.bytes.checked_sub(size as u64));
        left.map(|left| (self.messages, self.bytes) = left).is_some()
    }
}

impl Session {
    pub async fn room_in(&self, queue: &str) -> Result<Room, Error> {
        self.room_of(&*self.accessible_queue(queue)?).await
    }

    pub(super) async fn room_of(&self, queue: &QueueDef) -> Result<Room, Error> {
        let Rules { max_length, max_bytes, .. } = Rules::of(queue);
        if max_length.is_none() && max_bytes.is_none() {
            return Ok(Room { messages: u64::MAX, bytes: u64::MAX });
        }
        let query = Query { queue: queue.id, client: None, kind: QueryKind::Status };
        let status = self.0.broker.query(query).await.map_err(|error| self.queue_error(queue, error))?;
        let left = |most: Option<u64>, used| most.map_or(u64::MAX, |most| most.saturating_sub(used));
        Ok(Room {
            messages: left(max_length, status.ready + status.delayed),
            bytes: left(max_bytes, status.message_bytes),
        })
    }

    /// Messages for one queue, whatever their exchange and key, and whichever user they name. For administrators.
    pub fn load_into(&self, queue: &str, publications: &[Publication]) -> Result<Load, Error> {
        self.login().require(Role::Administrator)?;
        self.check_exchange(Right::Write, "")?;
        let (queue, mut load) = (self.accessible_queue(queue)?, Load::new(publications.len(), true));
        let mut route = Vec::new();
        for (place, &Publication { exchange, key, properties, body }) in publications.iter().enumerate() {
            check_size("a message's body", body.len(), self.0.broker.house_rules().max_message_size)?;
            for name in [exchange, key] {
                check_size("an exchange's name or a routing key", name.len(), MAX_NAME_BYTES)?;
            }
            let decoded = Properties::validate(properties).map_err(malformed_header)?;
            // Transient ones go to disk too, or a crash of this node would lose what the source could have kept.
            let (persistent, has_deadline) = (true, decoded.expiration.is_some());
            let head = Head { route: Route::encode(exchange, key, &mut route).0, envelope: &[], properties };
            load.add(
                place,
                &[queue.id],
                Message { head, body },
                Handling { persistent, has_deadline, ..Handling::default() },
            );
        }
        Ok(load)
    }
}
