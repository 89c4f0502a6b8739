//! `/api/overview` and `/api/whoami`.

use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::meta::ExchangeKind;
use leveret_broker::ops::Role;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::connections;
use crate::error::ApiResult;
use crate::listing::Listing;
use crate::rates::MessageStats;
use crate::scope::Scope;
use crate::survey::{Report, messages, survey};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn routes() -> Router {
    Router::new().route("/overview", get(overview)).route("/whoami", get(whoami))
}

/// The totals cover what the caller may see.
async fn overview(scope: Scope, listing: Listing) -> ApiResult<Json<Value>> {
    let reports = survey(&scope.broker, scope.queues()).await;
    let total = |count: fn(&QueueStatus) -> u64| reports.iter().filter_map(Report::status).map(count).sum::<u64>();
    let stats = reports.iter().flat_map(|report| &report.answer).map(|(_, stats)| *stats);
    // Each vhost has a default exchange too.
    let exchanges: usize = scope.vhosts().map(|vhost| vhost.exchanges().count() + 1).sum();
    let exchange_types = ExchangeKind::ALL.map(|kind| json!({ "name": kind.name(), "enabled": true }));
    let (connections, node) = (connections::visible(&scope), &scope.caller.node);
    let mut fields = json!({
        "product_name": "Leveret",
        "product_version": VERSION,
        "management_version": VERSION,
        "rabbitmq_version": VERSION,
        "cluster_name": scope.topology.cluster_name(),
        "node": node.name(),
        "exchange_types": exchange_types,
        "object_totals": {
            "connections": connections.len(),
            "channels": connections.iter().map(|connection| connection.channel_count()).sum::<usize>(),
            "queues": reports.len(),
            "exchanges": exchanges,
            "consumers": total(|status| status.consumers.into()),
        },
        "queue_totals": {
            "messages": total(messages),
            "messages_ready": total(|status| status.ready),
            "messages_unacknowledged": total(|status| status.unacknowledged),
            "messages_delayed": total(|status| status.delayed),
        },
        "message_stats": stats.fold(MessageStats::default(), MessageStats::plus).to_json(),
    });
    if scope.caller.login.has_role(Role::Monitoring) {
        let listeners = node.listeners().into_iter().map(|listener| {
            let (address, port) = (listener.address.ip(), listener.address.port());
            json!({ "node": node.name(), "protocol": listener.protocol, "ip_address": address, "port": port })
        });
        fields["listeners"] = listeners.collect();
        let contexts = node.listeners().into_iter().filter(|listener| listener.protocol == "http").map(|listener| {
            let port = listener.address.port().to_string();
            json!({ "node": node.name(), "description": "Leveret Management", "path": "/", "port": port })
        });
        fields["contexts"] = contexts.collect();
    }
    Ok(listing.one(fields))
}

async fn whoami(caller: Caller) -> Json<Value> {
    Json(json!({ "name": caller.login.name(), "tags": caller.login.tags() }))
}
