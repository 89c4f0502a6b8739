//! The headers that mean something to a stream.

use std::borrow::Cow;

use bytes::BufMut;
use leveret_protocol::hot::Route;
use leveret_protocol::{FieldValue, Properties, RawTable, put_short_string};
use serde::{Deserialize, Serialize};

use crate::message::Head;

pub const KEY: &str = "x-stream-key";
pub const TOMBSTONE: &str = "x-stream-tombstone";
pub const OFFSET: &str = "x-stream-offset";
pub const FILTER_VALUE: &str = "x-stream-filter-value";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeySource {
    #[default]
    Header,
    RoutingKey,
}

impl KeySource {
    #[inline]
    pub fn key_of<'m>(self, head: &Head<'m>) -> Option<Cow<'m, [u8]>> {
        match self {
            Self::Header => key_among(Properties::headers_in(head.properties)),
            Self::RoutingKey => Some(Route(head.route).parts().1.into()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Header => "header",
            Self::RoutingKey => "routing-key",
        }
    }
}

/// A string, bytes or an integer. An integer is the same key as its digits, since clients differ in its width.
#[inline]
pub fn key_among(headers: RawTable<'_>) -> Option<Cow<'_, [u8]>> {
    let value = headers.get(KEY.as_bytes())?;
    value.as_string().map(Cow::Borrowed).or_else(|| match value.decode().ok()? {
        FieldValue::Bytes(_) => Some(value.content().into()),
        other => Some(other.as_integer()?.to_string().into_bytes().into()),
    })
}

pub fn is_tombstone(head: &Head) -> bool {
    let value = Properties::headers_in(head.properties).get(TOMBSTONE.as_bytes());
    value.and_then(|value| value.decode().ok()).is_some_and(|value| is_true(&value))
}

/// Tools that take headers and arguments from a command line or a form send strings.
pub(super) fn is_true(value: &FieldValue) -> bool {
    value.as_bool().unwrap_or(value.as_str() == Some("true"))
}

/// Gives records their offset header on delivery, in buffers that it reuses.
#[derive(Default)]
pub struct OffsetStamp {
    headers: Vec<u8>,
    properties: Vec<u8>,
}

impl OffsetStamp {
    #[inline]
    pub fn apply(&mut self, properties: &[u8], offset: u64) -> &[u8] {
        let sent = Properties::decode(properties).unwrap_or_default();
        let own = sent.headers.unwrap_or_default();
        self.headers.clear();
        match own.get(OFFSET.as_bytes()) {
            Some(_) => self.headers = own.without(OFFSET.as_bytes()),
            None => self.headers.extend_from_slice(own.0),
        }
        put_short_string(OFFSET.as_bytes(), &mut self.headers);
        self.headers.put_u8(b'l');
        self.headers.put_u64(offset);
        self.properties.clear();
        Properties { headers: Some(RawTable(&self.headers)), ..sent }.encode(&mut self.properties);
        &self.properties
    }
}
