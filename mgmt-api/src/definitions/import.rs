//! A document of definitions as a list, in which each comes after what it needs.

use leveret_broker::meta::{Author, Binding, Destination, Limited, Name, Tier};
use leveret_broker::ops::{Definition, ExchangeDeclaration, QueueDeclaration};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::access::limits::{self, LimitValues};
use crate::access::permissions::{Granted, Permissions, TopicPermissions};
use crate::access::users::UserBody;
use crate::access::vhosts::VhostBody;
use crate::bindings::DestinationType;
use crate::error::{ApiError, ApiResult};
use crate::exchanges::ExchangeBody;
use crate::flows::parameters::{ENDPOINT, FLOW};
use crate::global_parameters::GlobalParameter;
use crate::input::{Flag, Table};
use crate::parameters::Key;
use crate::policies::PolicyBody;
use crate::queues::QueueBody;

/// Global parameters that only describe the RabbitMQ cluster which exported them.
pub const BOOKKEEPING: [&str; 2] = ["internal_cluster_id", "imported_definition_hash_value"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object with lists such as queues and users")]
pub struct Document {
    global_parameters: Vec<GlobalParameter>,
    users: Vec<Named<UserBody>>,
    vhosts: Vec<Named<VhostEntry>>,
    permissions: Vec<Granted<Permissions>>,
    topic_permissions: Vec<Granted<TopicPermissions>>,
    parameters: Vec<Placed<ParameterEntry>>,
    policies: Vec<Placed<PolicyBody>>,
    queues: Vec<Placed<Declared<QueueEntry>>>,
    exchanges: Vec<Placed<Declared<ExchangeBody>>>,
    bindings: Vec<BindingEntry>,
    /// Without this, serde would take an array for the lists in their order.
    #[serde(flatten)]
    #[schemars(skip)]
    _others: IgnoredAny,
}

#[derive(Deserialize, JsonSchema)]
struct Named<T> {
    name: Name,
    #[serde(flatten)]
    body: T,
}

#[derive(Deserialize, JsonSchema)]
struct Placed<T> {
    name: Name,
    /// Needed unless the import is into one vhost.
    vhost: Option<Name>,
    #[serde(flatten)]
    body: T,
}

#[derive(Deserialize, JsonSchema)]
struct Declared<T> {
    /// Left out, it is true: what is imported is meant to stay.
    durable: Option<Flag>,
    #[serde(flatten)]
    body: T,
}

#[derive(Deserialize, JsonSchema)]
struct VhostEntry {
    #[serde(default)]
    #[schemars(with = "LimitValues")]
    limits: Value,
    #[serde(flatten)]
    body: VhostBody,
}

#[derive(Deserialize, JsonSchema)]
struct QueueEntry {
    /// `rabbitmqctl export_definitions` gives it, also where the arguments do not.
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(flatten)]
    body: QueueBody,
}

#[derive(Deserialize, JsonSchema)]
struct ParameterEntry {
    component: Name,
    value: Value,
}

#[derive(Deserialize, JsonSchema)]
struct BindingEntry {
    vhost: Option<Name>,
    source: String,
    destination: String,
    destination_type: DestinationType,
    #[serde(default)]
    routing_key: String,
    #[serde(default)]
    arguments: Table,
}

