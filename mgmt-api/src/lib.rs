//! Leveret's HTTP management API: RabbitMQ's routes and JSON shapes over the broker's operations.
//!
//! The same routes serve the HTTP port and `leveretctl`, which comes in through the cluster port.

mod access;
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
mod messages;
mod nodes;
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
use tokio::io::{AsyncRead, AsyncWrite};

use crate::caller::{Caller, Connection};
use crate::error::ApiError;

/// For a request's head to arrive. It ends idle connections too.
const HEAD_TIME: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 * 1024;

static ROUTES: LazyLock<Router> = LazyLock::new(|| {
    let api = [
        access::routes(),
        bindings::routes(),
        channels::routes(),
        cluster::routes(),
        connections::routes(),
        consumers::routes(),
        control::routes(),
        definitions::routes(),
        exchanges::routes(),
        health::routes(),
        messages::routes(),
        nodes::routes(),
        overview::routes(),
        policies::routes(),
        queues::routes(),
    ];
    let api = api.into_iter().fold(Router::new(), Router::merge);
    Router::new().nest("/api", api).fallback(async |_: Caller| ApiError::NotFound)
});

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// Has proved the cluster's cookie, and needs no password.
    Cookie,
    Http(SocketAddr),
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
