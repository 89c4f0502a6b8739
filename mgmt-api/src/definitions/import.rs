//! A document of definitions as a list, in which each comes after what it needs.

use leveret_broker::meta::{Binding, Destination, Limited, Limits, Name, Permission, Tier, TopicPermission};
use leveret_broker::ops::{Definition, ExchangeDeclaration, QueueDeclaration};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{OPERATOR_POLICY, VHOST_LIMITS};
use crate::access::users::UserBody;
use crate::access::vhosts::VhostBody;
use crate::error::{ApiError, ApiResult};
use crate::exchanges::ExchangeBody;
use crate::input::{Flag, Table};
use crate::policies::PolicyBody;
use crate::queues::QueueBody;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    global_parameters: Vec<Named<Setting>>,
    users: Vec<Named<UserBody>>,
    vhosts: Vec<Named<VhostBody>>,
    permissions: Vec<Granted<Permission>>,
    topic_permissions: Vec<Granted<TopicPermission>>,
    parameters: Vec<Named<Parameter>>,
    policies: Vec<Named<PolicyBody>>,
    queues: Vec<Named<QueueBody>>,
    exchanges: Vec<Named<ExchangeBody>>,
    bindings: Vec<BindingEntry>,
}

#[derive(Deserialize)]
struct Named<T> {
    name: Name,
    vhost: Option<Name>,
    /// Of a user or a vhost.
    #[serde(default)]
    limits: Value,
    /// Of a queue or an exchange. Left out, it is true: what is imported is meant to stay.
    durable: Option<Flag>,
    #[serde(flatten)]
    body: T,
}

#[derive(Deserialize)]
struct Granted<T> {
    user: Name,
    vhost: Name,
    #[serde(flatten)]
    permission: T,
}

#[derive(Deserialize)]
struct Setting {
    value: Value,
}

#[derive(Deserialize)]
struct Parameter {
    component: String,
    value: Value,
}

#[derive(Deserialize)]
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

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum DestinationType {
    Queue,
    Exchange,
}

/// Limits come last, so that a vhost that has more queues than it may declare can be restored.
#[derive(Default)]
struct List {
    definitions: Vec<Definition>,
    limits: Vec<Definition>,
}

impl Document {
    /// With a `target`, all goes into that vhost, and what concerns the whole cluster is left out.
    pub fn into_definitions(mut self, target: Option<Name>) -> ApiResult<Vec<Definition>> {
        let mut list = List::default();
        if target.is_none() {
            self.take_cluster_wide(&mut list)?;
        }
        let place = |named: Option<Name>, what: &str| {
            target.clone().or(named).ok_or_else(|| ApiError::BadRequest(format!("'{what}' names no vhost")))
        };
        for Named { name, vhost, body: Parameter { component, value }, .. } in self.parameters {
            let vhost = place(vhost, &name)?;
            match &*component {
                OPERATOR_POLICY => list.add(parse::<PolicyBody>(&name, value)?.named(vhost, Tier::Operator, name)),
                VHOST_LIMITS => list.add_limits(Limited::Vhost(vhost), value)?,
                _ => return Err(ApiError::BadRequest(format!("parameter '{name}': Leveret has no '{component}'"))),
            }
        }
        for Named { name, vhost, body, .. } in self.policies {
            list.add(body.named(place(vhost, &name)?, Tier::User, name));
        }
        for Named { name, vhost, durable, body, .. } in self.queues {
            let declaration = QueueDeclaration { durable: durable.is_none_or(|it| it.0), ..body.named(&*name) };
            list.add(Definition::Queue { vhost: place(vhost, &name)?, declaration });
        }
        for Named { name, vhost, durable, body, .. } in self.exchanges {
            let declaration = ExchangeDeclaration { durable: durable.is_none_or(|it| it.0), ..body.named(&*name) };
            list.add(Definition::Exchange { vhost: place(vhost, &name)?, declaration });
        }
        for BindingEntry { vhost, source, destination, destination_type, routing_key, arguments } in self.bindings {
            let vhost = place(vhost, &source)?;
            let destination = match destination_type {
                DestinationType::Queue => Destination::Queue(destination),
                DestinationType::Exchange => Destination::Exchange(destination),
            };
            let binding = Binding { source, destination, key: routing_key, arguments: arguments.0 };
            list.add(Definition::Binding { vhost, binding });
        }
        list.definitions.append(&mut list.limits);
        Ok(list.definitions)
    }

    fn take_cluster_wide(&mut self, list: &mut List) -> ApiResult<()> {
        // The others hold RabbitMQ's own bookkeeping, or the settings of its plugins.
        for Named { name, body, .. } in self.global_parameters.drain(..).filter(|it| &*it.name == "cluster_name") {
            list.add(Definition::ClusterName(parse(&name, body.value)?));
        }
        for Named { name, limits, body, .. } in self.users.drain(..) {
            list.add(Definition::User(body.named(name.clone())?));
            list.add_limits(Limited::User(name), limits)?;
        }
        for Named { name, limits, body, .. } in self.vhosts.drain(..) {
            list.add(Definition::Vhost(body.named(name.clone())?));
            list.add_limits(Limited::Vhost(name), limits)?;
        }
        for Granted { user, vhost, permission } in self.permissions.drain(..) {
            list.add(Definition::Permission { vhost, user, permission });
        }
        for Granted { user, vhost, permission } in self.topic_permissions.drain(..) {
            list.add(Definition::TopicPermission { vhost, user, permission });
        }
        Ok(())
    }
}

impl List {
    fn add(&mut self, definition: Definition) {
        self.definitions.push(definition);
    }

    fn add_limits(&mut self, of: Limited, limits: Value) -> ApiResult<()> {
        let limits = parse::<Option<Limits>>("limits", limits)?.unwrap_or_default().0.into_iter();
        self.limits.extend(limits.map(|(limit, value)| Definition::Limit { of: of.clone(), limit, value }));
        Ok(())
    }
}

fn parse<T: DeserializeOwned>(what: &str, value: Value) -> ApiResult<T> {
    T::deserialize(pairs_as_objects(value)).map_err(|error| ApiError::BadRequest(format!("{what}: {error}")))
}

/// `rabbitmqctl export_definitions` writes some objects as Erlang has them: lists of `[name, value]`.
fn pairs_as_objects(value: Value) -> Value {
    fn pair(item: &Value) -> Option<(&str, Value)> {
        let [Value::String(name), value] = &item.as_array()?[..] else { return None };
        Some((name, pairs_as_objects(value.clone())))
    }
    match value {
        Value::Array(ref items) => items.iter().map(pair).collect::<Option<Value>>().unwrap_or(value),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, pairs_as_objects(value))).collect(),
        other => other,
    }
}
