//! `/api/consumers`

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use leveret_broker::ids::{ConsumerId, NodeId, QueueId};
use leveret_broker::meta::{Name, QueueDef, Topology};
use leveret_broker::registry::ConsumerInfo;
use leveret_protocol::FieldValue;
use schemars::JsonSchema;
use serde::Serialize;

use crate::blocking::off_the_runtime;
use crate::clients::{self, Client, Depth, Find, Selection};
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::scope::Watched;
use crate::survey::{Report, survey};
use crate::tables::Object;
use crate::{channels, tables};

pub fn routes() -> Routes {
    Routes::new("Consumers").get("/consumers", list, "The consumers of all nodes").get(
        "/consumers/{vhost}",
        list,
        "The consumers in a vhost",
    )
}

#[derive(Serialize, JsonSchema)]
pub struct Consumer {
    pub consumer_tag: String,
    queue: QueueReference,
    ack_required: bool,
    pub exclusive: bool,
    /// 0 is no limit.
    prefetch_count: u16,
    /// How many milliseconds it may hold a message. 0 is no limit.
    consumer_timeout: u64,
    arguments: Object,
    active: bool,
    pub activity_status: ActivityStatus,
    channel_details: ChannelReference,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActivityStatus {
    Up,
    SingleActive,
    Waiting,
    /// The queue has a single active consumer, and did not say which.
    Unknown,
}

#[derive(Serialize, JsonSchema)]
struct QueueReference {
    name: Name,
    vhost: Name,
}

#[derive(Serialize, JsonSchema)]
struct ChannelReference {
    name: String,
    number: u16,
    node: Name,
    user: Name,
    connection_name: String,
    peer_host: IpAddr,
    peer_port: u16,
}

/// A consumer that has yet to be described.
#[derive(Clone, Copy)]
struct Found<'a> {
    client: &'a Client,
    channel: u16,
    info: &'a ConsumerInfo,
    queue: &'a Arc<QueueDef>,
}

/// For each queue that has answered, its single active consumer.
type Active = BTreeMap<QueueId, Option<(NodeId, ConsumerId)>>;

async fn list(Watched(scope): Watched, listing: Listing) -> Gathered<Listed<Consumer>> {
    let (inquiry, topology) = (Inquiry::of(&scope.caller)?, scope.topology.clone());
    let clients = clients::gather(&inquiry, Find(Selection::visible(&scope), Depth::Consumers(None))).await?;
    let (queues, clients) = off_the_runtime(move || Ok((queues_to_ask(&topology, &clients), clients))).await?;
    let reports = survey(&inquiry, queues).await;
    let list = off_the_runtime(move || listing.all(describe_all(&scope.topology, &clients, &reports))).await?;
    Ok((inquiry.missing(), list))
}

/// For a few.
pub async fn of_clients(inquiry: &Inquiry, clients: &[Client]) -> Vec<Consumer> {
    let topology = inquiry.broker().topology();
    describe_all(&topology, clients, &survey(inquiry, queues_to_ask(&topology, clients)).await)
}

/// `reports` are those of the queues with a single active consumer, at least.
pub fn describe_all(topology: &Topology, clients: &[Client], reports: &[Report]) -> Vec<Consumer> {
    let active = reports.iter().filter_map(|it| Some((it.queue.id, it.status()?.active_consumer))).collect();
    all_of(topology, clients).map(|found| found.describe(&active)).collect()
}

fn queues_to_ask(topology: &Topology, clients: &[Client]) -> Vec<Arc<QueueDef>> {
    let queues = all_of(topology, clients).map(|found| found.queue).filter(|queue| has_single_active(queue));
    BTreeMap::from_iter(queues.map(|queue| (queue.id, queue.clone()))).into_values().collect()
}

fn has_single_active(queue: &QueueDef) -> bool {
    queue.flag_setting("single-active-consumer")
}

fn all_of<'a>(topology: &'a Topology, clients: &'a [Client]) -> impl Iterator<Item = Found<'a>> {
    let channels = clients.iter().flat_map(|client| client.channels.iter().map(move |channel| (client, channel)));
    channels.flat_map(move |(client, channel)| {
        channel.consumers.iter().filter_map(move |info| {
            let queue = topology.queue(&client.info.vhost, &info.queue)?;
            Some(Found { client, channel: channel.number, info, queue })
        })
    })
}

impl Found<'_> {
    fn activity(&self, active: &Active) -> ActivityStatus {
        let id = (self.client.node, ConsumerId { client: self.client.info.client, number: self.info.number });
        match active.get(&self.queue.id) {
            _ if !has_single_active(self.queue) => ActivityStatus::Up,
            Some(active) if *active == Some(id) => ActivityStatus::SingleActive,
            Some(_) => ActivityStatus::Waiting,
            None => ActivityStatus::Unknown,
        }
    }

    fn timeout_millis(&self) -> Option<u64> {
        let own = self.info.arguments.get("x-consumer-timeout").and_then(FieldValue::as_integer);
        let set = own.or_else(|| self.queue.integer_setting("consumer-timeout")).map(i64::unsigned_abs);
        set.or(self.client.consumer_timeout.map(|timeout| timeout.as_millis() as u64))
    }

    fn describe(&self, active: &Active) -> Consumer {
        let (Self { client, channel, info, queue }, activity_status) = (*self, self.activity(active));
        Consumer {
            consumer_tag: info.tag.clone(),
            queue: QueueReference { name: queue.name.clone(), vhost: queue.vhost.clone() },
            ack_required: info.ack_required,
            exclusive: info.exclusive,
            prefetch_count: info.prefetch,
            consumer_timeout: self.timeout_millis().unwrap_or(0),
            arguments: tables::to_json(&info.arguments),
            active: matches!(activity_status, ActivityStatus::Up | ActivityStatus::SingleActive),
            activity_status,
            channel_details: ChannelReference {
                name: channels::name(&client.name, channel),
                number: channel,
                node: client.node_name.clone(),
                user: client.info.user.clone(),
                connection_name: client.name.clone(),
                peer_host: client.info.peer.ip(),
                peer_port: client.info.peer.port(),
            },
        }
    }
}
