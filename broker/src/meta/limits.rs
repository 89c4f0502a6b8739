//! How many connections, queues and channels a vhost or a user may have.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Name, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Limit {
    #[serde(rename = "max-channels")]
    Channels,
    #[serde(rename = "max-connections")]
    Connections,
    #[serde(rename = "max-queues")]
    Queues,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Channels => "max-channels",
            Self::Connections => "max-connections",
            Self::Queues => "max-queues",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Limited {
    Vhost(Name),
    User(Name),
}

/// A negative value is kept, so that it reads back as it was set, and limits nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits(pub BTreeMap<Limit, i64>);

impl Limits {
    /// The limit, if it leaves no room for one more.
    pub fn reached(&self, limit: Limit, count: impl FnOnce() -> usize) -> Option<usize> {
        self.0.get(&limit).and_then(|most| usize::try_from(*most).ok()).filter(|most| count() >= *most)
    }
}

impl Topology {
    pub(super) fn judge_set_limit(&self, of: &Limited, limit: Limit, value: Option<i64>) -> Verdict {
        let Limits(limits) = match of {
            Limited::Vhost(name) => &self.existing_vhost(name)?.details.limits,
            Limited::User(name) => &self.existing_user(name)?.limits,
        };
        unchanged_if(limits.get(&limit).copied() == value)
    }

    pub(super) fn set_limit(&mut self, of: &Limited, limit: Limit, value: Option<i64>) {
        let Limits(limits) = match of {
            Limited::Vhost(name) => &mut self.vhost_mut(name).details.limits,
            Limited::User(name) => &mut Arc::make_mut(&mut self.users[name]).limits,
        };
        match value {
            Some(value) => limits.insert(limit, value),
            None => limits.remove(&limit),
        };
    }
}
