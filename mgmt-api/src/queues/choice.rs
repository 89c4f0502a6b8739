//! The filters that only the list of queues has.

use std::sync::Arc;

use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Policy, QueueDef};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocking::off_the_runtime;
use crate::cluster::existing_member;
use crate::concerns::{ConcernKind, Findings};
use crate::error::ApiResult;
use crate::input::Flag;
use crate::members::Inquiry;
use crate::scope::Scope;
use crate::survey::has_several_copies;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Choice {
    /// Keeps the queues of these types, which commas separate.
    #[serde(rename = "type")]
    kind: Option<String>,
    /// Keeps the queues that have several copies, or else those that have one.
    replicated: Option<Flag>,
    /// Keeps the queues that have a copy on this member.
    on_node: Option<String>,
    /// Keeps the queues to which the policy of this name applies.
    policy: Option<String>,
    /// The same for an operator policy.
    operator_policy: Option<String>,
    /// Keeps the queues that `/api/concerns` counts under this kind.
    concern: Option<ConcernKind>,
}

impl Choice {
    /// In order of vhost and name.
    pub async fn apply(self, scope: Scope, inquiry: &Inquiry) -> ApiResult<Vec<Arc<QueueDef>>> {
        let member = |name| existing_member(&scope.topology, name);
        let (node, concern) = (self.on_node.as_deref().map(member).transpose()?, self.concern);
        let choosing = move || Ok(scope.queues().into_iter().filter(|queue| self.keeps(queue, node)).collect());
        let queues = off_the_runtime(choosing).await?;
        let Some(kind) = concern else { return Ok(queues) };
        let findings = Findings::of(inquiry, queues).await;
        off_the_runtime(move || Ok(findings.under(kind).map(|(report, _)| report.queue.clone()).collect())).await
    }

    fn keeps(&self, queue: &QueueDef, node: Option<NodeId>) -> bool {
        let has = |wanted: &Option<String>, policy: &Option<Arc<Policy>>| {
            wanted.as_deref().is_none_or(|name| policy.as_ref().is_some_and(|policy| &*policy.name == name))
        };
        self.kind.as_deref().is_none_or(|kinds| kinds.split(',').any(|kind| kind == queue.kind.name()))
            && self.replicated.is_none_or(|wanted| wanted.0 == has_several_copies(queue))
            && node.is_none_or(|node| queue.placement.nodes().any(|other| other == node))
            && has(&self.policy, &queue.policy)
            && has(&self.operator_policy, &queue.operator_policy)
    }
}