impl Document {
    /// With a `target`, all goes into that vhost, and what concerns the whole cluster is left out. Shovels act with
    /// the rights of the user `by`.
    pub fn into_definitions(mut self, target: Option<Name>, by: &Author) -> ApiResult<Vec<Definition>> {
        let mut list = if target.is_none() { self.take_cluster_wide(by)? } else { Vec::new() };
        let place = |named, what: &str| place(&target, named, what);
        for Placed { name, vhost, body: ParameterEntry { component, value } } in self.parameters {
            let key = Key { component, vhost: place(vhost, &name)?, name: name.clone() };
            list.extend(key.set_to(value, by).map_err(within("parameter", &name))?);
        }
        for Placed { name, vhost, body } in self.policies {
            list.push(body.named(place(vhost, &name)?, Tier::User, name));
        }
        for Placed { name, vhost, body: Declared { durable, body } } in self.queues {
            let declaration = QueueDeclaration { durable: durable.is_none_or(|it| it.0), ..body.named(&name) };
            list.push(Definition::Queue { vhost: place(vhost, &name)?, declaration });
        }
        for Placed { name, vhost, body: Declared { durable, body } } in self.exchanges {
            let declaration = ExchangeDeclaration { durable: durable.is_none_or(|it| it.0), ..body.named(&*name) };
            list.push(Definition::Exchange { vhost: place(vhost, &name)?, declaration });
        }
        for BindingEntry { vhost, source, destination, destination_type, routing_key, arguments } in self.bindings {
            let vhost = place(vhost, &source)?;
            let destination = match destination_type {
                DestinationType::Queue => Destination::Queue(destination),
                DestinationType::Exchange => Destination::Exchange(destination),
            };
            let binding = Binding { source, destination, key: routing_key, arguments: arguments.0 };
            list.push(Definition::Binding { vhost, binding });
        }
        // Limits come last, so that a vhost that has more queues than it may declare can be restored.
        let limits: Vec<_> = list.extract_if(.., |it| matches!(it, Definition::Limit { .. })).collect();
        list.extend(limits);
        Ok(list)
    }

    /// With the endpoints. They are checked against those that are there, which the other definitions are not.
    pub fn take_flows(&mut self, target: &Option<Name>) -> ApiResult<Vec<(Key, Value)>> {
        let flows = self.parameters.extract_if(.., |parameter| [FLOW, ENDPOINT].contains(&&*parameter.body.component));
        let keyed = |Placed { name, vhost, body: ParameterEntry { component, value } }| {
            Ok((Key { component, vhost: place(target, vhost, &name)?, name }, value))
        };
        flows.map(keyed).collect()
    }

    fn take_cluster_wide(&mut self, by: &Author) -> ApiResult<Vec<Definition>> {
        let globals = self.global_parameters.drain(..).filter(|it| !BOOKKEEPING.contains(&&*it.name));
        let mut list = globals.map(|parameter| parameter.into_definition(by)).collect::<ApiResult<Vec<_>>>()?;
        for Named { name, body } in self.users.drain(..) {
            list.extend(body.named(name.clone()).map_err(within("user", &name))?);
        }
        for Named { name, body: VhostEntry { limits, body } } in self.vhosts.drain(..) {
            list.push(Definition::Vhost(body.named(name.clone()).map_err(within("vhost", &name))?));
            list.extend(limits::definitions(Limited::Vhost(name.clone()), limits).map_err(within("vhost", &name))?);
        }
        list.extend(self.permissions.drain(..).map(Granted::into_definition));
        list.extend(self.topic_permissions.drain(..).map(Granted::into_definition));
        Ok(list)
    }
}

impl QueueEntry {
    fn named(self, name: &str) -> QueueDeclaration {
        let mut declaration = self.body.named(name);
        if let Some(kind) = self.kind.filter(|_| declaration.arguments.get("x-queue-type").is_none()) {
            // Some versions give the name of the Erlang module.
            let kind = kind.trim_start_matches("rabbit_").trim_end_matches("_queue");
            declaration.arguments.insert("x-queue-type", kind);
        }
        declaration
    }
}

fn place(target: &Option<Name>, named: Option<Name>, what: &str) -> ApiResult<Name> {
    target.clone().or(named).ok_or_else(|| ApiError::BadRequest(format!("'{what}' names no vhost")))
}

pub fn within(kind: &str, name: &str) -> impl FnOnce(ApiError) -> ApiError {
    move |error| error.reworded(|reason| format!("{kind} '{name}': {reason}"))
}
