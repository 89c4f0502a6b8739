//! Imports RabbitMQ's definitions one by one, where a plain import takes all or none, and says what did not carry over.

use std::collections::BTreeMap;

use axum::Json;
use leveret_broker::meta::{Author, Tier, Topology, is_about_flows};
use leveret_broker::ops::{Definition, Rehearsal, is_policy_key};
use leveret_flow::shovel;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::MAX_REQUEST_BYTES;
use crate::blocking::off_the_runtime;
use crate::body::{self, JsonBody};
use crate::caller::Administrator;
use crate::definitions::import::{BOOKKEEPING, Document};
use crate::error::{ApiError, ApiResult};
use crate::parameters::{OPERATOR_POLICY, VHOST_LIMITS};
use crate::tables::Object;

/// The lists of a document, and what each holds. Each comes after what it needs.
const SECTIONS: [(&str, &str); 10] = [
    ("global_parameters", "global parameter"),
    ("users", "user"),
    ("vhosts", "vhost"),
    ("permissions", "permission"),
    ("topic_permissions", "topic permission"),
    ("parameters", "parameter"),
    ("policies", "policy"),
    ("queues", "queue"),
    ("exchanges", "exchange"),
    ("bindings", "binding"),
];

#[derive(Deserialize, JsonSchema)]
pub struct Order {
    /// As RabbitMQ exports them.
    definitions: Object,
    #[serde(default)]
    with_shovels: bool,
    /// Changes nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Adoption {
    /// How many of each list carry over.
    copied: BTreeMap<&'static str, u64>,
    notes: Vec<AdoptionNote>,
}

#[derive(Serialize, JsonSchema)]
struct AdoptionNote {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    vhost: Option<String>,
    name: String,
    /// Otherwise it carries over with a difference.
    left_out: bool,
    text: String,
}

pub async fn adopt(
    Administrator(caller): Administrator,
    JsonBody(order): JsonBody<Order, MAX_REQUEST_BYTES>,
) -> ApiResult<Json<Adoption>> {
    let (broker, is_dry_run) = (caller.broker()?, order.dry_run);
    let (rehearsal, login) = (broker.rehearsal(), caller.login.clone());
    let (adoption, definitions) = off_the_runtime(move || Ok(sift(order, rehearsal, &login.author()))).await?;
    if !is_dry_run {
        broker.import(&caller.login, definitions).await?;
    }
    Ok(Json(adoption))
}

fn sift(mut order: Order, mut rehearsal: Rehearsal, by: &Author) -> (Adoption, Vec<Definition>) {
    let (mut adoption, mut accepted, mut limits) = (Adoption::default(), Vec::new(), Vec::new());
    for (section, kind) in SECTIONS {
        let Some(Value::Array(items)) = order.definitions.remove(section) else { continue };
        for mut item in items {
            if section == "global_parameters" && BOOKKEEPING.iter().any(|name| item["name"] == *name) {
                continue;
            }
            let mut differences = adapt_policy(section, &mut item, rehearsal.draft());
            let tried = check_component(section, &item, order.with_shovels).and_then(|()| {
                let document = body::parse::<Document>(json!({ section: [&item] }).to_string().as_bytes());
                for definition in
                    document.and_then(|it| it.into_definitions(None, by)).map_err(ApiError::into_reason)?
                {
                    // They come last, so that a vhost keeps queues that it has beyond its limit.
                    if matches!(definition, Definition::Limit { .. }) {
                        limits.push(definition);
                        continue;
                    }
                    rehearsal.try_out(definition.clone()).map_err(|error| error.text)?;
                    accepted.push(definition);
                }
                Ok(())
            });
            if let Err(text) = tried {
                adoption.notes.push(note(kind, &item, true, text));
                continue;
            }
            *adoption.copied.entry(section).or_default() += 1;
            differences.extend(caveats(section, &item, rehearsal.draft()).into_iter().map(str::to_owned));
            adoption.notes.extend(differences.into_iter().map(|text| note(kind, &item, false, text)));
        }
    }
    accepted.append(&mut limits);
    (adoption, accepted)
}

fn check_component(section: &str, item: &Value, with_shovels: bool) -> Result<(), String> {
    match item["component"].as_str().filter(|_| section == "parameters") {
        None | Some(OPERATOR_POLICY | VHOST_LIMITS) => Ok(()),
        Some(shovel::COMPONENT) if with_shovels => Ok(()),
        Some(shovel::COMPONENT) => Err("it still runs at the source; check its URIs, then use --with-shovels".into()),
        Some(component) if component.starts_with("federation") => Err("Leveret has no federation; use a shovel".into()),
        Some(component) if is_about_flows(component) => Err("a migration takes no flows; import them".into()),
        Some(_) => Err("Leveret has no such plugin".into()),
    }
}

/// Keeps what Leveret knows of a policy, so that a key of a plugin does not cost its queues their mirrors.
fn adapt_policy(section: &str, item: &mut Value, topology: &Topology) -> Vec<String> {
    let (tier, place) = match section {
        "policies" => (Tier::User, "/definition"),
        "parameters" if item["component"] == OPERATOR_POLICY => (Tier::Operator, "/value/definition"),
        _ => return Vec::new(),
    };
    let Some(Value::Object(definition)) = item.pointer_mut(place) else { return Vec::new() };
    let (mut differences, has_known) = (Vec::new(), definition.keys().any(|key| is_policy_key(tier, key)));
    definition.retain(|key, _| {
        let is_kept = !has_known || is_policy_key(tier, key);
        differences.extend((!is_kept).then(|| format!("its key {key} is left out")));
        is_kept
    });
    let is_member =
        |node: &Value| topology.members().any(|member| node.as_str().is_some_and(|it| member.answers_to(it)));
    if let Some(Value::Array(nodes)) = definition.get("ha-params")
        && !nodes.iter().all(is_member)
    {
        let count = nodes.len();
        differences.push(format!("it names nodes that are not in this cluster, and becomes ha-mode exactly {count}"));
        definition.extend([("ha-mode".to_owned(), "exactly".into()), ("ha-params".to_owned(), count.into())]);
    }
    differences
}

fn caveats(section: &str, item: &Value, topology: &Topology) -> Vec<&'static str> {
    let text = |field: &str| item[field].as_str().unwrap_or_default();
    let queue = topology.queue(text("vhost"), text("name")).filter(|_| section == "queues");
    let has = |setting| queue.is_some_and(|queue| queue.integer_setting(setting).is_some());
    let all = [
        (has("message-ttl"), "the time to live of its messages starts again"),
        (has("expires"), "it expires here too, with the moved messages, unless a client uses it in time"),
        (
            queue.is_some_and(|queue| queue.is_stream()),
            "its records are copied, and stay at the source; a copy has a new offset and time, and the old offset in \
             the header x-migrated-offset",
        ),
        (section == "exchanges" && text("type") == "x-delayed-message", "messages that it delays move only once due"),
        (
            section == "users" && text("password_hash").is_empty(),
            "it has no password, so it needs a client certificate",
        ),
    ];
    all.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
}

fn note(kind: &str, item: &Value, left_out: bool, text: String) -> AdoptionNote {
    let field = |name: &str| item[name].as_str().map(str::to_owned);
    let link = || Some(format!("{} -> {}", field("source")?, field("destination")?));
    AdoptionNote {
        kind: field("component").unwrap_or_else(|| kind.to_owned()),
        vhost: field("vhost"),
        name: field("name").or_else(|| field("user")).or_else(link).unwrap_or_default(),
        left_out,
        text,
    }
}
