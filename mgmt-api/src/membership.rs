//! Adding, draining and removing a node, through any member.

use axum::Extension;
use axum::extract::Path;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::body::JsonBody;
use crate::caller::Administrator;
use crate::cluster::member_named;
use crate::error::{ApiError, ApiResult};
use crate::members::order;
use crate::openapi::Routes;
use crate::{Peer, serve_connection};

const PIPE_BYTES: usize = 4096;

pub fn routes() -> Routes {
    let orders = [
        ("drain", "Has a member pass on its leaders, and close its AMQP ports and connections"),
        ("revive", "Has a drained member serve clients again"),
        ("leave", "Has a running member restart without clients, hand its queues to the others, and reset"),
    ];
    let route = |(name, summary)| {
        Routes::new("Nodes").post(&format!("/nodes/{{name}}/{name}"), pass_on, summary).with(Order(name))
    };
    let adding = Routes::new("Nodes").post("/nodes", add, "Makes a new node with the same cookie a member");
    orders.into_iter().map(route).fold(adding, Routes::merge)
}

/// The name of a control route.
#[derive(Clone, Copy)]
struct Order(&'static str);

#[derive(Deserialize, JsonSchema)]
struct Newcomer {
    /// `NAME`, `NAME@host` or `NAME@host:cluster-port`.
    node: String,
}

async fn add(Administrator(caller): Administrator, JsonBody(new): JsonBody<Newcomer>) -> ApiResult<StatusCode> {
    tracing::info!(by = ?caller.login.name(), node = ?new.node, "asked to add a node");
    let stream = caller.node.call_stranger(&new.node).await?;
    order(stream, "accept-invitation", json!({ "seed": caller.node.name_as_seed() })).await
}

async fn pass_on(
    Administrator(caller): Administrator,
    Extension(Order(route)): Extension<Order>,
    Path(name): Path<String>,
) -> ApiResult<StatusCode> {
    let broker = caller.broker()?;
    let member = member_named(&broker.topology(), &name)?.ok_or(ApiError::NotFound)?;
    tracing::info!(by = ?caller.login.name(), node = ?name, "asked a node to {route}");
    if member == broker.origin().node {
        let (near, far) = tokio::io::duplex(PIPE_BYTES);
        tokio::spawn(serve_connection(far, caller.node, Peer::Cookie));
        return order(near, route, json!({})).await;
    }
    let silent = |error| ApiError::Unavailable(format!("{name} cannot be reached: {error}"));
    order(caller.node.call_member(member).await.map_err(silent)?, route, json!({})).await
}
