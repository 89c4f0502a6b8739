//! Declaring and deleting queues, and keeping their policy and placement up to date.

use std::sync::Arc;

use leveret_protocol::{FieldTable, ReplyCode};
use serde::{Deserialize, Serialize};

use super::change::Verdict;
use super::{
    Applied, FLOW_QUEUE_PREFIX, Limit, Mirroring, Name, Placement, Policy, REPLY_QUEUE_PREFIX, Resource, Target,
    Topology, Touched, Vhost, equivalence,
};
use crate::Error;
use crate::ids::{ClientId, NodeId, Origin, QueueId, ReplicaId};

/// The argument that names a [`QueueKind`].
pub const QUEUE_TYPE: &str = "x-queue-type";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueueDef {
    pub id: QueueId,
    pub vhost: Name,
    pub name: Name,
    pub kind: QueueKind,
    /// Never true of an exclusive queue.
    pub durable: bool,
    pub auto_delete: bool,
    /// The connection of an exclusive queue.
    pub owner: Option<Owner>,
    pub arguments: FieldTable,
    /// Derived from the vhost's policies.
    #[serde(skip)]
    pub policy: Option<Arc<Policy>>,
    #[serde(skip)]
    pub operator_policy: Option<Arc<Policy>>,
    pub placement: Placement,
}

/// A valid declaration.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewQueue {
    pub vhost: Name,
    pub name: Name,
    pub kind: QueueKind,
    pub durable: bool,
    pub auto_delete: bool,
    pub owner: Option<Owner>,
    pub arguments: FieldTable,
    pub home: Origin,
    /// The nodes that `home` can reach, which are preferred as replicas.
    pub reachable: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueKind {
    #[default]
    Classic,
    Quorum,
    Stream,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub origin: Origin,
    pub client: ClientId,
}

