//! `/api/consumers`, of this node's connections.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::response::Response;
use axum::routing::get;
use leveret_broker::Broker;
use leveret_broker::ids::{ConsumerId, NodeId};
use leveret_broker::meta::QueueDef;
use leveret_broker::registry::{ChannelInfo, ConnectionEntry, ConsumerInfo};
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::error::ApiResult;
use crate::listing::{Listing, long_answer};
use crate::scope::Scope;
use crate::survey::{Report, survey};
use crate::{channels, tables};

pub fn routes() -> Router {
    Router::new().route("/consumers", get(list)).route("/consumers/{vhost}", get(list))
}

struct Consumer {
    connection: Arc<ConnectionEntry>,
    channel: u16,
    info: ConsumerInfo,
    queue: Arc<QueueDef>,
    /// Its `activity_status`, unless that is for a queue to say which did not answer.
    activity: Option<&'static str>,
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Response> {
    let mut consumers = in_vhosts(&scope.broker, |vhost| scope.covers(vhost));
    learn_activity(&scope.broker, &mut consumers).await;
    let node = scope.caller.node.name();
    long_answer(move || listing.of(consumers.iter().map(|consumer| consumer.describe(&node)))).await
}

pub fn of_queue(caller: &Caller, broker: &Broker, report: &Report) -> Vec<Value> {
    let mut consumers = in_vhosts(broker, |vhost| *vhost == *report.queue.vhost);
    consumers.retain(|consumer| consumer.queue.id == report.queue.id);
    consumers.iter_mut().for_each(|consumer| consumer.learn_from(report, broker.origin().node));
    consumers.iter().map(|consumer| consumer.describe(&caller.node.name())).collect()
}

pub async fn of_channel(caller: &Caller, on: &Arc<ConnectionEntry>, channel: &ChannelInfo) -> ApiResult<Vec<Value>> {
    let broker = caller.broker()?;
    let mut consumers = on_channel(&broker, on, channel);
    learn_activity(&broker, &mut consumers).await;
    Ok(consumers.iter().map(|consumer| consumer.describe(&caller.node.name())).collect())
}

fn in_vhosts(broker: &Broker, is_wanted: impl Fn(&str) -> bool) -> Vec<Consumer> {
    let mut consumers = Vec::new();
    for connection in broker.registry().connections().iter().filter(|connection| is_wanted(&connection.info.vhost)) {
        consumers.extend(connection.channels().iter().flat_map(|channel| on_channel(broker, connection, channel)));
    }
    consumers
}

fn on_channel(broker: &Broker, connection: &Arc<ConnectionEntry>, channel: &ChannelInfo) -> Vec<Consumer> {
    let topology = broker.topology();
    let listed = channel.consumers.iter().filter_map(|info| {
        let queue = topology.queue(&connection.info.vhost, &info.queue).filter(|queue| !queue.is_hidden())?.clone();
        let activity = (!queue.flag_setting("single-active-consumer")).then_some("up");
        Some(Consumer { connection: connection.clone(), channel: channel.number, info: info.clone(), queue, activity })
    });
    listed.collect()
}

/// Only queues with a single active consumer need to be asked.
async fn learn_activity(broker: &Broker, consumers: &mut [Consumer]) {
    let unknown = consumers.iter().filter(|consumer| consumer.activity.is_none());
    let queues: BTreeMap<_, _> = unknown.map(|consumer| (consumer.queue.id, consumer.queue.clone())).collect();
    let reports = survey(broker, queues.into_values().collect()).await;
    let reports: BTreeMap<_, _> = reports.iter().map(|report| (report.queue.id, report)).collect();
    for consumer in consumers {
        if let Some(report) = reports.get(&consumer.queue.id) {
            consumer.learn_from(report, broker.origin().node);
        }
    }
}

impl Consumer {
    fn learn_from(&mut self, report: &Report, this_node: NodeId) {
        let id = (this_node, ConsumerId { client: self.connection.info.client, number: self.info.number });
        let told = report.status().map(|it| if it.active_consumer == Some(id) { "single_active" } else { "waiting" });
        self.activity = self.activity.or(told);
    }

    fn describe(&self, node: &str) -> Value {
        let connection = &self.connection.info;
        let mut fields = json!({
            "consumer_tag": self.info.tag,
            "queue": { "name": self.queue.name, "vhost": self.queue.vhost },
            "ack_required": self.info.ack_required,
            "exclusive": self.info.exclusive,
            "prefetch_count": self.info.prefetch,
            "arguments": tables::to_json(&self.info.arguments),
            "channel_details": {
                "name": channels::name(connection, self.channel),
                "number": self.channel,
                "node": node,
                "user": connection.user,
                "connection_name": connection.name(),
                "peer_host": connection.peer.ip(),
                "peer_port": connection.peer.port(),
            },
        });
        if let Some(activity) = self.activity {
            fields["active"] = (activity != "waiting").into();
            fields["activity_status"] = activity.into();
        }
        fields
    }
}
