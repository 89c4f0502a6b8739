//! The metadata's Raft group, and this node's changes on their way through it.

mod offline;
mod requests;
mod state;

use bytes::Bytes;
use leveret_cluster::raft::{self, Group, Millis, Standing};
use leveret_storage::journal::StoredLog;
use leveret_storage::{Malformed, Packed};

pub use self::offline::{first_base, salvage_topology};
use self::requests::Requests;
pub use self::requests::Waiter;
use self::state::{Base, News, State};
use super::envelope::Envelope;
use super::{Context, METADATA_LOG};
use crate::ids::{NodeId, ReplicaId};
use crate::meta::{Change, Topology, Touched};

pub struct Metadata {
    group: Group,
    state: State,
    requests: Requests,
    /// To be proposed in the next run, if this node leads.
    proposals: Vec<Bytes>,
    is_woken: bool,
    is_stopping: bool,
    had_leader: bool,
}

/// A node is a member once, under an id of its own, so its replica's serial only tells the group's generation.
fn first_replica(node: NodeId) -> ReplicaId {
    ReplicaId::new(node, 0)
}

impl Metadata {
    /// Founds a cluster with `first_changes`, or else waits to be sent the metadata.
    pub fn begin(first_changes: Option<Vec<Change>>, context: &Context) -> Self {
        let (me, mut topology) = (first_replica(context.origin.node), Topology::default());
        let group = match first_changes {
            Some(changes) => {
                for change in changes {
                    topology.apply(change, &mut Touched::default()).expect("nothing contradicts the first changes");
                }
                Group::found(METADATA_LOG, me, &[me], &context.host)
            }
            None => Group::join(METADATA_LOG, me, &context.host),
        };
        Self::new(group, State::new(context.origin, topology))
    }

    /// Applies all that the journal shows to be committed.
    pub fn recover(stored: StoredLog, context: &mut Context) -> Result<Self, Malformed> {
        let base = Base::unpack(stored.base)?;
        let mut state = State::new(context.origin, Topology::default());
        state.load(&base.state)?;
        let mut metadata = Self::new(Group::recover(METADATA_LOG, base.group, stored.entries, &context.host)?, state);
        metadata.group.advance(&mut metadata.state, &mut context.host);
        Ok(metadata)
    }

    fn new(group: Group, state: State) -> Self {
        let (requests, proposals) = (Requests::default(), Vec::new());
        Self {
            group: group.prompt(),
            state,
            requests,
            proposals,
            is_woken: true,
            is_stopping: false,
            had_leader: false,
        }
    }

    pub fn topology(&self) -> &Topology {
        &self.state.topology
    }

    pub fn stored_bytes(&self) -> usize {
        self.state.stored_bytes
    }

    /// Whether the topology here has every change that has been answered anywhere.
    pub fn is_current(&self) -> bool {
        self.requests.is_current()
    }

    /// The cluster may have gone on without this node.
    pub fn doubt(&mut self, now: Millis) {
        self.requests.doubt(now);
        self.wake();
    }

    fn watch_leader(&mut self, now: Millis) {
        let has_leader = self.group.leader().is_some();
        if std::mem::replace(&mut self.had_leader, has_leader) && !has_leader {
            self.doubt(now);
        }
    }

    pub fn leads(&self) -> bool {
        self.group.leads()
    }

    /// The node has been removed, and its vote is no longer counted on.
    pub fn is_rid_of(&self, node: NodeId, context: &Context) -> bool {
        self.topology().was_removed(node) && self.group.is_known_to_lack(self.replica_on(node), &context.host)
    }

    /// How often the group has been founded anew.
    pub fn generation(&self) -> u32 {
        self.group.replica().serial()
    }

    fn replica_on(&self, node: NodeId) -> ReplicaId {
        ReplicaId::new(node, self.generation())
    }

    pub fn standing(&self) -> Option<Standing> {
        self.group.standing()
    }

    /// Makes this node the only voter, with all that its log has. If `survivors` are named, the other members go.
    pub fn refound(&mut self, generation: u32, survivors: Option<&[NodeId]>, context: &Context) {
        let mut state = State::new(context.origin, self.state.topology.clone());
        state.stamps = self.state.stamps.clone();
        self.group.wind_up(&mut state);
        if survivors.is_none_or(|survivors| state.topology.go_on_with(survivors)) {
            let (me, at) =
                (ReplicaId::new(context.origin.node, generation), (self.group.last_index() + 1, self.group.term() + 1));
            (self.state, self.group) = (state, Group::refound(METADATA_LOG, me, at, &context.host).prompt());
            self.doubt(context.host.now);
        }
    }

