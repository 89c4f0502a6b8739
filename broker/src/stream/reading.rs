//! How a reader wants a stream: from where, which records, and under which name.

use leveret_protocol::{FieldTable, FieldValue, Properties};
use serde::{Deserialize, Serialize};

use super::record::is_true;
use super::{FILTER_VALUE, KeySource, OFFSET, age_in_millis};
use crate::Error;
use crate::message::Head;
use crate::meta::{Name, QueueDef};
use crate::time::unix_millis;

const FILTER: &str = "x-stream-filter";
const MATCH_UNFILTERED: &str = "x-stream-match-unfiltered";
const TRACKING: &str = "x-stream-automatic-offset-tracking";
const GROUP: &str = "x-stream-group";
/// As for a consumer tag.
const MOST_NAME_BYTES: usize = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Start {
    First,
    /// The last batch that was written.
    Last,
    #[default]
    Next,
    Offset(u64),
    /// Of arrival, in milliseconds since the Unix epoch.
    Time(u64),
}

impl Start {
    /// `first`, `last`, `next`, or an interval such as `1h`.
    pub fn parse(text: &str, now_ms: u64) -> Option<Self> {
        match text {
            "first" => Some(Self::First),
            "last" => Some(Self::Last),
            "next" => Some(Self::Next),
            interval => Some(Self::Time(now_ms.saturating_sub(age_in_millis(interval)?))),
        }
    }

    fn of(value: &FieldValue) -> Option<Self> {
        match (value, value.as_integer()) {
            (FieldValue::Timestamp(seconds), _) => Some(Self::Time(seconds.saturating_mul(1000))),
            (_, Some(offset)) => Some(u64::try_from(offset).map_or(Self::First, Self::Offset)),
            _ => Self::parse(value.as_str()?, unix_millis()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Filter {
    Values { values: Vec<Vec<u8>>, match_unfiltered: bool },
    Key(Vec<u8>),
}

impl Filter {
    #[inline]
    pub fn passes(&self, head: &Head, keys: KeySource) -> bool {
        match self {
            Self::Key(key) => keys.key_of(head).is_some_and(|own| *own == **key),
            Self::Values { values, match_unfiltered } => {
                let headers = Properties::headers_in(head.properties);
                let own = headers.get(FILTER_VALUE.as_bytes()).and_then(|value| value.as_string());
                own.map_or(*match_unfiltered, |own| values.iter().any(|value| value == own))
            }
        }
    }

    fn values_of(value: &FieldValue) -> Option<Vec<Vec<u8>>> {
        let text = |value: &FieldValue| if let FieldValue::String(text) = value { Some(text.clone()) } else { None };
        match value {
            FieldValue::Array(values) => values.iter().map(text).collect(),
            one => Some(vec![text(one)?]),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// It counts only while no position is stored under the name.
    pub start: Start,
    pub filter: Option<Filter>,
    /// Under which its position is stored.
    pub name: Option<Name>,
    /// Of the readers that have this name and this flag, one reads at a time.
    pub is_grouped: bool,
    /// It ends where the stream did when it began, and does not count as a consumer.
    pub stops_at_end: bool,
}

impl Reading {
    /// `tag` is empty if the client left it to the broker.
    pub fn from_arguments(arguments: &FieldTable, tag: &str, queue: &QueueDef) -> Result<Self, Error> {
        let refusal = |name: &str, expected: &str| {
            Error::precondition_failed(format!("invalid arg '{name}' for {}: expected {expected}", queue.resource()))
        };
        let flag = |name| match arguments.get(name) {
            Some(value) if value.as_bool().is_none() && !matches!(value.as_str(), Some("true" | "false")) => {
                Err(refusal(name, "true or false"))
            }
            value => Ok(value.is_some_and(is_true)),
        };
        if arguments.get("x-priority").is_some() {
            return Err(refusal("x-priority", "none, as every reader of a stream gets every record"));
        }
        let start = arguments.get(OFFSET).map_or(Some(Start::Next), Start::of);
        let start = start.ok_or_else(|| {
            refusal(OFFSET, "first, last, next, an integer, a timestamp, or an interval such as 1h or 7D")
        })?;
        let values = arguments.get(FILTER).map(Filter::values_of);
        let values = values.map(|values| values.ok_or_else(|| refusal(FILTER, "a string or an array of strings")));
        let match_unfiltered = flag(MATCH_UNFILTERED)?;
        let filter = values.transpose()?.map(|values| Filter::Values { values, match_unfiltered });

        let group = arguments.get(GROUP).map(|name| name.as_str().filter(|name| Self::is_name(name)));
        let name = match (group, flag(TRACKING)?) {
            (Some(None), _) => return Err(refusal(GROUP, "a string of 1 to 255 bytes")),
            (Some(name), _) => name,
            (None, true) if tag.is_empty() => return Err(refusal(TRACKING, "a consumer tag chosen by the client")),
            (None, is_tracked) => is_tracked.then_some(tag),
        };
        Ok(Self { start, filter, name: name.map(Name::from), is_grouped: group.is_some(), stops_at_end: false })
    }

    pub(crate) fn is_name(name: &str) -> bool {
        (1..=MOST_NAME_BYTES).contains(&name.len())
    }
}
