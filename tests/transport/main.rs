//! What lies under AMQP and around it, against the real binary: TLS, proxies, and the machine's limits.

mod authority;
mod closing;
mod descriptors;
mod https;
mod link;
mod memory;
mod proxy;
#[path = "../support/mod.rs"]
mod support;
mod tls;

use support::{Home, Node};

/// A node that does not run yet, so that its files can be written first.
fn unstarted() -> Node {
    Node::new(&Home::new(), "leveret")
}

fn start_with(mut node: Node, config: &str) -> Node {
    node.spawn(&mut node.command_with(config));
    support::wait_until("the node to serve", || node.log().contains("serving AMQP") || node.log().contains("Error: "));
    assert!(!node.log().contains("Error: "));
    node
}

fn add_user(node: &Node, name: &str) {
    node.ctl(&["add_user", name, "secret"]).success();
    node.ctl(&["set_permissions", name, ".*", ".*", ".*"]).success();
}
