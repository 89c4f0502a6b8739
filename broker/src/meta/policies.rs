//! Policies and operator policies, and which of them apply to a queue or an exchange.

use std::cmp::Reverse;
use std::sync::Arc;

use leveret_protocol::FieldTable;
use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::pattern::Pattern;
use super::{Applied, Change, Mirroring, Name, Outcome, QueueDef, QueueKind, Topology, Touched, Vhost};
use crate::Error;
use crate::stream::suits_streams;

/// Followed by a stream's name, it names the policy that holds what was altered of that stream.
pub const OWN_POLICY_PREFIX: &str = "stream:";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub name: Name,
    pub pattern: String,
    pub apply_to: ApplyTo,
    pub definition: FieldTable,
    pub priority: i64,
}

/// A queue has at most one policy of each tier. An operator policy puts bounds on what users ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    User,
    Operator,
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
    pattern: Pattern,
}

impl Policy {
    /// Whatever its name.
    pub fn is_for(&self, queue: &QueueDef) -> bool {
        match (queue.kind, self.apply_to) {
            // A length limit meant for other queues would drop a flow's messages.
            _ if queue.belongs_to_flow() => false,
            (QueueKind::Classic, ApplyTo::All | ApplyTo::Queues | ApplyTo::ClassicQueues) => !queue.is_hidden(),
            // As in RabbitMQ, a mirroring policy passes quorum queues by, with all its other keys.
            (QueueKind::Quorum, ApplyTo::All | ApplyTo::Queues | ApplyTo::QuorumQueues) => {
                Mirroring::from_policy(&self.definition).is_none()
            }
            (QueueKind::Stream, ApplyTo::All | ApplyTo::Queues | ApplyTo::Streams) => {
                self.definition.iter().all(|(name, _)| suits_streams(name))
            }
            _ => false,
        }
    }
}

impl Vhost {
    /// In order of name.
    pub fn policies(&self, tier: Tier) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies[tier as usize].values().map(|matcher| &matcher.policy)
    }

    pub fn policy(&self, tier: Tier, name: &str) -> Option<&Arc<Policy>> {
        self.policies[tier as usize].get(name).map(|matcher| &matcher.policy)
    }

    pub fn pattern_of(&self, tier: Tier, policy: &str) -> Option<&Pattern> {
        self.policies[tier as usize].get(policy).map(|matcher| &matcher.pattern)
    }

    pub fn policy_for_exchange(&self, name: &str) -> Option<&Arc<Policy>> {
        self.best_policy(Tier::User, name, |policy| matches!(policy.apply_to, ApplyTo::All | ApplyTo::Exchanges))
    }

    pub(super) fn give_policies(&self, queue: &mut QueueDef) {
        let applies = |policy: &Policy| policy.is_for(queue);
        [queue.policy, queue.operator_policy] =
            [Tier::User, Tier::Operator].map(|tier| self.best_policy(tier, &queue.name, applies).cloned());
    }

    /// After a change of one policy. The others are tried only if that one was the queue's.
    fn revise_policy(&self, queue: &mut QueueDef, tier: Tier, changed: &str) {
        let best = match queue.policy_of(tier) {
            Some(own) if *own.name == *changed => self.best_policy(tier, &queue.name, |policy| policy.is_for(queue)),
            own => {
                let rival = self.policies[tier as usize].get(changed);
                let rival = rival.filter(|it| it.policy.is_for(queue) && it.pattern.matches(&queue.name));
                winner(own.into_iter().chain(rival.map(|it| &it.policy)))
            }
        }
        .cloned();
        *if tier == Tier::User { &mut queue.policy } else { &mut queue.operator_policy } = best;
    }

    fn best_policy(&self, tier: Tier, name: &str, applies: impl Fn(&Policy) -> bool) -> Option<&Arc<Policy>> {
        let in_scope = self.policies[tier as usize].values().filter(|matcher| applies(&matcher.policy));
        winner(in_scope.filter(|matcher| matcher.pattern.matches(name)).map(|matcher| &matcher.policy))
    }

    pub(super) fn judge_set_policy(&self, tier: Tier, policy: &Policy) -> Verdict {
        Pattern::new(&policy.pattern)?;
        unchanged_if(self.policy(tier, &policy.name).is_some_and(|current| **current == *policy))
    }

    pub(super) fn judge_clear_policy(&self, tier: Tier, name: &str) -> Verdict {
        unchanged_if(self.policy(tier, name).is_none())
    }

    pub(super) fn add_policy(&mut self, tier: Tier, policy: Arc<Policy>) -> Result<Applied, Error> {
        let (name, pattern) = (policy.name.clone(), Pattern::new(&policy.pattern)?);
        Ok(Applied::replacing(self.policies[tier as usize].insert(name, Arc::new(Matcher { policy, pattern }))))
    }
}

