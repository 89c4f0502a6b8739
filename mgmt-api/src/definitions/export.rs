//! The topology as a document of definitions.

use std::sync::Arc;

use leveret_broker::meta::{Destination, Name, QueueDef, RESERVED_PREFIX, Tier, Topology, Vhost};
use leveret_flow::Flow;
use schemars::JsonSchema;
use serde::Serialize;

use crate::access::permissions::{Granted, Permissions, TopicPermissions};
use crate::access::users::{self, User};
use crate::access::vhosts::VhostDefinition;
use crate::bindings::{self, BindingDefinition};
use crate::exchanges::ExchangeDefinition;
use crate::global_parameters::GlobalParameter;
use crate::parameters::{self, ParameterDefinition};
use crate::policies::PolicyDefinition;
use crate::tables::{self, Object};
use crate::{RABBITMQ_VERSION, VERSION};

#[derive(Default, Serialize, JsonSchema)]
pub struct Definitions {
    rabbit_version: &'static str,
    rabbitmq_version: &'static str,
    product_name: &'static str,
    product_version: &'static str,
    #[serde(flatten)]
    cluster_wide: Option<ClusterWide>,
    parameters: Vec<Placed<ParameterDefinition>>,
    policies: Vec<Placed<PolicyDefinition>>,
    queues: Vec<Placed<QueueDefinition>>,
    exchanges: Vec<Placed<ExchangeDefinition>>,
    bindings: Vec<Placed<BindingDefinition>>,
}

#[derive(Serialize, JsonSchema)]
struct ClusterWide {
    users: Vec<User>,
    vhosts: Vec<VhostDefinition>,
    permissions: Vec<Granted<Permissions>>,
    topic_permissions: Vec<Granted<TopicPermissions>>,
    global_parameters: Vec<GlobalParameter>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Exported{T}")]
struct Placed<T> {
    /// The definitions of one vhost do not name it, so that they can be imported into another.
    #[serde(skip_serializing_if = "Option::is_none")]
    vhost: Option<Name>,
    #[serde(flatten)]
    item: T,
}

#[derive(Serialize, JsonSchema)]
struct QueueDefinition {
    name: Name,
    durable: bool,
    auto_delete: bool,
    /// Always with `x-queue-type`, which must not depend on the default of the vhost that it is imported into.
    arguments: Object,
}

impl Definitions {
    pub fn of_cluster(topology: &Topology, flows: &[Arc<Flow>]) -> Self {
        let cluster_wide = ClusterWide {
            users: topology.users().map(|user| users::describe(user)).collect(),
            vhosts: topology.vhosts().map(VhostDefinition::of).collect(),
            permissions: topology.vhosts().flat_map(Granted::all).collect(),
            topic_permissions: topology.vhosts().flat_map(Granted::all).collect(),
            global_parameters: GlobalParameter::all(topology).collect(),
        };
        Self { cluster_wide: Some(cluster_wide), ..Self::of(topology, flows, None) }
    }

    /// What is in one vhost, or in all.
    pub fn of(topology: &Topology, flows: &[Arc<Flow>], only: Option<&Vhost>) -> Self {
        let mut document = Self {
            rabbit_version: RABBITMQ_VERSION,
            rabbitmq_version: RABBITMQ_VERSION,
            product_name: "Leveret",
            product_version: VERSION,
            ..Self::default()
        };
        let label = |vhost: &Name| only.is_none().then(|| vhost.clone());
        let is_wanted = |vhost: &Name| only.is_none_or(|only| only.name == *vhost);
        for vhost in topology.vhosts().filter(|vhost| is_wanted(&vhost.name)) {
            let label = label(&vhost.name);
            let policies = vhost.policies(Tier::User).map(|policy| PolicyDefinition::of(policy));
            let exchanges = vhost.exchanges().map(|it| &*it.def).filter(|it| !it.name.starts_with(RESERVED_PREFIX));
            document.parameters.extend(placed(&label, parameters::definitions(topology, vhost, flows)));
            document.policies.extend(placed(&label, policies));
            document.exchanges.extend(placed(&label, exchanges.map(ExchangeDefinition::of)));
            document.bindings.extend(placed(&label, portable_bindings(topology, vhost)));
        }
        let mut queues: Vec<_> = topology.queues().filter(|it| is_wanted(&it.vhost) && is_portable(it)).collect();
        queues.sort_unstable_by_key(|queue| (&queue.vhost, &queue.name));
        document
            .queues
            .extend(queues.into_iter().map(|it| Placed { vhost: label(&it.vhost), item: describe_queue(it) }));
        document
    }
}

fn placed<T>(vhost: &Option<Name>, items: impl Iterator<Item = T>) -> impl Iterator<Item = Placed<T>> {
    items.map(|item| Placed { vhost: vhost.clone(), item })
}

/// Exclusive and server-named queues belong to one run of one client, and a flow makes its own.
fn is_portable(queue: &QueueDef) -> bool {
    queue.owner.is_none() && !queue.name.starts_with(RESERVED_PREFIX)
}

fn describe_queue(queue: &QueueDef) -> QueueDefinition {
    let arguments = tables::to_json(&queue.arguments.clone().with("x-queue-type", queue.kind.name()));
    QueueDefinition { name: queue.name.clone(), durable: queue.durable, auto_delete: queue.auto_delete, arguments }
}

fn portable_bindings(topology: &Topology, vhost: &Vhost) -> impl Iterator<Item = BindingDefinition> {
    let portable = bindings::all(topology, vhost).filter(|binding| match &binding.destination {
        Destination::Queue(name) => topology.queue(&vhost.name, name).is_some_and(|queue| is_portable(queue)),
        Destination::Exchange(_) => true,
    });
    portable.map(BindingDefinition::of)
}
