//! Real engines and journals on a simulated clock, network and disk. All chance comes from one seed.

mod faults;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use leveret_broker::engine::api::{Event, Request};
use leveret_broker::engine::{Budget, Conditions, Engine, Input, Job, Reply, Start, Token};
use leveret_broker::ids::{ClientId, NodeId, Origin};
use leveret_broker::meta::{Change, first_changes};
use leveret_storage::journal::{Geometry, Record, Writer};
use leveret_storage::{Disk, Parcel, SimulatedDisk, segment};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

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
    disk: SimulatedDisk,
    boot: u32,
    process: Option<Process>,
    frozen_until: Micros,
    disk_hangs_until: Micros,
    stopped_with: Option<u64>,
}

pub struct World {
    pub now: Micros,
    pub random: StdRng,
    nodes: BTreeMap<NodeId, Node>,
    /// For one boot of one node.
    agenda: BTreeMap<(Micros, u64), (Origin, Happening)>,
    counter: u64,
    /// The working connections, with when the last parcel in each direction arrives.
    connections: BTreeMap<u64, [Micros; 2]>,
    cuts: BTreeSet<(NodeId, NodeId)>,
    /// What has come due for frozen nodes, in order.
    frozen: BTreeMap<NodeId, Vec<Happening>>,
    slowest_sync: Micros,
    /// Added to the time that each parcel takes.
    pub link_delay: Micros,
    pub events: Vec<(NodeId, ClientId, Event)>,
    pub replies: HashMap<Token, Reply>,
    pub parcels_sent: usize,
    trace: DefaultHasher,
}

pub fn name(node: NodeId) -> String {
    format!("node{}@simulated", node.0)
}

impl World {
    pub fn new(seed: u64, slowest_sync: Micros) -> Self {
        let node = || Node {
            disk: SimulatedDisk::new(DISK),
            boot: 0,
            process: None,
            frozen_until: 0,
            disk_hangs_until: 0,
            stopped_with: None,
        };
        Self {
            now: 1000 * SECOND,
            random: StdRng::seed_from_u64(seed),
            nodes: NODES.map(|id| (id, node())).into(),
            agenda: BTreeMap::new(),
            counter: 0,
            connections: BTreeMap::new(),
            cuts: BTreeSet::new(),
            frozen: BTreeMap::new(),
            slowest_sync,
            link_delay: 0,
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

    pub fn start(&mut self, node: NodeId) {
        self.node(node).boot += 1;
        let (origin, address) = (self.origin(node), String::new());
        // The guest's password has a random salt, which would make the traces differ.
        let without_user = |changes: Vec<Change>| {
            changes.into_iter().filter(|it| !matches!(it, Change::PutUser(_) | Change::SetPermission { .. })).collect()
        };
        let start = Start {
            origin,
            first_changes: (node == NodeId::FOUNDER)
                .then(|| without_user(first_changes(&name(node), &address, Some(Default::default())))),
            announce: Change::NodeStarted { origin, name: name(node), address },
            budget: BUDGET,
            salt: self.random.random(),
            now: self.now / MILLI,
        };
        let (engine, writer) = Engine::start(Arc::new(self.disk(node).clone()), start).unwrap();
        let (waiting, syncing, writes, links) = Default::default();
        let (live_bytes, timer, is_ready, conditions) = Default::default();
        let process =
            Process { engine, writer, waiting, syncing, live_bytes, writes, timer, links, is_ready, conditions };
        let state = self.node(node);
        (state.process, state.stopped_with, state.frozen_until) = (Some(process), None, 0);
        self.carry_out(node);
        for peer in NODES.into_iter().filter(|&peer| peer != node) {
            self.soon(20 * MILLI, node, Happening::Dial(peer));
        }
    }

    /// Takes no time, so that a client's requests keep their order.
    pub fn request(&mut self, node: NodeId, client: ClientId, request: Request) {
        self.schedule(self.now, node, Happening::Request(client, request));
    }

    pub fn input(&mut self, node: NodeId, input: Input) {
        let now = self.now / MILLI;
        let engine = &mut self.process(node).engine;
        engine.set_time(now);
        engine.input(input);
    }

    /// Runs until `time`, or until a client has something to hear.
    pub fn run_until(&mut self, time: Micros) {
        NODES.into_iter().for_each(|node| self.turn(node));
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
        let now = self.now;
        let state = self.node(node);
        if let Some(process) = state.process.as_mut().filter(|_| state.frozen_until <= now) {
            process.engine.set_time(now / MILLI);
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

    fn dial(&mut self, node: NodeId, peer: NodeId) {
        if self.process(node).links.contains_key(&peer) || self.nodes[&peer].process.is_none() {
            return;
        }
        if self.cuts.contains(&(node, peer))
            || self.nodes[&peer].frozen_until > self.now
            || self.frozen.contains_key(&peer)
        {
            return self.soon(200 * MILLI, node, Happening::Dial(peer));
        }
        let connection = self.unique();
        self.connections.insert(connection, [0; 2]);
        for (side, other) in [(node, peer), (peer, node)] {
            if self.process(side).links.insert(other, connection).is_some() {
                self.input(side, Input::Down(other));
            }
            self.input(side, Input::Up(other));
        }
        self.turn(peer);
    }

    fn carry_out(&mut self, node: NodeId) {
        let (now, slowest_sync) = (self.now, self.slowest_sync);
        let process = self.process(node);
        let out = std::mem::take(process.engine.output());
        process.is_ready |= out.is_ready;
        if let Some(conditions) = out.conditions {
            process.conditions = conditions;
        }
        if !out.records.is_empty() {
            process.live_bytes = out.live_bytes;
        }
        let effects = (out.records.len(), out.jobs.len(), out.events.len());
        process.waiting.extend(out.records);
        let deadline = (process.engine.deadline() * MILLI).max(now + 1);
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
        (now, node, effects).hash(&mut self.trace);
        self.parcels_sent += out.parcels.len();
        for (to, parcel) in out.parcels {
            (to, &parcel.head, &parcel.blobs).hash(&mut self.trace);
            let (connection, delay) = (self.process(node).links[&to], self.random.random_range(20..500));
            if let Some(arrivals) = self.connections.get_mut(&connection) {
                let arrival = &mut arrivals[usize::from(node < to)];
                *arrival = (now + self.link_delay + delay).max(*arrival);
                let at = *arrival;
                self.schedule(at, to, Happening::Parcel { from: node, connection, parcel });
            }
        }
        self.events.extend(out.events.into_iter().map(|(client, event)| (node, client, event)));
        self.replies.extend(out.replies);
        if out.stopped_with.is_some() {
            self.node(node).stopped_with = out.stopped_with;
            self.end_process(node);
        }
    }
}
