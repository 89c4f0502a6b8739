//! This node's copy of one queue: its contents, its log, and the leader's role when it has it.

mod inheritance;
mod role;
mod room;
mod streaming;

use std::sync::Arc;

use leveret_cluster::raft::{self, Group, Millis};
use leveret_storage::journal::StoredLog;
use leveret_storage::{Malformed, Packed};

pub use self::inheritance::Holding;
use self::inheritance::begin_era;
use self::streaming::Streaming;
use super::catch_up::CatchUp;
use super::contents::{Base, Contents};
use super::leader::{Arrived, Leader, Queue};
use super::local::LocalLog;
use super::log::Log;
use super::note::{LOCAL_TERM, Note};
use super::repair::Repair;
use super::rules::Rules;
use super::store::Done;
use crate::engine::Context;
use crate::engine::api::QueueStatus;
use crate::ids::{NodeId, ReplicaId};
use crate::meta::{QueueDef, Replicas};
use crate::time::earliest;

const PRUNE_EVERY: Millis = 2000;

pub struct Replica {
    pub def: Arc<QueueDef>,
    contents: Contents,
    log: Log,
    /// With the Raft term in which the role was taken.
    leader: Option<(u64, Box<Leader>)>,
    catch_up: CatchUp,
    repair: Repair,
    /// The retirements that have been asked for, with the placement's version.
    retired: Vec<(ReplicaId, u32)>,
    is_stopping: bool,
    /// Whether it has had another leader since this node started, so that taking the lead is a failover.
    has_followed: bool,
    /// When the queue last got shorter, and how many messages had been removed by then.
    drained: (Millis, u64),
    /// When to forget the deadlines of messages that are gone.
    prune_at: Option<Millis>,
    stream: Option<Box<Streaming>>,
}

impl Replica {
    pub fn local(def: Arc<QueueDef>, context: &Context) -> Self {
        Self::open_local(def, Contents::default(), Vec::new(), context).expect("there are no entries to decode")
    }

    pub fn replicated(def: Arc<QueueDef>, me: ReplicaId, replicas: &Replicas, context: &Context) -> Self {
        let mut contents = Contents::default();
        let group = match replicas.founders.contains(&me) {
            true if replicas.is_refounded() => begin_era(&def, me, &mut contents, context),
            true => {
                let mut group = Group::found(def.id.log(), me, &replicas.founders, &context.host);
                // In a later boot it may have led before, on a disk that has been rolled back since.
                if def.placement.home == context.origin {
                    group.take_first_term(&context.host);
                }
                group
            }
            false => Group::join(def.id.log(), me, &context.host),
        };
        Self::new(def, contents, Log::Raft(Box::new(group)))
    }

    pub fn recover(def: Arc<QueueDef>, stored: StoredLog, context: &Context) -> Result<Self, Malformed> {
        match Base::unpack(stored.base)?.split() {
            (None, contents) => Self::open_local(def, contents, stored.entries, context),
            (Some(saved), contents) => {
                let group = Group::recover(def.id.log(), saved, stored.entries, &context.host)?;
                Ok(Self::new(def, contents, Log::Raft(Box::new(group))))
            }
        }
    }

    fn open_local(
        def: Arc<QueueDef>,
        mut contents: Contents,
        entries: Vec<leveret_storage::Parcel>,
        context: &Context,
    ) -> Result<Self, Malformed> {
        let is_durable = def.durable && def.owner.is_none();
        let log =
            LocalLog::open(def.id.log(), is_durable, (context.origin.boot, def.placement.era), &mut contents, entries)?;
        let leader = Some((
            LOCAL_TERM,
            Box::new(Leader::new(def.id, LOCAL_TERM, Rules::of(&def), &mut contents, context.host.now)),
        ));
        Ok(Self { leader, ..Self::new(def, contents, Log::Local(log)) })
    }

    fn new(def: Arc<QueueDef>, contents: Contents, log: Log) -> Self {
        let (catch_up, retired, drained) = (CatchUp::default(), Vec::new(), (0, contents.machine.removals()));
        Self {
            stream: def.stream_rules().map(Streaming::new),
            def,
            contents,
            log,
            leader: None,
            catch_up,
            repair: Repair::default(),
            retired,
            is_stopping: false,
            has_followed: false,
            drained,
            prune_at: None,
        }
    }

    /// `None` for a local queue.
    pub fn id(&self) -> Option<ReplicaId> {
        match &self.log {
            Log::Local(_) => None,
            Log::Raft(group) => Some(group.replica()),
        }
    }

    pub fn redefine(&mut self, def: Arc<QueueDef>, now: Millis) {
        if let Some((_, leader)) = &mut self.leader {
            leader.set_rules(Rules::of(&def), now);
        }
        if let Some((stream, rules)) = self.stream.as_mut().zip(def.stream_rules()) {
            stream.rules = rules;
            stream.upkeep.on_rules();
        }
        self.def = def;
    }

    pub fn leads(&self) -> bool {
        self.leader.is_some()
    }

    pub fn leads_in(&self, term: u64) -> bool {
        self.leader.as_ref().is_some_and(|(_, leader)| leader.term() == term)
    }

    /// `None` unless it leads.
    pub fn status(&self, context: &Context) -> Option<QueueStatus> {
        let status = self.leader.as_ref()?.1.status(&self.log, &self.contents, context);
        let Contents { machine, stores, .. } = &self.contents;
        let is_behind = |node: &NodeId| status.lag.iter().any(|(other, lag)| other == node && *lag > 0);
        let to_copy = self.catch_up.to_copy(machine).filter(|(node, _)| is_behind(node)).collect();
        Some(QueueStatus { message_bytes: stores.body_bytes(machine), to_copy, ..status })
    }

