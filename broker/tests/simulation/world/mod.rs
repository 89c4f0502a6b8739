//! Real engines and journals on a simulated clock, network and disk. All chance comes from one seed.

mod faults;
mod links;
mod rebuilding;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use leveret_broker::engine::api::{Event, Request};
use leveret_broker::engine::{Beginning, Budget, Conditions, Engine, Input, Job, Reply, Start, Token};
use leveret_broker::ids::{ClientId, NodeId, Origin};
use leveret_broker::meta::{Change, first_changes};
use leveret_storage::journal::{Geometry, Record, Writer};
use leveret_storage::{Disk, Error, Parcel, SimulatedDisk, segment};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use self::rebuilding::Application;

pub type Micros = u64;
pub const MILLI: Micros = 1000;
pub const SECOND: Micros = 1000 * MILLI;
pub const NODES: [NodeId; 3] = [NodeId(1), NodeId(2), NodeId(3)];
pub const DISK: u64 = 1 << 30;

/// So small that a few thousand messages turn the journal, spill, and outrun the Raft log.
pub const BUDGET: Budget = Budget {
    journal: Geometry { file: 64 << 10, least_files: 6, most_files: 12 },
    calm: 16 << 10,
    busy: 256 << 10,
    segment: 32 << 10,
    chunk: 4 << 10,
    retention: 32 << 10,
    copy_rate: 200_000,
    scrub_every: 1000,
    replace_after: 1000,
    spare_disk: 0,
};

enum Happening {
    Timer,
    /// The journal's thread finishes with the records that it took.
    Sync,
    Read(Job),
    Write,
    Request(ClientId, Request),
    Parcel {
        from: NodeId,
        connection: u64,
        parcel: Parcel,
    },
    Down {
        peer: NodeId,
        connection: u64,
    },
    Dial(NodeId),
}

struct Process {
    engine: Engine,
    writer: Writer,
    waiting: Vec<Record>,
    syncing: Vec<Record>,
    live_bytes: u64,
    writes: VecDeque<Job>,
    timer: Micros,
    /// The connection that this side believes it has to each peer.
    links: BTreeMap<NodeId, u64>,
    is_ready: bool,
    conditions: Conditions,
}

struct Node {
    name: String,
    disk: SimulatedDisk,
    /// How far its clock is ahead, in milliseconds.
    clock: u64,
    has_metadata: bool,
    /// It is new or has lost its journal, and waits to be admitted.
    application: Option<Application>,
    boot: u32,
    runs: Vec<u32>,
    process: Option<Process>,
    frozen_until: Micros,
    disk_hangs_until: Micros,
    stopped_with: Option<u64>,
}

pub struct World {
    pub now: Micros,
    pub random: StdRng,
    /// The present id of each machine.
    pub members: Vec<NodeId>,
    /// Whether a node that is dismissed is taken away.
    pub retires: bool,
    nodes: BTreeMap<NodeId, Node>,
    /// For one boot of one node.
    agenda: BTreeMap<(Micros, u64), (Origin, Happening)>,
    counter: u64,
    /// The working connections, with when the last parcel arrives in each direction that works.
    connections: BTreeMap<u64, [Option<Micros>; 2]>,
    cuts: BTreeSet<(NodeId, NodeId)>,
    /// The nodes whose journals have been damaged on purpose.
    spoiled: BTreeSet<NodeId>,
    /// What has come due for frozen nodes, in order.
    frozen: BTreeMap<NodeId, Vec<Happening>>,
    slowest_sync: Micros,
    /// Added to the time that each parcel takes.
    pub link_delay: Micros,
    pub has_wrong_clocks: bool,
    pub events: Vec<(NodeId, ClientId, Event)>,
    pub replies: HashMap<Token, Reply>,
    pub parcels_sent: usize,
    trace: DefaultHasher,
}

pub fn name(node: NodeId) -> String {
    format!("node{}@simulated", node.0)
}

impl Node {
    fn new(name: String, disk: SimulatedDisk) -> Self {
        let (clock, has_metadata, application, boot, process, frozen_until, disk_hangs_until, stopped_with) =
            Default::default();
        Self {
            name,
            disk,
            runs: Vec::new(),
            clock,
            has_metadata,
            application,
            boot,
            process,
            frozen_until,
            disk_hangs_until,
            stopped_with,
        }
    }
}

impl World {
    pub fn new(seed: u64, slowest_sync: Micros, size: u32) -> Self {
        let members: Vec<_> = (1..=size).map(NodeId).collect();
        Self {
            now: 1000 * SECOND,
            random: StdRng::seed_from_u64(seed),
            nodes: members.iter().map(|&id| (id, Node::new(name(id), SimulatedDisk::new(DISK)))).collect(),
            members,
            agenda: BTreeMap::new(),
            counter: 0,
            connections: BTreeMap::new(),
            cuts: BTreeSet::new(),
            spoiled: BTreeSet::new(),
            frozen: BTreeMap::new(),
            slowest_sync,
            link_delay: 0,
            has_wrong_clocks: false,
            retires: false,
            events: Vec::new(),
            replies: HashMap::new(),
            parcels_sent: 0,
            trace: DefaultHasher::new(),
        }
    }

