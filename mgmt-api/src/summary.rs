//! What `leveretctl` shows of one node. Unlike the overview, it asks no queue and no other node.

use std::net::IpAddr;

use axum::Json;
use leveret_broker::ops::Role;
use schemars::JsonSchema;
use serde::Serialize;

use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::error::ApiResult;
use crate::openapi::Routes;
use crate::{RABBITMQ_VERSION, VERSION};

pub fn routes() -> Routes {
    Routes::new("Nodes").get("/node-summary", summary, "This node's versions and listeners").get(
        "/node-totals",
        totals,
        "How many connections this node has, and how many queues and vhosts the cluster",
    )
}

#[derive(Serialize, JsonSchema)]
struct NodeSummary {
    product_name: &'static str,
    product_version: &'static str,
    /// The RabbitMQ whose API it follows.
    rabbitmq_version: &'static str,
    listeners: Vec<NodeListener>,
}

#[derive(Serialize, JsonSchema)]
struct NodeListener {
    node: String,
    protocol: &'static str,
    interface: IpAddr,
    port: u16,
}

/// Under the names that `rabbitmqctl status` gives them.
#[derive(Serialize, JsonSchema)]
struct NodeTotals {
    connection_count: usize,
    queue_count: usize,
    virtual_host_count: usize,
}

async fn summary(caller: Caller) -> ApiResult<Json<NodeSummary>> {
    caller.require(Role::Monitoring)?;
    // A stopped app has closed its AMQP ports.
    caller.broker()?;
    let listeners = caller.node.listeners().into_iter().map(|listener| NodeListener {
        node: caller.node.name(),
        protocol: listener.protocol,
        interface: listener.address.ip(),
        port: listener.address.port(),
    });
    Ok(Json(NodeSummary {
        product_name: "Leveret",
        product_version: VERSION,
        rabbitmq_version: RABBITMQ_VERSION,
        listeners: listeners.collect(),
    }))
}

async fn totals(caller: Caller) -> ApiResult<Json<NodeTotals>> {
    caller.require(Role::Monitoring)?;
    let broker = caller.broker()?;
    off_the_runtime(move || {
        let topology = broker.topology();
        Ok(Json(NodeTotals {
            connection_count: broker.registry().connections().len(),
            queue_count: topology.queues().filter(|queue| !queue.is_hidden()).count(),
            virtual_host_count: topology.vhosts().count(),
        }))
    })
    .await
}
