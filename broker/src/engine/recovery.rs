//! Gives the metadata a majority again when its old one is gone for good. The survivor with the best log founds the group's
//! next generation, and the others join that when it calls on them.

use std::collections::BTreeMap;

use leveret_cluster::raft::Standing;
use serde::{Deserialize, Serialize};

use super::Engine;
use super::envelope::Envelope;
use crate::ids::NodeId;

#[derive(Debug, Serialize, Deserialize)]
pub enum Recovery {
    Ask,
    Answer { generation: u32, standing: Option<Standing> },
    Found { generation: u32, survivors: Vec<NodeId> },
}

/// The survivors, each with its answer once that has come.
pub type Poll = BTreeMap<NodeId, Option<(u32, Option<Standing>)>>;

impl Engine {
    pub(super) fn begin_recovery(&mut self, survivors: Vec<NodeId>) {
        self.poll = survivors.iter().map(|&node| (node, None)).collect();
        survivors.into_iter().for_each(|node| self.tell_node(node, Envelope::Recovery(Recovery::Ask)));
    }

    pub(super) fn on_recovery(&mut self, from: NodeId, message: Recovery) {
        match message {
            Recovery::Ask => {
                let (generation, standing) = (self.metadata.generation(), self.metadata.standing());
                self.tell_node(from, Envelope::Recovery(Recovery::Answer { generation, standing }));
            }
            Recovery::Answer { generation, standing } => {
                self.poll.entry(from).and_modify(|answer| *answer = Some((generation, standing)));
                if self.poll.values().all(Option::is_some) {
                    self.call_on_the_best();
                }
            }
            // The lost nodes may have come back meanwhile, or another recovery may have been quicker.
            Recovery::Found { generation, .. }
                if self.metadata.is_current() || generation <= self.metadata.generation() => {}
            Recovery::Found { generation, survivors } => {
                tracing::warn!("going on without the majority, at an operator's request");
                self.metadata.refound(generation, Some(&survivors), &self.context);
            }
        }
    }

    fn call_on_the_best(&mut self) {
        let poll = std::mem::take(&mut self.poll);
        let answers = poll.iter().filter_map(|(&node, answer)| Some((node, answer.as_ref()?)));
        let generation = 1 + answers.clone().map(|(_, (generation, _))| *generation).max().unwrap_or(0);
        let rank =
            |(generation, standing): &(u32, Option<Standing>)| standing.as_ref().map(|it| (*generation, it.rank()));
        if let Some((best, _)) = answers.max_by_key(|&(node, answer)| (rank(answer), node == self.context.origin.node))
        {
            self.tell_node(
                best,
                Envelope::Recovery(Recovery::Found { generation, survivors: poll.into_keys().collect() }),
            );
        }
    }

    /// Of two voters each has all that was committed, so this node needs no operator to go on without the other.
    pub(super) fn outlive(&mut self, node: NodeId) {
        let (me, members) = (self.context.origin.node, self.metadata.topology().members().count());
        let voters = self.metadata.standing().map_or(Vec::new(), |it| it.voters.iter().map(|it| it.node()).collect());
        if members == 2 && (voters == [me, node] || voters == [node, me]) && !self.context.host.reaches(node) {
            self.metadata.refound(self.metadata.generation() + 1, None, &self.context);
        }
    }
}
