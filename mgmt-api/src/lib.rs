//! Leveret's HTTP management API: RabbitMQ's routes and JSON shapes over the broker's operations.
//!
//! The same routes serve the HTTP port and `leveretctl`, which comes in through the cluster port.

mod access;
mod answer;
mod bindings;
mod body;
mod caller;
mod channels;
mod clients;
mod cluster;
mod connections;
mod consumers;
mod control;
mod definitions;
mod error;
mod exchanges;
mod health;
mod history;
mod input;
mod listing;
mod members;
mod messages;
mod metrics;
mod nodes;
mod openapi;
mod overview;
mod policies;
mod queue_view;
mod queues;
mod scope;
mod stats;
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
pub use crate::metrics::{Exposure, serve_metrics};
use crate::openapi::Routes;
pub use crate::stats::{run_if_archivist, save_history, start_sampling};

/// The RabbitMQ whose API and features this one follows. Tools choose what to ask for by it.
const RABBITMQ_VERSION: &str = "3.13.7";
/// For a request's head to arrive. It ends idle connections too.
const HEAD_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 * 1024;

static ROUTES: LazyLock<Router> = LazyLock::new(|| {
    Router::new()
        .nest("/api", routes().into_router())
        .merge(metrics::routes())
        .merge(members::routes()).fallback(async |_: Caller| ApiError::NotFound)
});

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
        .merge(history::routes())
        .merge(messages::routes())
        .merge(nodes::routes())
        .merge(overview::routes())
        .merge(policies::routes())
        .merge(queues::routes())
}

async fn document(_: Caller) -> ApiResult<Serialized<Value>> {
    off_the_runtime(|| Serialized::new(&routes().document())).await
}

/// Serves HTTP/1.1 until the peer leaves.
pub async fn serve_connection(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, node: Node, peer: Peer) {
    serve(io, ROUTES.clone(), node, peer).await;
}

async fn serve(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, routes: Router, node: Node, peer: Peer) {
    let routes = TowerToHyperService::new(routes);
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
