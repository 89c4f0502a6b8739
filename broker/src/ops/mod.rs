//! Each operation on definitions, once, with its validation and its permission check. AMQP, the HTTP API and the
//! command line all call these.
//!
//! An operation is judged on this node's snapshot first, so a redeclaration or a mistake writes nothing. What is left
//! goes through the metadata's log and is judged again there, in order with everyone else's changes. A snapshot
//! that may be stale answers only declarations.

mod access;
mod administration;
mod browse;
mod carry;
mod definition;
mod exchanges;
mod flows;
mod inlet;
mod load;
mod membership;
mod outlet;
mod partitions;
mod publishing;
mod queues;
mod rehearsal;
mod replies;
mod rights;
mod settings;
mod shovels;
mod sources;
mod streams;
mod whole_stream;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_protocol::{FieldTable, ReplyCode};

pub use self::access::{Login, Role};
pub use self::browse::{Selection, Tally, Target, Transfer};
pub use self::definition::{Definition, Removal};
pub use self::exchanges::ExchangeDeclaration;
pub use self::flows::Consignment;
pub use self::inlet::Inlet;
pub use self::load::{Load, Publication};
pub use self::outlet::{Outlet, Published};
pub use self::partitions::Partitioning;
pub(crate) use self::publishing::{Admitted, Handling, Routes, malformed_header};
pub use self::queues::QueueDeclaration;
pub use self::rehearsal::Rehearsal;
pub(crate) use self::replies::DIRECT_REPLY_TO;
pub use self::settings::is_policy_key;
pub use self::shovels::Room;
pub use self::sources::{GivenSetting, Standing};
pub use self::whole_stream::{Partition, Stream};
use crate::engine::api::{Query, QueryKind};
use crate::ids::ClientId;
pub use crate::meta::{Binding, Destination};
use crate::meta::{Change, Mirroring, Name, Outcome, Owner, QueueDef, Signature, VhostId};
use crate::registry::Meter;
use crate::time::unix_millis;
use crate::{Broker, Error};

/// What AMQP's short strings can carry, so that whatever is made over HTTP can be named over AMQP.
const MAX_NAME_BYTES: usize = 255;

/// Every node keeps every definition in memory.
const MAX_TABLE_BYTES: usize = 64 * 1024;

/// Who is asking, and in which vhost.
#[derive(Clone)]
pub struct Session(Arc<Asker>);

struct Asker {
    broker: Broker,
    login: Login,
    vhost: Name,
    vhost_incarnation: u64,
    writable: Mutex<rights::Writable>,
    /// Only an AMQP connection has one.
    client: Option<ClientId>,
    may_own_queues: AtomicBool,
}

impl Broker {
    /// With a `client`, the session is a new connection's, and the limits on connections apply.
    pub fn session(&self, login: &Login, vhost: &str, client: Option<ClientId>) -> Result<Session, Error> {
        let topology = self.topology();
        let vhost = topology.vhost(vhost).ok_or_else(|| access::not_allowed(format!("vhost {vhost} not found")))?;
        self.admit(login, &topology, vhost, client.is_some())?;
        Ok(Session(Arc::new(Asker {
            broker: self.clone(),
            login: login.clone(),
            vhost: vhost.name.clone(),
            vhost_incarnation: vhost.details.incarnation,
            writable: Mutex::default(),
            client,
            may_own_queues: AtomicBool::new(false),
        })))
    }

    async fn judge_and_change(&self, login: &Login, change: Change) -> Outcome {
        // Clients redeclare on connecting, and must be able to reach the local queues of a node that has no majority.
        let is_declaration = matches!(change, Change::DeclareQueue(_) | Change::DeclareExchange { .. });
        if (is_declaration || self.is_topology_current())
            && let Some(answer) = self.topology().judge(&change)?
        {
            return Ok(answer);
        }
        self.commit(self.signed(login, change)).await
    }

    fn signed(&self, login: &Login, change: Change) -> Change {
        self.topology().sign(change, || Signature { by: login.name().into(), at: unix_millis() })
    }

    /// Returns once this node's topology has every change that has been answered anywhere.
    pub async fn catch_up(&self) -> Result<(), Error> {
        if self.is_topology_current() { Ok(()) } else { self.commit(Change::Together(Vec::new())).await.map(drop) }
    }

    async fn commit(&self, change: Change) -> Outcome {
        let outcome = self.change(change).await;
        outcome.map_err(|_| unavailable("this node cannot reach a majority of the cluster's nodes"))?
    }

    async fn release(self, owner: Owner) {
        // A queue's own deletion waits for its dead letters.
        let topology = self.topology();
        let dead_letters = |def: &&Arc<QueueDef>| def.text_setting("dead-letter-exchange").is_some();
        let owned = topology.queues_of(owner).filter_map(|id| topology.queue_by_id(id));
        let queues: Vec<_> = owned.filter(dead_letters).map(|def| def.id).collect();
        drop(topology);
        for queue in queues {
            let kind = QueryKind::Delete { if_empty: false, if_unused: false };
            drop(self.query(Query { queue, client: Some(owner.client), kind }).await);
        }
        self.change_eventually(Change::ReleaseOwner { owner }).await;
    }

    fn warn_of_strangers(&self, mirroring: Option<Mirroring>, kind: &str, vhost: &str, name: &str) {
        let Some(Mirroring::Nodes(mut nodes)) = mirroring else { return };
        let topology = self.topology();
        nodes.retain(|node| topology.members().filter(|member| member.answers_to(node)).count() != 1);
        if !nodes.is_empty() {
            tracing::warn!(?vhost, ?name, ?nodes, "this {kind} names nodes that match no member, or several");
        }
    }
}

impl Session {
    pub(crate) fn meter(&self) -> Meter {
        let vhost = VhostId { name: self.0.vhost.clone(), incarnation: self.0.vhost_incarnation };
        self.0.broker.registry().meter(vhost, self.0.client)
    }

    pub(crate) fn broker(&self) -> &Broker {
        &self.0.broker
    }

    /// Deletes the session's exclusive queues, whether or not the future is awaited.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        let owner = self.owner().filter(|_| self.0.may_own_queues.swap(false, Ordering::AcqRel));
        let released = owner.map(|owner| tokio::spawn(self.0.broker.clone().release(owner)));
        async move {
            if let Some(released) = released {
                drop(released.await);
            }
        }
    }

    fn owner(&self) -> Option<Owner> {
        self.0.client.map(|client| Owner { origin: self.0.broker.origin(), client })
    }

    async fn submit(&self, change: Change) -> Outcome {
        self.0.broker.judge_and_change(&self.0.login, change).await
    }
}

fn unavailable(reason: &str) -> Error {
    failure(format!("cannot change definitions: {reason}"))
}

fn stopping() -> Error {
    failure("the node is stopping")
}

/// It may work later.
fn failure(text: impl Into<String>) -> Error {
    Error::new(ReplyCode::InternalError, text.into())
}

/// The prefix and 22 random characters, as RabbitMQ names queues and consumers.
pub fn generated_name(prefix: &str) -> String {
    format!("{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 16]>()))
}

fn check_size(what: &str, bytes: usize, limit: usize) -> Result<(), Error> {
    if bytes <= limit {
        return Ok(());
    }
    Err(Error::precondition_failed(format!("{what} takes {bytes} bytes, and the limit is {limit}")))
}

fn check_name(what: &str, name: &str) -> Result<(), Error> {
    check_size(what, name.len(), MAX_NAME_BYTES)
}

fn check_table(what: &str, table: &FieldTable) -> Result<(), Error> {
    check_size(what, table.to_raw().len(), MAX_TABLE_BYTES)
}
