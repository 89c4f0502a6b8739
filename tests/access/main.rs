//! Users, vhosts, permissions, limits, operator policies and definitions, against real processes.

mod cluster;
mod ctl;
mod definitions;
mod permissions;
mod routes;
#[path = "../support/mod.rs"]
mod support;
mod vhosts;

use std::fmt::Debug;

use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection};
use serde_json::{Value, json};

use crate::support::{Node, get, in_time, wait_until};

const PASSWORD: &str = "s3cret-word";

#[track_caller]
fn put(node: &Node, path: &str, body: Value) {
    let (status, answer) = node.http("PUT", &format!("/api/{path}"), Some(&body));
    assert!(matches!(status, 201 | 204), "{path}: {status} {answer}");
}

#[track_caller]
fn delete(node: &Node, path: &str) {
    assert_eq!(node.http("DELETE", &format!("/api/{path}"), None).0, 204, "{path}");
}

#[track_caller]
fn add_user(node: &Node, name: &str, vhost: &str, patterns: [&str; 3]) {
    put(node, &format!("users/{name}"), json!({ "password": PASSWORD, "tags": "" }));
    permit(node, name, vhost, patterns);
}

#[track_caller]
fn permit(node: &Node, name: &str, vhost: &str, [configure, write, read]: [&str; 3]) {
    put(node, &format!("permissions/{vhost}/{name}"), json!({ "configure": configure, "write": write, "read": read }));
}

async fn connect(node: &Node, user: &str, vhost: &str) -> lapin::Result<Connection> {
    let uri = format!("amqp://{user}:{PASSWORD}@{}/{vhost}", node.amqp_address());
    in_time("a connection", Connection::connect(&uri, Default::default())).await
}

/// A refusal closes its channel, so each attempt takes a new one.
async fn channel(connection: &Connection) -> Channel {
    let channel = connection.create_channel().await.unwrap();
    channel.confirm_select(Default::default()).await.unwrap();
    channel
}

fn table(entries: &[(&str, &str)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, text) in entries {
        table.insert((*name).into(), AMQPValue::LongString((*text).into()));
    }
    table
}

async fn declare(connection: &Connection, queue: &str, arguments: &[(&str, &str)]) -> lapin::Result<()> {
    let channel = channel(connection).await;
    channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), table(arguments)).await.map(drop)
}

async fn publish(connection: &Connection, exchange: &str, key: &str) -> lapin::Result<()> {
    let channel = channel(connection).await;
    let sent = channel.basic_publish(exchange.into(), key.into(), Default::default(), b"", Default::default()).await?;
    in_time("a confirm", sent).await.map(drop)
}

#[track_caller]
fn assert_refused<T: Debug>(outcome: lapin::Result<T>, reason: &str) {
    let text = outcome.unwrap_err().to_string();
    assert!(text.contains(reason), "no {reason:?} in {text:?}");
}

#[track_caller]
fn wait_until_closed(connection: &Connection) {
    wait_until("the connection to be closed", || !connection.status().connected());
}
