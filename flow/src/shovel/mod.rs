//! RabbitMQ's dynamic shovels. Each is a runtime parameter, and one node of the cluster runs it.

mod board;
mod config;
mod ends;
mod rewrite;
mod supervisor;
mod worker;

use leveret_broker::Broker;
use leveret_broker::ops::Login;
use serde_json::Value;

pub use self::board::{State, Status, restart, statuses};
use self::config::Config;
pub use self::supervisor::defined;
pub(crate) use self::supervisor::supervise;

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
