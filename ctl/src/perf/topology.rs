//! The queues, the exchange and the bindings of one run, under a name of their own.

use std::hash::{BuildHasher, RandomState};

use anyhow::Result;
use leveret_protocol::{FieldTable, Method};

use super::args::{Exchange, QueueType};
use super::connection::Connection;
use super::plan::Plan;

/// All of one length, so that one can be patched over another.
pub type TopicKey = [u8; 16];

/// What a headers exchange routes by.
pub const KEY_HEADER: &str = "route";

pub struct Topology<'a> {
    plan: &'a Plan,
    /// The exchange's name, and the start of each queue's.
    name: String,
    queues: Vec<String>,
    keys: Vec<TopicKey>,
}

/// Where a publisher sends.
pub struct Route<'a> {
    pub exchange: &'a str,
    pub key: &'a [u8],
    /// If there are any, they take the place of `key` in turn, or for a headers exchange that of [`KEY_HEADER`].
    pub rotating_keys: &'a [TopicKey],
}

impl<'a> Topology<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let prefix = if plan.queue_type == QueueType::Mirrored { "ha." } else { "" };
        let name = format!("{prefix}perf.{:08x}", RandomState::new().hash_one(()) as u32);
        let queues = (0..plan.shape.queues).map(|queue| format!("{name}.{queue}")).collect();
        let key_count = if plan.exchange.has_keys() { plan.keys } else { 0 };
        let keys = (0..key_count).map(|key| topic_key(key % plan.bindings, key / plan.bindings)).collect();
        Self { plan, name, queues, keys }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn queue_of(&self, client: usize) -> &str {
        &self.queues[self.plan.shape.queue_of(client)]
    }

    pub fn route(&self, publisher: usize) -> Route<'_> {
        Route {
            exchange: if self.exchange_kind().is_some() { &self.name } else { "" },
            key: self.keys.first().map_or(self.queue_of(publisher).as_bytes(), |key| key),
            rotating_keys: &self.keys,
        }
    }

    fn exchange_kind(&self) -> Option<&'static str> {
        match self.plan.exchange {
            Exchange::Default => None,
            Exchange::Direct => Some("direct"),
            Exchange::Fanout => Some("fanout"),
            Exchange::Topic => Some("topic"),
            Exchange::Headers => Some("headers"),
        }
    }

    /// Closes the connection, so that its node is free to die. Everything is durable, as some brokers allow no less.
    pub fn declare(&self, mut connection: Connection) -> Result<()> {
        if let Some(kind) = self.exchange_kind() {
            connection.call(&Method::ExchangeDeclare {
                exchange: &self.name,
                kind,
                passive: false,
                durable: true,
                auto_delete: false,
                internal: false,
                no_wait: false,
                arguments: FieldTable::new(),
            })?;
        }
        for queue in &self.queues {
            connection.call(&self.declaration(queue, false))?;
            self.bind(queue, &mut connection)?;
        }
        connection.close()
    }

    pub fn bind(&self, queue: &str, connection: &mut Connection) -> Result<()> {
        self.bindings(queue).into_iter().try_for_each(|(key, arguments)| {
            let (exchange, routing_key) = (self.name(), &*key);
            connection.call(&Method::QueueBind { queue, exchange, routing_key, no_wait: false, arguments })
        })
    }

    fn declaration<'q>(&self, queue: &'q str, passive: bool) -> Method<'q> {
        let arguments = self.plan.queue_arguments.clone();
        let arguments = match self.plan.queue_type {
            QueueType::Classic => arguments,
            QueueType::Quorum => arguments.with("x-queue-type", "quorum"),
            QueueType::Mirrored => arguments.with("x-ha-policy", "all"),
            QueueType::Stream => arguments.with("x-queue-type", "stream"),
        };
        let (durable, exclusive, auto_delete, no_wait) = (true, false, false, false);
        Method::QueueDeclare { queue, passive, durable, exclusive, auto_delete, no_wait, arguments }
    }

    fn bindings(&self, queue: &str) -> Vec<(String, FieldTable)> {
        let by_headers = |binding| {
            let key = String::from_utf8_lossy(&topic_key(binding, 0)).into_owned();
            (String::new(), FieldTable::new().with("x-match", "all").with("tenant", "example").with(KEY_HEADER, key))
        };
        match self.plan.exchange {
            Exchange::Default => Vec::new(),
            Exchange::Direct | Exchange::Fanout => vec![(queue.to_owned(), FieldTable::new())],
            Exchange::Topic => (0..self.plan.bindings).map(|it| (topic_pattern(it), FieldTable::new())).collect(),
            Exchange::Headers => (0..self.plan.bindings).map(by_headers).collect(),
        }
    }

    /// How many messages all the queues hold.
    pub fn depth(&self, connection: &mut Connection) -> Result<u64> {
        let message_count = |reply: &Method| match *reply {
            Method::QueueDeclareOk { message_count, .. } => Some(u64::from(message_count)),
            _ => None,
        };
        self.queues.iter().map(|queue| connection.ask(&self.declaration(queue, true), message_count)).sum()
    }

    /// Tries the clients' nodes first, as the one that declared may have been killed or frozen.
    pub fn delete(&self) -> Result<()> {
        let Plan { publish_on, consume_on, declare_on, timeout, .. } = self.plan;
        let mut connection = Connection::open(publish_on, *timeout);
        for other in [consume_on, declare_on].into_iter().filter(|other| other.to_string() != publish_on.to_string()) {
            connection = connection.or_else(|_| Connection::open(other, *timeout));
        }
        let mut connection = connection?;
        if self.exchange_kind().is_some() {
            connection.call(&Method::ExchangeDelete { exchange: &self.name, if_unused: false, no_wait: false })?;
        }
        for queue in &self.queues {
            connection.call(&Method::QueueDelete { queue, if_unused: false, if_empty: false, no_wait: false })?;
        }
        connection.close()
    }
}

fn topic_key(binding: u32, variant: u32) -> TopicKey {
    format!("perf.{binding:05}.{variant:05}").into_bytes().try_into().expect("the flags allow five digits at most")
}

/// Matches the keys made for that binding, and no others.
fn topic_pattern(binding: u32) -> String {
    if binding.is_multiple_of(2) { format!("perf.{binding:05}.*") } else { format!("*.{binding:05}.#") }
}
