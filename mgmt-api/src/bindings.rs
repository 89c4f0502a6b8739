//! `/api/bindings`, and the bindings of one queue or exchange.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_broker::meta::{Binding, BindingDef, Destination, QueueDef, Target, Topology, Vhost};
use leveret_protocol::FieldTable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::Table;
use crate::listing::{Listing, long_answer};
use crate::scope::Scope;
use crate::{exchanges, queues, tables};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub fn routes() -> Router {
    Router::new()
        .route("/bindings", get(list))
        .route("/bindings/{vhost}", get(list))
        .route("/bindings/{vhost}/e/{source}/{kind}/{destination}", get(list_between).post(bind))
        .route("/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", get(show).delete(unbind))
        .route("/queues/{vhost}/{name}/bindings", get(list_to_queue))
        .route("/exchanges/{vhost}/{name}/bindings/source", get(list_from_exchange))
        .route("/exchanges/{vhost}/{name}/bindings/destination", get(list_to_exchange))
}

#[derive(Deserialize)]
struct Ends {
    vhost: String,
    source: String,
    /// `q` or `e`.
    kind: String,
    destination: String,
    #[serde(default)]
    properties_key: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BindingBody {
    routing_key: String,
    arguments: Table,
}

impl Ends {
    fn source(&self) -> &str {
        exchanges::real_name(&self.source)
    }

    fn destination(&self) -> ApiResult<Destination> {
        match &*self.kind {
            "q" => Ok(Destination::Queue(self.destination.clone())),
            "e" => Ok(Destination::Exchange(exchanges::real_name(&self.destination).into())),
            _ => Err(ApiError::NotFound),
        }
    }

    /// None if either end is missing.
    fn bindings(&self, caller: &Caller) -> ApiResult<Vec<Binding>> {
        let topology = caller.broker()?.topology();
        let vhost = caller.vhost(&topology, &self.vhost)?;
        let mut bindings = match self.destination()? {
            Destination::Queue(name) => {
                topology.queue(&vhost.name, &name).map(|queue| to_queue(&topology, vhost, queue)).unwrap_or_default()
            }
            Destination::Exchange(name) => to(&topology, vhost, Target::Exchange(name.into())),
        };
        bindings.retain(|binding| binding.source == self.source());
        Ok(bindings)
    }

