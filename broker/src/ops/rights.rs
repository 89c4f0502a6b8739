//! Checking a session's permissions. Each check reads a current snapshot, so changes reach open connections.

use std::sync::{Arc, PoisonError};

use super::Session;
use crate::Error;
use crate::meta::{ExchangeKind, Grant, Resource, Right, TopicPermission, Topology, Vhost};

/// What permissions call the exchange without a name.
const DEFAULT_EXCHANGE: &str = "amq.default";
const REMEMBERED_EXCHANGES: usize = 16;

/// The exchanges that one grant was last found to allow publishing to, which spares a pattern match per message.
#[derive(Default)]
pub(super) struct Writable {
    grant: Option<Arc<Grant>>,
    exchanges: Vec<Box<[u8]>>,
}

impl Writable {
    fn allows(&mut self, grant: &Arc<Grant>, exchange: &[u8]) -> bool {
        if !self.grant.as_ref().is_some_and(|known| Arc::ptr_eq(known, grant)) {
            *self = Self { grant: Some(grant.clone()), exchanges: Vec::new() };
        }
        if self.exchanges.iter().any(|known| **known == *exchange) {
            return true;
        }
        let allowed = grant.allows(Right::Write, permission_name(&String::from_utf8_lossy(exchange)));
        if allowed {
            self.exchanges.truncate(REMEMBERED_EXCHANGES - 1);
            self.exchanges.insert(0, exchange.into());
        }
        allowed
    }
}

impl Session {
    /// When false, [`Self::may_publish`] allows every key in this snapshot.
    pub fn has_topic_permissions(&self, topology: &Topology, exchange: &[u8]) -> bool {
        self.topic_grant(topology, exchange).is_some()
    }

    /// The topic permission alone: [`Self::router`] checks the right to write to the exchange.
    pub fn may_publish(&self, topology: &Topology, exchange: &[u8], key: &[u8]) -> Result<(), Error> {
        self.check_topic(topology, Right::Write, exchange, key)
    }

    pub(super) fn check_queue(&self, right: Right, name: &str) -> Result<(), Error> {
        let resource = Resource::queue(self.vhost(), name);
        if self.login().may_use_queue(right, name) {
            self.check(right, name, resource)
        } else {
            Err(self.refusal(right, format_args!("a flow's {resource}")))
        }
    }

    pub(super) fn check_exchange(&self, right: Right, name: &str) -> Result<(), Error> {
        let name = permission_name(name);
        self.check(right, name, Resource::exchange(self.vhost(), name))
    }

    pub(super) fn check_publishing(&self, vhost: &Vhost, exchange: &[u8]) -> Result<(), Error> {
        let allows = |grant: &Arc<Grant>| {
            grant.allows_everything(Right::Write)
                || self.0.writable.lock().unwrap_or_else(PoisonError::into_inner).allows(grant, exchange)
        };
        if self.login().holds_cookie() || vhost.grant(self.login().name()).is_some_and(allows) {
            return Ok(());
        }
        let name = String::from_utf8_lossy(exchange);
        Err(self.refusal(Right::Write, Resource::exchange(self.vhost(), permission_name(&name))))
    }

    pub(super) fn check_topic(
        &self,
        topology: &Topology,
        right: Right,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<(), Error> {
        let Some(grant) = self.topic_grant(topology, exchange) else { return Ok(()) };
        let key = String::from_utf8_lossy(key);
        if grant.allows(right, &key) {
            return Ok(());
        }
        let exchange = Resource::exchange(self.vhost(), &grant.permission.exchange);
        Err(self.refusal(right, format_args!("topic '{key}' in {exchange}")))
    }

    /// As in RabbitMQ, it binds only a topic exchange.
    fn topic_grant<'t>(&self, topology: &'t Topology, exchange: &[u8]) -> Option<&'t Grant<TopicPermission>> {
        let user = self.login().name();
        let vhost = topology.vhost(self.vhost()).filter(|vhost| vhost.has_topic_grants(user))?;
        let exchange = vhost.exchange(exchange).filter(|exchange| exchange.def.kind == ExchangeKind::Topic)?;
        vhost.topic_grant(user, &exchange.def.name).filter(|_| !self.login().holds_cookie())
    }

    fn check(&self, right: Right, name: &str, resource: Resource) -> Result<(), Error> {
        let topology = self.0.broker.topology();
        let grant = topology.existing_vhost(self.vhost())?.grant(self.login().name());
        let allowed = self.login().holds_cookie() || grant.is_some_and(|grant| grant.allows(right, name));
        if allowed { Ok(()) } else { Err(self.refusal(right, resource)) }
    }

    fn refusal(&self, right: Right, what: impl std::fmt::Display) -> Error {
        Error::access_refused(format!("{right} access to {what} refused for user '{}'", self.login().name()))
    }
}

fn permission_name(exchange: &str) -> &str {
    if exchange.is_empty() { DEFAULT_EXCHANGE } else { exchange }
}