    pub fn on_arrived(&mut self, arrived: Arrived) {
        if let Some((_, leader)) = &mut self.leader {
            leader.on_arrived(arrived);
        }
    }

    pub fn destroy(mut self, context: &mut Context) {
        context.host.ledger.forget(self.def.id.log());
        context.delete_when_synced(self.files().collect());
        context.cleaner.take_if(|holder| *holder == self.def.id);
        self.stream.iter_mut().for_each(|stream| stream.reads.turn_away(self.def.id, context));
        self.resign(context);
    }

    pub fn step(&mut self, message: raft::Message, context: &Context) {
        if let Some(group) = self.log.group() {
            group.step(message, &context.host);
        }
    }

    pub fn on_note(&mut self, from: NodeId, note: Note, context: &mut Context) {
        let (leader, contents) = (self.leader.as_mut().map(|(_, leader)| leader), &mut self.contents);
        match (note, leader, &mut self.log) {
            (Note::Ask { session, ask }, Some(leader), log) => {
                leader.on_ask(from, session, ask, &mut Queue { log, contents, context })
            }
            (Note::WhoLeads, Some(leader), _) => leader.greet(from, context),
            (Note::Attach(attach), Some(leader), log) => {
                leader.on_attach(from, *attach, &mut Queue { log, contents, context })
            }
            (Note::NoHandle, Some(leader), _) => leader.on_no_handle(from),
            (Note::FallenBehind, None, Log::Raft(_)) => self.catch_up.on_fallen_behind(from, context.host.now),
            (Note::Fetch { replica, from }, _, Log::Raft(_)) => self.catch_up.on_fetch(replica, from),
            (Note::Chunk(chunk), None, Log::Raft(group)) => {
                self.catch_up.on_chunk(from, *chunk, group, contents, context);
            }
            (Note::Want(ids), _, Log::Raft(_)) => self.repair.on_want(from, ids),
            (Note::Spare(runs), _, Log::Raft(_)) => self.repair.on_spare(runs),
            (note, ..) => self.on_stream_note(from, note),
        }
    }

    pub fn on_liveness(&mut self, node: NodeId, context: &mut Context) {
        if let Some(group) = self.log.group() {
            group.on_liveness(node, &context.host);
        }
        if let Some(stream) = &mut self.stream {
            stream.reads.drop_node(node);
            stream.upkeep.on_liveness();
        }
        match &mut self.leader {
            Some((_, leader)) if context.host.reaches(node) => leader.on_up(node, context),
            Some((_, leader)) => leader.drop_node(node),
            None => {}
        }
    }

    pub fn on_done(&mut self, done: Done, context: &mut Context) {
        self.contents.stores.on_done(done, &self.contents.machine, context);
    }

    /// Does all that can be done now. Returns when to run again, unless something happens before.
    pub fn run(&mut self, context: &mut Context) -> Option<Millis> {
        let queue = self.def.id;

        let tidy_at = self.contents.stores.tidy(queue, &self.contents.machine, context);
        self.advance_group(context);
        self.prepare_stream();
        // A backlog that is building up takes messages no faster than they go to segments.
        let is_full = !self.is_consumed(context.host.now) && self.resident_bytes() > 2 * context.budget.segment;
        let lead_at = match &mut self.leader {
            Some((_, leader)) => {
                leader.run(is_full, &mut Queue { log: &mut self.log, contents: &mut self.contents, context })
            }
            None => None,
        };
        self.contents.news.clear();
        self.contents.news.shrink_to(16);
        let stream_at = self.run_stream(context);
        let base_bytes = self.base_bytes();
        let ledger = &context.host.ledger;
        let has_base = ledger.has_base(queue.log());
        let wants_base =
            ledger.wants_base(queue.log(), base_bytes as u64) || self.contents.stores.wants_base(base_bytes);
        if has_base && wants_base && context.can_spare_base() {
            self.rebase(context);
        }
        let repair_at = self.log.group().and_then(|group| {
            let serve_at = self.catch_up.run(queue, group, &mut self.contents, context);
            self.repair.run(queue, group, &mut self.contents, context).into_iter().chain(serve_at).min()
        });
        self.steer(context);
        context.delete_when_synced(self.contents.stores.take_released(!has_base));

        let removed = self.contents.machine.removals();
        let machine = &self.contents.machine;
        let has_drained = removed != self.drained.1;
        if has_drained {
            self.drained = (context.host.now, removed);
        }
        let has_fired = || machine.dues.next_after(0).is_some_and(|due| due + PRUNE_EVERY <= context.host.now);
        if machine.has_deadlines() && (has_drained || has_fired()) {
            self.prune_at.get_or_insert(context.host.now + PRUNE_EVERY);
        }
        if self.prune_at.take_if(|due| *due <= context.host.now).is_some() {
            self.contents.machine.prune_deadlines(context.host.now.saturating_sub(PRUNE_EVERY));
        }
        let retry_at = (is_full && self.is_consumed(context.host.now)).then_some(context.host.now + 1);
        let raft_at = self.log.group().and_then(|group| group.deadline());
        let tidy_at = tidy_at.or_else(|| self.contents.stores.tidy(queue, &self.contents.machine, context));
        earliest([tidy_at, lead_at, retry_at, raft_at, repair_at, stream_at, self.prune_at])
    }

    /// Whether something waits for the node to have room again.
    pub fn is_held_up(&self) -> bool {
        self.catch_up.is_held_up() || self.leader.as_ref().is_some_and(|(_, leader)| leader.is_held_up())
    }

    pub fn message_count(&self) -> u64 {
        self.contents.machine.live.count()
    }
}
