//! How one flow's components and connections are doing, in the whole cluster.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use leveret_flow::document::graph::{Link, Vertex};
use leveret_flow::{Counts, Flow, Phase, Problems};
use schemars::JsonSchema;
use serde::Serialize;

use super::Addressed;
use super::bulletins::{ComponentBulletin, shown};
use super::reports::{Depths, Detail, Reports, failed, gather};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::members::{Gathered, Inquiry};

#[derive(Serialize, JsonSchema)]
pub struct FlowStatus {
    revision: u64,
    components: BTreeMap<String, ComponentStatus>,
    connections: Vec<ConnectionStatus>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ComponentState {
    /// Also while it has an obstacle, and tries again.
    Running,
    /// It has been started, and no node runs it yet.
    Starting,
    /// It has been stopped, and a node is still seeing its last messages through.
    Stopping,
    Stopped,
    Invalid,
    Disabled,
}

/// Counts are sums over the nodes, each since it started.
#[derive(Serialize, JsonSchema)]
struct ComponentStatus {
    r#type: String,
    state: ComponentState,
    problems: Vec<String>,
    takes_input: bool,
    /// With `failure` last.
    outputs: Vec<String>,
    /// The one that runs it, or else the one that it is pinned to.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    is_pinned: bool,
    /// Why it does not get on.
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    /// By back pressure or an alarm.
    is_paused: bool,
    messages_in: u64,
    bytes_in: u64,
    /// To an output other than `failure`, or to the outside.
    messages_out: u64,
    bytes_out: u64,
    /// By output. One that has had no message is left out.
    sent: BTreeMap<String, u64>,
    failed: u64,
    /// The component's own.
    counters: BTreeMap<String, u64>,
    /// The newest first.
    bulletins: Vec<ComponentBulletin>,
    /// The length of the queue that keeps its failures while that output is not connected.
    held_failures: u64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FlowConnectionStatus")]
struct ConnectionStatus {
    /// A component and its output, as `read.success`.
    from: String,
    to: String,
    queue: String,
    /// It is left out, as is `bytes`, while the queue has no leader.
    #[serde(skip_serializing_if = "Option::is_none")]
    messages: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    max_messages: u64,
    max_bytes: u64,
    /// It has reached a threshold.
    is_full: bool,
}

pub fn state_of(flow: &Flow, name: &str, problems: &Problems, reports: &Reports) -> ComponentState {
    match reports.current(flow, name) {
        _ if flow.document.components.get(name).is_some_and(|step| step.disabled) => ComponentState::Disabled,
        Some((_, report)) if report.phase != Phase::Starting => ComponentState::Running,
        _ if problems.contains_key(name) => ComponentState::Invalid,
        _ if flow.running().contains(name) => ComponentState::Starting,
        _ if reports.of_component(flow, name).iter().any(|(_, it)| it.phase != Phase::Stopped) => {
            ComponentState::Stopping
        }
        _ => ComponentState::Stopped,
    }
}

struct Findings<'a> {
    flow: &'a Flow,
    problems: Problems,
    reports: Reports,
    depths: Depths,
    sees_content: bool,
}

impl Findings<'_> {
    fn status(&self) -> FlowStatus {
        let Flow { document, graph, .. } = self.flow;
        let parts = document.components.iter().zip(graph.parts.values());
        let components = parts.map(|((name, step), vertex)| (name.clone(), self.component(name, &step.r#type, vertex)));
        let connections = graph.links.iter().map(|link| self.connection(link)).collect();
        FlowStatus { revision: self.flow.revision(), components: components.collect(), connections }
    }

    fn component(&self, name: &str, kind: &str, vertex: &Vertex) -> ComponentStatus {
        let Self { flow, problems, reports, depths, sees_content } = self;
        let (all, current) = (reports.of_component(flow, name), reports.current(flow, name));
        let counts = all.iter().fold(Counts::default(), |sum, (_, report)| added(sum, &report.counts));
        let mut bulletins = Vec::from_iter(all.iter().flat_map(|report| shown(reports, report, *sees_content)));
        bulletins.sort_by_key(|bulletin| Reverse(bulletin.at));
        let pin = flow.pin(name, &reports.topology);
        ComponentStatus {
            r#type: kind.to_owned(),
            state: state_of(flow, name, problems, reports),
            problems: problems.get(name).cloned().unwrap_or_default(),
            takes_input: vertex.takes_input,
            outputs: vertex.outputs.clone(),
            is_pinned: pin != Ok(None),
            node: current.map(|(node, _)| *node).or(pin.ok().flatten()).map(|node| reports.name_of(node)),
            obstacle: reports.obstacle(flow, name),
            is_paused: current.is_some_and(|(_, report)| report.is_paused),
            messages_in: counts.messages_in,
            bytes_in: counts.bytes_in,
            messages_out: counts.messages_out,
            bytes_out: counts.bytes_out,
            failed: failed(&counts),
            sent: counts.sent,
            counters: counts.counters,
            bulletins,
            held_failures: depths.held_failures(flow, name),
        }
    }

    fn connection(&self, link: &Link) -> ConnectionStatus {
        let depth = self.depths.of_queue(self.flow, &link.queue);
        ConnectionStatus {
            from: format!("{}.{}", link.from, link.output),
            to: link.to.clone(),
            queue: link.queue.to_string(),
            messages: depth.map(|depth| depth.messages),
            bytes: depth.map(|depth| depth.bytes),
            max_messages: link.max_messages,
            max_bytes: link.max_bytes,
            is_full: depth.is_some_and(|depth| depth.messages >= link.max_messages || depth.bytes >= link.max_bytes),
        }
    }
}

fn added(mut sum: Counts, more: &Counts) -> Counts {
    sum.messages_in += more.messages_in;
    sum.bytes_in += more.bytes_in;
    sum.messages_out += more.messages_out;
    sum.bytes_out += more.bytes_out;
    for (sums, counts) in [(&mut sum.sent, &more.sent), (&mut sum.counters, &more.counters)] {
        counts.iter().for_each(|(name, count)| *sums.entry(name.clone()).or_default() += count);
    }
    sum
}

pub async fn show(addressed: Addressed) -> Gathered<Serialized<FlowStatus>> {
    let (inquiry, sees_content) = (Inquiry::of(&addressed.caller)?, addressed.sees_content());
    let Addressed { broker, flow, .. } = addressed;
    let (reports, depths) = gather(&inquiry, std::slice::from_ref(&flow), Detail::Full).await?;
    let problems = flow.problems(&broker).await;
    let status = move || Serialized::new(&Findings { flow: &flow, problems, reports, depths, sees_content }.status());
    Ok((inquiry.missing(), off_the_runtime(status).await?))
}