    fn chosen_binding(&self, caller: &Caller) -> ApiResult<Binding> {
        let mut bindings = self.bindings(caller)?.into_iter();
        bindings.find(|binding| answers_to(binding, &self.properties_key)).ok_or(ApiError::NotFound)
    }
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Response> {
    long_answer(move || {
        let implicit = scope.queues().into_iter().map(|queue| describe(&queue.vhost, &implicit(&queue)));
        let explicit = scope.vhosts().flat_map(|vhost| described(&vhost.name, all(&scope.topology, vhost)));
        listing.of(implicit.chain(explicit))
    })
    .await
}

async fn list_between(caller: Caller, Path(ends): Path<Ends>, listing: Listing) -> ApiResult<Response> {
    long_answer(move || listing.of(described(&ends.vhost, ends.bindings(&caller)?))).await
}

async fn list_to_queue(caller: Caller, Path(path): Path<(String, String)>, listing: Listing) -> ApiResult<Response> {
    list_of_one(caller, path, listing, |topology, vhost, name| {
        Ok(to_queue(topology, vhost, queues::find(topology, &vhost.name, name)?))
    })
    .await
}

async fn list_to_exchange(caller: Caller, Path(path): Path<(String, String)>, listing: Listing) -> ApiResult<Response> {
    list_of_one(caller, path, listing, |topology, vhost, name| {
        Ok(to(topology, vhost, Target::Exchange(exchanges::find(vhost, name)?.name.clone())))
    })
    .await
}

async fn list_from_exchange(
    caller: Caller,
    Path(path): Path<(String, String)>,
    listing: Listing,
) -> ApiResult<Response> {
    list_of_one(caller, path, listing, |topology, vhost, name| {
        let source = &exchanges::find(vhost, name)?.name;
        Ok(if source.is_empty() {
            let queues = topology.queues().filter(|queue| queue.vhost == vhost.name && !queue.is_hidden());
            queues.map(|queue| implicit(queue)).collect()
        } else {
            vhost.bindings_from(source).filter_map(|binding| named(topology, binding)).collect()
        })
    })
    .await
}

async fn list_of_one(
    caller: Caller,
    (vhost, name): (String, String),
    listing: Listing,
    bindings: fn(&Topology, &Vhost, &str) -> ApiResult<Vec<Binding>>,
) -> ApiResult<Response> {
    let topology = caller.broker()?.topology();
    long_answer(move || listing.of(described(&vhost, bindings(&topology, caller.vhost(&topology, &vhost)?, &name)?)))
        .await
}

async fn show(caller: Caller, Path(ends): Path<Ends>, listing: Listing) -> ApiResult<Json<Value>> {
    Ok(listing.one(describe(&ends.vhost, &ends.chosen_binding(&caller)?)))
}

async fn bind(caller: Caller, Path(ends): Path<Ends>, JsonBody(body): JsonBody<BindingBody>) -> ApiResult<Response> {
    let (key, arguments) = (body.routing_key, body.arguments.0.sorted());
    let binding = Binding { source: ends.source().into(), destination: ends.destination()?, key, arguments };
    caller.session(&ends.vhost)?.bind(binding.clone()).await?;
    let escape = |text| utf8_percent_encode(text, ESCAPED);
    let location = format!("{}/{}", escape(&ends.destination), escape(&properties_key(&binding)));
    Ok((StatusCode::CREATED, [(header::LOCATION, location)]).into_response())
}

async fn unbind(caller: Caller, Path(ends): Path<Ends>) -> ApiResult<StatusCode> {
    let session = caller.session(&ends.vhost)?;
    session.unbind(ends.chosen_binding(&caller)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Without those of the default exchange.
pub fn all(topology: &Topology, vhost: &Vhost) -> Vec<Binding> {
    vhost.bindings().filter_map(|binding| named(topology, binding)).collect()
}

fn to(topology: &Topology, vhost: &Vhost, target: Target) -> Vec<Binding> {
    vhost.bindings_to(target).iter().filter_map(|binding| named(topology, binding)).collect()
}

fn to_queue(topology: &Topology, vhost: &Vhost, queue: &QueueDef) -> Vec<Binding> {
    [implicit(queue)].into_iter().chain(to(topology, vhost, Target::Queue(queue.id))).collect()
}

/// From the default exchange.
fn implicit(queue: &QueueDef) -> Binding {
    let (destination, key) = (Destination::Queue(queue.name.to_string()), queue.name.to_string());
    Binding { source: String::new(), destination, key, arguments: FieldTable::new() }
}

fn named(topology: &Topology, BindingDef { source, target, key, arguments }: &BindingDef) -> Option<Binding> {
    let destination = match target {
        Target::Queue(id) => Destination::Queue(topology.queue_by_id(*id)?.name.to_string()),
        Target::Exchange(name) => Destination::Exchange(name.to_string()),
    };
    Some(Binding { source: source.to_string(), destination, key: key.to_string(), arguments: arguments.clone() })
}

fn described(vhost: &str, bindings: Vec<Binding>) -> impl Iterator<Item = Value> {
    bindings.into_iter().map(|binding| describe(vhost, &binding))
}

pub fn describe(vhost: &str, binding: &Binding) -> Value {
    let (destination, kind) = match &binding.destination {
        Destination::Queue(name) => (name, "queue"),
        Destination::Exchange(name) => (name, "exchange"),
    };
    json!({
        "source": binding.source,
        "vhost": vhost,
        "destination": destination,
        "destination_type": kind,
        "routing_key": binding.key,
        "arguments": tables::to_json(&binding.arguments),
        "properties_key": properties_key(binding),
    })
}

/// Tells apart the bindings between two ends: the escaped key, and after a `~` a digest of any arguments.
fn properties_key(binding: &Binding) -> String {
    let key = utf8_percent_encode(&binding.key, ESCAPED).to_string().replace("%20", "+");
    match digest(&binding.arguments) {
        digest if digest.is_empty() && !key.is_empty() => key,
        digest => format!("{key}~{digest}"),
    }
}

/// Clients also pass a routing key as it is, which works where unescaping leaves it alone.
fn answers_to(binding: &Binding, properties_key: &str) -> bool {
    let (key, given_digest) = properties_key.split_once('~').unwrap_or((properties_key, ""));
    percent_decode_str(&key.replace('+', " ")).eq(binding.key.bytes()) && given_digest == digest(&binding.arguments)
}

/// Bindings that differ only in the width of a number are the same binding, so they get the same digest.
fn digest(arguments: &FieldTable) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(Value::from(tables::to_json(arguments)).to_string())[..9])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_properties_key_names_one_binding() {
        let binding = |key: &str, arguments| Binding {
            source: "e".into(),
            destination: Destination::Queue("q".into()),
            key: key.into(),
            arguments,
        };
        let tables = [FieldTable::new(), FieldTable::new().with("n", 1), FieldTable::new().with("n", "1")];
        let keys = ["", "~", "a b", "a+b", "a%20b", "a.#", "é/"];
        let all: Vec<_> = keys.iter().flat_map(|key| tables.clone().map(|table| binding(key, table))).collect();
        for one in &all {
            assert!(all.iter().filter(|other| answers_to(other, &properties_key(one))).eq([one]), "{one:?}");
        }
        let plain = keys.map(|key| properties_key(&binding(key, FieldTable::new())));
        assert_eq!(plain, ["~", "%7E", "a+b", "a%2Bb", "a%2520b", "a.%23", "%C3%A9%2F"]);
        assert_eq!(digest(&tables[1]), digest(&FieldTable::new().with("n", 1i64)));
    }
}
