//! `/api/bindings`, and the bindings of one queue or exchange.

mod key;

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use leveret_broker::meta::{self, BindingDef, Destination, Name, QueueDef, Target, Topology, Vhost};
use leveret_protocol::{FieldTable, ReplyCode};
use percent_encoding::utf8_percent_encode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::key::{answers_to, properties_key};
use crate::answer::{ESCAPED, Serialized};
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::exchanges::real_name;
use crate::input::Table;
use crate::listing::{Listed, Listing};
use crate::openapi::{Operation, Output, Routes};
use crate::scope::Scope;
use crate::tables::{self, Object};

pub fn routes() -> Routes {
    let between = "/bindings/{vhost}/e/{source}/{kind}/{destination}";
    let one = &format!("{between}/{{properties_key}}");
    Routes::new("Bindings")
        .get("/bindings", list, "The bindings, with those of the default exchange")
        .get("/bindings/{vhost}", list, "The bindings of a vhost")
        .get(between, list_between, "The bindings to a queue (`kind` is `q`) or an exchange (`e`) from an exchange")
        .post(between, bind, "Binds a queue (`kind` is `q`) or an exchange (`e`) to an exchange")
        .get(one, show, "A binding")
        .delete(one, unbind, "Deletes a binding")
        .get("/queues/{vhost}/{name}/bindings", list_to_queue, "The bindings to a queue")
        .get("/exchanges/{vhost}/{name}/bindings/source", list_from_exchange, "The bindings from an exchange")
        .get("/exchanges/{vhost}/{name}/bindings/destination", list_to_exchange, "The bindings to an exchange")
}

#[derive(Serialize, JsonSchema)]
struct Binding {
    vhost: Name,
    /// Names it among the bindings between the same two ends.
    properties_key: String,
    #[serde(flatten)]
    definition: BindingDefinition,
}

#[derive(Serialize, JsonSchema)]
pub struct BindingDefinition {
    source: String,
    destination: String,
    destination_type: DestinationType,
    routing_key: String,
    arguments: Object,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DestinationType {
    Queue,
    Exchange,
}

/// With its path, relative to the request's.
struct Bound(String);

#[derive(Deserialize)]
struct Ends {
    vhost: Name,
    source: String,
    /// `q` or `e`.
    kind: String,
    destination: String,
    #[serde(default)]
    properties_key: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct BindingBody {
    routing_key: String,
    arguments: Table,
}

impl Ends {
    fn source(&self) -> &str {
        real_name(&self.source)
    }

    fn destination(&self) -> ApiResult<Destination> {
        match &*self.kind {
            "q" => Ok(Destination::Queue(self.destination.clone())),
            "e" => Ok(Destination::Exchange(real_name(&self.destination).into())),
            _ => Err(ApiError::NotFound),
        }
    }

    /// None if either end is missing.
    fn bindings(&self, caller: &Caller) -> ApiResult<Vec<meta::Binding>> {
        let topology = caller.broker()?.topology();
        let vhost = caller.vhost(&topology, &self.vhost)?;
        let mut bindings = match self.destination()? {
            Destination::Queue(name) => to_queue(&topology, vhost, &name),
            Destination::Exchange(name) => to(&topology, vhost, Target::Exchange(name.into())),
        };
        bindings.retain(|binding| binding.source == self.source());
        Ok(bindings)
    }

