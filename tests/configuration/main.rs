//! The configuration file, the environment, the log and the process, against the real binary.

mod definitions;
mod logs;
mod process;
mod settings;
#[path = "../support/mod.rs"]
mod support;

use base64::prelude::{BASE64_STANDARD, Engine};
use support::{Home, Node};

fn unstarted() -> Node {
    Node::new(&Home::new(), "leveret")
}

fn start_with(config: &str) -> Node {
    let mut node = unstarted();
    node.up_with(config);
    node
}

fn login(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}
