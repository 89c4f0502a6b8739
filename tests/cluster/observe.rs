//! Watching queues while the cluster changes under them.

use serde_json::Value;

use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::{Node, get};

pub fn short(name: &Value) -> String {
    name.as_str().and_then(|name| name.split_once('@')).map_or(String::new(), |(short, _)| short.into())
}

pub fn members(node: &Node, queue: &str) -> Vec<String> {
    let (_, queue) = node.http("GET", &format!("/api/queues/%2f/{queue}"), None);
    queue["members"].as_array().into_iter().flatten().filter(|_| queue["state"] == "running").map(short).collect()
}

/// What `cluster_status` says of the failures that can be taken.
pub fn tolerance(node: &Node) -> String {
    get(node, "cluster-status")["tolerance"].as_str().unwrap().to_owned()
}

/// Runs `change` under confirmed load through `node`, whose clients must notice nothing.
pub async fn unnoticed(node: &Node, queues: &[&str], change: impl FnOnce()) {
    let mut clients = Vec::new();
    for queue in queues {
        let (reader, mut publisher) = (Reader::start(node, queue).await, Publisher::start(node, queue, 0, 100).await);
        publisher.advance(200).await;
        clients.push((reader, publisher));
    }
    change();
    for (mut reader, mut publisher) in clients {
        publisher.advance(200).await;
        let end = publisher.finish().await;
        let received = reader.until(end).await;
        assert_eq!((assert_sound(&received), received.len() as u64), (end, end));
    }
}
