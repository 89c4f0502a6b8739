//! `/api/overview` and `/api/whoami`.

use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::meta::ExchangeKind;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::error::ApiResult;
use crate::queues::survey;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn routes() -> Router {
    Router::new().route("/overview", get(overview)).route("/whoami", get(whoami))
}

async fn overview(caller: Caller) -> ApiResult<Json<Value>> {
    let broker = caller.broker()?;
    let topology = broker.topology();
    let reports = survey(&broker, topology.queues().cloned().collect()).await;
    let total =
        |count: fn(&QueueStatus) -> u64| reports.iter().flat_map(|report| &report.status).map(count).sum::<u64>();
    let (ready, unacknowledged) = (total(|status| status.ready), total(|status| status.unacknowledged));
    // Each vhost has a default exchange too.
    let exchanges: usize = topology.vhosts().map(|vhost| vhost.exchanges().count() + 1).sum();
    let exchange_types = ExchangeKind::ALL.map(ExchangeKind::name).map(|name| {
        let description = format!("AMQP {name} exchange, as per the AMQP specification");
        json!({ "name": name, "description": description, "enabled": true })
    });
    Ok(Json(json!({
        "product_name": "Leveret",
        "product_version": VERSION,
        "management_version": VERSION,
        "cluster_name": topology.cluster_name(),
        "node": caller.node.name(),
        "exchange_types": exchange_types,
        "object_totals": {
            "queues": reports.len(),
            "exchanges": exchanges,
            "consumers": total(|status| status.consumers.into()),
        },
        "queue_totals": {
            "messages": ready + unacknowledged,
            "messages_ready": ready,
            "messages_unacknowledged": unacknowledged,
        },
    })))
}

async fn whoami(caller: Caller) -> Json<Value> {
    Json(json!({ "name": caller.login.name(), "tags": caller.login.tags() }))
}
