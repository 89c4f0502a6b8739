//! The table of the replicas and handles on this node, and which of them are due to run.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use foldhash::fast::FixedState;
use leveret_cluster::raft::Millis;

use super::Context;
use super::api::QueueError;
use crate::ids::{NodeId, QueueId};
use crate::meta::{QueueDef, Topology};
use crate::queue::{Handle, Replica};

struct Slot {
    def: Arc<QueueDef>,
    replica: Option<Box<Replica>>,
    handle: Option<Box<Handle>>,
    is_replica_due: bool,
    is_handle_due: bool,
    timer: Option<Millis>,
    counted: Resident,
}

/// Message bytes in memory.
#[derive(Clone, Copy, Default)]
pub struct Resident {
    pub all: usize,
    /// What new bases would take for the queues that write to the journal.
    pub journaled: usize,
}

#[derive(Default)]
pub struct Queues {
    /// The hasher is fixed so that a simulation replays. The keys are our own counter.
    slots: HashMap<QueueId, Slot, FixedState>,
    due_replicas: VecDeque<QueueId>,
    due_handles: VecDeque<QueueId>,
    timers: BTreeSet<(Millis, QueueId)>,
    resident: Resident,
    /// The replicas that have messages in memory.
    holders: BTreeSet<QueueId>,
    /// The replicas that wait for the node to have room.
    held_up: BTreeSet<QueueId>,
}

fn mark_due(is_due: &mut bool, list: &mut VecDeque<QueueId>, queue: QueueId) {
    if !std::mem::replace(is_due, true) {
        list.push_back(queue);
    }
}

impl Slot {
    fn new(def: Arc<QueueDef>) -> Self {
        let counted = Resident::default();
        Self { def, replica: None, handle: None, is_replica_due: false, is_handle_due: false, timer: None, counted }
    }

    /// Only ever brings the timer forward. Running early costs less than moving it each time.
    fn schedule(&mut self, due: Option<Millis>, timers: &mut BTreeSet<(Millis, QueueId)>) {
        if let Some(due) = due.filter(|&due| self.timer.is_none_or(|timer| due < timer)) {
            if let Some(timer) = self.timer.replace(due) {
                timers.remove(&(timer, self.def.id));
            }
            timers.insert((due, self.def.id));
        }
    }
}

impl Queues {
    /// Whoever takes a replica or a handle gives it something to do, so it will run in this turn.
    pub fn replica(&mut self, queue: QueueId) -> Option<&mut Replica> {
        let slot = self.slots.get_mut(&queue)?;
        mark_due(&mut slot.is_replica_due, &mut self.due_replicas, queue);
        slot.replica.as_deref_mut()
    }

    pub fn handle(&mut self, queue: QueueId) -> Option<&mut Handle> {
        let slot = self.slots.get_mut(&queue)?;
        mark_due(&mut slot.is_handle_due, &mut self.due_handles, queue);
        slot.handle.as_deref_mut()
    }

    /// `None` if there is no such queue.
    pub fn handle_or_new(&mut self, queue: QueueId, topology: &Topology) -> Option<&mut Handle> {
        let slot = match self.slots.entry(queue) {
            Entry::Occupied(slot) => slot.into_mut(),
            Entry::Vacant(place) => place.insert(Slot::new(topology.queue_by_id(queue)?.clone())),
        };
        mark_due(&mut slot.is_handle_due, &mut self.due_handles, queue);
        Some(slot.handle.get_or_insert_with(|| Box::new(Handle::new(queue))))
    }

    pub fn add_replica(&mut self, replica: Replica) {
        let def = replica.def.clone();
        let queue = def.id;
        self.slots.entry(queue).or_insert_with(|| Slot::new(def)).replica = Some(Box::new(replica));
        self.replica(queue);
    }

    pub fn redefine(&mut self, def: &Arc<QueueDef>, now: Millis) {
        if let Some(slot) = self.slots.get_mut(&def.id) {
            slot.def = def.clone();
            self.handle(def.id);
        }
        if let Some(replica) = self.replica(def.id) {
            replica.redefine(def.clone(), now);
        }
    }

