//! Declaring, deleting, purging and finding queues.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use leveret_protocol::{FieldTable, FieldValue, ReplyCode};
use tokio::time::timeout;

use super::{Session, check_name, check_table, generated_name, settings};
use crate::engine::api::{Query, QueryKind, QueueError, QueueStatus};
use crate::ids::Origin;
use crate::meta::{
    Applied, Change, Mirroring, Name, NewQueue, Owner, QUEUE_TYPE, QueueDef, QueueKind, REPLY_QUEUE_PREFIX,
    RESERVED_PREFIX, Resource, Right, Topology,
};
use crate::registry::Counter;
use crate::stream::MOST_POSITIONS;
use crate::{Broker, Error};

/// Longer than the cluster takes to delete the exclusive queues of a node that is down.
const RELEASE_TIME: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, Default)]
pub struct QueueDeclaration {
    /// When empty, a name is generated.
    pub name: String,
    /// Only asks about a queue that exists.
    pub passive: bool,
    pub durable: bool,
    pub exclusive: bool,
    pub auto_delete: bool,
    pub arguments: FieldTable,
    /// Where a new queue starts, if not on this node. An exclusive one stays with its connection.
    pub home: Option<Origin>,
}

impl Session {
    /// Returns once the queue has answered, which a new replicated queue does after its first commit.
    pub async fn declare_queue(&self, declaration: QueueDeclaration) -> Result<(Arc<QueueDef>, QueueStatus), Error> {
        let passive_name = declaration.passive.then(|| declaration.name.clone());
        self.0.broker.registry().count_churn(Counter::QueueDeclared, (!declaration.passive).into());
        let Some(name) = passive_name else { return self.create_queue(self.authorize_queue(declaration)?).await };
        let queue = self.accessible_queue(&name)?;
        let status = self.ask(&queue, QueryKind::Status).await?;
        Ok((queue, status))
    }

    /// A hidden queue for direct reply-to. Its name is a secret, and it needs no permission.
    pub async fn declare_reply_queue(&self) -> Result<Arc<QueueDef>, Error> {
        let new = NewQueue {
            vhost: self.0.vhost.clone(),
            name: generated_name(REPLY_QUEUE_PREFIX).into(),
            kind: QueueKind::Classic,
            durable: false,
            auto_delete: true,
            owner: self.owner(),
            arguments: FieldTable::new(),
            home: self.0.broker.origin(),
            reachable: Vec::new(),
        };
        Ok(self.create_queue(new).await?.0)
    }

    /// The number of ready messages that went with it. Succeeds if there is no such queue.
    pub async fn delete_queue(&self, name: &str, if_unused: bool, if_empty: bool) -> Result<u64, Error> {
        self.check_queue(Right::Configure, name)?;
        if self.0.broker.topology().queue(&self.0.vhost, name).is_none() {
            self.0.broker.catch_up().await?;
        }
        let queue = match self.accessible_queue(name) {
            Err(error) if error.code == ReplyCode::NotFound => return Ok(0),
            found => found?,
        };
        // As in RabbitMQ. Reading never empties a stream.
        let (if_unused, if_empty) = (if_unused && !queue.is_stream(), if_empty && !queue.is_stream());
        let status = match self.query(&queue, QueryKind::Delete { if_empty, if_unused }).await {
            Ok(status) => Some(status),
            Err(QueueError::Gone) => return Ok(0),
            // As in RabbitMQ, this frees the name. The node drops the messages when it is back.
            Err(QueueError::HomeDown(_)) if !if_empty && !if_unused => {
                self.submit(Change::DeleteQueue { id: queue.id }).await.map(|_| None)?
            }
            Err(error) => return Err(self.queue_error(&queue, error)),
        };
        if queue.is_lasting() {
            let (vhost, name) = (queue.vhost.clone(), queue.name.clone());
            let messages = status.as_ref().map(|status| status.ready + status.unacknowledged + status.delayed);
            // The queue is gone, whatever becomes of this.
            drop(self.submit(Change::QueueWasDeleted { vhost, name, messages }).await);
        }
        Ok(status.map_or(0, |status| status.ready))
    }

