//! Finds the queues that lost nodes have left without a majority, and the replica from which each goes on.
//!
//! The metadata's leader asks every surviving replica what it has, and the choice is made in the metadata. No replica can
//! judge by itself: its list of voters may be outdated, and it would lead beside the real leader.

use std::collections::BTreeMap;

use leveret_cluster::raft::{Standing, is_majority};
use serde::{Deserialize, Serialize};

use super::Engine;
use super::envelope::Envelope;
use super::metadata::Waiter;
use crate::ids::{NodeId, QueueId, ReplicaId};
use crate::meta::{Change, Replicas};
use crate::queue::Holding;

/// A queue, and the version of its placement.
type Subject = (QueueId, u32);
type Holdings = BTreeMap<NodeId, Holding>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Succession {
    Ask(Vec<Subject>),
    /// Only for those of which the sender knows that same version.
    Answer(Vec<(Subject, Holding)>),
}

#[derive(Default)]
pub struct Survey {
    /// No queue was bereaved at the last look, and the members are the same.
    is_needless: bool,
    answers: BTreeMap<Subject, Holdings>,
    /// Those of the round before. A group that is alive does not stand still while it has members to replace.
    earlier: BTreeMap<Subject, Holdings>,
}

impl Survey {
    pub fn on_members_changed(&mut self) {
        self.is_needless = false;
    }
}

/// `None` if the group can go on as it is. `holdings` are those of all its surviving nodes.
fn choose_heir(replicas: &Replicas, holdings: &Holdings) -> Option<NodeId> {
    let logs = holdings.values().filter_map(|it| if let Holding::Log(standing) = it { Some(standing) } else { None });
    let survives = |voter: ReplicaId| holdings.contains_key(&voter.node()) && replicas.all().any(|it| it == voter);
    let has_voter = logs.clone().any(|it| it.voters.contains(&it.replica));
    match logs.max_by_key(|standing| standing.rank()) {
        Some(Standing { voters, .. }) if is_majority(voters.iter().copied(), survives) => None,
        Some(best) if has_voter => Some(best.replica.node()),
        learner => {
            let salvaged = holdings.iter().find(|(_, holding)| **holding == Holding::Messages).map(|(node, _)| *node);
            salvaged.or(learner.map(|it| it.replica.node())).or(holdings.keys().copied().next())
        }
    }
}

impl Engine {
    /// Judges the answers since the last call, and asks again.
    pub(super) fn seek_heirs(&mut self) {
        let (survey, topology) = (&mut self.survey, self.metadata.topology().clone());
        let (answers, earlier) = (std::mem::take(&mut survey.answers), std::mem::take(&mut survey.earlier));
        if survey.is_needless || !self.metadata.leads() {
            return;
        }
        let mut questions = BTreeMap::<NodeId, Vec<Subject>>::new();
        for queue in topology.queues().filter(|queue| topology.is_bereaved(queue)) {
            let Some(replicas) = &queue.placement.replicas else { continue };
            let subject = (queue.id, replicas.version);
            let survivors = queue.placement.nodes().filter(|node| !topology.was_removed(*node));
            survivors.clone().for_each(|node| questions.entry(node).or_default().push(subject));
            if let Some(holdings) = answers.get(&subject).filter(|it| earlier.get(&subject) == Some(it))
                && survivors.clone().all(|node| holdings.contains_key(&node))
                && let Some(heir) = choose_heir(replicas, holdings)
            {
                let (vhost, name, node) = (&queue.vhost, &queue.name, topology.member(heir).map(|it| &it.name));
                match holdings[&heir] {
                    Holding::Nothing => {
                        tracing::error!(?vhost, ?name, "no copy of this queue is left; it begins empty")
                    }
                    _ => tracing::warn!(
                        ?vhost,
                        ?name,
                        node,
                        "this queue has lost its majority, and goes on from one copy"
                    ),
                }
                let change = Change::RefoundQueue { queue: queue.id, version: replicas.version, heir };
                self.metadata.submit(change, Waiter::Nobody, false, self.context.host.now);
            }
        }
        (survey.is_needless, survey.earlier) = (questions.is_empty(), answers);
        for (node, subjects) in questions {
            self.tell_node(node, Envelope::Succession(Succession::Ask(subjects)));
        }
    }

    pub(super) fn on_succession(&mut self, from: NodeId, message: Succession) {
        match message {
            Succession::Ask(subjects) => {
                let topology = self.metadata.topology();
                let version_of = |queue| Some(topology.queue_by_id(queue)?.placement.replicas.as_ref()?.version);
                let known = subjects.into_iter().filter(|&(queue, version)| version_of(queue) == Some(version));
                let answer = known.map(|subject| (subject, self.holding(subject.0))).collect();
                self.tell_node(from, Envelope::Succession(Succession::Answer(answer)));
            }
            Succession::Answer(holdings) => {
                for (subject, holding) in holdings {
                    self.survey.answers.entry(subject).or_default().insert(from, holding);
                }
            }
        }
    }

    fn holding(&self, queue: QueueId) -> Holding {
        self.queues.look_at(queue).map(|replica| replica.holding()).unwrap_or_default()
    }

    /// Whether this node has all the queue's messages, as of some moment.
    pub fn has_copy_of(&self, queue: QueueId) -> bool {
        self.holding(queue) != Holding::Nothing
    }
}
