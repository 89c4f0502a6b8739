//! Leveret's HTTP management API: RabbitMQ's routes and JSON shapes over the broker's operations.
//!
//! The same routes serve the HTTP port and `leveretctl`, which comes in through the cluster port.

mod about;
mod access;
mod answer;
mod backup;
mod bindings;
mod blocking;
mod body;
mod browsers;
mod caller;
mod channels;
mod child;
mod clients;
mod clock;
mod cluster;
mod concerns;
mod connections;
mod consumers;
mod control;
mod dashboard;
mod definitions;
mod error;
mod exchanges;
mod flows;
mod forgetting;
mod global_parameters;
mod health;
mod history;
mod index;
mod input;
mod listing;
mod login;
mod members;
mod membership;
mod messages;
mod metrics;
mod migration;
mod nodes;
mod openapi;
mod overview;
mod parameters;
mod policies;
mod queues;
mod replicas;
mod routing;
mod scope;
mod search;
mod server;
mod shovels;
mod stats;
mod streams;
mod summary;
mod survey;
mod tables;

use std::net::SocketAddr;
use std::sync::LazyLock;

use axum::Router;
use leveret_broker::node::Node;
use tokio::io::{AsyncRead, AsyncWrite};

pub use crate::definitions::import_definitions;
use crate::error::ApiError;
pub use crate::index::{discard_indexes, run_if_index_keeper};
pub use crate::metrics::{Exposure, serve_metrics};
use crate::openapi::Routes;
pub use crate::stats::{run_if_archivist, save_history, start_sampling};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The RabbitMQ whose API and features this one follows. Tools choose what to ask for by it.
const RABBITMQ_VERSION: &str = "3.13.7";

static ROUTES: LazyLock<Router> = LazyLock::new(|| {
    Router::new()
        .nest("/api", routes().into_router())
        .merge(dashboard::routes())
        .merge(metrics::routes())
        .merge(members::routes())
        .fallback(async || ApiError::NotFound)
});

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// Has proved the cluster's cookie, and needs no password.
    Cookie,
    Http(SocketAddr),
}

fn routes() -> Routes {
    about::routes()
        .merge(access::routes())
        .merge(backup::routes())
        .merge(bindings::routes())
        .merge(channels::routes())
        .merge(cluster::routes())
        .merge(concerns::routes())
        .merge(connections::routes())
        .merge(consumers::routes())
        .merge(control::routes())
        .merge(definitions::routes())
        .merge(exchanges::routes())
        .merge(flows::routes())
        .merge(global_parameters::routes())
        .merge(forgetting::routes())
        .merge(health::routes())
        .merge(history::routes())
        .merge(login::routes())
        .merge(membership::routes())
        .merge(messages::routes())
        .merge(migration::routes())
        .merge(nodes::routes())
        .merge(overview::routes())
        .merge(parameters::routes())
        .merge(policies::routes())
        .merge(queues::routes())
        .merge(replicas::routes())
        .merge(routing::routes())
        .merge(search::routes())
        .merge(shovels::routes())
        .merge(streams::routes())
        .merge(summary::routes())
}

/// Serves HTTP/1.1 until the peer leaves.
pub async fn serve_connection(io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, node: Node, peer: Peer) {
    server::serve(io, ROUTES.clone(), node, peer).await;
}