    /// A digest of all that the engines have done so far, and when.
    pub fn trace(&self) -> u64 {
        self.trace.finish()
    }

    pub fn origin(&self, node: NodeId) -> Origin {
        Origin { node, boot: self.nodes[&node].boot }
    }

    pub fn disk(&self, node: NodeId) -> &SimulatedDisk {
        &self.nodes[&node].disk
    }

    pub fn segment_bytes(&self, node: NodeId) -> u64 {
        let disk = self.disk(node);
        let size = |number| disk.open(&format!("segment-{number}")).unwrap().size().unwrap();
        segment::list(disk).unwrap().into_iter().map(size).sum()
    }

    pub fn engine(&self, node: NodeId) -> Option<&Engine> {
        self.nodes[&node].process.as_ref().map(|process| &process.engine)
    }

    pub fn is_ready(&self, node: NodeId) -> bool {
        self.nodes[&node].process.as_ref().is_some_and(|process| process.is_ready)
    }

    pub fn has_disk_alarm(&self, node: NodeId) -> bool {
        self.nodes[&node].process.as_ref().is_some_and(|process| process.conditions.blocks_publishers())
    }

    pub fn is_dismissed(&self, node: NodeId) -> bool {
        self.nodes[&node].process.as_ref().is_some_and(|process| process.conditions.is_dismissed)
    }

    pub fn stopped_with(&self, node: NodeId) -> Option<u64> {
        self.nodes[&node].stopped_with
    }

    fn node(&mut self, node: NodeId) -> &mut Node {
        self.nodes.get_mut(&node).unwrap()
    }

    fn process(&mut self, node: NodeId) -> &mut Process {
        self.node(node).process.as_mut().unwrap()
    }

    fn clock(&self, node: NodeId) -> u64 {
        self.now / MILLI + self.nodes[&node].clock
    }

    pub fn unique(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn schedule(&mut self, at: Micros, node: NodeId, happening: Happening) {
        let key = (at, self.unique());
        self.agenda.insert(key, (self.origin(node), happening));
    }

    fn soon(&mut self, most: Micros, node: NodeId, happening: Happening) {
        let at = self.now + self.random.random_range(20..most);
        self.schedule(at, node, happening);
    }

    /// It does nothing for a node that waits to be admitted.
    pub fn start(&mut self, node: NodeId) {
        if self.nodes[&node].application.is_some() {
            return;
        }
        self.node(node).boot += 1;
        let (origin, name, address) = (self.origin(node), self.nodes[&node].name.clone(), String::new());
        // The guest's password has a random salt, which would make the traces differ.
        let without_user = |changes: Vec<Change>| {
            changes.into_iter().filter(|it| !matches!(it, Change::PutUser(_) | Change::SetPermission { .. })).collect()
        };
        let beginning = match node {
            _ if self.nodes[&node].has_metadata => Beginning::Resume,
            NodeId::FOUNDER => Beginning::Found(without_user(first_changes(&name, &address, Some(Default::default())))),
            _ => Beginning::Join,
        };
        let (salt, run) = self.random.random();
        self.node(node).runs.insert(0, run);
        let runs = self.nodes[&node].runs.clone();
        let start = Start { origin, beginning, name, address, budget: BUDGET, salt, runs, now: self.clock(node) };
        let (engine, writer) = match Engine::start(Arc::new(self.disk(node).clone()), start) {
            Err(Error::Damaged { .. }) if self.spoiled.contains(&node) => return self.apply_to_join(node),
            other => other.unwrap(),
        };
        let (waiting, syncing, writes, links) = Default::default();
        let (live_bytes, timer, is_ready, conditions) = Default::default();
        let process =
            Process { engine, writer, waiting, syncing, live_bytes, writes, timer, links, is_ready, conditions };
        let state = self.node(node);
        (state.process, state.stopped_with, state.frozen_until) = (Some(process), None, 0);
        self.carry_out(node);
        for peer in self.others(node) {
            self.soon(20 * MILLI, node, Happening::Dial(peer));
        }
    }

    pub fn others(&self, node: NodeId) -> Vec<NodeId> {
        self.members.iter().copied().filter(|&peer| peer != node).collect()
    }

    /// Takes no time, so that a client's requests keep their order.
    pub fn request(&mut self, node: NodeId, client: ClientId, request: Request) {
        self.schedule(self.now, node, Happening::Request(client, request));
    }

    pub fn input(&mut self, node: NodeId, input: Input) {
        let (now, is_frozen) = (self.clock(node), self.nodes[&node].frozen_until > self.now);
        let engine = &mut self.process(node).engine;
        // A frozen node must find that it has stood still when it wakes.
        if !is_frozen {
            engine.set_time(now);
        }
        engine.input(input);
    }

    /// Runs until `time`, or until a client has something to hear.
    pub fn run_until(&mut self, time: Micros) {
        self.members.clone().into_iter().for_each(|node| self.turn(node));
        self.follow_applications();
        while self.events.is_empty()
            && let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= time)
        {
            let ((at, _), (origin, happening)) = entry.remove_entry();
            let (node, state) = (origin.node, &self.nodes[&origin.node]);
            self.now = self.now.max(at);
            if state.boot != origin.boot || state.process.is_none() {
                continue;
            }
            if state.frozen_until > at {
                self.frozen.entry(node).or_default().push(happening);
                continue;
            }
            for earlier in self.frozen.remove(&node).unwrap_or_default() {
                self.happen(node, earlier);
            }
            self.happen(node, happening);
            // A busy engine takes several inputs in one turn.
            let is_more =
                self.agenda.first_key_value().is_some_and(|((next, _), (to, _))| *to == origin && *next <= at + 30);
            if !is_more {
                self.turn(node);
            }
        }
        if self.events.is_empty() {
            self.now = self.now.max(time);
        }
    }

