//! A stored message as JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::engine::api::Delivery;
use leveret_broker::message::{self, Message as Stored};
use leveret_protocol::hot::Route;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::properties;
use crate::input::Count;
use crate::tables::Object;

#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PayloadEncoding {
    String,
    Base64,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WantedEncoding {
    /// Text where the payload is UTF-8.
    #[default]
    Auto,
    Base64,
}

#[derive(Serialize, JsonSchema)]
pub struct Message {
    redelivered: bool,
    #[serde(flatten)]
    content: Content,
}

/// What its publisher sent.
#[derive(Serialize, JsonSchema)]
pub struct Content {
    /// The size of the whole body, also if `payload` is truncated.
    payload_bytes: usize,
    exchange: String,
    routing_key: String,
    properties: Object,
    payload: String,
    payload_encoding: PayloadEncoding,
}

#[derive(Clone, Copy, Default)]
pub struct Showing {
    pub encoding: WantedEncoding,
    pub truncate: Option<Count>,
}

impl Showing {
    pub fn new(encoding: Option<WantedEncoding>, truncate: Option<Count>) -> Self {
        Self { encoding: encoding.unwrap_or_default(), truncate }
    }

    /// Each message with its id.
    pub fn all(self, delivery: &Delivery) -> impl Iterator<Item = (u64, Message)> {
        let (stored, redelivered) = (message::messages(&delivery.run.bytes), delivery.redelivered);
        delivery.run.ids().zip(stored.map(move |stored| Message { redelivered, content: self.content(stored) }))
    }

    pub fn bytes(self, bytes: &[u8]) -> (String, PayloadEncoding) {
        self.start_of(bytes, bytes.len())
    }

    fn start_of(self, bytes: &[u8], whole: usize) -> (String, PayloadEncoding) {
        let most = self.truncate.and_then(|most| most.0.try_into().ok());
        let end = most.map_or(bytes.len(), |most| bytes.len().min(most));
        match str::from_utf8(&bytes[..end]) {
            Ok(text) if self.encoding == WantedEncoding::Auto => (text.to_owned(), PayloadEncoding::String),
            // Text that was cut in the middle of a character.
            Err(cut) if self.encoding == WantedEncoding::Auto && end < whole && cut.error_len().is_none() => {
                (String::from_utf8_lossy(&bytes[..cut.valid_up_to()]).into(), PayloadEncoding::String)
            }
            _ => (BASE64_STANDARD.encode(&bytes[..end]), PayloadEncoding::Base64),
        }
    }

    pub fn content(self, Stored { head, body }: Stored) -> Content {
        self.parts(Route(head.route).parts(), head.properties, body, body.len())
    }

    /// `body` may be only the start of `payload_bytes`.
    pub fn parts(
        self,
        (exchange, key): (&[u8], &[u8]),
        properties: &[u8],
        body: &[u8],
        payload_bytes: usize,
    ) -> Content {
        let (payload, payload_encoding) = self.start_of(body, payload_bytes);
        Content {
            payload_bytes,
            exchange: String::from_utf8_lossy(exchange).into(),
            routing_key: String::from_utf8_lossy(key).into(),
            properties: properties::to_json(properties),
            payload,
            payload_encoding,
        }
    }
}
