//! The faults, and the order in which a seed deals them.

use std::fmt;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::rig::network::{Cut, HOSTS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Kill,
    Stop,
    PowerCut,
    Freeze,
    FullDisk,
    Partition(Cut),
}

#[derive(Clone, Copy, PartialEq)]
pub struct Fault {
    pub kind: Kind,
    /// `None` strikes all at once.
    pub host: Option<usize>,
}

/// One or two faults that overlap, and what goes on meanwhile.
pub struct Round {
    pub faults: Vec<Fault>,
    pub length: Duration,
    /// Set just before the faults strike, so that they find replicas on the move.
    pub policy: Option<&'static str>,
    pub drains_backlogs: bool,
}

const POLICIES: [&str; 6] = [
    r#"{"ha-mode":"all"}"#,
    r#"{"ha-mode":"exactly","ha-params":1}"#,
    r#"{"ha-mode":"nodes","ha-params":["node1"]}"#,
    r#"{"ha-mode":"nodes","ha-params":["node2","node3"]}"#,
    r#"{"ha-mode":"nodes","ha-params":["node3"]}"#,
    r#"{"max-length":1000000000}"#,
];

impl Kind {
    const ENDINGS: [Self; 3] = [Self::Kill, Self::Stop, Self::PowerCut];

    fn strikes_process(self) -> bool {
        self == Self::Freeze || Self::ENDINGS.contains(&self)
    }
}

impl Fault {
    pub fn strikes(self, host: usize) -> bool {
        self.host.is_none_or(|only| only == host)
    }

    /// A node can also fail while its disk is full or its network is cut.
    fn can_follow(self, first: Self) -> bool {
        let is_apart = (0..HOSTS).all(|host| !(self.strikes(host) && first.strikes(host)));
        is_apart || (self.kind.strikes_process() && !first.kind.strikes_process())
    }
}

impl fmt::Debug for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} on {}", self.kind, self.host.map_or("all".into(), |host| format!("node{}", host + 1)))
    }
}

impl Round {
    /// A host whose clients must still get confirms from replicated queues. A full disk blocks all publishers.
    pub fn bystander(&self) -> Option<usize> {
        match self.faults[..] {
            [Fault { kind, host: Some(host) }] if kind != Kind::FullDisk => Some((host + 2) % HOSTS),
            _ => None,
        }
    }
}

/// Deals each kind of fault once before it deals any again.
pub struct Dealer {
    random: StdRng,
    /// This host's process is never ended.
    spared: Option<usize>,
    deck: Vec<Fault>,
}

impl Dealer {
    pub fn new(seed: u64, spared: Option<usize>) -> Self {
        Self { random: StdRng::seed_from_u64(seed), spared, deck: Vec::new() }
    }

    pub fn round(&mut self) -> Round {
        if self.deck.is_empty() {
            self.shuffle();
        }
        let mut faults = Vec::from_iter(self.deck.pop());
        if self.random.random_ratio(1, 3) {
            faults.extend(self.deck.pop_if(|second| second.can_follow(faults[0])));
        }
        // Some are over before they are noticed, and some outlast a node's exclusive queues.
        let longest = if self.random.random_ratio(1, 6) { 12_000 } else { 2500 };
        Round {
            faults,
            length: Duration::from_millis(self.random.random_range(0..longest)),
            policy: POLICIES.choose(&mut self.random).copied().filter(|_| self.random.random()),
            drains_backlogs: self.random.random_ratio(1, 4),
        }
    }

    fn shuffle(&mut self) {
        let cuts = [Cut::Cable, Cut::Deaf, Cut::Mute, Cut::FromNext, Cut::DeafToNext].map(Kind::Partition);
        for kind in [&Kind::ENDINGS[..], &[Kind::Freeze, Kind::FullDisk], &cuts].concat() {
            let is_ending = Kind::ENDINGS.contains(&kind);
            let hosts = Vec::from_iter((0..HOSTS).filter(|host| !is_ending || Some(*host) != self.spared));
            self.deck.push(Fault { kind, host: hosts.choose(&mut self.random).copied() });
            if is_ending && self.spared.is_none() {
                self.deck.push(Fault { kind, host: None });
            }
        }
        self.deck.shuffle(&mut self.random);
    }
}
