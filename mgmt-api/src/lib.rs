//! Leveret's HTTP management API: RabbitMQ's routes and JSON shapes over the broker's operations.
//!
//! The same routes serve the HTTP port and `leveretctl`, which comes in through the cluster port.

mod access;
mod answer;
mod bindings;
mod body;
mod caller;
mod channels;
mod cluster;
mod connections;
mod consumers;
mod control;
mod definitions;
mod error;
mod exchanges;
mod health;
mod input;
mod listing;
mod members;
mod messages;
mod nodes;
mod openapi;
mod overview;
mod policies;
mod properties;
mod queue_view;
mod queues;
mod rates;
mod scope;
mod survey;
mod tables;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::Duration;

use axum::Router;
use axum::http::{Request, Uri};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use leveret_broker::node::Node;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::answer::Serialized;
use crate::caller::{Caller, Connection};
use crate::error::{ApiError, ApiResult};
use crate::listing::off_the_runtime;
use crate::openapi::Routes;

/// For a request's head to arrive. It ends idle connections too.
const HEAD_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 * 1024;

static ROUTES: LazyLock<Router> =
    LazyLock::new(|| Router::new().nest("/api", routes().into_router()).fallback(async |_: Caller| ApiError::NotFound));

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// Has proved the cluster's cookie, and needs no password.
    Cookie,
    Http(SocketAddr),
}

fn routes() -> Routes {
    Routes::new("Overview")
        .get("/openapi.json", document, "This document")
        .merge(access::routes())
        .merge(bindings::routes())
        .merge(channels::routes())
        .merge(cluster::routes())
        .merge(connections::routes())
        .merge(consumers::routes())
        .merge(control::routes())
        .merge(definitions::routes())
        .merge(exchanges::routes())
        .merge(health::routes())
        .merge(messages::routes())
        .merge(nodes::routes())
        .merge(overview::routes())
        .merge(policies::routes())
        .merge(queues::routes())
        .merge(members::routes())
}

async fn document(_: Caller) -> ApiResult<Serialized<Value>> {
    off_the_runtime(|| Serialized::new(&routes().document())).await
}

/// Serves HTTP/1.1 until the peer leaves.
pub async fn serve_connection(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, node: Node, peer: Peer) {
    let routes = TowerToHyperService::new(ROUTES.clone());
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(Connection { node: node.clone(), peer });
        if let Some(uri) = without_trailing_slash(request.uri()) {
            *request.uri_mut() = uri;
        }
        routes.call(request)
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MAX_HEAD_BYTES);
    if let Err(error) = server.serve_connection(TokioIo::new(io), service).await {
        tracing::debug!(?peer, %error, "an HTTP connection ended badly");
    }
}

/// RabbitMQ takes `/api/queues/` for `/api/queues`, and clients rely on it.
fn without_trailing_slash(uri: &Uri) -> Option<Uri> {
    let path = uri.path().strip_suffix('/').filter(|path| !path.is_empty())?;
    uri.query().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse()).ok()
}
