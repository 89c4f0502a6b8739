//! The checks of replicated queues. They cover every vhost, but name only the queues that the caller may see.

use std::sync::Arc;

use axum::extract::Path;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Mirroring, Name, QueueDef, QueueKind, Topology};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tolerance::spare_replicas;
use super::{Evidence, Health};
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::error::ApiResult;
use crate::listing::name_pattern;
use crate::members::Inquiry;
use crate::survey::{Report, has_several_copies, survey};

#[derive(Serialize, JsonSchema)]
pub struct EndangeredQueue {
    name: Name,
    pub readable_name: String,
    virtual_host: Name,
    #[serde(rename = "type")]
    kind: &'static str,
}

/// How some of the queues are, and the definitions from which they were chosen.
pub struct Findings {
    pub reports: Vec<Report>,
    pub topology: Arc<Topology>,
}

#[derive(Deserialize)]
pub struct Choice {
    vhost: Option<Name>,
    pattern: Option<String>,
}

pub async fn quorum_critical(caller: Caller) -> ApiResult<Health> {
    let reason = "There are queues that would lose their quorum if the target node is shut down";
    let is_safe = |status: &QueueStatus, node| spare_replicas(status, Some(node)).is_some();
    check(caller, reason, has_copies_here_and_elsewhere, is_safe).await
}

pub async fn sync_critical(caller: Caller) -> ApiResult<Health> {
    let reason = "There are classic mirrored queues without online synchronised mirrors";
    let is_wanted =
        |queue: &QueueDef, node| queue.kind == QueueKind::Classic && has_copies_here_and_elsewhere(queue, node);
    check(caller, reason, is_wanted, |status, node| status.synchronised.iter().any(|other| *other != node)).await
}

pub async fn leaderless(caller: Caller, Path(Choice { vhost, pattern }): Path<Choice>) -> ApiResult<Health> {
    if let Some(vhost) = &vhost {
        caller.vhost(&caller.broker()?.topology(), vhost)?;
    }
    let pattern = pattern.as_deref().map(name_pattern).transpose()?;
    let is_wanted = move |queue: &QueueDef, _| {
        is_replicated(queue)
            && vhost.as_ref().is_none_or(|vhost| *vhost == queue.vhost)
            && pattern.as_ref().is_none_or(|pattern| pattern.is_match(&*queue.name).unwrap_or(false))
    };
    check(caller, "Detected quorum queues without an elected leader", is_wanted, |_, _| true).await
}

/// Both tests are given this node. A queue whose leader does not answer is never safe.
async fn check(
    caller: Caller,
    reason: &str,
    is_wanted: impl Fn(&QueueDef, NodeId) -> bool + Send + 'static,
    is_safe: fn(&QueueStatus, NodeId) -> bool,
) -> ApiResult<Health> {
    let node = caller.broker()?.origin().node;
    let Findings { mut reports, topology } = Findings::of(&caller, move |queue| is_wanted(queue, node)).await?;
    reports.retain(|report| report.status().is_none_or(|status| !is_safe(status, node)));
    let queues =
        reports.iter().filter_map(|report| EndangeredQueue::seen_by(&caller, &topology, &report.queue)).collect();
    Ok(Health::new(reports.is_empty(), reason, Evidence::Queues { queues }))
}

pub fn is_replicated(queue: &QueueDef) -> bool {
    queue.kind != QueueKind::Classic || Mirroring::of_classic(queue).is_some()
}

fn has_copies_here_and_elsewhere(queue: &QueueDef, node: NodeId) -> bool {
    has_several_copies(queue) && queue.placement.nodes().any(|other| other == node)
}

impl Findings {
    pub async fn of(caller: &Caller, is_wanted: impl Fn(&QueueDef) -> bool + Send + 'static) -> ApiResult<Self> {
        let inquiry = Inquiry::of(caller)?;
        let topology = inquiry.broker().topology();
        let choosing =
            off_the_runtime(move || Ok((topology.queues().filter(|it| is_wanted(it)).cloned().collect(), topology)));
        let (wanted, topology) = choosing.await?;
        Ok(Self { reports: survey(&inquiry, wanted).await, topology })
    }
}

impl EndangeredQueue {
    pub fn seen_by(caller: &Caller, topology: &Topology, queue: &QueueDef) -> Option<Self> {
        caller.watches(topology.vhost(&queue.vhost)?).then(|| Self {
            name: queue.name.clone(),
            readable_name: format!("queue '{}' in vhost '{}'", queue.name, queue.vhost),
            virtual_host: queue.vhost.clone(),
            kind: queue.kind.name(),
        })
    }
}
