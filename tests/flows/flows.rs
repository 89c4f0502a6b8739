//! Flows as a test defines, feeds and reads them.

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};

use crate::support::client::{Client, next_delivery};
use crate::support::{Node, get, in_time, wait_for};

/// One of the vhost `/`, seen through a node.
pub struct Flow<'a> {
    pub node: &'a Node,
    pub name: String,
}

pub fn document(toml: &str) -> Value {
    toml::from_str(toml).unwrap()
}

impl<'a> Flow<'a> {
    pub fn at(node: &'a Node, name: &str) -> Self {
        Self { node, name: name.to_owned() }
    }

    /// Saves a valid flow, and starts nothing.
    #[track_caller]
    pub fn apply(node: &'a Node, toml: &str) -> Self {
        let flow = Self::at(node, document(toml)["name"].as_str().unwrap());
        let (status, body) = flow.put("", &document(toml));
        assert!(status < 300, "{status} {body}");
        flow
    }

    #[track_caller]
    pub fn run(node: &'a Node, toml: &str) -> Self {
        let flow = Self::apply(node, toml);
        flow.start(&[]);
        flow
    }

    /// Why the flow is refused.
    #[track_caller]
    pub fn refusal(node: &Node, toml: &str) -> String {
        let (status, body) = Flow::at(node, document(toml)["name"].as_str().unwrap()).put("", &document(toml));
        assert_eq!(status, 400, "{body}");
        body["reason"].as_str().unwrap().to_owned()
    }

    /// `query` is empty, or begins with `?`.
    pub fn put(&self, query: &str, document: &Value) -> (u16, Value) {
        self.http("PUT", query, Some(document))
    }

    /// `rest` follows the flow's own path.
    pub fn http(&self, method: &str, rest: &str, body: Option<&Value>) -> (u16, Value) {
        self.node.http(method, &format!("/api/flows/%2f/{}{rest}", self.name), body)
    }

    #[track_caller]
    pub fn get(&self, rest: &str) -> Value {
        get(self.node, &format!("flows/%2f/{}{rest}", self.name))
    }

    /// Without names, all.
    #[track_caller]
    pub fn start(&self, components: &[&str]) {
        self.order("/start", components);
    }

    /// Without names, all.
    #[track_caller]
    pub fn stop(&self, components: &[&str]) {
        self.order("/stop", components);
    }

    #[track_caller]
    fn order(&self, route: &str, components: &[&str]) {
        let choice = if components.is_empty() { json!({}) } else { json!({ "components": components }) };
        let (status, body) = self.http("POST", route, Some(&choice));
        assert!(status < 300, "{status} {body}");
    }

    #[track_caller]
    pub fn component(&self, name: &str) -> Value {
        self.get("/status")["components"][name].clone()
    }

    /// Returns the component's status.
    #[track_caller]
    pub fn wait_for(&self, component: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("the status of {component}"), || Some(self.component(component)).filter(&holds))
    }

    /// Returns its whole text.
    #[track_caller]
    pub fn wait_for_bulletin(&self, component: &str, part: &str) -> String {
        wait_for(&format!("a bulletin with {part:?}"), || {
            let status = self.component(component);
            let mut texts = status["bulletins"].as_array()?.iter().filter_map(|it| it["text"].as_str());
            texts.find(|text| text.contains(part)).map(str::to_owned)
        })
    }

    /// How many messages wait in the first connection from that output, such as `read.success`.
    #[track_caller]
    pub fn queued(&self, from: &str) -> u64 {
        let status = self.get("/status");
        let connection = status["connections"].as_array().unwrap().iter().find(|it| it["from"] == from).unwrap();
        connection["messages"].as_u64().unwrap_or(0)
    }
}

pub fn with_headers(headers: &[(&str, &str)]) -> BasicProperties {
    let mut table = FieldTable::default();
    for (name, value) in headers {
        table.insert((*name).into(), AMQPValue::LongString((*value).into()));
    }
    BasicProperties::default().with_delivery_mode(2).with_headers(table)
}

/// As text, whether it is a string, a number or a flag.
pub fn header(delivery: &Delivery, name: &str) -> Option<String> {
    Some(match delivery.properties.headers().as_ref()?.inner().get(name)? {
        AMQPValue::LongString(text) => text.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::Double(number) => number.to_string(),
        AMQPValue::Boolean(flag) => flag.to_string(),
        other => format!("{other:?}"),
    })
}

pub fn text(delivery: &Delivery) -> &str {
    str::from_utf8(&delivery.data).unwrap()
}

impl Client {
    /// Declares the queue as a flow would, and waits for the confirm.
    pub async fn put(&self, queue: &str, body: impl AsRef<[u8]>, properties: BasicProperties) {
        self.declare_quorum(queue).await;
        let sent = self.channel.basic_publish("".into(), queue.into(), Default::default(), body.as_ref(), properties);
        assert!(in_time("a confirm", sent.await.unwrap()).await.unwrap().is_ack());
    }

    /// Declares the queue as a flow would, and takes the next `count` messages. Any others stay.
    pub async fn take(&self, queue: &str, count: usize) -> Vec<Delivery> {
        self.declare_quorum(queue).await;
        let channel = self.connection.create_channel().await.unwrap();
        let consuming = channel.basic_consume(queue.into(), "".into(), Default::default(), FieldTable::default());
        let (mut consumer, mut taken) = (consuming.await.unwrap(), Vec::new());
        while taken.len() < count {
            taken.push(next_delivery(&mut consumer).await);
        }
        if let Some(last) = taken.last() {
            last.ack(BasicAckOptions { multiple: true }).await.unwrap();
        }
        channel.close(200, "".into()).await.unwrap();
        taken
    }
}
