//! A virtual host: one namespace of exchanges, queues, policies and permissions.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::exchanges::standard_exchanges;
use super::policies::Matcher;
use super::{
    Applied, BindingDef, BytesMap, Exchange, Grant, Limits, Name, QueueKind, Target, TopicPermission, Topology, Touched,
};
use crate::Error;
use crate::ids::QueueId;

#[derive(Clone, Default)]
pub struct Vhost {
    pub name: Name,
    pub details: VhostDetails,
    pub(super) exchanges: OrdMap<Arc<[u8]>, Arc<Exchange>>,
    pub(super) last_exchange: u32,
    pub(super) queue_ids: BytesMap<QueueId>,
    /// How many of the queues are hidden, and so do not count towards the limit.
    pub(super) hidden_queues: usize,
    /// Those of one source lie together.
    pub(super) bindings: OrdSet<Arc<BindingDef>>,
    /// The same bindings, with those of one target together.
    pub(super) bindings_by_target: OrdSet<(Target, Arc<BindingDef>)>,
    /// In the order of [`super::Tier`].
    pub(super) policies: [OrdMap<Name, Arc<Matcher>>; 2],
    pub(super) parameters: super::Parameters,
    /// By user.
    pub(super) grants: OrdMap<Name, Arc<Grant>>,
    /// By user and exchange. No inner map is empty.
    pub(super) topic_grants: OrdMap<Name, OrdMap<Name, Arc<Grant<TopicPermission>>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VhostDetails {
    pub description: Name,
    pub tags: Arc<[String]>,
    pub default_queue_type: QueueKind,
    /// From deletion.
    pub is_protected: bool,
    pub limits: Limits,
    /// Tells the vhost from a deleted one of the same name.
    pub incarnation: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct VhostId {
    pub name: Name,
    pub incarnation: u64,
}

/// What is `None` stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VhostUpdate {
    pub name: Name,
    pub description: Option<Name>,
    pub tags: Option<Arc<[String]>>,
    pub default_queue_type: Option<QueueKind>,
    pub is_protected: Option<bool>,
}

impl VhostDetails {
    fn updated(self, update: VhostUpdate) -> Self {
        Self {
            description: update.description.unwrap_or(self.description),
            tags: update.tags.unwrap_or(self.tags),
            default_queue_type: update.default_queue_type.unwrap_or(self.default_queue_type),
            is_protected: update.is_protected.unwrap_or(self.is_protected),
            ..self
        }
    }
}

impl Vhost {
    /// With the `amq.*` exchanges.
    fn standard(name: Name, incarnation: u64) -> Self {
        let mut vhost = Self { name, details: VhostDetails { incarnation, ..Default::default() }, ..Self::default() };
        standard_exchanges().for_each(|exchange| vhost.add_exchange(Arc::new(exchange)));
        vhost
    }

    pub fn id(&self) -> VhostId {
        VhostId { name: self.name.clone(), incarnation: self.details.incarnation }
    }

    pub fn queue_id(&self, name: &[u8]) -> Option<QueueId> {
        self.queue_ids.get(name).copied()
    }

    /// The default exchange is not among them.
    pub fn exchange(&self, name: &[u8]) -> Option<&Exchange> {
        self.exchanges.get(name).map(Arc::as_ref)
    }

    /// In order of name, without the default exchange.
    pub fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.values().map(Arc::as_ref)
    }

    /// In order of source, without those of the default exchange.
    pub fn bindings(&self) -> impl Iterator<Item = &Arc<BindingDef>> {
        self.bindings.iter()
    }
}

impl Topology {
    pub(super) fn judge_put_vhost(&self, update: &VhostUpdate) -> Verdict {
        let is_same = |vhost: &Vhost| vhost.details.clone().updated(update.clone()) == vhost.details;
        unchanged_if(self.vhost(&update.name).is_some_and(is_same))
    }

    pub(super) fn put_vhost(&mut self, update: VhostUpdate) -> Applied {
        let new = || Vhost::standard(update.name.clone(), self.access_version);
        let mut vhost = self.vhost(&update.name).cloned().unwrap_or_else(new);
        vhost.details = vhost.details.updated(update);
        Applied::replacing(self.vhosts.insert(vhost.name.clone(), Arc::new(vhost)))
    }

    pub(super) fn judge_delete_vhost(&self, name: &str) -> Verdict {
        if self.vhost(name).is_some_and(|vhost| vhost.details.is_protected) {
            let text = format!("Refusing to delete virtual host '{name}' because it is protected from deletion");
            return Err(Error::precondition_failed(text));
        }
        unchanged_if(self.vhost(name).is_none())
    }

    pub(super) fn delete_vhost(&mut self, name: &Name, touched: &mut Touched) {
        let doomed: Vec<_> = self.queues_in(name).map(|queue| queue.id).collect();
        doomed.into_iter().for_each(|id| self.delete_queue(id, touched));
        self.vhosts.remove(name);
        self.access_version += 1;
    }
}
