//! Finding, counting and closing AMQP connections, on whichever node they are.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_broker::ids::{ClientId, NodeId};
use leveret_broker::meta::Name;
use leveret_broker::node::Node;
use leveret_broker::ops::Role;
use leveret_broker::registry::{ChannelInfo, ConnectionEntry, ConnectionInfo};
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::members::{Inquiry, Question};
use crate::scope::Scope;

#[derive(Clone, Serialize, Deserialize)]
pub enum Selection {
    /// Of one user, if one is given.
    InVhosts(BTreeSet<Name>, Option<Name>),
    OfUser(Name),
    Named(String),
    /// It means something on one node only.
    Numbered(ClientId),
}

/// A connection as its node saw it a moment ago.
#[derive(Serialize, Deserialize)]
pub struct Client {
    pub node: NodeId,
    pub node_name: Name,
    pub name: String,
    pub info: ConnectionInfo,
    pub is_blocked: bool,
    pub has_alarm: bool,
    pub channel_count: usize,
    /// As far as they were asked for.
    pub channels: Vec<ChannelInfo>,
    /// That of its node's configuration.
    pub consumer_timeout: Option<Duration>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Depth {
    Connections,
    Channels,
    /// Only the channels that consume, from this queue if one is given, and only the connections that have any.
    Consumers(Option<Name>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Find(pub Selection, pub Depth);

#[derive(Clone, Serialize, Deserialize)]
pub struct Count(pub Selection);

#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub connections: usize,
    pub channels: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Close {
    pub selection: Selection,
    pub reason: String,
}

impl Selection {
    /// Without the tag `monitoring`, users see only their own connections.
    pub fn visible(scope: &Scope) -> Self {
        let login = &scope.caller.login;
        let user = (!login.has_role(Role::Monitoring)).then(|| login.name().into());
        Self::InVhosts(scope.vhosts().map(|vhost| vhost.name.clone()).collect(), user)
    }

    fn entries(&self, broker: &Broker) -> Vec<Arc<ConnectionEntry>> {
        let those = |is_wanted: &dyn Fn(&ConnectionInfo) -> bool| {
            broker.registry().connections().into_iter().filter(|entry| is_wanted(&entry.info)).collect()
        };
        match self {
            Self::InVhosts(vhosts, user) => {
                those(&|info| vhosts.contains(&info.vhost) && user.as_ref().is_none_or(|user| *user == info.user))
            }
            Self::OfUser(user) => those(&|info| info.user == *user),
            Self::Named(name) => Vec::from_iter(broker.registry().connection(name)),
            Self::Numbered(client) => those(&|info| info.client == *client),
        }
    }
}

impl Depth {
    /// `None` leaves the connection out.
    fn channels_of(&self, entry: &ConnectionEntry) -> Option<Vec<ChannelInfo>> {
        let queue = match self {
            Self::Connections => return Some(Vec::new()),
            Self::Channels => return Some(entry.channels()),
            Self::Consumers(queue) => queue,
        };
        let mut channels = entry.channels();
        channels.retain_mut(|channel| {
            channel.consumers.retain(|consumer| queue.as_ref().is_none_or(|queue| *queue == consumer.queue));
            !channel.consumers.is_empty()
        });
        Some(channels).filter(|channels| !channels.is_empty())
    }
}

impl Question for Find {
    const TOPIC: &str = "connections";
    type Answer = Vec<Client>;

    async fn answer(self, node: Node, broker: Broker) -> ApiResult<Vec<Client>> {
        let (Self(selection, depth), node_name) = (self, Name::from(node.name()));
        let has_alarm = broker.conditions().borrow().blocks_publishers();
        off_the_runtime(move || {
            let look_at = |entry: &Arc<ConnectionEntry>| {
                Some(Client {
                    channels: depth.channels_of(entry)?,
                    node: broker.origin().node,
                    node_name: node_name.clone(),
                    name: entry.info.name(),
                    info: entry.info.clone(),
                    is_blocked: entry.is_blocked(),
                    has_alarm,
                    channel_count: entry.channel_count(),
                    consumer_timeout: broker.house_rules().consumer_timeout,
                })
            };
            Ok(selection.entries(&broker).iter().filter_map(look_at).collect())
        })
        .await
    }
}

impl Question for Count {
    const TOPIC: &str = "connection-count";
    type Answer = Counted;

    async fn answer(self, _: Node, broker: Broker) -> ApiResult<Counted> {
        off_the_runtime(move || {
            let entries = self.0.entries(&broker);
            Ok(Counted { connections: entries.len(), channels: entries.iter().map(|it| it.channel_count()).sum() })
        })
        .await
    }
}

impl Question for Close {
    const TOPIC: &str = "close-connections";
    type Answer = ();

    async fn answer(self, _: Node, broker: Broker) -> ApiResult<()> {
        self.selection.entries(&broker).iter().for_each(|entry| entry.close(&self.reason));
        Ok(())
    }
}

/// The oldest first.
pub async fn gather(inquiry: &Inquiry, wanted: Find) -> ApiResult<Vec<Client>> {
    let answers = inquiry.ask_all(wanted).await;
    off_the_runtime(move || {
        let mut clients: Vec<_> = answers.into_iter().flat_map(|(_, clients)| clients).collect();
        clients.sort_by_cached_key(|client| client.info.connected_at);
        Ok(clients)
    })
    .await
}

/// A name is a pair of addresses, so loopback connections on two machines can share one. This node's own comes first.
pub async fn named(caller: &Caller, inquiry: &Inquiry, name: &str, depth: Depth) -> ApiResult<Client> {
    let wanted = Find(Selection::Named(name.to_owned()), depth);
    let mut found = wanted.clone().answer(caller.node.clone(), caller.broker()?).await?;
    if found.is_empty() {
        found = gather(inquiry, wanted).await?;
    }
    let client = found.pop().ok_or_else(|| inquiry.missing().not_found())?;
    if !found.is_empty() {
        return Err(ApiError::BadRequest("several nodes have a connection of this name; ask the one you mean".into()));
    }
    require_unless_own(caller, &client.info.user, Role::Monitoring).map(|()| client)
}

pub fn require_unless_own(caller: &Caller, user: &str, role: Role) -> ApiResult<()> {
    if caller.login.name() == user { Ok(()) } else { caller.require(role) }
}
