//! `/metrics`, on the HTTP port and on Prometheus's own. As in RabbitMQ, each node tells only of itself.

mod flows;
mod node;
mod objects;
mod page;
mod streams;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Query, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use leveret_broker::Broker;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::meta::{QueueDef, Topology};
use leveret_broker::node::Node;
use leveret_broker::ops::Role;
use leveret_broker::registry::{ChannelInfo, ConnectionEntry};
use leveret_flow::Flow;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Mutex;

use self::page::{Page, View};
use crate::Peer;
use crate::blocking::off_the_runtime;
use crate::browsers::is_local;
use crate::caller::{Caller, Connection};
use crate::error::{ApiError, ApiResult};
use crate::stats::Totals;

/// One at a time, since anybody may ask.
static SCRAPING: Mutex<()> = Mutex::const_new(());

/// What Prometheus's own port shows, and to whom.
#[derive(Clone, Copy, Debug, Default)]
pub struct Exposure {
    /// Whether a scrape needs a login. With `None`, one that shows the names of objects does, unless `per_object` has
    /// asked for them.
    pub login: Option<bool>,
    /// `/metrics` is `/metrics/per-object`.
    pub per_object: bool,
}

pub fn routes() -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/metrics/per-object", get(per_object))
        .route("/metrics/detailed", get(detailed))
}

/// Serves one connection to Prometheus's port.
pub async fn serve_metrics(
    io: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    node: Node,
    peer: SocketAddr,
    exposure: Exposure,
) {
    crate::server::serve(io, routes().layer(axum::Extension(exposure)), node, Peer::Http(peer)).await;
}

async fn metrics(request: Request) -> ApiResult<Response> {
    match request.extensions().get() {
        Some(Exposure { per_object: true, .. }) => per_object(request).await,
        _ => answer(request, View::Aggregated, "aggregated").await,
    }
}

async fn per_object(request: Request) -> ApiResult<Response> {
    answer(request, View::PerObject, "per-object").await
}

async fn detailed(Query(query): Query<Vec<(String, String)>>, request: Request) -> ApiResult<Response> {
    let all = |wanted| query.iter().filter(|(name, _)| name == wanted).map(|(_, value)| value.clone()).collect();
    answer(request, View::Detailed { groups: all("family"), vhosts: all("vhost") }, "detailed").await
}

async fn answer(request: Request, view: View, endpoint: &'static str) -> ApiResult<Response> {
    let (mut parts, mut page) = (request.into_parts().0, Page::new(view));
    let Connection { node, peer } = parts.extensions.get().cloned().expect("the server attaches it");
    if needs_login(&parts, peer, !page.is_aggregated()) {
        Caller::from_request_parts(&mut parts, &()).await?.require(Role::Monitoring)?;
    }
    let alone = SCRAPING.lock().await;
    let scrape = Scrape::take(&node).await.ok_or_else(|| ApiError::NotServing(node.name()))?;
    off_the_runtime(move || {
        scrape.write_node(&mut page, endpoint);
        scrape.write_objects(&mut page);
        drop(alone);
        Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.into_text()).into_response())
    })
    .await
}

fn needs_login(request: &Parts, peer: Peer, shows_names: bool) -> bool {
    match (request.extensions.get(), peer) {
        (Some(Exposure { login, per_object }), _) => login.unwrap_or(shows_names && !per_object),
        (None, Peer::Http(address)) => shows_names || !is_local(address, &request.headers),
        (None, Peer::Cookie) => false,
    }
}

struct Scrape {
    node: Node,
    broker: Broker,
    topology: Arc<Topology>,
    led: Vec<(Arc<QueueDef>, QueueStatus)>,
    clients: Vec<(Arc<ConnectionEntry>, Vec<ChannelInfo>)>,
    flows: Vec<Arc<Flow>>,
    totals: Totals,
}

impl Scrape {
    async fn take(node: &Node) -> Option<Self> {
        let (node, broker) = (node.clone(), node.broker()?);
        let (census, totals) = (broker.census().await, Totals::of(&node).await?);
        let flows = Flow::all(&broker.topology()).await;
        let gather = move || {
            let topology = broker.topology();
            let led = census.into_iter().filter_map(|(id, status)| Some((topology.queue_by_id(id)?.clone(), status)));
            let led = led.filter(|(queue, _)| !queue.is_hidden()).collect();
            let clients = broker.registry().connections().iter().map(|it| (it.clone(), it.channels())).collect();
            Self { node, broker, topology, led, clients, flows, totals }
        };
        tokio::task::spawn_blocking(gather).await.ok()
    }
}