    fn chosen_binding(&self, caller: &Caller) -> ApiResult<meta::Binding> {
        let mut bindings = self.bindings(caller)?.into_iter();
        bindings.find(|binding| answers_to(binding, &self.properties_key)).ok_or(ApiError::NotFound)
    }
}

impl BindingDefinition {
    pub fn of(meta::Binding { source, destination, key, arguments }: meta::Binding) -> Self {
        let (destination, destination_type) = match destination {
            Destination::Queue(name) => (name, DestinationType::Queue),
            Destination::Exchange(name) => (name, DestinationType::Exchange),
        };
        Self { source, destination, destination_type, routing_key: key, arguments: tables::to_json(&arguments) }
    }
}

impl IntoResponse for Bound {
    fn into_response(self) -> Response {
        (StatusCode::CREATED, [(header::LOCATION, self.0)]).into_response()
    }
}

impl Output for Bound {
    fn describe(operation: &mut Operation) {
        operation.empty_answer("201", "Bound. The header Location has the binding's path, relative to this one");
    }
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Listed<Binding>> {
    off_the_runtime(move || {
        let implicit = scope.queues().into_iter().map(|queue| describe(&queue.vhost, implicit(&queue)));
        let explicit = scope.vhosts().flat_map(|vhost| all(&scope.topology, vhost).map(|it| describe(&vhost.name, it)));
        listing.all(implicit.chain(explicit))
    })
    .await
}

async fn list_between(caller: Caller, Path(ends): Path<Ends>, listing: Listing) -> ApiResult<Listed<Binding>> {
    off_the_runtime(move || listing.all(ends.bindings(&caller)?.into_iter().map(|it| describe(&ends.vhost, it)))).await
}

async fn list_to_queue(caller: Caller, Path(path): Path<(Name, Name)>, listing: Listing) -> ApiResult<Listed<Binding>> {
    list_of_one(caller, path, listing, to_queue).await
}

async fn list_to_exchange(
    caller: Caller,
    Path(path): Path<(Name, Name)>,
    listing: Listing,
) -> ApiResult<Listed<Binding>> {
    list_of_one(caller, path, listing, |topology, vhost, name| {
        to(topology, vhost, Target::Exchange(real_name(name).into()))
    })
    .await
}

async fn list_from_exchange(
    caller: Caller,
    Path(path): Path<(Name, Name)>,
    listing: Listing,
) -> ApiResult<Listed<Binding>> {
    list_of_one(caller, path, listing, |topology, vhost, name| match real_name(name) {
        "" => topology.queues_in(&vhost.name).filter(|it| !it.is_hidden()).map(|it| implicit(it)).collect(),
        source => vhost.bindings_from(&source.into()).filter_map(|binding| named(topology, binding)).collect(),
    })
    .await
}

/// As in RabbitMQ, what does not exist has no bindings.
async fn list_of_one(
    caller: Caller,
    (vhost, name): (Name, Name),
    listing: Listing,
    bindings: fn(&Topology, &Vhost, &str) -> Vec<meta::Binding>,
) -> ApiResult<Listed<Binding>> {
    let topology = caller.broker()?.topology();
    off_the_runtime(move || {
        let found = bindings(&topology, caller.vhost(&topology, &vhost)?, &name);
        listing.all(found.into_iter().map(|binding| describe(&vhost, binding)))
    })
    .await
}

async fn show(caller: Caller, Path(ends): Path<Ends>, listing: Listing) -> ApiResult<Serialized<Binding>> {
    listing.show(describe(&ends.vhost, ends.chosen_binding(&caller)?))
}

async fn bind(caller: Caller, Path(ends): Path<Ends>, JsonBody(body): JsonBody<BindingBody>) -> ApiResult<Bound> {
    let (key, arguments) = (body.routing_key, body.arguments.0.sorted());
    let binding = meta::Binding { source: ends.source().into(), destination: ends.destination()?, key, arguments };
    let escape = |text| utf8_percent_encode(text, ESCAPED);
    let location = format!("{}/{}", escape(&ends.destination), escape(&properties_key(&binding)));
    match caller.session(&ends.vhost)?.bind(binding).await {
        Ok(()) => Ok(Bound(location)),
        Err(error) if error.code == ReplyCode::NotFound => Err(ApiError::Missing(error.text)),
        Err(error) => Err(error.into()),
    }
}

async fn unbind(caller: Caller, Path(ends): Path<Ends>) -> ApiResult<StatusCode> {
    let session = caller.session(&ends.vhost)?;
    session.unbind(ends.chosen_binding(&caller)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Without those of the default exchange.
pub fn all(topology: &Topology, vhost: &Vhost) -> impl Iterator<Item = meta::Binding> {
    vhost.bindings().filter_map(|binding| named(topology, binding))
}

fn to(topology: &Topology, vhost: &Vhost, target: Target) -> Vec<meta::Binding> {
    vhost.bindings_to(target).iter().filter_map(|binding| named(topology, binding)).collect()
}

fn to_queue(topology: &Topology, vhost: &Vhost, name: &str) -> Vec<meta::Binding> {
    let Some(queue) = topology.queue(&vhost.name, name).filter(|queue| !queue.is_hidden()) else { return Vec::new() };
    [implicit(queue)].into_iter().chain(to(topology, vhost, Target::Queue(queue.id))).collect()
}

/// From the default exchange.
fn implicit(queue: &QueueDef) -> meta::Binding {
    let (destination, key) = (Destination::Queue(queue.name.to_string()), queue.name.to_string());
    meta::Binding { source: String::new(), destination, key, arguments: FieldTable::new() }
}

fn named(topology: &Topology, BindingDef { source, target, key, arguments }: &BindingDef) -> Option<meta::Binding> {
    let destination = match target {
        Target::Queue(id) => Destination::Queue(topology.queue_by_id(*id)?.name.to_string()),
        Target::Exchange(name) => Destination::Exchange(name.to_string()),
    };
    Some(meta::Binding { source: source.to_string(), destination, key: key.to_string(), arguments: arguments.clone() })
}

fn describe(vhost: &Name, binding: meta::Binding) -> Binding {
    Binding {
        vhost: vhost.clone(),
        properties_key: properties_key(&binding),
        definition: BindingDefinition::of(binding),
    }
}
