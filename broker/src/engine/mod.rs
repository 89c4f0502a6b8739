//! The node's queues, handles and metadata as one synchronous machine without I/O.
//!
//! Its driver sets the time, feeds it whatever has piled up as [`Input`], calls [`Engine::turn`] and carries out the
//! [`Output`]. It works on batches and ranges, and looks into single messages only for a feature that needs it. The real
//! driver is `runtime`; the simulation is another.

mod absence;
pub mod api;
mod balance;
mod budget;
mod context;
mod courier;
mod envelope;
mod fitness;
mod liveness;
mod metadata;
mod post;
mod queues;
mod reconcile;
mod recovery;
mod room;
mod scrub;
mod sorting;
mod start;
mod stop;
mod succession;
mod throttle;

use std::collections::VecDeque;

use leveret_cluster::raft::Millis;
use leveret_storage::journal::{LogId, Status};
use leveret_storage::{Packed, Parcel};

use self::api::{Query, QueueError, QueueStatus, Request};
use self::balance::Balance;
pub use self::budget::Budget;
pub(crate) use self::context::Context;
pub use self::context::{NoMajority, Output, Reply, Token};
use self::courier::Courier;
pub use self::envelope::Envelope;
use self::fitness::Fitness;
pub use self::liveness::Conditions;
use self::metadata::{Metadata, Waiter};
pub(crate) use self::metadata::{first_base, salvage_topology};
use self::queues::Queues;
use self::recovery::Poll;
use self::room::Room;
use self::scrub::Scrub;
use self::start::Unclaimed;
pub use self::start::{Beginning, Start};
use self::stop::Stopping;
use self::succession::Survey;
use crate::backup::Backup;
use crate::ids::{ClientId, NodeId, QueueId};
use crate::meta::{Change, Topology};
use crate::queue::Handle;
pub use crate::queue::{Done, Job};

/// Queues use their ids, which start at 1.
pub(crate) const METADATA_LOG: LogId = LogId(0);

pub enum Input {
    Request(ClientId, Request),
    Query(Token, Query),
    /// A patient change is kept until it is applied; any other is given up when there is no majority.
    Change {
        token: Token,
        change: Change,
        is_patient: bool,
    },
    Up(NodeId),
    Down(NodeId),
    Parcel(NodeId, Parcel),
    Synced(Status),
    Done(Done),
    MemoryAlarm(bool),
    /// While it is on, this node leads only what no other can.
    Drain(bool),
    Rebalance,
    /// An operator says that all members but these are gone for good, and with them the majority.
    Recover(Vec<NodeId>),
    /// That member says that it has lost its data.
    Outlive(NodeId),
    /// The node is about to close its connections.
    PrepareStop,
    Stop,
}

/// Where the next input will probably come from.
#[derive(Clone, Copy)]
pub enum Awaited {
    Client,
    SmallSync,
    /// Other nodes, or work that keeps another core busy for a while.
    Other,
}

pub struct Engine {
    context: Context,
    metadata: Metadata,
    queues: Queues,
    room: Room,
    courier: Courier,
    fitness: Fitness,
    balance: Balance,
    scrub: Scrub,
    survey: Survey,
    poll: Poll,
    unclaimed: Option<Unclaimed>,
    /// About queues whose declaration has reached the sender before us.
    early: VecDeque<(NodeId, Envelope)>,
    stopping: Option<Stopping>,
}

impl Engine {
    pub fn set_time(&mut self, now: Millis) {
        if self.context.set_time(now) {
            self.metadata.doubt(now);
        }
    }

    /// Tells how much waits to be sent to a peer.
    pub fn set_link_backlog(&mut self, node: NodeId, bytes: usize) {
        self.context.throttle.set_link_backlog(node, bytes);
        let congested = &mut self.context.host.congested;
        if bytes > self.context.budget.busy {
            congested.insert(node)
        } else {
            congested.remove(&node)
        };
    }

    pub fn topology(&self) -> &Topology {
        self.metadata.topology()
    }

    /// Those of the queues that this node leads. It wakes none of them.
    pub fn census(&self, queues: &[QueueId]) -> impl Iterator<Item = (QueueId, QueueStatus)> {
        queues.iter().filter_map(|&id| Some((id, self.queues.look_at(id)?.status(&self.context)?)))
    }

    /// The durable queues of which this node has a copy, as they are now.
    pub fn backup(&self) -> Backup {
        let durable = self.topology().queues().filter(|queue| queue.durable);
        let copies = durable.filter_map(|queue| Some((queue.id, self.queues.look_at(queue.id)?.copy()?)));
        Backup::new(self.topology().clone(), copies)
    }

    pub fn elections_won(&self) -> u64 {
        self.context.host.elections_won
    }

