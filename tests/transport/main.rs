//! What lies under AMQP and around it, against the real binary: TLS, proxies, and the machine's limits.

mod authority;
mod closing;
mod descriptors;
mod link;
mod memory;
mod proxy;
#[path = "../support/mod.rs"]
mod support;
mod tls;

use std::process::Command;

use support::{Home, Node};

/// A node that does not run yet, so that its files can be written first.
fn unstarted() -> Node {
    Node::new(&Home::new(), "leveret")
}

fn command_with(node: &Node, config: &str) -> Command {
    let file = node.home.path().join("leveret.conf");
    std::fs::write(&file, config).unwrap();
    let mut command = node.command();
    command.arg("--config").arg(file);
    command
}

fn start_with(mut node: Node, config: &str) -> Node {
    node.spawn(&mut command_with(&node, config));
    support::wait_until("the node to serve", || node.log().contains("serving AMQP") || node.log().contains("Error: "));
    assert!(!node.log().contains("Error: "));
    node
}

fn add_user(node: &Node, name: &str) {
    node.ctl(&["add_user", name, "secret"]).success();
    node.ctl(&["set_permissions", name, ".*", ".*", ".*"]).success();
}
