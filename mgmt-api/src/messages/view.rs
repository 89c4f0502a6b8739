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
    /// The size of the whole body, also if `payload` is truncated.
    payload_bytes: usize,
    redelivered: bool,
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
    /// Each message with its id.
    pub fn all(self, delivery: &Delivery) -> impl Iterator<Item = (u64, Message)> {
        let stored = message::messages(&delivery.run.bytes);
        delivery.run.ids().zip(stored.map(move |stored| self.one(stored, delivery.redelivered)))
    }

    fn one(self, Stored { head, body }: Stored, redelivered: bool) -> Message {
        let (exchange, key) = Route(head.route).parts();
        let end = self.truncate.and_then(|most| most.0.try_into().ok()).map_or(body.len(), |most| body.len().min(most));
        let (payload, payload_encoding) = match str::from_utf8(&body[..end]) {
            Ok(text) if self.encoding == WantedEncoding::Auto => (text.to_owned(), PayloadEncoding::String),
            // Text that was cut in the middle of a character.
            Err(cut) if self.encoding == WantedEncoding::Auto && end < body.len() && cut.error_len().is_none() => {
                (String::from_utf8_lossy(&body[..cut.valid_up_to()]).into(), PayloadEncoding::String)
            }
            _ => (BASE64_STANDARD.encode(&body[..end]), PayloadEncoding::Base64),
        };
        Message {
            payload_bytes: body.len(),
            redelivered,
            exchange: String::from_utf8_lossy(exchange).into(),
            routing_key: String::from_utf8_lossy(key).into(),
            properties: properties::to_json(head.properties),
            payload,
            payload_encoding,
        }
    }
}
