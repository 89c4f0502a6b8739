//! A message on its way through a flow: the bytes that a queue stores, and cheap ways to read and change them.

use std::fmt;
use std::ops::{Deref, Range};
use std::str::FromStr;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use leveret_broker::ops::Publication;
use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable, RawValue, put_short_string};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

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
        let most = self.properties.len() + changes.added.len() + size_of::<u32>();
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
        table.extend_from_slice(&changes.added);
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

/// A slice of messages that is cheap to clone, and so to take to another thread.
#[derive(Clone, Default)]
pub struct Batch {
    all: Arc<Vec<Message>>,
    places: Range<usize>,
}

impl Batch {
    pub fn skip(&self, count: usize) -> Self {
        Self { all: self.all.clone(), places: self.places.start + count.min(self.len())..self.places.end }
    }

    pub fn up_to(&self, count: usize) -> Self {
        Self { all: self.all.clone(), places: self.places.start..self.places.start + count.min(self.len()) }
    }
}

impl From<Vec<Message>> for Batch {
    fn from(messages: Vec<Message>) -> Self {
        Self { places: 0..messages.len(), all: Arc::new(messages) }
    }
}

impl Deref for Batch {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.all[self.places.clone()]
    }
}

/// Changes to a message's headers. Names have up to 255 bytes, and each is to be given once.
#[derive(Clone, Default)]
pub struct Headers {
    added: Vec<u8>,
    removed: Vec<String>,
}

impl Headers {
    pub fn text(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.begin(name, b'S', value.len() + 4).put_u32(value.len() as u32);
        self.added.extend_from_slice(value);
        self
    }

    pub fn integer(&mut self, name: &str, value: i64) -> &mut Self {
        self.begin(name, b'l', 8).put_i64(value);
        self
    }

    pub fn value(&mut self, name: &str, value: impl Into<FieldValue>) -> &mut Self {
        self.added.extend(FieldTable::new().with(name, value).to_raw());
        self
    }

    pub fn id(&mut self, id: Id) -> &mut Self {
        self.text(ID, id.digits())
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.removed.push(name.to_owned());
        self
    }

    /// Keeps its memory, for the next message.
    pub fn clear(&mut self) -> &mut Self {
        self.added.clear();
        self.removed.clear();
        self
    }

    /// Those that were given a value.
    pub fn table(&self) -> RawTable<'_> {
        RawTable(&self.added)
    }

    fn begin(&mut self, name: &str, letter: u8, length: usize) -> &mut Vec<u8> {
        self.added.reserve(name.len() + 2 + length);
        put_short_string(name.as_bytes(), &mut self.added);
        self.added.push(letter);
        &mut self.added
    }

    fn touches(&self, name: &[u8]) -> bool {
        self.table().get(name).is_some() || self.removed.iter().any(|removed| removed.as_bytes() == name)
    }
}

/// The same for a message that is made again after a fault, wherever that can be told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(#[serde(with = "postcard::fixint::be")] pub u128);

/// A message and all that descends from it share these bits, so a sample has whole families.
const LOT: u128 = 0xffff << 112;

impl Id {
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// Of the message at that place in something that has a lasting name, such as a file.
    pub fn at(name: &[u8], place: u64) -> Self {
        Self(XxHash3_128::oneshot_with_seed(place, name))
    }

    /// Of the `index`th message that is made from this one at a place that `maker` names.
    pub fn child(self, maker: Id, index: u64) -> Self {
        let Self(hash) = Self::at([self.0.to_le_bytes(), maker.0.to_le_bytes()].as_flattened(), index);
        Self(self.0 & LOT | hash & !LOT)
    }

    pub fn is_in_sample(self, share: f64) -> bool {
        f64::from((self.0 >> 112) as u16) < share * 65536.0
    }

    fn are_digits(text: &[u8]) -> bool {
        // Without a branch, since random digits would defeat every prediction.
        text.len() == 32 && text.iter().fold(true, |all, digit| all & digit.is_ascii_hexdigit())
    }

    fn from_digits(text: &[u8]) -> Option<Self> {
        let value = |digit: &u8| u128::from((digit & 15) + 9 * (digit >> 6));
        Self::are_digits(text).then(|| Self(text.iter().fold(0, |id, digit| id << 4 | value(digit))))
    }

    /// As its header has it.
    pub fn digits(self) -> [u8; 32] {
        let (mut digits, bytes) = ([[0; 2]; 16], self.0.to_be_bytes());
        for (pair, byte) in digits.iter_mut().zip(bytes) {
            *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
        }
        std::array::from_fn(|place| digits.as_flattened()[place])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_digits(text.as_bytes()).ok_or("a message's id is 32 hexadecimal digits")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_are_replaced_and_removed_and_the_rest_stays() {
        let first = Message::new("body").with_headers(Headers::default().text("a", "1").integer("b", 2).text("c", "3"));
        let second = first.with_headers(Headers::default().value("a", true).remove("c"));
        assert_eq!(second.headers().decode().unwrap(), FieldTable::new().with("b", 2).with("a", true));
        assert!(second.decoded().is_persistent());
    }

    #[test]
    fn an_id_survives_its_header_and_children_share_its_sample() {
        let maker = Id::at(b"split", 0);
        let ids = Vec::from_iter((0..2000).map(|place| Id::at(b"file", place)));
        for &id in &ids {
            assert_eq!(Message::new("").with_id(id).id(), Some(id));
            assert_eq!(id.to_string().as_bytes(), id.digits());
            assert_eq!(id.to_string().to_uppercase().parse(), Ok(id));
            assert_ne!(id.child(maker, 0), id.child(maker, 1));
            assert_eq!(id.child(maker, 7).is_in_sample(0.1), id.is_in_sample(0.1));
        }
        let sampled = |share| ids.iter().filter(|id| id.is_in_sample(share)).count();
        assert!((150..250).contains(&sampled(0.1)));
        assert_eq!((sampled(0.0), sampled(1.0)), (0, 2000));
    }
}