    /// The number of messages dropped. Those that await an acknowledgement stay.
    pub async fn purge_queue(&self, name: &str) -> Result<u64, Error> {
        let queue = self.queue_to_read(name)?;
        queue.refuse_if_stream("queue.purge")?;
        let status = self.ask(&queue, QueryKind::Purge).await?;
        Ok(status.ready)
    }

    /// The queue, unless the user may not read it, or it is missing or exclusive to another connection.
    pub fn queue_to_read(&self, name: &str) -> Result<Arc<QueueDef>, Error> {
        self.check_queue(Right::Read, name)?;
        self.accessible_queue(name)
    }

    pub(super) fn accessible_queue(&self, name: &str) -> Result<Arc<QueueDef>, Error> {
        self.0.broker.topology().accessible_queue(&self.0.vhost, name, self.owner()).cloned()
    }

    pub fn queue_error(&self, queue: &QueueDef, error: QueueError) -> Error {
        let resource = queue.resource();
        match error {
            QueueError::Gone => resource.not_found(),
            QueueError::HomeDown(node) => {
                let topology = self.0.broker.topology();
                let node = topology.member(node).map_or("unknown", |member| &member.name);
                let durable = if queue.durable { "durable " } else { "" };
                Error::not_found(format!("home node '{node}' of {durable}{resource} is down or inaccessible"))
            }
            QueueError::NoLeader => Error::not_found(format!(
                "failed to perform operation on {resource} due to timeout: no majority of its nodes can be reached"
            )),
            QueueError::ExclusiveUse => Error::access_refused(format!("{resource} in exclusive use")),
            QueueError::NotEmpty => Error::precondition_failed(format!("{resource} not empty")),
            QueueError::InUse => Error::precondition_failed(format!("{resource} in use")),
            QueueError::NameInUse => {
                Error::precondition_failed(format!("a consumer is reading {resource} under that name; stop it first"))
            }
            QueueError::TooManyNames => Error::precondition_failed(format!(
                "{resource} has the most stored positions that it can have ({MOST_POSITIONS}); forget some first"
            )),
        }
    }

    pub(super) fn authorize_queue(&self, declaration: QueueDeclaration) -> Result<NewQueue, Error> {
        let topology = self.0.broker.topology();
        let new = validate(&self.0.broker, &topology, &self.0.vhost, self.owner(), declaration)?;
        self.check_queue(Right::Configure, &new.name)?;
        if let Some(exchange) = new.arguments.get("x-dead-letter-exchange").and_then(FieldValue::as_str)
            && topology.queue(&new.vhost, &new.name).is_none()
        {
            self.check_queue(Right::Read, &new.name)?;
            self.check_exchange(Right::Write, exchange)?;
        }
        Ok(new)
    }

    pub(super) async fn create_queue(&self, new: NewQueue) -> Result<(Arc<QueueDef>, QueueStatus), Error> {
        if new.owner.is_some() {
            self.outlast_lost_owner(&new).await;
        }
        // Before the change is submitted, since this future may be dropped at any point after that.
        self.0.may_own_queues.fetch_or(new.owner.is_some(), Ordering::AcqRel);
        loop {
            let existed = self.0.broker.topology().queue(&new.vhost, &new.name).is_some();
            let Applied::Queue(queue) = self.submit(Change::DeclareQueue(new.clone())).await? else {
                unreachable!("a declaration is answered with its queue");
            };
            if !existed {
                settings::warn_of_unenforced_arguments(&queue);
                let mirroring = Mirroring::from_arguments(&queue.arguments);
                self.0.broker.warn_of_strangers(mirroring, "queue", &queue.vhost, &queue.name);
            }
            match self.query(&queue, QueryKind::Status).await {
                Ok(status) => return Ok((queue, status)),
                // Deleted meanwhile. The client is promised a queue, so it is made again.
                Err(QueueError::Gone) => {}
                Err(error) => return Err(self.queue_error(&queue, error)),
            }
        }
    }

