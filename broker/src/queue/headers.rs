//! The headers that a queue adds to a message: its delivery count, and the history of a dead letter.

use leveret_protocol::hot::Route;
use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};

use crate::engine::api::Reason;
use crate::ids::QueueId;
use crate::message::{Envelope, Head, Message, Run};

/// `run` is one message.
pub fn with_delivery_count(run: Run, count: u32) -> Run {
    let Some((Message { head, body }, _)) = Message::split(&run.bytes) else { return run };
    let properties = Properties::decode(head.properties).unwrap_or_default();
    let headers = decoded(&properties).with("x-delivery-count", i64::from(count)).to_raw();
    let properties = Properties { headers: Some(RawTable(&headers)), ..properties }.to_bytes();
    Run { bytes: Message { head: Head { properties: &properties, ..head }, body }.to_stored(), ..run }
}

fn decoded(properties: &Properties) -> FieldTable {
    properties.headers.and_then(|headers| headers.decode().ok()).unwrap_or_default()
}

/// Why and where some messages died, and where they go.
pub struct Death<'a> {
    pub queue: (QueueId, &'a str),
    pub reason: Reason,
    /// In seconds since the Unix epoch.
    pub time: u64,
    pub exchange: &'a str,
    pub routing_key: Option<&'a str>,
}

/// Turns messages into dead letters, one after another, in buffers that it reuses.
pub struct Undertaker<'a> {
    death: Death<'a>,
    first_death: Option<FirstDeath>,
    headers: Vec<u8>,
    pub route: Vec<u8>,
    pub properties: Vec<u8>,
    pub envelope: Envelope,
    pub is_persistent: bool,
}

/// The headers that a first death adds, which are the same for all messages with this route and expiration.
struct FirstDeath {
    route: Vec<u8>,
    expiration: Option<Vec<u8>>,
    headers: Vec<u8>,
}

impl<'a> Undertaker<'a> {
    pub fn new(death: Death<'a>) -> Self {
        let (first_death, headers, route, properties, envelope) = Default::default();
        Self { death, first_death, headers, route, properties, envelope, is_persistent: false }
    }

    /// Leaves the dead letter's head in the public fields.
    pub fn prepare(&mut self, head: &Head) {
        let properties = Properties::decode(head.properties).unwrap_or_default();
        let own = properties.headers.unwrap_or_default();
        let is_special =
            |name: &[u8]| name == b"CC" || name.starts_with(b"x-") && name.windows(5).any(|it| it == b"death");
        self.headers.clear();
        if own.entries().any(|(name, _)| is_special(name)) {
            self.headers = self.death.record(decoded(&properties), head.route, properties.expiration).to_raw();
        } else {
            self.first_death
                .take_if(|last| last.route != head.route || last.expiration.as_deref() != properties.expiration);
            let first_death = self.first_death.get_or_insert_with(|| FirstDeath {
                route: head.route.to_vec(),
                expiration: properties.expiration.map(<[u8]>::to_vec),
                headers: self.death.record(FieldTable::new(), head.route, properties.expiration).to_raw(),
            });
            self.headers.extend_from_slice(own.0);
            self.headers.extend_from_slice(&first_death.headers);
        }
        self.is_persistent = properties.is_persistent();
        self.properties.clear();
        // It would otherwise expire again in every queue that it reaches.
        Properties { headers: Some(RawTable(&self.headers)), expiration: None, ..properties }
            .encode(&mut self.properties);

        let key = self.death.routing_key.map_or(Route(head.route).parts().1, str::as_bytes);
        Route::encode(self.death.exchange.as_bytes(), key, &mut self.route);

        // The envelope and not `x-death` finds cycles, since a client may publish that header again as its own data.
        self.envelope = Envelope { delay: None, ..Envelope::decode(head.envelope) };
        match self.death.reason {
            Reason::Rejected => self.envelope.died_in.clear(),
            _ => self.envelope.died_in.push(self.death.queue.0),
        }
    }
}

impl Death<'_> {
    fn record(&self, mut headers: FieldTable, route: &[u8], expiration: Option<&[u8]>) -> FieldTable {
        let text = |bytes: &[u8]| FieldValue::String(bytes.to_vec());
        let ((exchange, key), queue, reason) = (Route(route).parts(), self.queue.1, self.reason.name());
        let array = |headers: &FieldTable, name| match headers.get(name) {
            Some(FieldValue::Array(values)) => values.clone(),
            _ => Vec::new(),
        };
        let mut deaths = array(&headers, "x-death");
        let is_same = |death: &mut FieldValue| {
            let field = |name| death.as_table().and_then(|death| death.get(name)).and_then(FieldValue::as_str);
            field("queue") == Some(queue) && field("reason") == Some(reason)
        };
        let earlier = deaths.extract_if(.., is_same).next();
        let death = match earlier {
            Some(FieldValue::Table(earlier)) => {
                let count = earlier.get("count").and_then(FieldValue::as_integer).unwrap_or(1);
                earlier.with("count", count.saturating_add(1))
            }
            _ => {
                let keys = [text(key)].into_iter().chain(array(&headers, "CC")).collect();
                let mut death = FieldTable::new().with("count", 1i64).with("reason", reason).with("queue", queue);
                death.insert("time", FieldValue::Timestamp(self.time));
                death.insert("exchange", text(exchange));
                death.insert("routing-keys", FieldValue::Array(keys));
                expiration.into_iter().for_each(|expiration| death.insert("original-expiration", text(expiration)));
                death
            }
        };
        deaths.insert(0, FieldValue::Table(death));
        headers.insert("x-death", FieldValue::Array(deaths));
        let is_first = headers.get("x-first-death-queue").is_none();
        for which in is_first.then_some("first").into_iter().chain(["last"]) {
            for (field, value) in [("queue", queue.into()), ("reason", reason.into()), ("exchange", text(exchange))] {
                headers.insert(&format!("x-{which}-death-{field}"), value);
            }
        }
        let is_kept = |name: &str| name != "CC" || self.routing_key.is_none();
        headers.iter().filter(|(name, _)| is_kept(name)).map(|(name, value)| (name, value.clone())).collect()
    }
}
