//! `/api/health/checks` and `/api/aliveness-test`. A check that fails answers 503, as all do while the app is stopped.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::Error;
use leveret_broker::engine::api::{QueueStatus, Settlement};
use leveret_broker::ids::NodeId;
use leveret_broker::ops::{Publication, Published, QueueDeclaration, Session};
use leveret_protocol::{FieldTable, Properties, ReplyCode};
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::cluster;
use crate::error::{ApiError, ApiResult};
use crate::scope::Scope;
use crate::members::Inquiry;
use crate::survey::survey;

/// RabbitMQ's name, which the permissions of monitoring users spell out.
const TEST_QUEUE: &str = "aliveness-test";
/// Tests that run at the same time share the queue, and one may delete it under another.
const TEST_ATTEMPTS: usize = 10;

type Verdict = ApiResult<(StatusCode, Json<Value>)>;

pub fn routes() -> Router {
    Router::new()
        .route("/health/checks/alarms", get(alarms))
        .route("/health/checks/local-alarms", get(local_alarms))
        // A vhost has no process of its own that could be down.
        .route("/health/checks/virtual-hosts", get(is_serving))
        .route("/health/checks/is-in-service", get(is_serving))
        .route("/health/checks/port-listener/{port}", get(port_listener))
        .route("/health/checks/protocol-listener/{protocol}", get(protocol_listener))
        .route("/health/checks/node-is-quorum-critical", get(quorum_critical))
        .route("/healthchecks/node", get(is_serving))
        .route("/healthchecks/node/{name}", get(is_running))
        .route("/aliveness-test/{vhost}", get(aliveness))
}

/// `evidence` is an object, and is shown with a failure.
fn verdict(is_well: bool, reason: &str, mut evidence: Value) -> Verdict {
    if is_well {
        return Ok((StatusCode::OK, Json(json!({ "status": "ok" }))));
    }
    evidence["status"] = "failed".into();
    evidence["reason"] = reason.into();
    Ok((StatusCode::SERVICE_UNAVAILABLE, Json(evidence)))
}

async fn is_serving(caller: Caller) -> ApiResult<Json<Value>> {
    caller.broker().map(|_| Json(json!({ "status": "ok" })))
}

async fn is_running(caller: Caller, Path(name): Path<String>) -> Verdict {
    let broker = caller.broker()?;
    let member = broker.topology().members().find(|member| member.answers_to(&name)).map(|member| member.id);
    let is_running = cluster::running_nodes(&broker).contains(&member.ok_or(ApiError::NotFound)?);
    verdict(is_running, "The node is not running", json!({}))
}

async fn alarms(caller: Caller) -> Verdict {
    let alarms = cluster::alarms(&caller.broker()?, |_| true);
    verdict(alarms.is_empty(), "There are alarms in effect in the cluster", json!({ "alarms": alarms }))
}

async fn local_alarms(caller: Caller) -> Verdict {
    let broker = caller.broker()?;
    let alarms = cluster::alarms(&broker, |node| node == broker.origin().node);
    verdict(alarms.is_empty(), "There are alarms in effect on the node", json!({ "alarms": alarms }))
}

async fn port_listener(caller: Caller, Path(port): Path<String>) -> Verdict {
    let port: u16 = port.parse().map_err(|_| ApiError::BadRequest("Invalid port".into()))?;
    let ports: Vec<_> = caller.node.listeners().iter().map(|listener| listener.address.port()).collect();
    verdict(ports.contains(&port), "No active listener", json!({ "missing": port, "ports": ports }))
}

async fn protocol_listener(caller: Caller, Path(protocol): Path<String>) -> Verdict {
    let protocol = protocol.to_lowercase();
    let wanted = match &*protocol {
        "amqp091" | "amqp0.9.1" | "amqp0-9-1" => "amqp",
        "amqps" => "amqp/ssl",
        other => other,
    };
    let protocols: Vec<_> = caller.node.listeners().iter().map(|listener| listener.protocol).collect();
    verdict(protocols.contains(&wanted), "No active listener", json!({ "missing": wanted, "protocols": protocols }))
}

/// Whether a replicated queue would lose its majority if this node stopped.
async fn quorum_critical(Scope { caller, broker, topology, .. }: Scope) -> Verdict {
    let this_node = broker.origin().node;
    let replicated = topology.queues().filter(|queue| queue.placement.nodes().nth(1).is_some());
    let here = replicated.filter(|queue| queue.placement.nodes().any(|node| node == this_node)).cloned().collect();
    let mut critical = survey(&Inquiry::of(&caller)?, here).await;
    critical.retain(|report| report.status().is_none_or(|status| !has_majority_without(status, this_node)));
    let visible = critical.iter().filter(|it| topology.vhost(&it.queue.vhost).is_some_and(|vhost| caller.sees(vhost)));
    let queues: Value = visible.map(|it| json!({ "name": it.queue.name, "virtual_host": it.queue.vhost })).collect();
    let reason = "There are queues that would lose their quorum if the target node is shut down";
    verdict(critical.is_empty(), reason, json!({ "queues": queues }))
}

fn has_majority_without(status: &QueueStatus, node: NodeId) -> bool {
    2 * status.online.iter().filter(|other| **other != node).count() > status.members.len()
}

async fn aliveness(caller: Caller, Path(vhost): Path<String>) -> Verdict {
    // In a task of its own, so that a caller who hangs up leaves no message behind.
    let testing = tokio::spawn(test_aliveness(caller.session(&vhost)?));
    match testing.await.map_err(|error| ApiError::Unavailable(error.to_string()))? {
        Ok(is_alive) => verdict(is_alive, "The test message did not come back", json!({})),
        Err(error) if error.code == ReplyCode::AccessRefused => Err(error.into()),
        Err(error) => verdict(false, &error.text, json!({})),
    }
}

async fn test_aliveness(session: Session) -> Result<bool, Error> {
    let mut outcome = Ok(false);
    for _ in 0..TEST_ATTEMPTS {
        let arguments = FieldTable::new().with("x-queue-type", "classic");
        session.declare_queue(QueueDeclaration { name: TEST_QUEUE.into(), arguments, ..Default::default() }).await?;
        outcome = send_and_take_back(&session).await;
        if outcome.as_ref().map_or_else(|error| error.code != ReplyCode::NotFound, |is_back| *is_back) {
            break;
        }
    }
    // Refused while it holds the message of another test, which will delete it in its turn.
    session.delete_queue(TEST_QUEUE, false, true).await.ok();
    outcome
}

async fn send_and_take_back(session: &Session) -> Result<bool, Error> {
    let properties = &Properties::default().to_bytes();
    let message = Publication { exchange: "", key: TEST_QUEUE, properties, body: b"test_message" };
    Ok(session.publish(&[message]).await? == [Published::Stored]
        && !session.get_messages(TEST_QUEUE, 1, Settlement::Ack).await?.is_empty())
}
