//! A message's properties as a JSON object, and back.

use leveret_protocol::{Properties, RawTable};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::input::{self, Count, Table};
use crate::tables::{self, Object};

/// What fits in a content header frame of the size that the broker offers.
const MAX_BYTES: usize = 128 * 1024 - 20;

/// Properties as they are in a content header.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Object")]
pub struct Encoded(pub Vec<u8>);

/// As in RabbitMQ, other fields are ignored.
#[derive(Deserialize)]
struct Given {
    content_type: Option<ShortString>,
    content_encoding: Option<ShortString>,
    headers: Option<Table>,
    delivery_mode: Option<Octet>,
    priority: Option<Octet>,
    correlation_id: Option<ShortString>,
    reply_to: Option<ShortString>,
    expiration: Option<ShortString>,
    message_id: Option<ShortString>,
    timestamp: Option<Count>,
    #[serde(rename = "type")]
    kind: Option<ShortString>,
    user_id: Option<ShortString>,
    app_id: Option<ShortString>,
    cluster_id: Option<ShortString>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct ShortString(String);

impl TryFrom<String> for ShortString {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        (text.len() <= u8::MAX.into()).then_some(Self(text)).ok_or("longer than 255 bytes")
    }
}

#[derive(Deserialize)]
#[serde(try_from = "Count")]
struct Octet(u8);

impl TryFrom<Count> for Octet {
    type Error = &'static str;

    fn try_from(count: Count) -> Result<Self, Self::Error> {
        count.0.try_into().map(Self).or(Err("larger than 255"))
    }
}

impl TryFrom<Value> for Encoded {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        fn text(given: &Option<ShortString>) -> Option<&[u8]> {
            given.as_ref().map(|given| given.0.as_bytes())
        }
        let object = Value::Object(input::object(value)?);
        let given: Given = serde_path_to_error::deserialize(object).map_err(|error| error.to_string())?;
        let headers = given.headers.map(|headers| headers.0.to_raw());
        let bytes = Properties {
            content_type: text(&given.content_type),
            content_encoding: text(&given.content_encoding),
            headers: headers.as_deref().map(RawTable),
            delivery_mode: given.delivery_mode.map(|mode| mode.0),
            priority: given.priority.map(|priority| priority.0),
            correlation_id: text(&given.correlation_id),
            reply_to: text(&given.reply_to),
            expiration: text(&given.expiration),
            message_id: text(&given.message_id),
            timestamp: given.timestamp.map(|seconds| seconds.0),
            kind: text(&given.kind),
            user_id: text(&given.user_id),
            app_id: text(&given.app_id),
            cluster_id: text(&given.cluster_id),
        }
        .to_bytes();
        (bytes.len() <= MAX_BYTES).then_some(Self(bytes)).ok_or_else(|| format!("larger than {MAX_BYTES} bytes"))
    }
}

/// Only those that are set. They were validated when the message was published.
pub fn to_json(encoded: &[u8]) -> Object {
    let properties = Properties::decode(encoded).unwrap_or_default();
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| Value::from(String::from_utf8_lossy(bytes)));
    let headers = properties.headers.and_then(|headers| headers.decode().ok());
    let all = [
        ("content_type", text(properties.content_type)),
        ("content_encoding", text(properties.content_encoding)),
        ("headers", headers.map(|headers| tables::to_json(&headers).into())),
        ("delivery_mode", properties.delivery_mode.map(Value::from)),
        ("priority", properties.priority.map(Value::from)),
        ("correlation_id", text(properties.correlation_id)),
        ("reply_to", text(properties.reply_to)),
        ("expiration", text(properties.expiration)),
        ("message_id", text(properties.message_id)),
        ("timestamp", properties.timestamp.map(Value::from)),
        ("type", text(properties.kind)),
        ("user_id", text(properties.user_id)),
        ("app_id", text(properties.app_id)),
        ("cluster_id", text(properties.cluster_id)),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
