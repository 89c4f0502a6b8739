//! A message on its way through a flow: the bytes that a queue stores, and cheap ways to read and change them.

mod batch;
mod headers;
mod id;

use std::sync::Arc;

use bytes::Bytes;
use leveret_broker::ops::Publication;
use leveret_protocol::{Properties, RawTable, RawValue};

pub use self::batch::Batch;
pub use self::headers::{Headers, check_header_name, check_headers_size};
pub use self::id::Id;

/// The header that holds a message's [`Id`].
pub const ID: &str = "x-flow-id";
pub const FAILURE_REASON: &str = "failure_reason";
pub const FAILURE_COMPONENT: &str = "failure_component";
pub const FAILURE_COUNT: &str = "failure_count";

/// Only the flag of `delivery_mode`, and its value.
const PERSISTENT: &[u8] = &[0x10, 0, Properties::PERSISTENT];

#[derive(Clone, Debug, Default)]
pub struct Message {
    /// What its source calls it.
    pub tag: u64,
    /// Which of a component's connections it came by.
    pub input: u16,
    /// A source sets it with [`Self::failed`].
    pub is_failed: bool,
    /// A source sets it to the outside address that the message came from, without any secret.
    pub origin: Option<Arc<str>>,
    pub exchange: Bytes,
    pub key: Bytes,
    /// As in a content header.
    pub properties: Bytes,
    pub body: Bytes,
}

impl Message {
    /// Persistent, and without headers.
    pub fn new(body: impl Into<Bytes>) -> Self {
        Self { properties: Bytes::from_static(PERSISTENT), body: body.into(), ..Self::default() }
    }

    pub fn decoded(&self) -> Properties<'_> {
        Properties::decode(&self.properties).unwrap_or_default()
    }

    pub fn headers(&self) -> RawTable<'_> {
        self.decoded().headers.unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<RawValue<'_>> {
        self.headers().get(name.as_bytes())
    }

    /// Every message has one once it has left its source.
    pub fn id(&self) -> Option<Id> {
        Id::from_digits(self.header(ID)?.as_string()?)
    }

    pub fn has_id(&self) -> bool {
        self.header(ID).and_then(RawValue::as_string).is_some_and(Id::are_digits)
    }

    pub fn publication(&self) -> Publication<'_> {
        Publication { exchange: &self.exchange, key: &self.key, properties: &self.properties, body: &self.body }
    }

    pub fn size(&self) -> usize {
        self.properties.len() + self.body.len()
    }

    pub fn with_body(&self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self.clone() }
    }

    pub fn with_properties(&self, properties: Properties) -> Self {
        let mut encoded = Vec::with_capacity(self.properties.len() + properties.headers.map_or(0, |it| it.0.len()));
        properties.encode(&mut encoded);
        Self { properties: encoded.into(), ..self.clone() }
    }

    /// The other headers stay byte for byte.
    pub fn with_headers(&self, changes: &Headers) -> Self {
        let most = self.properties.len() + changes.table().0.len() + size_of::<u32>();
        let mut encoded = Vec::with_capacity(most);
        self.encode_with(changes, &mut Vec::with_capacity(most), &mut encoded);
        Self { properties: encoded.into(), ..self.clone() }
    }

    /// The same for many, whose properties then share one buffer.
    pub fn change_headers(messages: &mut [Self], mut change: impl FnMut(&Self, &mut Headers)) {
        let (mut changes, mut table, mut encoded) = (Headers::default(), Vec::new(), Vec::new());
        let ends = Vec::from_iter(messages.iter().map(|message| {
            change(message, changes.clear());
            message.encode_with(&changes, &mut table, &mut encoded);
            encoded.len()
        }));
        let (encoded, mut start) = (Bytes::from(encoded), 0);
        for (message, end) in messages.iter_mut().zip(ends) {
            message.properties = encoded.slice(std::mem::replace(&mut start, end)..end);
        }
    }

    fn encode_with(&self, changes: &Headers, table: &mut Vec<u8>, out: &mut Vec<u8>) {
        let old = self.decoded();
        table.clear();
        old.headers.unwrap_or_default().copy_those(|name| !changes.touches(name), table);
        table.extend_from_slice(changes.table().0);
        Properties { headers: Some(RawTable(table)), ..old }.encode(out);
    }

    pub fn with_id(&self, id: Id) -> Self {
        self.with_headers(Headers::default().id(id))
    }

    /// What a source gives in order that it goes to `failure`.
    pub fn failed(&self, reason: &str) -> Self {
        Self { is_failed: true, ..self.with_headers(Headers::default().text(FAILURE_REASON, reason)) }
    }
}

#[cfg(test)]
mod tests {
    use leveret_protocol::FieldTable;

    use super::*;

    #[test]
    fn headers_are_replaced_and_removed_and_the_rest_stays() {
        let first = Message::new("body").with_headers(Headers::default().text("a", "1").integer("b", 2).text("c", "3"));
        let second = first.with_headers(Headers::default().value("a", true).remove("c"));
        assert_eq!(second.headers().decode().unwrap(), FieldTable::new().with("b", 2).with("a", true));
        assert!(second.decoded().is_persistent());
    }
}
