//! Fault after fault on a cluster under confirmed load. `tests/faults/run` lists the settings.

mod clients;
mod faults;
mod gauges;
mod ledger;
mod load;
mod site;

use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::faults::{Dealer, Round};
use self::gauges::Gauges;
use self::load::Load;
use self::site::Site;
use crate::rig::network::HOSTS;
use crate::support::{Node, PATIENCE, get, wait_until};

/// A quorum queue for the bystander of a fault.
const PROBE: &str = "probe";
/// With fewer rounds than this, a stretch may see no backlog drained, and the readings are only printed.
const ROUNDS_TO_JUDGE_GROWTH: usize = 100;

struct Soak {
    load: Load,
    site: Site,
    began: Instant,
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn nothing_is_lost_and_nothing_grows() {
    let seed = setting("LEVERET_SOAK_SEED").unwrap_or_else(rand::random);
    let length = Duration::from_secs(setting("LEVERET_SOAK_SECONDS").unwrap_or(30));
    println!("LEVERET_SOAK_SEED={seed}");
    let mut soak = Soak::start().await;

    // A leak shows only in a process that lives long, so one is spared between an opening and an end that spare none.
    soak.stretch(Dealer::new(seed, None), length.mul_f32(0.15)).await;
    let spared = (seed % HOSTS as u64) as usize;
    let (rounds, gauges) = soak.stretch(Dealer::new(seed ^ 1, Some(spared)), length.mul_f32(0.85)).await;
    println!("{} has lived through these {rounds} rounds", soak.site.nodes[spared].name);
    let grown = Vec::from_iter(soak.site.nodes.iter().zip(gauges).flat_map(|(node, it)| it.grown(&node.name)));
    soak.stretch(Dealer::new(seed ^ 2, None), length).await;

    soak.finish();
    assert!(grown.is_empty() || rounds < ROUNDS_TO_JUDGE_GROWTH, "these have grown: {grown:?}");
}

impl Soak {
    async fn start() -> Self {
        let site = Site::new();
        site.nodes[0].set_ha_policy();
        site.nodes[0].client().await.declare_quorum(PROBE).await;
        let mut soak = Self { load: Load::start(&site.nodes), site, began: Instant::now() };
        soak.wait_for_progress();
        soak
    }

    /// Plays rounds until the soak is that old. Returns their number, and the readings after each.
    async fn stretch(&mut self, mut dealer: Dealer, until: Duration) -> (usize, [Gauges; HOSTS]) {
        let (mut rounds, mut gauges) = (0, <[Gauges; HOSTS]>::default());
        while rounds == 0 || self.began.elapsed() < until {
            self.play(dealer.round()).await;
            gauges.iter_mut().zip(&self.site.nodes).for_each(|(gauges, node)| gauges.read(node));
            rounds += 1;
        }
        (rounds, gauges)
    }

    async fn play(&mut self, round: Round) {
        let Round { faults, length, policy, drains_backlogs } = &round;
        println!("{:6.1?} {faults:?} for {length:.1?} {}", self.began.elapsed(), policy.unwrap_or_default());
        self.load.drain_backlogs(*drains_backlogs);
        if let Some(definition) = policy {
            let policy = json!({ "pattern": "^shifting", "definition": definition.parse::<Value>().unwrap() });
            let set = || self.site.nodes[0].http("PUT", "/api/policies/%2f/shifting", Some(&policy)).0;
            wait_until("the policy to be set", || set() < 300);
        }
        faults.iter().for_each(|fault| self.site.strike(*fault));
        let struck = Instant::now();
        if let Some(host) = round.bystander() {
            self.site.nodes[host].client().await.publish(PROBE, 0..1, 16).await;
            println!("       a bystander had a confirm after {:.2?}", struck.elapsed());
        }
        thread::sleep(length.saturating_sub(struck.elapsed()));
        faults.iter().rev().for_each(|fault| self.site.heal(*fault));

        let healed = Instant::now();
        self.wait_for_progress();
        println!("       all clients were served {:.2?} after healing", healed.elapsed());
        // After other rounds, the next fault may find replicas still catching up.
        if *drains_backlogs {
            self.wait_for_replicas();
        }
    }

    /// Until a message that is published from now on is confirmed in every queue, and delivered by all that are read.
    fn wait_for_progress(&mut self) {
        let (mark, since) = (self.load.mark(), Instant::now());
        wait_until("progress", || {
            self.site.nodes.iter_mut().for_each(Node::assert_running);
            let behind = self.load.behind(&mark);
            assert!(since.elapsed() < PATIENCE / 2, "no progress for {behind:?}: {}", self.queues());
            behind.is_empty()
        });
    }

    fn wait_for_replicas(&self) {
        const UNDER_WAY: u64 = 20;
        for stream in &self.load.streams {
            wait_until(&format!("the replicas of {}", stream.queue), || {
                let queue = get(&self.site.nodes[0], &format!("queues/%2f/{}", stream.queue));
                let mut lags = queue["replica_lag"].as_object().into_iter().flat_map(|lags| lags.values());
                queue["state"] == "running" && lags.all(|lag| lag.as_u64() < Some(UNDER_WAY))
            });
        }
    }

    fn queues(&self) -> Value {
        get(&self.site.nodes[0], "queues?columns=name,state,leader,members,online,consumers,messages,exclusive")
    }

    /// A ledger objects to any gap, so what was confirmed before the last delivery has been delivered.
    fn finish(mut self) {
        self.load.drain_backlogs(true);
        self.wait_for_progress();
        self.wait_for_replicas();
        self.load.streams.iter().for_each(|stream| println!("{}: {}", stream.queue, stream.ledger()));
        let exclusive = || self.queues().as_array().unwrap().iter().filter(|it| it["exclusive"] == true).count();
        wait_until("the exclusive queues of past visitors to go", || exclusive() == 0);
        drop(self.load);
        self.site.nodes.iter_mut().for_each(Node::terminate);
    }
}
