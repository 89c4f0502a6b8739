//! The list of flows, each with its totals.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use leveret_broker::meta::Name;
use leveret_flow::{Flow, Problems};
use schemars::JsonSchema;
use serde::Serialize;

use super::reports::{Depths, Detail, Reports, gather};
use super::status::{ComponentState, state_of};
use super::{owner_of, require_looking, within};
use crate::blocking::off_the_runtime;
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::scope::Scope;

#[derive(Serialize, JsonSchema)]
pub struct FlowSummary {
    vhost: Name,
    name: Name,
    description: String,
    /// The user with whose permissions it acts.
    owner: Name,
    revision: u64,
    components: usize,
    /// With those that are starting or stopping.
    running: usize,
    stopped: usize,
    invalid: usize,
    disabled: usize,
    /// The messages in its connections.
    queued: u64,
    queued_bytes: u64,
    /// The messages that failed, and wait because that output is not connected.
    held_failures: u64,
    /// The components that have an obstacle, or an error bulletin of the last five minutes.
    errors: usize,
    /// Those that run any of it.
    nodes: BTreeSet<String>,
}

fn describe(flow: &Flow, problems: &Problems, reports: &Reports, depths: &Depths) -> FlowSummary {
    let names = || flow.document.components.keys();
    let states = Vec::from_iter(names().map(|name| state_of(flow, name, problems, reports)));
    let count = |wanted| states.iter().filter(|state| **state == wanted).count();
    let queued = Vec::from_iter(flow.graph.links.iter().filter_map(|link| depths.of_queue(flow, &link.queue)));
    let has_error = |name: &&String| {
        let has_bulletin = reports.of_component(flow, name).iter().any(|(_, report)| !report.bulletins.is_empty());
        has_bulletin || reports.obstacle(flow, name).is_some()
    };
    let nodes = BTreeSet::from_iter(names().filter_map(|name| Some(reports.current(flow, name)?.0)));
    FlowSummary {
        vhost: flow.vhost.clone(),
        name: flow.name.clone(),
        description: flow.document.description.clone(),
        owner: owner_of(flow),
        revision: flow.revision(),
        components: states.len(),
        running: count(ComponentState::Running) + count(ComponentState::Starting) + count(ComponentState::Stopping),
        stopped: count(ComponentState::Stopped),
        invalid: count(ComponentState::Invalid),
        disabled: count(ComponentState::Disabled),
        queued: queued.iter().map(|depth| depth.messages).sum(),
        queued_bytes: queued.iter().map(|depth| depth.bytes).sum(),
        held_failures: names().map(|name| depths.held_failures(flow, name)).sum(),
        errors: names().filter(has_error).count(),
        nodes: nodes.into_iter().map(|node| reports.name_of(node)).collect(),
    }
}

pub async fn list(scope: Scope, listing: Listing) -> Gathered<Listed<FlowSummary>> {
    require_looking(&scope.caller)?;
    let (inquiry, flows) = (Inquiry::of(&scope.caller)?, within(&scope).await);
    let (flows, rest) = off_the_runtime(move || listing.narrow(flows, |flow| &flow.name)).await?;
    let (reports, depths) = gather(&inquiry, &flows, Detail::Brief).await?;
    let problems: Vec<_> = stream::iter(&flows).then(|flow| flow.problems(&scope.broker)).collect().await;
    let list = off_the_runtime(move || {
        rest.list(flows.iter().zip(&problems).map(|(flow, problems)| describe(flow, problems, &reports, &depths)))
    });
    Ok((inquiry.missing(), list.await?))
}
