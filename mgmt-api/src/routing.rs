//! Where a message would go, by the router that real ones pass.

use axum::Json;
use axum::extract::Path;
use leveret_broker::meta::{Name, Target, Topology};
use leveret_broker::routing::Router;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bindings::DestinationType;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::exchanges::real_name;
use crate::messages::Encoded;
use crate::openapi::Routes;

pub fn routes() -> Routes {
    Routes::new("Exchanges").post("/exchanges/{vhost}/{name}/route", route, "Where a message would go. None is sent")
}

#[derive(Deserialize, JsonSchema)]
struct Trial {
    routing_key: String,
    /// As for a publish. Some exchanges route by headers, and `CC` and `BCC` add keys.
    properties: Option<Encoded>,
}

#[derive(Serialize, JsonSchema)]
struct Routing {
    /// In order of name.
    queues: Vec<ReachedQueue>,
    /// Each way that the message takes out of an exchange, by a binding or to its alternate exchange.
    steps: Vec<RoutingStep>,
}

#[derive(Serialize, JsonSchema)]
struct ReachedQueue {
    name: Name,
    /// In milliseconds, if an exchange on the way holds the message back.
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct RoutingStep {
    source: Name,
    destination: Name,
    destination_type: DestinationType,
}

async fn route(
    caller: Caller,
    Path((vhost, name)): Path<(String, String)>,
    JsonBody(Trial { routing_key, properties }): JsonBody<Trial>,
) -> ApiResult<Json<Routing>> {
    if routing_key.len() > u8::MAX.into() {
        return Err(ApiError::BadRequest("routing_key is longer than 255 bytes".into()));
    }
    let topology = caller.broker()?.topology();
    off_the_runtime(move || {
        let router = Router::new(caller.vhost(&topology, &vhost)?, real_name(&name).as_bytes());
        let properties = properties.map(|encoded| encoded.0).unwrap_or_default();
        Ok(Json(describe(&topology, router.ok_or(ApiError::NotFound)?, routing_key.as_bytes(), &properties)))
    })
    .await
}

fn describe(topology: &Topology, router: Router, key: &[u8], properties: &[u8]) -> Routing {
    let name_of = |id| topology.queue_by_id(id).filter(|queue| !queue.is_hidden()).map(|queue| queue.name.clone());
    let mut ids = Vec::new();
    let delay = router.route(key, properties, &mut ids);
    let reached = |(index, id)| {
        Some(ReachedQueue { name: name_of(id)?, delay: delay.filter(|it| index >= it.from).map(|it| it.millis) })
    };
    let mut queues: Vec<_> = ids.into_iter().enumerate().filter_map(reached).collect();
    queues.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    let step = |(source, target): (&str, Target)| {
        let (destination, destination_type) = match target {
            Target::Queue(id) => (name_of(id)?, DestinationType::Queue),
            Target::Exchange(name) => (name, DestinationType::Exchange),
        };
        Some(RoutingStep { source: source.into(), destination, destination_type })
    };
    Routing { queues, steps: router.steps(key, properties).into_iter().filter_map(step).collect() }
}
