//! Real `leveret` processes for the black-box tests, each on ports of its own and in a temporary home.
//!
//! [`Node`]'s methods block, so an async test with background tasks uses the multi-threaded runtime.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part of this")]

pub mod client;
pub mod damage;
pub mod load;
mod node;
mod ports;
pub mod relay;

use std::thread;
use std::time::{Duration, Instant};

pub use node::{Finished, Home, Node, cluster};
pub use ports::Ports;

/// Long enough for a debug build on a busy machine. Nothing should come near it.
pub const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Asks until the answer is `Some`.
#[track_caller]
pub fn wait_for<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let since = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(since.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Fails the test where it would hang.
pub async fn in_time<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// A node that does not run yet, so that its files can be written first.
pub fn unstarted() -> Node {
    Node::new(&Home::new(), "leveret")
}

pub fn start_with(mut node: Node, config: &str) -> Node {
    node.spawn(&mut node.command_with(config));
    wait_until("the node to serve", || node.log().contains("serving AMQP") || node.log().contains("Error: "));
    assert!(!node.log().contains("Error: "));
    node
}

/// The answer of a route below `/api` that must succeed.
#[track_caller]
pub fn get(node: &Node, path: &str) -> serde_json::Value {
    let (status, body) = node.http("GET", &format!("/api/{path}"), None);
    assert_eq!(status, 200, "{path}: {body}");
    body
}

/// Each line of `leveretctl`'s arguments must fail with its exit code, and say its reason.
#[track_caller]
pub fn expect_failures(node: &Node, script: &[(&str, i32, &str)]) {
    for (line, code, reason) in script {
        let finished = node.ctl(&Vec::from_iter(line.split(' ')));
        assert_eq!(finished.code, Some(*code), "{line}: {finished:?}");
        finished.fails_with(reason);
    }
}
