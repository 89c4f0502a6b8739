//! Which vhosts a list covers: the one in its path, or else all that the caller may see.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use leveret_broker::Broker;
use leveret_broker::meta::{Name, QueueDef, Topology, Vhost};

use crate::caller::{Caller, kept_out};
use crate::error::{ApiError, ApiResult};
use crate::openapi::Input;

/// For routes whose only parameter, if they have one, is a vhost.
pub struct Scope {
    pub caller: Caller,
    pub broker: Broker,
    pub topology: Arc<Topology>,
    vhosts: BTreeSet<Name>,
}

/// For what the tag `monitoring` shows of every vhost.
pub struct Watched(pub Scope);

impl<S: Sync> FromRequestParts<S> for Scope {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        Self::of(parts, Caller::sees).await
    }
}

impl<S: Sync> FromRequestParts<S> for Watched {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        Scope::of(parts, Caller::watches).await.map(Self)
    }
}

impl Input for Scope {}
impl Input for Watched {}

impl Scope {
    async fn of(parts: &mut Parts, is_open: fn(&Caller, &Vhost) -> bool) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, &()).await?;
        let named = Option::<Path<String>>::from_request_parts(parts, &()).await?;
        let broker = caller.broker()?;
        let topology = broker.topology();
        let name_if_open = |vhost: &Vhost| is_open(&caller, vhost).then(|| vhost.name.clone());
        let vhosts = match named {
            Some(Path(name)) => [name_if_open(topology.existing_vhost(&name)?).ok_or_else(kept_out)?].into(),
            None => topology.vhosts().filter_map(name_if_open).collect(),
        };
        Ok(Self { caller, broker, topology, vhosts })
    }

    pub fn covers(&self, vhost: &str) -> bool {
        self.vhosts.contains(vhost)
    }

    /// In order of name.
    pub fn vhosts(&self) -> impl Iterator<Item = &Vhost> {
        self.vhosts.iter().filter_map(|name| self.topology.vhost(name))
    }

    /// In order of vhost and name.
    pub fn queues(&self) -> Vec<Arc<QueueDef>> {
        let wanted = self.topology.queues().filter(|queue| !queue.is_hidden() && self.covers(&queue.vhost));
        let mut queues: Vec<_> = wanted.cloned().collect();
        queues.sort_unstable_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
        queues
    }
}
