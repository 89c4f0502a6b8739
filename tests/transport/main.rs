//! What lies under AMQP and around it, against the real binary: TLS, proxies, and the machine's limits.

mod authority;
mod closing;
mod descriptors;
mod http;
mod https;
mod link;
mod memory;
mod proxy;
#[path = "../support/mod.rs"]
mod support;
mod tls;

use support::{Node, start_with, unstarted};

fn add_user(node: &Node, name: &str) {
    node.ctl(&["add_user", name, "secret"]).success();
    node.ctl(&["set_permissions", name, ".*", ".*", ".*"]).success();
}
