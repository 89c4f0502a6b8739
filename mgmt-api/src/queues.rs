//! `/api/queues`

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::Error;
use leveret_broker::meta::{QueueDef, Topology};
use leveret_broker::ops::QueueDeclaration;
use leveret_protocol::ReplyCode;
use serde::Deserialize;
use serde_json::Value;

use crate::body::JsonBody;
use crate::caller::Caller;
use crate::consumers;
use crate::error::{ApiError, ApiResult};
use crate::input::{Flag, Parameters, Table};
use crate::listing::{Listing, long_answer, off_the_runtime};
use crate::queue_view::Cluster;
use crate::scope::{Scope, put_status};
use crate::survey::survey;

pub fn routes() -> Router {
    Router::new()
        .route("/queues", get(list))
        .route("/queues/{vhost}", get(list))
        .route("/queues/{vhost}/{name}", get(show).put(declare).delete(delete))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct QueueBody {
    durable: Flag,
    auto_delete: Flag,
    arguments: Table,
}

impl QueueBody {
    pub fn named(self, name: impl Into<String>) -> QueueDeclaration {
        QueueDeclaration {
            name: name.into(),
            durable: self.durable.0,
            auto_delete: self.auto_delete.0,
            arguments: self.arguments.0,
            ..QueueDeclaration::default()
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Conditions {
    if_empty: Flag,
    if_unused: Flag,
}

pub fn find<'t>(topology: &'t Topology, vhost: &str, name: &str) -> ApiResult<&'t Arc<QueueDef>> {
    topology.queue(vhost, name).filter(|queue| !queue.is_hidden()).ok_or(ApiError::NotFound)
}

/// AMQP says "not found" of a queue that cannot be reached. Over HTTP that would pass for its being gone.
pub fn failure(caller: &Caller, vhost: &str, name: &str, error: Error) -> ApiError {
    let exists = || caller.broker().is_ok_and(|broker| broker.topology().queue(vhost, name).is_some());
    if error.code == ReplyCode::NotFound && exists() { ApiError::Unavailable(error.text) } else { error.into() }
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Response> {
    let broker = scope.broker.clone();
    let (queues, rest) = off_the_runtime(move || listing.narrow(scope.queues(), |queue| &queue.name)).await?;
    let reports = survey(&broker, queues).await;
    let cluster = Cluster::of(&broker);
    long_answer(move || rest.finish(reports.iter().map(|report| cluster.describe(report)).collect())).await
}

async fn show(caller: Caller, Path((vhost, name)): Path<(String, String)>, listing: Listing) -> ApiResult<Json<Value>> {
    let broker = caller.broker()?;
    let topology = broker.topology();
    let queue = find(&topology, &caller.vhost(&topology, &vhost)?.name, &name)?;
    let report = survey(&broker, vec![queue.clone()]).await.pop().ok_or(ApiError::NotFound)?;
    let mut fields = Cluster::of(&broker).describe(&report);
    fields["consumer_details"] = consumers::of_queue(&caller, &broker, &report).into();
    Ok(listing.one(fields))
}

async fn declare(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(body): JsonBody<QueueBody>,
) -> ApiResult<StatusCode> {
    let session = caller.session(&vhost)?;
    let existed = caller.broker()?.topology().queue(&vhost, &name).is_some();
    session.declare_queue(body.named(&name)).await.map_err(|error| failure(&caller, &vhost, &name, error))?;
    Ok(put_status(existed))
}

async fn delete(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    Parameters(Conditions { if_empty, if_unused }): Parameters<Conditions>,
) -> ApiResult<StatusCode> {
    let session = caller.session(&vhost)?;
    find(&caller.broker()?.topology(), &vhost, &name)?;
    let deleted = session.delete_queue(&name, if_unused.0, if_empty.0).await;
    deleted.map_err(|error| failure(&caller, &vhost, &name, error))?;
    Ok(StatusCode::NO_CONTENT)
}
