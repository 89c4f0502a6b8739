//! One kind of queue on a cluster of three.

use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, BasicRejectOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Consumer};
use serde_json::Value;

use crate::support::client::{Client, Received, body, next_delivery};
use crate::support::{Node, cluster, in_time, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Local,
    Mirrored,
    Quorum,
}

pub const KINDS: [Kind; 3] = [Kind::Local, Kind::Mirrored, Kind::Quorum];
pub const DEAD: &str = "dead";
pub const BODY: usize = 16;

pub struct Case {
    pub nodes: [Node; 3],
    pub kind: Kind,
    pub queue: &'static str,
    /// On the second node, while the first has declared the queue.
    pub client: Client,
}

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), value.clone());
    }
    table
}

pub fn number(delivery: &Delivery) -> u64 {
    Received::from(delivery).number
}

pub fn header(delivery: &Delivery, name: &str) -> Option<AMQPValue> {
    delivery.properties.headers().as_ref()?.inner().get(name).cloned()
}

pub async fn reject(delivery: &Delivery, requeue: bool) {
    delivery.reject(BasicRejectOptions { requeue }).await.unwrap();
}

impl Case {
    /// The queue dead-letters to the quorum queue [`DEAD`].
    pub async fn new(kind: Kind, arguments: &[(&str, AMQPValue)]) -> Self {
        println!("{kind:?}");
        let nodes = cluster::<3>();
        nodes[0].set_ha_policy();
        let client = nodes[1].client().await;
        client.declare_quorum(DEAD).await;
        let queue = if kind == Kind::Mirrored { "ha.jobs" } else { "jobs" };
        let kind_name = if kind == Kind::Quorum { "quorum" } else { "classic" };
        let common = [
            ("x-queue-type", text(kind_name)),
            ("x-dead-letter-exchange", text("")),
            ("x-dead-letter-routing-key", text(DEAD)),
        ];
        let arguments = table(&[&common, arguments].concat());
        nodes[0].client().await.declare_with(queue, QueueDeclareOptions::durable(), arguments).await.unwrap();
        Self { nodes, kind, queue, client }
    }

    /// Kills the queue's node and starts it again: a restart for a local queue, and a failover for the others.
    pub async fn disturb(&mut self) {
        // This confirm comes after all that was done to the queue before it is on disk.
        self.client.count(self.queue).await.unwrap();
        self.nodes[0].client().await.declare("synced").await;
        self.nodes[0].client().await.publish("synced", 0..1, BODY).await;
        self.nodes[0].kill();
        self.nodes[0].up();
        wait_until("the queue to answer", || self.status()["messages"].is_u64());
    }

    pub fn status(&self) -> Value {
        self.nodes[2].http("GET", &format!("/api/queues/%2f/{}", self.queue), None).1
    }

    pub fn wait_for(&self, field: &str, expected: u64) {
        wait_until(&format!("{field} to be {expected}"), || self.status().pointer(field) == Some(&expected.into()));
    }

    /// Whether it was confirmed.
    pub async fn send_to(&self, exchange: &str, number: u64, size: usize, properties: BasicProperties) -> bool {
        let (body, properties) = (body(number, size), properties.with_delivery_mode(2));
        let sent = self.client.channel.basic_publish(
            exchange.into(),
            self.queue.into(),
            Default::default(),
            &body,
            properties,
        );
        in_time("a confirm", sent.await.unwrap()).await.unwrap().is_ack()
    }

    pub async fn send(&self, number: u64, properties: BasicProperties) -> bool {
        self.send_to("", number, BODY, properties).await
    }

    pub async fn get(&self) -> Option<Delivery> {
        let got = self.client.channel.basic_get(self.queue.into(), BasicGetOptions::default());
        in_time("get-ok", got).await.unwrap().map(|message| message.delivery)
    }

    pub async fn drain(&self) -> Vec<u64> {
        self.client.drain(self.queue).await.iter().map(|message| message.number).collect()
    }

    pub async fn graveyard(&self) -> Graveyard {
        Graveyard { consumer: self.client.consume(DEAD).await, seen: Vec::new() }
    }
}

pub struct Graveyard {
    consumer: Consumer,
    seen: Vec<u64>,
}

impl Graveyard {
    /// The next dead letter, passing over the repeats that a fault may cause, which must be flagged.
    pub async fn expect(&mut self, expected: u64, reason: &str) -> Delivery {
        loop {
            let delivery = next_delivery(&mut self.consumer).await;
            delivery.ack(Default::default()).await.unwrap();
            if self.seen.contains(&number(&delivery)) {
                assert!(delivery.redelivered, "a dead letter came twice without the flag");
                continue;
            }
            self.seen.push(number(&delivery));
            assert_eq!((number(&delivery), header(&delivery, "x-first-death-reason")), (expected, Some(text(reason))));
            return delivery;
        }
    }
}