    pub fn remove_replica(&mut self, queue: QueueId, context: &mut Context) {
        let Some(slot) = self.slots.get_mut(&queue) else { return };
        if let Some(replica) = slot.replica.take() {
            replica.destroy(context);
            self.resident.replace(std::mem::take(&mut slot.counted), Resident::default());
            self.holders.remove(&queue);
        }
    }

    pub fn remove(&mut self, queue: QueueId, topology: &Topology, context: &mut Context) {
        self.remove_replica(queue, context);
        let Some(slot) = self.slots.remove(&queue) else { return };
        if let Some(timer) = slot.timer {
            self.timers.remove(&(timer, queue));
        }
        if let Some(mut handle) = slot.handle {
            if topology.is_bereaved(&slot.def) {
                handle.refuse_publishes(context);
            }
            handle.fail(QueueError::Gone, context);
        }
    }

    pub fn ids(&self) -> Vec<QueueId> {
        self.slots.keys().copied().collect()
    }

    pub fn look_at(&self, queue: QueueId) -> Option<&Replica> {
        self.slots.get(&queue)?.replica.as_deref()
    }

    pub fn replicas(&self) -> impl Iterator<Item = &Replica> {
        self.slots.values().filter_map(|slot| slot.replica.as_deref())
    }

    pub fn holders(&self) -> impl Iterator<Item = &Replica> {
        self.holders.iter().filter_map(|&queue| self.look_at(queue))
    }

    /// About how many queues are active.
    pub fn awake_count(&self) -> usize {
        self.timers.len()
    }

    pub fn resident(&self) -> Resident {
        self.resident
    }

    pub fn deadline(&self) -> Option<Millis> {
        self.timers.first().map(|&(due, _)| due)
    }

    pub fn has_work(&self) -> bool {
        !(self.due_replicas.is_empty() && self.due_handles.is_empty())
    }

    pub fn fire_timers(&mut self, now: Millis) {
        while let Some(&(_, queue)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            if let Some(slot) = self.slots.get_mut(&queue) {
                slot.timer = None;
            }
            self.replica(queue);
            self.handle(queue);
        }
    }

    pub fn wake_all(&mut self) {
        for queue in self.ids() {
            self.replica(queue);
        }
    }

    pub fn on_room(&mut self) {
        for queue in std::mem::take(&mut self.held_up) {
            self.replica(queue);
        }
    }

    pub fn on_liveness(&mut self, node: NodeId, context: &mut Context) {
        for queue in self.ids() {
            if let Some(replica) = self.replica(queue) {
                replica.on_liveness(node, context);
            }
            if let Some(handle) = self.handle(queue) {
                handle.on_liveness(node, context);
            }
        }
    }

    pub fn run_handles(&mut self, context: &mut Context) {
        for queue in self.due_handles.drain(..) {
            let Some(slot) = self.slots.get_mut(&queue) else { continue };
            slot.is_handle_due = false;
            let due = slot.handle.as_mut().and_then(|handle| handle.run(&slot.def.placement, context));
            slot.schedule(due, &mut self.timers);
        }
    }

    /// Returns how many it has run, which is `most` at most.
    pub fn run_replicas(&mut self, most: usize, context: &mut Context) -> usize {
        let count = most.min(self.due_replicas.len());
        for queue in self.due_replicas.drain(..count) {
            let Some(slot) = self.slots.get_mut(&queue) else { continue };
            slot.is_replica_due = false;
            let Some(replica) = &mut slot.replica else { continue };
            let due = replica.run(context);
            if !context.has_room() && replica.is_held_up() {
                self.held_up.insert(queue);
            }
            let all = replica.resident_bytes();
            let is_journaled = context.host.ledger.has_base(queue.log());
            let now = Resident { all, journaled: if is_journaled { replica.base_bytes() } else { 0 } };
            match (slot.counted.all > 0, all > 0) {
                (false, true) => drop(self.holders.insert(queue)),
                (true, false) => drop(self.holders.remove(&queue)),
                _ => {}
            }
            self.resident.replace(std::mem::replace(&mut slot.counted, now), now);
            slot.schedule(due, &mut self.timers);
        }
        count
    }
}

impl Resident {
    fn replace(&mut self, old: Self, new: Self) {
        self.all = self.all - old.all + new.all;
        self.journaled = self.journaled - old.journaled + new.journaled;
    }
}
