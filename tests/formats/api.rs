//! Requests that must succeed, within one vhost.

use serde_json::{Value, json};

use crate::support::{Node, get, wait_until};

/// What is in the first vhost is stored in bases and segments, and what is in the second in the entries after those.
const VHOSTS: [&str; 2] = ["bases", "entries"];

#[derive(Clone, Copy)]
pub struct Vhost<'n> {
    pub node: &'n Node,
    pub name: &'static str,
}

impl<'n> Vhost<'n> {
    pub fn all(node: &'n Node) -> [Self; 2] {
        VHOSTS.map(|name| Self { node, name })
    }

    /// `~` in a path below `/api` stands for the vhost's name.
    pub fn path(self, path: &str) -> String {
        path.replace('~', self.name)
    }

    #[track_caller]
    pub fn call(self, method: &str, path: &str, body: Value) -> Value {
        let path = format!("/api/{}", self.path(path));
        let (status, answer) = self.node.http(method, &path, Some(&body).filter(|body| !body.is_null()));
        assert!(status < 300, "{method} {path}: {status} {answer}");
        answer
    }

    #[track_caller]
    pub fn get(self, path: &str) -> Value {
        get(self.node, &self.path(path))
    }

    #[track_caller]
    pub fn put(self, path: &str, body: Value) {
        self.call("PUT", path, body);
    }

    #[track_caller]
    pub fn post(self, path: &str, body: Value) -> Value {
        self.call("POST", path, body)
    }

    #[track_caller]
    pub fn delete(self, path: &str) {
        self.call("DELETE", path, Value::Null);
    }

    #[track_caller]
    pub fn declare(self, queue: &str, arguments: Value) {
        self.put(&format!("queues/~/{queue}"), json!({ "durable": true, "arguments": arguments }));
    }

    /// A persistent message.
    #[track_caller]
    pub fn publish(self, exchange: &str, key: &str, payload: &str, mut properties: Value) {
        properties["delivery_mode"] = json!(2);
        let body =
            json!({ "routing_key": key, "properties": properties, "payload": payload, "payload_encoding": "string" });
        assert_eq!(self.post(&format!("exchanges/~/{exchange}/publish"), body)["routed"], true);
    }

    #[track_caller]
    pub fn send(self, queue: &str, payload: &str, headers: Value) {
        self.publish("amq.default", queue, payload, json!({ "headers": headers }));
    }

    /// The first ready message.
    #[track_caller]
    pub fn take(self, queue: &str, ackmode: &str) -> Value {
        let body = json!({ "count": 1, "ackmode": ackmode, "encoding": "auto" });
        self.post(&format!("queues/~/{queue}/get"), body)[0].clone()
    }

    #[track_caller]
    pub fn payloads(self, queue: &str) -> Vec<String> {
        let messages = self.get(&format!("queues/~/{queue}/messages?count=100"));
        messages.as_array().unwrap().iter().map(|it| it["payload"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until the queue has as many, and then they must be these.
    #[track_caller]
    pub fn expect(self, queue: &str, payloads: &[&str]) {
        wait_until(&format!("{payloads:?} in {queue}"), || self.payloads(queue).len() >= payloads.len());
        assert_eq!(self.payloads(queue), payloads, "in {queue} of {}", self.name);
    }
}
