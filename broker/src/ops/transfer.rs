//! What shovels and migrations need beyond a client's operations.

use leveret_protocol::{Properties, put_short_string};

use super::{
    Definition, Handling, Load, Publication, Role, Session, check_name, check_size, exchanges, malformed_header, queues,
};
use crate::engine::api::{Query, QueryKind};
use crate::message::{Head, Message};
use crate::meta::{Change, Right, Topology, Touched};
use crate::queue::Rules;
use crate::{Broker, Error};

/// What a queue can take before it reaches a limit.
pub struct Room {
    messages: u64,
    bytes: u64,
}

impl Room {
    /// How many of the bodies fit, from the first.
    pub fn takes(mut self, sizes: impl Iterator<Item = usize>) -> usize {
        let most = self.messages.try_into().unwrap_or(usize::MAX);
        sizes.take(most).map_while(|size| self.bytes.checked_sub(size as u64).map(|left| self.bytes = left)).count()
    }
}

/// Definitions tried out on a copy of the topology, to learn which of them an import would take.
pub struct Rehearsal {
    broker: Broker,
    draft: Topology,
}

impl Broker {
    pub fn rehearsal(&self) -> Rehearsal {
        Rehearsal { broker: self.clone(), draft: Topology::clone(&self.topology()) }
    }
}

impl Rehearsal {
    pub fn draft(&self) -> &Topology {
        &self.draft
    }

    /// Unlike an import, it minds a queue or an exchange that exists with other settings, or has a reserved name.
    pub fn try_out(&mut self, definition: Definition) -> Result<(), Error> {
        let change = match definition {
            Definition::Queue { vhost, declaration } => {
                Some(Change::DeclareQueue(queues::validate(&self.broker, &self.draft, &vhost, None, declaration)?))
            }
            Definition::Exchange { vhost, declaration } => {
                Some(Change::DeclareExchange { exchange: exchanges::validate(&vhost, declaration)?, vhost })
            }
            other => other.validate(&self.broker, &self.draft)?,
        };
        change.map_or(Ok(()), |change| self.draft.apply(change, &mut Touched::default()).map(drop))
    }
}

impl Session {
    pub async fn room_in(&self, queue: &str) -> Result<Room, Error> {
        let queue = self.accessible_queue(queue)?;
        let Rules { max_length, max_bytes, .. } = Rules::of(&queue);
        if max_length.is_none() && max_bytes.is_none() {
            return Ok(Room { messages: u64::MAX, bytes: u64::MAX });
        }
        let query = Query { queue: queue.id, client: None, kind: QueryKind::Status };
        let status = self.0.broker.query(query).await.map_err(|error| self.queue_error(&queue, error))?;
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
            route.clear();
            for name in [exchange, key] {
                check_name("an exchange's name or a routing key", name)?;
                put_short_string(name.as_bytes(), &mut route);
            }
            let decoded = Properties::validate(properties).map_err(malformed_header)?;
            let (persistent, has_deadline) = (decoded.is_persistent(), decoded.expiration.is_some());
            let head = Head { route: &route, envelope: &[], properties };
            load.add(
                place,
                queue.id,
                Message { head, body },
                Handling { persistent, has_deadline, ..Handling::default() },
            );
        }
        Ok(load)
    }
}