impl QueueKind {
    /// The error says why there is no such kind.
    pub fn named(name: &str) -> Result<Self, String> {
        match name {
            "classic" => Ok(Self::Classic),
            "quorum" => Ok(Self::Quorum),
            "stream" => Ok(Self::Stream),
            other => Err(format!("unsupported queue type '{other}'")),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

impl QueueDef {
    /// A queue behind direct reply-to. Listings, policies and limits pass it by.
    pub fn is_hidden(&self) -> bool {
        self.name.starts_with(REPLY_QUEUE_PREFIX)
    }

    pub fn belongs_to_flow(&self) -> bool {
        self.name.starts_with(FLOW_QUEUE_PREFIX)
    }

    pub(crate) fn resource(&self) -> Resource<'_> {
        Resource::queue(&self.vhost, &self.name)
    }

    fn locked(&self) -> Error {
        let text = format!(
            "cannot obtain exclusive access to locked {}. It could be originally declared on another connection or \
             the exclusive property value does not match that of the original declaration.",
            self.resource()
        );
        Error::new(ReplyCode::ResourceLocked, text)
    }
}

impl Vhost {
    fn check_room_for(&self, queue: &str) -> Result<(), Error> {
        match self.details.limits.reached(Limit::Queues, || self.queue_ids.len() - self.hidden_queues) {
            Some(most) if !queue.starts_with(REPLY_QUEUE_PREFIX) => Err(Error::precondition_failed(format!(
                "cannot declare queue '{queue}': queue limit in vhost '{}' ({most}) is reached",
                self.name
            ))),
            _ => Ok(()),
        }
    }
}

impl Topology {
    /// The queue, unless it is missing or exclusive to someone else.
    pub fn accessible_queue(&self, vhost: &str, name: &str, asker: Option<Owner>) -> Result<&Arc<QueueDef>, Error> {
        let queue = self.queue(vhost, name).ok_or_else(|| Resource::queue(vhost, name).not_found())?;
        if queue.owner.is_none() || queue.owner == asker { Ok(queue) } else { Err(queue.locked()) }
    }

    pub(super) fn judge_declare_queue(&self, received: &NewQueue) -> Verdict {
        let vhost = self.existing_vhost(&received.vhost)?;
        // Nothing would ever delete an exclusive queue whose declaration arrives after its node has restarted.
        if received.home.boot < self.existing_member(received.home.node)?.boot {
            return Err(Error::new(ReplyCode::ConnectionForced, "the node has restarted since this declaration"));
        }
        let Some(current) = self.queue(&received.vhost, &received.name) else {
            return vhost.check_room_for(&received.name).map(|()| None);
        };
        if current.owner != received.owner {
            return Err(current.locked());
        }
        equivalence::check_queue(received, current).map(|()| Some(Applied::Queue(current.clone())))
    }

    pub(super) fn declare_queue(&mut self, new: NewQueue, touched: &mut Touched) -> Arc<QueueDef> {
        let NewQueue { vhost, name, kind, durable, auto_delete, owner, arguments, home, reachable } = new;
        self.last_queue += 1;
        let (id, placement) = (QueueId(self.last_queue), Placement { home, replicas: None, era: 0 });
        let (policy, operator_policy) = (None, None);
        let mut queue = QueueDef {
            id,
            vhost,
            name,
            kind,
            durable,
            auto_delete,
            owner,
            arguments,
            policy,
            operator_policy,
            placement,
        };
        self.link_to_vhost(&mut queue);
        queue.placement = Placement::first(home, &self.wanted_nodes(&queue, &reachable), kind != QueueKind::Classic);
        touched.queues.push(id);
        self.insert_queue(queue)
    }

    /// Enters the queue in its vhost, and gives it what it takes from there.
    pub(super) fn link_to_vhost(&mut self, queue: &mut QueueDef) {
        let vhost = self.vhost_mut(&queue.vhost);
        vhost.queue_ids.insert(queue.name.clone().into(), queue.id);
        queue.vhost = vhost.name.clone();
        vhost.hidden_queues += usize::from(queue.is_hidden());
        vhost.give_policies(queue);
    }

    pub(super) fn insert_queue(&mut self, queue: QueueDef) -> Arc<QueueDef> {
        self.exclusive_queues.extend(queue.owner.map(|owner| (owner, queue.id)));
        let queue = Arc::new(queue);
        self.queues.insert(queue.id, queue.clone());
        queue
    }

    pub(super) fn delete_queue(&mut self, id: QueueId, touched: &mut Touched) {
        let Some(queue) = self.queues.remove(&id) else { return };
        if let Some(owner) = queue.owner {
            self.exclusive_queues.remove(&(owner, id));
        }
        let vhost = self.vhost_mut(&queue.vhost);
        vhost.queue_ids.remove(queue.name.as_bytes());
        vhost.hidden_queues -= usize::from(queue.is_hidden());
        vhost.unbind_all(vhost.bindings_to(Target::Queue(id)));
        self.forget_own_policy(&queue);
        touched.queues.push(id);
    }

    /// Every queue that is declared from now on has a higher id.
    pub fn newest_queue(&self) -> QueueId {
        QueueId(self.last_queue)
    }

    pub fn queues_of(&self, owner: Owner) -> impl Iterator<Item = QueueId> {
        self.exclusive_queues.range((owner, QueueId(0))..=(owner, QueueId(u64::MAX))).map(|(_, id)| *id)
    }

    pub(super) fn release_owner(&mut self, owner: Owner, touched: &mut Touched) {
        self.dispossessed.remove(&owner);
        let owned: Vec<_> = self.queues_of(owner).collect();
        owned.into_iter().for_each(|id| self.delete_queue(id, touched));
    }

    pub(super) fn retire_replica(&mut self, id: QueueId, replica: ReplicaId, touched: &mut Touched) {
        let queue = self.queues.get_mut(&id).map(Arc::make_mut);
        if let Some(replicas) = queue.and_then(|queue| queue.placement.replicas.as_mut()) {
            replicas.leaving.retain(|other| *other != replica);
            touched.queues.push(id);
        }
    }

    pub(super) fn set_queue_arguments(&mut self, id: QueueId, arguments: FieldTable, touched: &mut Touched) {
        if let Some(queue) = self.queues.get_mut(&id) {
            Arc::make_mut(queue).arguments = arguments;
            touched.queues.push(id);
        }
    }

    pub(super) fn judge_set_replicas(&self, queues: &[QueueId], node: NodeId, is_wanted: bool) -> Verdict {
        let member = self.existing_member(node)?;
        if is_wanted && !member.takes_replicas() {
            return Err(Error::precondition_failed(format!("{} is away, or is leaving the cluster", member.name)));
        }
        for queue in queues.iter().filter_map(|id| self.queue_by_id(*id)) {
            let refusal = match queue.kind {
                QueueKind::Classic => "is a classic queue, whose replicas follow its ha-mode policy",
                _ if !is_wanted && queue.placement.wanted_nodes().eq([node]) => "cannot lose its last replica",
                _ => continue,
            };
            return Err(Error::precondition_failed(format!("{} {refusal}", queue.resource())));
        }
        Ok(None)
    }

    pub(super) fn set_replicas(&mut self, queues: Vec<QueueId>, node: NodeId, is_wanted: bool, touched: &mut Touched) {
        for id in queues {
            if let Some(queue) = self.queues.get_mut(&id) {
                Arc::make_mut(queue).placement.set_replica(node, is_wanted);
                touched.queues.push(id);
            }
        }
    }

    /// Lets `revise` change each queue's policies, and places it anew.
    pub(super) fn revise_queues(&mut self, touched: &mut Touched, revise: impl Fn(&mut QueueDef)) {
        for queue in self.queues.clone().values() {
            let mut revised = QueueDef::clone(queue);
            revise(&mut revised);
            let wanted = self.wanted_nodes(&revised, &[]);
            revised.placement.move_to(&wanted);
            if revised != **queue {
                self.queues.insert(queue.id, Arc::new(revised));
                touched.queues.push(queue.id);
            }
        }
    }

    fn wanted_nodes(&self, queue: &QueueDef, preferred: &[NodeId]) -> Vec<NodeId> {
        if let Some(owner) = queue.owner {
            return vec![owner.origin.node];
        }
        Mirroring::of(queue).choose(queue.id, &queue.placement, self.members(), preferred)
    }
}
