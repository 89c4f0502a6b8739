//! The queues of flows. Only the broker makes them and publishes to them, and no policy applies to them.

use std::sync::Arc;
use std::time::Duration;

use leveret_protocol::FieldTable;
use leveret_protocol::hot::Route;

use super::{Load, Login, Publication, QueueDeclaration, Role, Session, queues};
use crate::Error;
use crate::ids::QueueId;
use crate::message::{Batch, Envelope, Head, Message};
use crate::meta::{Change, FLOW_QUEUE_PREFIX, QueueDef, Resource, Right};

/// Messages for one queue of a flow, in their stored form. Their maker has checked them.
pub struct Consignment {
    pub(super) queue: QueueId,
    pub(super) batch: Batch,
    pub(super) bytes: Vec<u8>,
    envelope: Vec<u8>,
    route: Vec<u8>,
}

impl Consignment {
    pub fn new(queue: &QueueDef, delay: Option<Duration>) -> Self {
        // A message's own `expiration` counts only where its end is recorded.
        let has_deadlines = queue.text_setting("dead-letter-exchange").is_some();
        let batch = Batch { persistent: true, has_deadlines, is_forwarded: true, ..Batch::default() };
        let envelope = Envelope { delay: delay.map(|delay| delay.as_millis() as u64), ..Envelope::default() }.encode();
        Self { queue: queue.id, batch, bytes: Vec::new(), envelope, route: Vec::new() }
    }

    pub fn push(&mut self, Publication { exchange, key, properties, body }: Publication) {
        let Route(route) = Route::encode(exchange, key, &mut self.route);
        Message { head: Head { route, envelope: &self.envelope, properties }, body }.write(&mut self.bytes);
        self.batch.count += 1;
    }

    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }
}

impl Session {
    pub fn consign(&self, consignments: Vec<Consignment>) -> Result<Load, Error> {
        self.login().require(Role::Administrator)?;
        Ok(Load::of(consignments.into_iter().filter(|it| it.batch.count > 0)))
    }

    /// For messages that are moved there. Whoever may edit flows may put them into a connection.
    pub(super) fn queue_to_fill(&self, name: &str) -> Result<Arc<QueueDef>, Error> {
        let queue = self.accessible_queue(name)?;
        let is_closed = queue.belongs_to_flow() && (queue.is_stream() || !self.login().has_role(Role::Flows));
        if is_closed {
            Err(Error::access_refused(format!("{} belongs to a flow", queue.resource())))
        } else {
            Ok(queue)
        }
    }

    /// Declares it, or gives the arguments to the one that is there.
    pub async fn provide_flow_queue(&self, name: &str, arguments: &FieldTable) -> Result<Arc<QueueDef>, Error> {
        self.login().require(Role::Administrator)?;
        let (broker, vhost) = (&self.0.broker, &self.0.vhost);
        if let Some(queue) = broker.topology().queue(vhost, name).cloned() {
            if queue.arguments != *arguments {
                self.submit(Change::SetQueueArguments { id: queue.id, arguments: arguments.clone() }).await?;
            }
            return self.accessible_queue(name);
        }
        let unreserved =
            name.strip_prefix(FLOW_QUEUE_PREFIX).ok_or_else(|| Resource::queue(vhost, name).not_found())?;
        let (name_to_check, arguments) = (format!("flow {unreserved}"), arguments.clone());
        let declaration = QueueDeclaration { name: name_to_check, durable: true, arguments, ..Default::default() };
        let mut new = queues::validate(broker, &broker.topology(), vhost, None, declaration)?;
        new.name = name.into();
        Ok(self.create_queue(new).await?.0)
    }
}

impl Login {
    /// Beyond its permissions. A flow's messages are for those who may see them, and its queues for the broker to delete.
    pub(super) fn may_use_queue(&self, right: Right, name: &str) -> bool {
        !name.starts_with(FLOW_QUEUE_PREFIX)
            || self.holds_cookie()
            || (right == Right::Read && self.has_role(Role::FlowContent))
    }
}