    fn turn(&mut self, node: NodeId) {
        let (now, clock) = (self.now, self.clock(node));
        let state = self.node(node);
        if let Some(process) = state.process.as_mut().filter(|_| state.frozen_until <= now) {
            process.engine.set_time(clock);
            process.links.keys().for_each(|&peer| process.engine.set_link_backlog(peer, 0));
            process.engine.turn();
            self.carry_out(node);
        }
    }

    fn happen(&mut self, node: NodeId, happening: Happening) {
        match happening {
            Happening::Timer => {}
            Happening::Request(client, request) => self.input(node, Input::Request(client, request)),
            Happening::Sync | Happening::Write if self.nodes[&node].disk_hangs_until > self.now => {
                self.schedule(self.nodes[&node].disk_hangs_until, node, happening);
            }
            Happening::Sync => {
                let process = self.process(node);
                match process.writer.commit(&mut process.syncing) {
                    Err(error) if error.is_disk_full() => return self.soon(100 * MILLI, node, Happening::Sync),
                    other => other.unwrap(),
                }
                process.writer.resize(process.live_bytes).unwrap();
                let status = process.writer.status();
                self.input(node, Input::Synced(status));
            }
            Happening::Read(job) => self.run_job(node, job),
            Happening::Write => {
                let job = self.process(node).writes.pop_front().unwrap();
                self.run_job(node, job);
                if !self.process(node).writes.is_empty() {
                    self.soon(2 * self.slowest_sync, node, Happening::Write);
                }
            }
            Happening::Parcel { from, connection, parcel } => {
                if self.connections.contains_key(&connection)
                    && self.process(node).links.get(&from) == Some(&connection)
                {
                    self.input(node, Input::Parcel(from, parcel));
                }
            }
            Happening::Down { peer, connection } => {
                if self.process(node).links.get(&peer) == Some(&connection) {
                    self.process(node).links.remove(&peer);
                    self.input(node, Input::Down(peer));
                    self.soon(50 * MILLI, node, Happening::Dial(peer));
                }
            }
            Happening::Dial(peer) => self.dial(node, peer),
        }
    }

    fn run_job(&mut self, node: NodeId, job: Job) {
        let disk = self.disk(node).clone();
        job.run(&disk, |done| self.input(node, Input::Done(done))).unwrap();
    }

    fn carry_out(&mut self, node: NodeId) {
        let (now, slowest_sync, ahead) = (self.now, self.slowest_sync, self.nodes[&node].clock);
        let process = self.process(node);
        let out = std::mem::take(process.engine.output());
        process.is_ready |= out.is_ready;
        if let Some(conditions) = out.conditions {
            assert!(!conditions.has_forgotten, "{node:?} has lost what it had acknowledged");
            process.conditions = conditions;
        }
        if !out.records.is_empty() {
            process.live_bytes = out.live_bytes;
        }
        let effects = (out.records.len(), out.jobs.len(), out.events.len());
        process.waiting.extend(out.records);
        let deadline = ((process.engine.deadline() - ahead) * MILLI).max(now + 1);
        if deadline < process.timer || process.timer <= now {
            process.timer = deadline;
            self.schedule(deadline, node, Happening::Timer);
        }
        let process = self.process(node);
        if process.syncing.is_empty() && !process.waiting.is_empty() {
            process.syncing = std::mem::take(&mut process.waiting);
            self.soon(slowest_sync, node, Happening::Sync);
        }
        for job in out.jobs {
            if job.is_read() {
                self.soon(MILLI, node, Happening::Read(job));
            } else {
                self.process(node).writes.push_back(job);
                if self.process(node).writes.len() == 1 {
                    self.soon(2 * slowest_sync, node, Happening::Write);
                }
            }
        }
        self.node(node).has_metadata |= out.is_ready;
        (now, node, effects).hash(&mut self.trace);
        self.parcels_sent += out.parcels.len();
        for (to, parcel) in out.parcels {
            (to, &parcel.head, &parcel.blobs).hash(&mut self.trace);
            self.send(node, to, parcel);
        }
        self.events.extend(out.events.into_iter().map(|(client, event)| (node, client, event)));
        self.replies.extend(out.replies);
        if out.stopped_with.is_some() {
            self.node(node).stopped_with = out.stopped_with;
            self.end_process(node);
        }
    }
}