    pub fn awaited(&self) -> Awaited {
        let host = &self.context.host;
        match host.ledger.is_writing() {
            _ if !host.peers.is_empty() || self.context.writes > 0 => Awaited::Other,
            false => Awaited::Client,
            true if host.ledger.unsynced_bytes() < 16 << 10 => Awaited::SmallSync,
            true => Awaited::Other,
        }
    }

    pub fn output(&mut self) -> &mut Output {
        &mut self.context.out
    }

    /// When the next turn is due if no input comes.
    pub fn deadline(&self) -> Millis {
        if self.has_work() {
            return self.context.host.now;
        }
        let stop = self.stopping.as_ref().map(Stopping::deadline);
        let others =
            [self.metadata.deadline(), self.queues.deadline(), self.context.deadline(), self.courier.deadline(), stop];
        others.into_iter().flatten().fold(self.room.deadline(), Millis::min)
    }

    pub fn input(&mut self, input: Input) {
        match input {
            Input::Request(client, request) => {
                self.with_handle(request.queue(), |handle, context| handle.on_request(client, request, context));
            }
            Input::Query(token, query) => {
                self.with_handle(query.queue, |handle, context| handle.on_query(token, query, context));
            }
            Input::Change { token, change, is_patient } => {
                self.metadata.submit(change, Waiter::Change(token), is_patient, self.context.host.now);
            }
            Input::Up(node) if self.metadata.is_rid_of(node, &self.context) => self.dismiss(node),
            Input::Up(node) => self.on_liveness(node, true),
            Input::Down(node) => self.on_liveness(node, false),
            Input::Parcel(from, _)
                if self.has_left() || self.context.host.has_forgotten || !self.context.host.reaches(from) => {}
            Input::Parcel(from, parcel) => match Envelope::unpack(parcel) {
                Ok(envelope) => self.on_envelope(from, envelope),
                Err(error) => tracing::error!(node = from.0, %error, "cannot read a message from another node"),
            },
            Input::Synced(status) => self.context.host.ledger.on_synced(status, |log| match log {
                METADATA_LOG => self.metadata.wake(),
                LogId(queue) => drop(self.queues.replica(QueueId(queue))),
            }),
            Input::Done(done) => self.on_done(done),
            Input::MemoryAlarm(is_on) => self.context.report(|report| report.has_memory_alarm = is_on),
            Input::Drain(is_on) => self.context.report(|report| report.is_drained = is_on),
            Input::Rebalance => self.begin_rebalance(),
            Input::Recover(survivors) => self.begin_recovery(survivors),
            Input::Outlive(node) => self.outlive(node),
            Input::PrepareStop => self.context.is_closing = true,
            Input::Stop => self.begin_stop(),
        }
    }

    pub fn turn(&mut self) {
        // The links and connections may share this thread, and must not starve when all queues wake at once.
        const MOST_RUNS: usize = 1000;
        self.run(MOST_RUNS);
    }

    fn run(&mut self, mut most_runs: usize) {
        while let Some(node) = self.context.liveness.take_overdue(self.context.host.now) {
            self.on_liveness(node, false);
        }
        self.judge_fitness();
        self.queues.fire_timers(self.context.host.now);
        loop {
            self.judge_room();
            self.run_metadata();
            self.run_courier();
            self.queues.run_handles(&mut self.context);
            self.loop_back();
            most_runs -= self.queues.run_replicas(most_runs, &mut self.context);
            self.loop_back();
            if most_runs > 0 && self.queues.has_work() {
                continue;
            }
            self.judge_room();
            self.keep_house();
            self.judge_room();
            if most_runs == 0 || !self.has_work() {
                break;
            }
        }
        self.continue_stop();
        self.context.finish_turn(&self.metadata);
    }

    /// Once a second.
    fn do_chores(&mut self) {
        self.release_lost_nodes();
        self.note_absent_nodes();
        self.seek_heirs();
        self.keep_balance();
        self.scrub();
    }

    fn has_work(&self) -> bool {
        self.queues.has_work() || self.metadata.is_due(self.context.host.now) || self.context.has_work()
    }

    fn with_handle(&mut self, queue: QueueId, act: impl FnOnce(&mut Handle, &mut Context)) {
        if let Some(handle) = self.queues.handle_or_new(queue, self.metadata.topology()) {
            return act(handle, &mut self.context);
        }
        let mut gone = Handle::new(queue);
        act(&mut gone, &mut self.context);
        gone.fail(QueueError::Gone, &mut self.context);
    }

    fn on_liveness(&mut self, node: NodeId, is_up: bool) {
        self.context.set_link(node, is_up);
        self.early.retain(|(from, _)| *from != node);
        self.metadata.on_liveness(node, &self.context);
        self.queues.on_liveness(node, &mut self.context);
    }
}
