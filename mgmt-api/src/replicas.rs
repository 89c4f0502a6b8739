//! Adding and removing the replicas of quorum queues and streams, and spreading the leaders.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use leveret_broker::Broker;
use leveret_broker::meta::{Name, Pattern, QueueDef, QueueKind};
use leveret_broker::node::Node;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::cluster::existing_member;
use crate::error::{ApiError, ApiResult};
use crate::members::{Inquiry, Question};
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Replicas")
        .post("/queues/quorum/{vhost}/{name}/replicas/add", add, "Give a quorum queue or stream a replica")
        .delete("/queues/quorum/{vhost}/{name}/replicas/delete", delete, "Take its replica off a node")
        .post("/queues/quorum/replicas/on/{node}/grow", grow, "Give quorum queues and streams a replica on a node")
        .delete("/queues/quorum/replicas/on/{node}/shrink", shrink, "Take all their replicas off a node")
        .post("/rebalance/queues", rebalance, "Begin to spread the leaders evenly")
}

#[derive(Deserialize, JsonSchema)]
struct OnNode {
    node: String,
}

#[derive(Deserialize, JsonSchema)]
struct Growth {
    #[serde(default)]
    vhost_pattern: String,
    #[serde(default)]
    queue_pattern: String,
    strategy: Strategy,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Strategy {
    All,
    /// Only queues with an even number of replicas.
    Even,
}

#[derive(Serialize, JsonSchema)]
struct Resized {
    vhost: Name,
    name: Name,
    /// How many replicas it is to have.
    size: usize,
    /// `ok`, or why nothing changed.
    result: &'static str,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rebalance;

impl Question for Rebalance {
    const TOPIC: &str = "rebalance";
    type Answer = ();

    async fn answer(self, _: Node, broker: Broker) -> ApiResult<()> {
        broker.rebalance();
        Ok(())
    }
}

type QueuePath = Path<(String, String)>;

async fn add(Administrator(caller): Administrator, path: QueuePath, body: JsonBody<OnNode>) -> ApiResult<StatusCode> {
    set_one(caller, path, &body.0.node, true).await
}

async fn delete(
    Administrator(caller): Administrator,
    path: QueuePath,
    body: JsonBody<OnNode>,
) -> ApiResult<StatusCode> {
    set_one(caller, path, &body.0.node, false).await
}

async fn set_one(caller: Caller, Path((vhost, name)): QueuePath, node: &str, is_wanted: bool) -> ApiResult<StatusCode> {
    let broker = caller.broker()?;
    let queue = broker.topology().queue(&vhost, &name).ok_or(ApiError::NotFound)?.id;
    broker.set_replicas(&caller.login, vec![queue], existing_member(&broker.topology(), node)?, is_wanted).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn grow(
    Administrator(caller): Administrator,
    Path(node): Path<String>,
    JsonBody(growth): JsonBody<Growth>,
) -> ApiResult<Json<Vec<Resized>>> {
    let (vhosts, queues) = (Pattern::new(&growth.vhost_pattern)?, Pattern::new(&growth.queue_pattern)?);
    let is_chosen = move |queue: &QueueDef| {
        (growth.strategy == Strategy::All || queue.placement.wanted_nodes().count().is_multiple_of(2))
            && vhosts.matches(&queue.vhost)
            && queues.matches(&queue.name)
    };
    set_many(caller, &node, true, is_chosen).await
}

async fn shrink(Administrator(caller): Administrator, Path(node): Path<String>) -> ApiResult<Json<Vec<Resized>>> {
    set_many(caller, &node, false, |_| true).await
}

async fn set_many(
    caller: Caller,
    node: &str,
    is_wanted: bool,
    is_chosen: impl Fn(&QueueDef) -> bool + Send + 'static,
) -> ApiResult<Json<Vec<Resized>>> {
    let broker = caller.broker()?;
    let (node, topology) = (existing_member(&broker.topology(), node)?, broker.topology());
    let choose = move || {
        let (mut ids, mut report) = (Vec::new(), Vec::new());
        for queue in topology.queues().filter(|queue| queue.kind != QueueKind::Classic) {
            let size = queue.placement.wanted_nodes().count();
            let (size, result) = match queue.placement.wanted_nodes().any(|other| other == node) {
                is_there if is_there == is_wanted || !is_chosen(queue) => continue,
                true if size == 1 => (size, "its last replica stays"),
                is_there => {
                    ids.push(queue.id);
                    (if is_there { size - 1 } else { size + 1 }, "ok")
                }
            };
            report.push(Resized { vhost: queue.vhost.clone(), name: queue.name.clone(), size, result });
        }
        Ok((ids, report))
    };
    let (ids, report) = off_the_runtime(choose).await?;
    broker.set_replicas(&caller.login, ids, node, is_wanted).await?;
    Ok(Json(report))
}

async fn rebalance(Administrator(caller): Administrator) -> ApiResult<StatusCode> {
    Inquiry::of(&caller)?.ask_all(Rebalance).await;
    Ok(StatusCode::NO_CONTENT)
}
