//! The cluster's metadata as a deterministic machine: members, users, vhosts, exchanges, queues, bindings, policies.
//!
//! Every node applies the same [`Change`]s in the same order and so holds the same [`Topology`]. Nothing here reads a
//! clock, draws a random number while applying, or lets the order of a hash map reach the state. The maps are
//! persistent, so a snapshot is a cheap clone and a change costs only what it touches.

mod apply;
mod bindings;
mod change;
mod encoding;
mod equivalence;
mod exchanges;
mod founding;
mod history;
mod limits;
mod logins;
mod losses;
mod members;
mod parameters;
mod password;
mod pattern;
mod permissions;
mod placement;
mod policies;
mod queues;
mod settings;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod users;
mod vhost;

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

pub use self::bindings::{Binding, BindingDef, Destination, Target};
pub use self::change::{Applied, Change, Outcome, Touched};
pub use self::exchanges::{ALTERNATE_EXCHANGE, Exchange, ExchangeDef, ExchangeKind};
pub use self::founding::{Defaults, first_changes};
use self::history::History;
pub use self::history::{Action, Kind, Record, Signature};
pub use self::limits::{Limit, Limited, Limits};
pub use self::logins::{EndedLogins, LoginId};
pub use self::members::Member;
use self::parameters::Parameters;
pub use self::parameters::{Author, Edition, FLOW_COMPONENT, Parameter, is_about_flows};
pub use self::password::{Hashing, PasswordHash};
pub use self::pattern::Pattern;
pub use self::permissions::{Grant, Permission, Right, TopicPermission};
pub use self::placement::{Mirroring, Placement, Replicas};
pub use self::policies::{ApplyTo, OWN_POLICY_PREFIX, Policy, Tier};
pub use self::queues::{NewQueue, Owner, QUEUE_TYPE, QueueDef, QueueKind};
pub(crate) use self::text::{Plain, Resource};
pub use self::users::{User, UserUpdate};
pub use self::vhost::{Vhost, VhostDetails, VhostId, VhostUpdate};
use crate::Error;
use crate::ids::{NodeId, QueueId};

pub type Name = Arc<str>;

/// For look-ups by the bytes of a publish. Its order differs between nodes, so it is never iterated.
pub(crate) type BytesMap<V> =
    imbl::GenericHashMap<Arc<[u8]>, V, foldhash::fast::RandomState, imbl::shared_ptr::DefaultSharedPtr>;

/// Only the broker may make queues and exchanges whose names begin with this.
pub const RESERVED_PREFIX: &str = "amq.";

/// Begins the names of the hidden queues behind direct reply-to.
pub const REPLY_QUEUE_PREFIX: &str = "amq.rabbitmq.reply-to.";

/// Begins the names of the queues and streams that belong to flows.
pub const FLOW_QUEUE_PREFIX: &str = "amq.flow.";

#[derive(Clone, Default)]
pub struct Topology {
    cluster_name: Name,
    members: OrdMap<NodeId, Member>,
    last_member: u32,
    /// Grows with each loss of a node's data, by more than any node's count of boots.
    era: u32,
    users: OrdMap<Name, Arc<User>>,
    vhosts: OrdMap<Name, Arc<Vhost>>,
    access_version: u64,
    queues: OrdMap<QueueId, Arc<QueueDef>>,
    last_queue: u64,
    exclusive_queues: OrdSet<(Owner, QueueId)>,
    /// Connections whose exclusive queues were deleted while their node could not be reached, until they close.
    dispossessed: OrdSet<Owner>,
    parameters: Parameters,
    history: History,
}

impl Topology {
    pub fn cluster_name(&self) -> &str {
        &self.cluster_name
    }

    /// In ascending order of id.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    /// False on a node that has yet to be sent the metadata.
    pub fn is_founded(&self) -> bool {
        !self.members.is_empty()
    }

    pub fn member(&self, id: NodeId) -> Option<&Member> {
        self.members.get(&id)
    }

    /// Grows whenever a user or a vhost is deleted, and only then.
    pub fn access_version(&self) -> u64 {
        self.access_version
    }

    /// In order of name.
    pub fn vhosts(&self) -> impl Iterator<Item = &Vhost> {
        self.vhosts.values().map(Arc::as_ref)
    }

    pub fn vhost(&self, name: &str) -> Option<&Vhost> {
        self.vhosts.get(name).map(Arc::as_ref)
    }

    /// In ascending order of id.
    pub fn queues(&self) -> impl Iterator<Item = &Arc<QueueDef>> {
        self.queues.values()
    }

    /// In ascending order of id. Those of the other vhosts cost nothing.
    pub fn queues_in(&self, vhost: &str) -> impl Iterator<Item = &Arc<QueueDef>> + use<'_> {
        let mut ids = Vec::from_iter(self.vhost(vhost).into_iter().flat_map(|vhost| vhost.queue_ids.values()));
        ids.sort_unstable();
        ids.into_iter().filter_map(|id| self.queues.get(id))
    }

    /// In ascending order.
    pub fn queue_ids(&self) -> impl Iterator<Item = QueueId> {
        self.queues.keys().copied()
    }

    pub fn queue_by_id(&self, id: QueueId) -> Option<&Arc<QueueDef>> {
        self.queues.get(&id)
    }

    pub fn queue(&self, vhost: &str, name: &str) -> Option<&Arc<QueueDef>> {
        self.queue_by_id(self.vhost(vhost)?.queue_id(name.as_bytes())?)
    }

    /// The id was given out, and its queue is no longer there.
    pub fn was_deleted(&self, id: QueueId) -> bool {
        (1..=self.last_queue).contains(&id.0) && !self.queues.contains_key(&id)
    }

    pub fn exchange(&self, vhost: &str, name: &str) -> Option<&Exchange> {
        self.vhost(vhost)?.exchange(name.as_bytes())
    }

    pub fn existing_vhost(&self, name: &str) -> Result<&Vhost, Error> {
        self.vhost(name).ok_or_else(|| Error::not_found(format!("vhost '{name}' not found")))
    }

    fn vhost_mut(&mut self, name: &str) -> &mut Vhost {
        Arc::make_mut(self.vhosts.get_mut(name).expect("the change was judged, so its vhost exists"))
    }
}
