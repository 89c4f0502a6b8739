//! A flow's provenance over HTTP: searching it, one event with its content, replay, and lineage.

mod chronicle;
mod index;
mod lineage;
mod search;
mod single;

use std::fmt;

use leveret_flow::provenance::{Event, EventKind, Pack};
use leveret_flow::{FAILURE, Id};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::lineage::lineage;
pub use self::search::search;
pub use self::single::{replay, show};
use crate::error::{ApiError, ApiResult};

/// Where an event lies in the stream. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct Spot {
    /// Of its pack.
    offset: u64,
    index: usize,
}

/// 32 hexadecimal digits, as in the header `x-flow-id`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", inline)]
pub struct MessageId(Id);

#[derive(Serialize, JsonSchema)]
pub struct FlowEvent {
    /// Names it in other requests.
    event: Spot,
    /// In milliseconds since 1970.
    at: u64,
    node: String,
    component: String,
    r#type: EventKind,
    /// Of the message.
    id: MessageId,
    /// The message that it was made from in this step.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    /// Of the body, in bytes.
    size: u64,
    /// An outside address, or the reason of a failure. What may quote the message takes the tag `flow-content`.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

impl FlowEvent {
    fn new(spot: Spot, pack: &Pack, event: &Event, sees_content: bool) -> Self {
        Self {
            event: spot,
            at: pack.at,
            node: pack.node.to_owned(),
            component: pack.component.to_owned(),
            r#type: event.kind,
            id: MessageId(event.id),
            parent: event.parent.map(MessageId),
            output: event.output.map(str::to_owned),
            size: event.after.size,
            detail: event.detail.filter(|_| sees_content || !may_quote_message(event)).map(str::to_owned),
        }
    }
}

/// An address that is sent to or fetched from may have been filled in from the message.
fn may_quote_message(event: &Event) -> bool {
    event.output == Some(FAILURE) || matches!(event.kind, EventKind::Send | EventKind::Fetch)
}

fn events_in<'a>(offset: u64, pack: &Pack<'a>) -> impl Iterator<Item = (Spot, Event<'a>)> + use<'a> {
    pack.events().enumerate().map(move |(index, event)| (Spot { offset, index }, event))
}

impl fmt::Display for Spot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.offset, self.index)
    }
}

impl From<Spot> for String {
    fn from(spot: Spot) -> Self {
        spot.to_string()
    }
}

impl TryFrom<String> for Spot {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let read =
            |(offset, index): (&str, &str)| Some(Self { offset: offset.parse().ok()?, index: index.parse().ok()? });
        text.split_once('-').and_then(read).ok_or("expected the `event` or `next` of an earlier answer")
    }
}

impl From<MessageId> for String {
    fn from(id: MessageId) -> Self {
        id.0.to_string()
    }
}

impl TryFrom<String> for MessageId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().parse().map(Self)
    }
}

/// For a part of a path, which axum would refuse in plain text.
fn parsed<T: TryFrom<String, Error = &'static str>>(text: String) -> ApiResult<T> {
    T::try_from(text).map_err(|cause| ApiError::BadRequest(cause.into()))
}