    pub fn wake(&mut self) {
        self.is_woken = true;
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.group.deadline().into_iter().chain(self.requests.deadline()).min()
    }

    pub fn is_due(&self, now: Millis) -> bool {
        self.is_woken || self.deadline().is_some_and(|due| due <= now)
    }

    pub fn submit(&mut self, change: Change, waiter: Waiter, is_patient: bool, now: Millis) {
        self.requests.add(Some(change), waiter, is_patient, now);
        self.wake();
    }

    pub fn on_proposal(&mut self, entry: Bytes) {
        self.proposals.push(entry);
        self.wake();
    }

    pub fn step(&mut self, message: raft::Message, context: &Context) {
        if message.addressee().serial() > self.generation() {
            self.group = Group::join(METADATA_LOG, message.addressee(), &context.host).prompt();
            self.doubt(context.host.now);
        }
        self.group.step(message, &context.host);
        self.wake();
    }

    pub fn on_liveness(&mut self, node: NodeId, context: &Context) {
        self.group.on_liveness(node, &context.host);
        // The link may be back, and the leader with it, before the next run.
        self.watch_leader(context.host.now);
        self.wake();
    }

    pub fn rebase(&mut self, context: &mut Context) {
        self.group.rebase(&mut self.state, &mut context.host);
    }

    pub fn stop(&mut self) {
        self.is_stopping = true;
        self.wake();
    }

    pub fn is_handing_over(&self) -> bool {
        self.group.leads() && !self.group.takes_proposals()
    }

    pub fn run(&mut self, context: &mut Context) -> News {
        self.is_woken = false;
        self.group.advance(&mut self.state, &mut context.host);
        self.watch_leader(context.host.now);
        if let Some(leader) = self.group.leader() {
            for entry in self.requests.take_unsent(self.group.term(), context) {
                match leader == context.origin.node {
                    true => self.proposals.push(entry),
                    false => context.send(leader, Envelope::Propose(entry)),
                }
            }
        }
        self.propose();
        self.group.advance(&mut self.state, &mut context.host);
        if self.group.leads() {
            self.lead(context);
        }
        if context.host.ledger.wants_base(METADATA_LOG, self.state.stored_bytes as u64) && context.can_spare_base() {
            self.rebase(context);
        }

        let (mut news, applied) = (std::mem::take(&mut self.state.news), self.group.applied());
        context.report(|report| report.metadata_applied = applied);
        context.host.has_forgotten |= self.state.topology.is_rolled_back(context.origin, &context.runs);

        let outcomes = std::mem::take(&mut news.outcomes);
        self.is_woken |= self.requests.settle(outcomes, applied, &self.state.stamps, context);
        context.out.is_ready = !context.host.has_forgotten && self.requests.is_announced() && self.group.is_voter();
        news
    }

    /// What a node that does not lead drops here, its sender repeats.
    fn propose(&mut self) {
        let (mut commands, mut is_transient) = (Vec::new(), true);
        for head in self.proposals.drain(..) {
            if let Ok((_, change)) = state::read_entry(&head) {
                is_transient &= change.is_none_or(|change| self.state.topology.is_transient(&change));
                commands.push(raft::Command { head, body: Bytes::new() });
            }
        }
        // The judgement holds only for the state that the changes will meet.
        if is_transient && self.group.applied() == self.group.last_index() {
            self.group.propose_volatile(commands);
        } else {
            self.group.propose(commands);
        }
    }

    fn lead(&mut self, context: &mut Context) {
        if self.is_stopping {
            self.group.hand_over(|_| true, &context.host);
        } else {
            let wanted: Vec<ReplicaId> =
                self.state.topology.members().map(|member| self.replica_on(member.id)).collect();
            self.group.steer(&wanted, &context.better_leaders, &context.host);
        }
        self.group.advance(&mut self.state, &mut context.host);
        for follower in self.group.take_lagging() {
            if let Some(snapshot) = self.group.snapshot_for(follower, self.state.encode()) {
                context.send(follower.node(), Envelope::Raft(METADATA_LOG, snapshot));
            }
        }
    }
}
