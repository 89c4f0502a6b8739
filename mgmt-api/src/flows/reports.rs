//! Gathers what the nodes know of some flows: their components' reports, and their queues' lengths.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use leveret_broker::Broker;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Name, Topology};
use leveret_broker::node::Node;
use leveret_flow::document::names;
use leveret_flow::{Bulletin, Counts, FAILURE, Flow, Level, Phase, Report};
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::clock::since_1970;
use crate::cluster::running_nodes;
use crate::error::ApiResult;
use crate::members::{Inquiry, Question};
use crate::survey::{messages, survey};

/// For so long an error bulletin counts among a flow's errors.
const RECENT: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Detail {
    Full,
    /// Without counts, and of the bulletins only the newest recent error, without its text.
    Brief,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReportsWanted {
    /// By vhost.
    flows: BTreeMap<Name, BTreeSet<Name>>,
    detail: Detail,
}

impl Question for ReportsWanted {
    const TOPIC: &str = "flows";
    type Answer = Vec<Report>;

    async fn answer(self, _: Node, _: Broker) -> ApiResult<Self::Answer> {
        let is_wanted = move |vhost: &str, flow: &str| self.flows.get(vhost).is_some_and(|names| names.contains(flow));
        off_the_runtime(move || {
            let mut reports = leveret_flow::reports(is_wanted);
            reports.iter_mut().filter(|_| self.detail == Detail::Brief).for_each(abridge);
            Ok(reports)
        })
        .await
    }
}

fn abridge(report: &mut Report) {
    let since = since_1970().saturating_sub(RECENT).as_millis() as u64;
    let error = report.bulletins.drain(..).rfind(|it| it.level == Level::Error && it.at >= since);
    report.bulletins = error.map(|error| Bulletin { text: String::new(), ..error }).into_iter().collect();
    report.counts = Counts::default();
}

pub fn failed(counts: &Counts) -> u64 {
    counts.sent.get(FAILURE).copied().unwrap_or(0)
}

pub fn obstacle(report: &Report) -> Option<&str> {
    if let Phase::Troubled(reason) = &report.phase { Some(reason) } else { None }
}

type ByNode = Vec<(NodeId, Report)>;

pub struct Reports {
    pub topology: Arc<Topology>,
    running: BTreeSet<NodeId>,
    /// By vhost, flow and component.
    all: HashMap<(Name, Name), BTreeMap<Name, ByNode>>,
}

impl Reports {
    pub async fn of(inquiry: &Inquiry, flows: &[Arc<Flow>], detail: Detail) -> ApiResult<Self> {
        let mut wanted = ReportsWanted { flows: BTreeMap::new(), detail };
        for flow in flows {
            wanted.flows.entry(flow.vhost.clone()).or_default().insert(flow.name.clone());
        }
        let answers = if flows.is_empty() { Vec::new() } else { inquiry.ask_all(wanted).await };
        let (topology, running) = (inquiry.broker().topology(), running_nodes(inquiry.broker()));
        off_the_runtime(move || {
            let mut reports = Self { topology, running, all: HashMap::default() };
            for (node, report) in answers.into_iter().flat_map(|(node, all)| all.into_iter().map(move |it| (node, it)))
            {
                let of_flow = reports.all.entry((report.vhost.clone(), report.flow.clone())).or_default();
                of_flow.entry(report.component.clone()).or_default().push((node, report));
            }
            Ok(reports)
        })
        .await
    }

    /// Of all its jobs, on every node that has run them.
    pub fn of_flow(&self, flow: &Flow) -> impl Iterator<Item = &(NodeId, Report)> + use<'_> {
        self.all.get(&(flow.vhost.clone(), flow.name.clone())).into_iter().flat_map(BTreeMap::values).flatten()
    }

    pub fn of_component(&self, flow: &Flow, name: &str) -> &[(NodeId, Report)] {
        let of_flow = self.all.get(&(flow.vhost.clone(), flow.name.clone()));
        of_flow.and_then(|components| components.get(name)).map_or(&[], Vec::as_slice)
    }

    /// That of the node which runs it. While it moves, two may claim to.
    pub fn current(&self, flow: &Flow, name: &str) -> Option<&(NodeId, Report)> {
        let active = self.of_component(flow, name).iter().filter(|(_, report)| report.phase != Phase::Stopped);
        let best = active.max_by_key(|(_, report)| (report.phase == Phase::Running, report.phase != Phase::Starting));
        best.filter(|_| flow.running().contains(name))
    }

    /// Why a component that has been started does not get on.
    pub fn obstacle(&self, flow: &Flow, name: &str) -> Option<String> {
        match (self.current(flow, name), flow.pin(name, &self.topology)) {
            (Some((_, report)), _) => obstacle(report).map(str::to_owned),
            _ if !flow.running().contains(name) => None,
            (None, Ok(Some(node))) if !self.running.contains(&node) => {
                Some(format!("its node {} is down", self.name_of(node)))
            }
            (None, pin) => pin.err(),
        }
    }

    pub fn name_of(&self, node: NodeId) -> String {
        self.topology.member(node).map(|member| member.name.clone()).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub messages: u64,
    pub bytes: u64,
}

pub struct Depths {
    topology: Arc<Topology>,
    /// `None` for those whose leaders did not answer.
    known: HashMap<QueueId, Option<Depth>>,
}

impl Depths {
    /// Of the flows' connections and held failures.
    pub async fn of(inquiry: &Inquiry, flows: &[Arc<Flow>]) -> ApiResult<Self> {
        let (topology, flows) = (inquiry.broker().topology(), flows.to_vec());
        let (queues, topology) = off_the_runtime(move || {
            let mut queues = Vec::new();
            for flow in flows {
                let find = |name: &str| topology.queue(&flow.vhost, name).cloned();
                queues.extend(flow.graph.links.iter().filter_map(|link| find(&link.queue)));
                queues.extend(flow.graph.parts.keys().filter_map(|name| find(&names::failures(&flow.name, name))));
            }
            Ok((queues, topology))
        })
        .await?;
        let known = survey(inquiry, queues).await.into_iter().map(|report| {
            (report.queue.id, report.status().map(|it| Depth { messages: messages(it), bytes: it.message_bytes }))
        });
        Ok(Self { known: known.collect(), topology })
    }

    /// A queue that is not there holds nothing.
    pub fn of_queue(&self, flow: &Flow, name: &str) -> Option<Depth> {
        let known = self.topology.queue(&flow.vhost, name).and_then(|queue| self.known.get(&queue.id));
        known.copied().unwrap_or(Some(Depth::default()))
    }

    pub fn held_failures(&self, flow: &Flow, component: &str) -> u64 {
        self.of_queue(flow, &names::failures(&flow.name, component)).map_or(0, |depth| depth.messages)
    }
}

pub async fn gather(inquiry: &Inquiry, flows: &[Arc<Flow>], detail: Detail) -> ApiResult<(Reports, Depths)> {
    tokio::try_join!(Reports::of(inquiry, flows, detail), Depths::of(inquiry, flows))
}
