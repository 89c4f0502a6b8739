//! RabbitMQ's dynamic shovels. Each is a runtime parameter, and one node of the cluster runs it.

mod config;
mod job;
mod status;

use std::sync::Arc;

use leveret_broker::Broker;
use leveret_broker::meta::{Name, Parameter, Topology};
use leveret_broker::ops::Login;
use serde_json::Value;

use self::config::Config;
pub(crate) use self::job::Shovel;
pub use self::status::{State, Status, restart, statuses};
use crate::amqp::ends;

/// Of the parameters that are shovels.
pub const COMPONENT: &str = "shovel";

/// Whether the value defines a shovel.
pub fn check(value: &Value) -> Result<(), String> {
    Config::parse(value).map(drop).map_err(|error| format!("{error:#}"))
}

/// Whether the user may enter the vhosts of its local URIs. A running shovel is checked again at every step.
pub fn check_rights(broker: &Broker, login: &Login, value: &Value) -> Result<(), String> {
    let checked = Config::parse(value).and_then(|config| {
        config.source.uris.iter().chain(&config.destination.uris).try_for_each(|it| ends::check(broker, login, it))
    });
    checked.map_err(|error| format!("{error:#}"))
}

/// In order of vhost and name.
pub fn defined(topology: &Topology) -> impl Iterator<Item = ((Name, Name), Arc<Parameter>)> {
    topology.vhosts().flat_map(|vhost| {
        let shovels = vhost.parameters().filter(|parameter| &*parameter.component == COMPONENT);
        shovels.map(|parameter| ((vhost.name.clone(), parameter.name.clone()), parameter.clone()))
    })
}
