//! A flow as its user writes it. Nothing in this folder does I/O.

mod changes;
pub mod graph;
pub mod names;
mod secrets;
mod structure;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub(crate) use self::changes::abridged;
pub use self::secrets::HIDDEN;
use crate::values::{Size, Span};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "FlowDocument")]
pub struct Document {
    pub name: String,
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    #[serde(skip_serializing_if = "is_default")]
    pub provenance: Provenance,
    pub components: BTreeMap<String, Step>,
    pub connections: Vec<Connection>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: BTreeMap<String, Group>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "FlowProvenance")]
pub struct Provenance {
    /// The share of the messages whose steps are recorded, from 0 (off) to 1.
    pub sample: f64,
    /// The oldest events go when the record is larger.
    pub max_bytes: Size,
    /// How much of each body is kept. A message that was cut cannot be replayed.
    pub content_bytes: Size,
}

/// A component: its own settings, beside those that all have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FlowComponent")]
pub struct Step {
    pub r#type: String,
    #[serde(flatten)]
    pub settings: Settings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
    /// The outputs whose messages are dropped, unless they are connected.
    #[serde(default, skip_serializing_if = "is_default")]
    pub terminate: Vec<String>,
    /// The only node that may run it.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// How often a source looks for something new, or another component takes what has gathered.
    #[serde(skip_serializing_if = "is_default")]
    pub every: Option<Span>,
    /// In place of `every`: five fields, or six with the seconds first.
    #[serde(skip_serializing_if = "is_default")]
    pub cron: Option<String>,
    /// For `cron`, such as `Europe/Paris`. The default is UTC.
    #[serde(skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
    /// The first pause after trouble, which then doubles. The default is 1s.
    #[serde(skip_serializing_if = "is_default")]
    pub backoff: Option<Span>,
    /// The longest pause. The default is 30s.
    #[serde(skip_serializing_if = "is_default")]
    pub max_backoff: Option<Span>,
    /// A message that has met trouble this often goes to `failure`. By default it is tried for ever.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: Option<u32>,
    /// It cannot be started, and need not be valid.
    #[serde(default, skip_serializing_if = "is_default")]
    pub disabled: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    /// On the canvas.
    #[serde(skip_serializing_if = "is_default")]
    pub position: Option<[i32; 2]>,
    #[serde(skip_serializing_if = "is_default")]
    pub color: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "FlowConnection")]
pub struct Connection {
    /// A component and its output, as `read.success`. A component alone stands for its `success`.
    pub from: String,
    pub to: String,
    #[serde(skip_serializing_if = "is_default")]
    pub name: Option<String>,
    /// The component before it pauses while it holds this many. The default is 10,000.
    #[serde(skip_serializing_if = "is_default")]
    pub max_messages: Option<u64>,
    /// The same for the size of their bodies. The default is 1GB.
    #[serde(skip_serializing_if = "is_default")]
    pub max_bytes: Option<Size>,
    /// A message that has waited this long is dropped. The default, 0, is never.
    #[serde(skip_serializing_if = "is_default")]
    pub expiry: Option<Span>,
    /// How long each message waits at least. The default is 1s for a `failure` in a loop, and otherwise 0.
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<Span>,
    /// Messages with a higher `priority` property, up to 9, go first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub priority: bool,
    /// If false, its messages are on one node's disk only. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub replicated: Option<bool>,
}

/// Components that are shown, started and stopped together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "FlowGroup")]
pub struct Group {
    #[serde(skip_serializing_if = "is_default")]
    pub description: String,
    /// The group that it lies in.
    #[serde(skip_serializing_if = "is_default")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub position: Option<[i32; 2]>,
    #[serde(skip_serializing_if = "is_default")]
    pub color: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Settings(pub Map<String, Value>);

impl PartialEq for Settings {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.iter().all(|(name, one)| other.0.get(name).is_some_and(|it| is_same(one, it)))
    }
}

/// The order of a map's keys counts, as for the rules of `route`.
fn is_same(one: &Value, other: &Value) -> bool {
    serde_json::to_vec(one).ok() == serde_json::to_vec(other).ok()
}

impl Default for Provenance {
    fn default() -> Self {
        Self { sample: 1.0, max_bytes: Size(256 << 20), content_bytes: Size(64 << 10) }
    }
}

impl Step {
    /// The name of the endpoint that it uses.
    pub fn endpoint(&self) -> Option<&str> {
        self.settings.0.get("endpoint")?.as_str()
    }
}

impl Connection {
    /// The component that it leaves, and the output.
    pub fn origin(&self) -> (&str, &str) {
        self.from.split_once('.').unwrap_or((&self.from, "success"))
    }
}

impl Document {
    /// The components in the group, and in the groups within it.
    pub fn members_of(&self, group: &str) -> Vec<String> {
        let is_inside = |step: &Step| self.enclosing(step.group.as_deref()).any(|around| around == group);
        self.components.iter().filter(|(_, step)| is_inside(step)).map(|(name, _)| name.clone()).collect()
    }

    /// The group and those around it. If they form a ring, it is longer than there are groups.
    fn enclosing<'a>(&'a self, group: Option<&'a str>) -> impl Iterator<Item = &'a str> {
        std::iter::successors(group, |name| self.groups.get(*name)?.group.as_deref()).take(self.groups.len() + 1)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
