//! Policies, and which one applies to a queue or an exchange.

use std::cmp::Reverse;
use std::sync::Arc;

use fancy_regex::{Regex, RegexBuilder};
use leveret_protocol::FieldTable;
use serde::{Deserialize, Serialize};

use super::change::Verdict;
use super::{Applied, Mirroring, Name, QueueDef, QueueKind, Topology, Touched, Vhost};
use crate::Error;

/// A name that takes more steps does not match. A count, unlike a timeout, gives the same answer on every node.
const BACKTRACK_LIMIT: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub name: Name,
    pub pattern: String,
    pub apply_to: ApplyTo,
    pub definition: FieldTable,
    pub priority: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyTo {
    #[default]
    All,
    Exchanges,
    Queues,
    ClassicQueues,
    QuorumQueues,
    Streams,
}

/// A policy with its pattern compiled.
pub(super) struct Matcher {
    policy: Arc<Policy>,
    regex: Regex,
}

impl Matcher {
    pub(super) fn new(policy: Arc<Policy>) -> Result<Self, Error> {
        let regex = RegexBuilder::new(&policy.pattern).backtrack_limit(BACKTRACK_LIMIT).build().map_err(|error| {
            Error::precondition_failed(format!("pattern should be regular expression but is invalid: {error}"))
        })?;
        Ok(Self { policy, regex })
    }
}

impl Vhost {
    /// In order of name.
    pub fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.values().map(|matcher| &matcher.policy)
    }

    pub fn policy(&self, name: &str) -> Option<&Arc<Policy>> {
        self.policies.get(name).map(|matcher| &matcher.policy)
    }

    pub(super) fn policy_for_queue(&self, queue: &QueueDef) -> Option<&Arc<Policy>> {
        self.best_policy(&queue.name, |policy| match (queue.kind, policy.apply_to) {
            (QueueKind::Classic, ApplyTo::All | ApplyTo::Queues | ApplyTo::ClassicQueues) => true,
            // As in RabbitMQ, a mirroring policy passes quorum queues by, with all its other keys.
            (QueueKind::Quorum, ApplyTo::All | ApplyTo::Queues | ApplyTo::QuorumQueues) => {
                Mirroring::from_policy(&policy.definition).is_none()
            }
            _ => false,
        })
    }

    pub(super) fn policy_for_exchange(&self, name: &str) -> Option<&Arc<Policy>> {
        self.best_policy(name, |policy| matches!(policy.apply_to, ApplyTo::All | ApplyTo::Exchanges))
    }

    /// Definitions are not merged: the highest priority wins, and among equals the first name.
    fn best_policy(&self, name: &str, applies: impl Fn(&Policy) -> bool) -> Option<&Arc<Policy>> {
        let in_scope = self.policies.values().filter(|matcher| applies(&matcher.policy));
        let matching = in_scope.filter(|matcher| matcher.regex.is_match(name).unwrap_or(false));
        matching.map(|matcher| &matcher.policy).min_by_key(|policy| Reverse(policy.priority))
    }

    pub(super) fn judge_set_policy(&self, policy: &Policy) -> Verdict {
        if self.policy(&policy.name).is_some_and(|current| **current == *policy) {
            return Ok(Some(Applied::Unchanged));
        }
        Matcher::new(Arc::new(policy.clone())).map(|_| None)
    }
}

impl Topology {
    pub(super) fn set_policy(&mut self, vhost: &str, policy: Policy, touched: &mut Touched) -> Applied {
        let name = policy.name.clone();
        let matcher = Matcher::new(Arc::new(policy)).expect("the change was judged, so its pattern compiles");
        let previous = self.vhost_mut(vhost).policies.insert(name, Arc::new(matcher));
        self.match_policies_anew(vhost, touched);
        if previous.is_some() { Applied::Changed } else { Applied::Created }
    }

    pub(super) fn clear_policy(&mut self, vhost: &str, name: &str, touched: &mut Touched) {
        self.vhost_mut(vhost).policies.remove(name);
        self.match_policies_anew(vhost, touched);
    }

    fn match_policies_anew(&mut self, vhost: &str, touched: &mut Touched) {
        self.vhost_mut(vhost).revise_exchanges();
        self.revise_queues(touched, |topology, queue| match *queue.vhost == *vhost {
            true => topology.vhost(vhost)?.policy_for_queue(queue).cloned(),
            false => queue.policy.clone(),
        });
    }
}
