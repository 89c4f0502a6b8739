//! A virtual host: one namespace of exchanges, queues and policies.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::exchanges::standard_exchanges;
use super::policies::Matcher;
use super::{BindingDef, BytesMap, Exchange, Name, Target};
use crate::ids::QueueId;

#[derive(Clone, Default)]
pub struct Vhost {
    pub name: Name,
    pub(super) exchanges: OrdMap<Arc<[u8]>, Arc<Exchange>>,
    pub(super) queue_ids: BytesMap<QueueId>,
    /// Those of one source lie together.
    pub(super) bindings: OrdSet<Arc<BindingDef>>,
    /// The same bindings, with those of one target together.
    pub(super) bindings_by_target: OrdSet<(Target, Arc<BindingDef>)>,
    pub(super) policies: OrdMap<Name, Arc<Matcher>>,
}

impl Vhost {
    /// With the `amq.*` exchanges.
    pub(super) fn standard(name: Name) -> Self {
        let mut vhost = Self { name, ..Self::default() };
        standard_exchanges().for_each(|exchange| vhost.add_exchange(Arc::new(exchange)));
        vhost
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
}
