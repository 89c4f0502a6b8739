//! `/api/definitions`: all that is not a message, of the cluster or of one vhost, in RabbitMQ's format.

mod export;
mod import;

use axum::extract::{Path, Request};
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::meta::Name;
use leveret_protocol::ReplyCode;

use self::import::Document;
use crate::body;
use crate::caller::Administrator;
use crate::error::{ApiError, ApiResult};
use crate::listing::{long_answer, off_the_runtime};

/// An import is one entry in the metadata's log, and every node applies it in one step.
const MAX_IMPORT_BYTES: usize = 16 * 1024 * 1024;

/// The components of the parameters that hold operator policies and a vhost's limits.
const OPERATOR_POLICY: &str = "operator_policy";
const VHOST_LIMITS: &str = "vhost-limits";

pub fn routes() -> Router {
    let both = || get(export).post(import);
    Router::new().route("/definitions", both()).route("/definitions/{vhost}", both())
}

async fn export(Administrator(caller): Administrator, vhost: Option<Path<Name>>) -> ApiResult<Response> {
    let topology = caller.broker()?.topology();
    long_answer(move || {
        Ok(Json(match vhost {
            Some(Path(name)) => export::of_vhost(&topology, topology.existing_vhost(&name)?),
            None => export::of_cluster(&topology),
        }))
    })
    .await
}

async fn import(
    Administrator(caller): Administrator,
    vhost: Option<Path<Name>>,
    request: Request,
) -> ApiResult<StatusCode> {
    let vhost = vhost.map(|Path(name)| name);
    vhost.as_ref().map_or(Ok(()), |name| caller.expect_vhost(name))?;
    let bytes = body::read(request, MAX_IMPORT_BYTES).await?;
    let definitions = off_the_runtime(move || body::parse::<Document>(&bytes)?.into_definitions(vhost)).await?;
    match caller.broker()?.import(&caller.login, definitions).await {
        Ok(()) => Ok(StatusCode::NO_CONTENT),
        Err(error) if error.code == ReplyCode::InternalError => Err(error.into()),
        // Whatever is missing or refused, the fault is the document's.
        Err(error) => Err(ApiError::BadRequest(error.text)),
    }
}