    /// A client whose node has died comes here and declares its exclusive queue again, before the cluster has given that
    /// node up. Libraries do not try a second time if they find it locked.
    async fn outlast_lost_owner(&self, new: &NewQueue) {
        let broker = &self.0.broker;
        let mut changes = broker.topology_changes();
        let owner = || broker.topology().queue(&new.vhost, &new.name)?.owner;
        let is_down = |node| node != broker.origin().node && !broker.conditions().borrow().peers_up.contains(&node);
        if let Some(lost) = owner().filter(|owner| is_down(owner.origin.node)) {
            timeout(RELEASE_TIME, changes.wait_for(|()| owner() != Some(lost))).await.ok();
        }
    }

    pub(super) async fn ask(&self, queue: &QueueDef, kind: QueryKind) -> Result<QueueStatus, Error> {
        self.query(queue, kind).await.map_err(|error| self.queue_error(queue, error))
    }

    async fn query(&self, queue: &QueueDef, kind: QueryKind) -> Result<QueueStatus, QueueError> {
        self.0.broker.query(Query { queue: queue.id, client: self.0.client, kind }).await
    }
}

/// `asker` is the connection that would own an exclusive queue.
pub(super) fn validate(
    broker: &Broker,
    topology: &Topology,
    vhost: &Name,
    asker: Option<Owner>,
    declaration: QueueDeclaration,
) -> Result<NewQueue, Error> {
    let QueueDeclaration { name, durable, exclusive, auto_delete, mut arguments, home, .. } = declaration;
    check_name("a queue's name", &name)?;
    check_table("the table of arguments", &arguments)?;
    if name.starts_with(RESERVED_PREFIX) {
        return Err(Resource::queue(vhost, &name).reserved());
    }
    let server_named = name.is_empty();
    let name = if server_named { generated_name("amq.gen-") } else { name };
    let resource = Resource::queue(vhost, &name);
    settings::check_arguments(resource, &arguments)?;

    let unfit = [(auto_delete, "auto-delete"), (exclusive, "exclusive-owner"), (!durable, "non-durable")];
    let unfit_for = |kind: QueueKind| match unfit.iter().find(|(applies, _)| *applies) {
        _ if kind == QueueKind::Classic => None,
        _ if server_named => Some(format!("Cannot declare a server-named queue for type {}", kind.name())),
        unfit => unfit.map(|(_, property)| format!("invalid property '{property}' for {resource}")),
    };
    // A change of the default must not lock applications out of the classic queues that they declared before it.
    let is_classic = topology.queue(vhost, &name).is_some_and(|queue| queue.kind == QueueKind::Classic);
    let default = topology.existing_vhost(vhost)?.details.default_queue_type;
    if default != QueueKind::Classic
        && unfit_for(default).is_none()
        && !is_classic
        && arguments.get(QUEUE_TYPE).is_none()
    {
        arguments.insert(QUEUE_TYPE, default.name());
    }
    let kind = arguments.get(QUEUE_TYPE).and_then(FieldValue::as_str).map_or(Ok(QueueKind::Classic), QueueKind::named);
    let kind = kind.map_err(|reason| settings::invalid_argument(resource, QUEUE_TYPE, &format!("\"{reason}\"")))?;
    if let Some(reason) = unfit_for(kind) {
        return Err(Error::precondition_failed(reason));
    }
    if kind == QueueKind::Stream {
        settings::check_stream_arguments(resource, &arguments)?;
    }

    let needs_connection = || Error::precondition_failed(format!("only a connection can own exclusive {resource}"));
    let owner = exclusive.then(|| asker.ok_or_else(needs_connection)).transpose()?;
    // An exclusive queue ends with its connection, so it cannot be durable, whatever was asked.
    let (durable, home) = (durable && !exclusive, home.filter(|_| !exclusive).unwrap_or(broker.origin()));
    let reachable = broker.conditions().borrow().peers_up.iter().copied().chain([broker.origin().node]).collect();
    let (vhost, name) = (vhost.clone(), name.into());
    Ok(NewQueue { vhost, name, kind, durable, auto_delete, owner, arguments, home, reachable })
}
