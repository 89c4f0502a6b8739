//! The record of what happened to each message. It is a stream of packs, each with the events of one step's batch.

pub(crate) mod recorder;

use serde::{Deserialize, Serialize, Serializer};

use crate::message::Id;

/// A pack's first byte.
const VERSION: u8 = 1;

/// The body of a record: its version, this head, and events back to back.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pack<'a> {
    /// In milliseconds since 1970.
    pub at: u64,
    pub node: &'a str,
    pub component: &'a str,
    #[serde(skip)]
    events: &'a [u8],
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Event<'a> {
    pub kind: EventKind,
    pub id: Id,
    /// Of a fork's child, a clone or a replay.
    pub parent: Option<Id>,
    /// The queue that the message was taken from.
    pub input: Option<&'a str>,
    pub output: Option<&'a str>,
    /// An outside address, or on `failure` the reason, which may quote the message.
    pub detail: Option<&'a str>,
    /// If the step changed the message.
    pub before: Option<Snapshot<'a>>,
    pub after: Snapshot<'a>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Snapshot<'a> {
    #[serde(serialize_with = "as_bytes")]
    pub exchange: &'a [u8],
    #[serde(serialize_with = "as_bytes")]
    pub key: &'a [u8],
    #[serde(serialize_with = "as_bytes")]
    pub properties: &'a [u8],
    /// Its start, if it is shorter than `size`.
    #[serde(serialize_with = "as_bytes")]
    pub body: &'a [u8],
    pub size: u64,
}

/// Stored by position: add variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EventKind {
    Create,
    Receive,
    Fetch,
    Send,
    Route,
    Clone,
    Fork,
    ContentModified,
    AttributesModified,
    Drop,
    Expire,
    Replay,
}

impl<'a> Pack<'a> {
    pub fn read(record: &'a [u8]) -> Option<Self> {
        let (head, events) = postcard::take_from_bytes::<Self>(record.strip_prefix(&[VERSION])?).ok()?;
        Some(Self { events, ..head })
    }

    /// In the order in which they happened. It copies nothing.
    pub fn events(&self) -> impl Iterator<Item = Event<'a>> + use<'a> {
        let mut left = self.events;
        std::iter::from_fn(move || {
            let event;
            (event, left) = postcard::take_from_bytes(left).ok()?;
            Some(event)
        })
    }
}

impl Snapshot<'_> {
    pub fn is_cut(&self) -> bool {
        (self.body.len() as u64) < self.size
    }
}

/// A slice would be written byte by byte.
fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
