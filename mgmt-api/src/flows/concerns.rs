//! The components that need attention, for `/api/concerns`.

use std::cmp::Reverse;

use leveret_broker::meta::Name;
use schemars::JsonSchema;
use serde::Serialize;

use super::reports::{Detail, gather};
use super::within;
use crate::blocking::off_the_runtime;
use crate::concerns::MOST_NAMED;
use crate::error::ApiResult;
use crate::members::Inquiry;
use crate::scope::Scope;

#[derive(Serialize, JsonSchema)]
pub struct FlowConcern {
    kind: FlowConcernKind,
    component_count: usize,
    /// Up to five, those with the most held failures first.
    components: Vec<ConcernedComponent>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FlowConcernKind {
    /// It has been started, and has an obstacle.
    Obstructed,
    /// Messages have failed in it, and wait because that output is not connected.
    HoldingFailures,
}

#[derive(Clone, Serialize, JsonSchema)]
struct ConcernedComponent {
    vhost: Name,
    flow: Name,
    component: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    obstacle: Option<String>,
    held_failures: u64,
}

impl FlowConcernKind {
    fn among(self, all: &[ConcernedComponent]) -> Option<FlowConcern> {
        let found = all.iter().filter(|component| match self {
            Self::Obstructed => component.obstacle.is_some(),
            Self::HoldingFailures => component.held_failures > 0,
        });
        let components = Vec::from_iter(found.clone().take(MOST_NAMED).cloned());
        (!components.is_empty()).then(|| FlowConcern { kind: self, component_count: found.count(), components })
    }
}

pub async fn concerns(scope: &Scope, inquiry: &Inquiry) -> ApiResult<Vec<FlowConcern>> {
    let flows = within(scope).await;
    let (reports, depths) = gather(inquiry, &flows, Detail::Brief).await?;
    off_the_runtime(move || {
        let components = flows.iter().flat_map(|flow| flow.document.components.keys().map(move |name| (flow, name)));
        let mut all = Vec::from_iter(components.map(|(flow, name)| ConcernedComponent {
            vhost: flow.vhost.clone(),
            flow: flow.name.clone(),
            component: name.clone(),
            obstacle: reports.obstacle(flow, name),
            held_failures: depths.held_failures(flow, name),
        }));
        all.sort_by_key(|component| Reverse(component.held_failures));
        let kinds = [FlowConcernKind::Obstructed, FlowConcernKind::HoldingFailures];
        Ok(kinds.into_iter().filter_map(|kind| kind.among(&all)).collect())
    })
    .await
}
