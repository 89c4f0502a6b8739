//! The topology as a document of definitions.

use leveret_broker::meta::{Destination, ExchangeDef, QueueDef, RESERVED_PREFIX, Tier, Topology, Vhost};
use serde_json::{Value, json};

use super::{OPERATOR_POLICY, VHOST_LIMITS};
use crate::access::{permissions, users, vhosts};
use crate::tables::{self, Object};
use crate::{bindings, policies};

pub fn of_cluster(topology: &Topology) -> Value {
    let of_each = |describe: fn(&Vhost) -> Vec<Value>| Value::from_iter(topology.vhosts().flat_map(describe));
    let mut document = contents(topology, &Vec::from_iter(topology.vhosts()), topology.queues().map(|it| &**it));
    document["users"] = topology.users().map(|user| users::describe(user)).collect();
    document["vhosts"] = topology.vhosts().map(vhosts::describe).collect();
    document["permissions"] = of_each(permissions::describe_all);
    document["topic_permissions"] = of_each(permissions::describe_topics);
    document["global_parameters"] = json!([{ "name": "cluster_name", "value": topology.cluster_name() }]);
    document
}

/// It does not name the vhost, so that it can be imported into another.
pub fn of_vhost(topology: &Topology, vhost: &Vhost) -> Value {
    let queues = topology.queues().filter(|queue| queue.vhost == vhost.name);
    let mut document = contents(topology, &[vhost], queues.map(|it| &**it));
    let sections = document.as_object_mut().into_iter().flat_map(Object::values_mut).filter_map(Value::as_array_mut);
    sections.flatten().filter_map(Value::as_object_mut).for_each(|item| drop(item.shift_remove("vhost")));
    document
}

fn contents<'t>(topology: &Topology, vhosts: &[&Vhost], queues: impl Iterator<Item = &'t QueueDef>) -> Value {
    let of_each = |describe: &dyn Fn(&Vhost) -> Vec<Value>| Value::from_iter(vhosts.iter().flat_map(|it| describe(it)));
    let mut queues: Vec<_> = queues.filter(|queue| is_portable(queue)).collect();
    queues.sort_unstable_by_key(|queue| (&queue.vhost, &queue.name));
    let mut document = json!({ "product_name": "Leveret", "product_version": env!("CARGO_PKG_VERSION") });
    document["parameters"] = of_each(&parameters);
    document["policies"] = of_each(&|vhost| policies::describe_all(vhost, Tier::User).collect());
    document["queues"] = queues.into_iter().map(describe_queue).collect();
    document["exchanges"] = of_each(&exchanges);
    document["bindings"] = of_each(&|vhost| portable_bindings(topology, vhost));
    document
}

/// Exclusive and server-named queues belong to one run of one client.
fn is_portable(queue: &QueueDef) -> bool {
    queue.owner.is_none() && !queue.name.starts_with(RESERVED_PREFIX)
}

/// With its type, which must not depend on the default of the vhost that it is imported into.
fn describe_queue(queue: &QueueDef) -> Value {
    let QueueDef { name, vhost, durable, auto_delete, .. } = queue;
    let arguments = tables::to_json(&queue.arguments.clone().with("x-queue-type", queue.kind.name()));
    json!({ "name": name, "vhost": vhost, "durable": durable, "auto_delete": auto_delete, "arguments": arguments })
}

fn exchanges(vhost: &Vhost) -> Vec<Value> {
    let declared = vhost.exchanges().map(|exchange| &*exchange.def).filter(|it| !it.name.starts_with(RESERVED_PREFIX));
    let described = declared.map(|ExchangeDef { name, kind, durable, auto_delete, internal, arguments }| {
        json!({
            "name": name,
            "vhost": vhost.name,
            "type": kind.name(),
            "durable": durable,
            "auto_delete": auto_delete,
            "internal": internal,
            "arguments": tables::to_json(arguments),
        })
    });
    described.collect()
}

fn portable_bindings(topology: &Topology, vhost: &Vhost) -> Vec<Value> {
    let portable = bindings::all(topology, vhost).into_iter().filter(|binding| match &binding.destination {
        Destination::Queue(name) => topology.queue(&vhost.name, name).is_some_and(|queue| is_portable(queue)),
        Destination::Exchange(_) => true,
    });
    portable.map(|binding| without(bindings::describe(&vhost.name, &binding), &["properties_key"])).collect()
}

fn parameters(vhost: &Vhost) -> Vec<Value> {
    let parameter = |component: &str, name: Value, value: Value| json!({ "vhost": vhost.name, "component": component, "name": name, "value": value });
    let policies = policies::describe_all(vhost, Tier::Operator)
        .map(|policy| parameter(OPERATOR_POLICY, policy["name"].clone(), without(policy, &["vhost", "name"])));
    let limits = Some(&vhost.details.limits.0).filter(|limits| !limits.is_empty());
    policies.chain(limits.map(|limits| parameter(VHOST_LIMITS, "limits".into(), json!(limits)))).collect()
}

fn without(mut item: Value, fields: &[&str]) -> Value {
    if let Some(object) = item.as_object_mut() {
        object.retain(|field, _| !fields.contains(&&**field));
    }
    item
}