/// Definitions are not merged: the highest priority wins, and among equals the first name.
fn winner<'a>(matching: impl Iterator<Item = &'a Arc<Policy>>) -> Option<&'a Arc<Policy>> {
    matching.min_by_key(|&policy| (Reverse(policy.priority), &policy.name))
}

impl Change {
    pub(crate) fn set_policy(vhost: Name, tier: Tier, policy: Policy) -> Self {
        match tier {
            Tier::User => Self::SetPolicy { vhost, policy },
            Tier::Operator => Self::SetOperatorPolicy { vhost, policy },
        }
    }

    pub(crate) fn clear_policy(vhost: Name, tier: Tier, name: Name) -> Self {
        match tier {
            Tier::User => Self::ClearPolicy { vhost, name },
            Tier::Operator => Self::ClearOperatorPolicy { vhost, name },
        }
    }
}

impl QueueDef {
    pub fn policy_of(&self, tier: Tier) -> Option<&Arc<Policy>> {
        if tier == Tier::User { self.policy.as_ref() } else { self.operator_policy.as_ref() }
    }
}

impl Topology {
    pub(super) fn set_policy(&mut self, vhost: &str, tier: Tier, policy: Policy, touched: &mut Touched) -> Outcome {
        let (name, before) = (policy.name.clone(), self.vhosts[vhost].clone());
        let applied = self.vhost_mut(vhost).add_policy(tier, Arc::new(policy))?;
        self.match_policies_anew(&before, tier, &name, touched);
        Ok(applied)
    }

    pub(super) fn clear_policy(&mut self, vhost: &str, tier: Tier, name: &str, touched: &mut Touched) {
        let before = self.vhosts[vhost].clone();
        self.vhost_mut(vhost).policies[tier as usize].remove(name);
        self.match_policies_anew(&before, tier, name, touched);
    }

    /// With the last partition of a deleted stream, however that went. It would override the next stream of that name.
    pub(super) fn forget_own_policy(&mut self, deleted: &QueueDef) {
        let owner = |name: &str| {
            let rest = deleted.name.strip_prefix(name.strip_prefix(OWN_POLICY_PREFIX)?)?;
            Some(rest.is_empty() || rest.starts_with('-'))
        };
        if let Some(policy) = deleted.policy.as_ref().filter(|it| deleted.is_stream() && owner(&it.name) == Some(true))
            && !self.queues().any(|other| other.vhost == deleted.vhost && other.policy == deleted.policy)
        {
            self.vhost_mut(&deleted.vhost).policies[Tier::User as usize].remove(&policy.name);
        }
    }

    /// Only for the names that the changed policy matches or matched, so the other policies cost nothing.
    fn match_policies_anew(&mut self, before: &Vhost, tier: Tier, policy: &str, touched: &mut Touched) {
        let after = self.vhosts[&before.name].clone();
        let patterns = [before, &after].map(|vhost| vhost.pattern_of(tier, policy));
        let concerns = |name: &str| patterns.iter().flatten().any(|pattern| pattern.matches(name));
        self.vhost_mut(&before.name).revise_exchanges(concerns);
        self.revise_queues(touched, |queue| {
            if queue.vhost == after.name && concerns(&queue.name) {
                after.revise_policy(queue, tier, policy);
            }
        });
    }
}
