//! The checks of replicated queues. They cover every vhost, but name only the queues that the caller may see.

use axum::extract::Path;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Mirroring, Name, QueueDef, QueueKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, Health};
use crate::caller::Caller;
use crate::error::ApiResult;
use crate::listing::{name_pattern, off_the_runtime};
use crate::members::Inquiry;
use crate::survey::{is_majority, survey};

#[derive(Serialize, JsonSchema)]
pub struct EndangeredQueue {
    name: Name,
    readable_name: String,
    virtual_host: Name,
    #[serde(rename = "type")]
    kind: &'static str,
}

#[derive(Deserialize)]
pub struct Choice {
    vhost: Option<Name>,
    pattern: Option<String>,
}

pub async fn quorum_critical(caller: Caller) -> ApiResult<Health> {
    let reason = "There are queues that would lose their quorum if the target node is shut down";
    let is_safe = |status: &QueueStatus, node| is_majority(others(&status.online, node), status.members.len());
    check(caller, reason, has_copies_here_and_elsewhere, is_safe).await
}

pub async fn sync_critical(caller: Caller) -> ApiResult<Health> {
    let reason = "There are classic mirrored queues without online synchronised mirrors";
    let is_wanted =
        |queue: &QueueDef, node| queue.kind == QueueKind::Classic && has_copies_here_and_elsewhere(queue, node);
    check(caller, reason, is_wanted, |status, node| others(&status.synchronised, node) > 0).await
}

pub async fn leaderless(caller: Caller, Path(Choice { vhost, pattern }): Path<Choice>) -> ApiResult<Health> {
    if let Some(vhost) = &vhost {
        caller.vhost(&caller.broker()?.topology(), vhost)?;
    }
    let pattern = pattern.as_deref().map(name_pattern).transpose()?;
    let is_wanted = move |queue: &QueueDef, _| {
        (queue.kind == QueueKind::Quorum || Mirroring::of_classic(queue).is_some())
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
    let inquiry = Inquiry::of(&caller)?;
    let (topology, node) = (inquiry.broker().topology(), inquiry.broker().origin().node);
    let choosing =
        off_the_runtime(move || Ok((topology.queues().filter(|it| is_wanted(it, node)).cloned().collect(), topology)));
    let (wanted, topology) = choosing.await?;
    let mut endangered = survey(&inquiry, wanted).await;
    endangered.retain(|report| report.status().is_none_or(|status| !is_safe(status, node)));
    let is_visible = |queue: &&QueueDef| topology.vhost(&queue.vhost).is_some_and(|vhost| caller.watches(vhost));
    let queues = endangered.iter().map(|report| &*report.queue).filter(is_visible).map(describe).collect();
    Ok(Health::new(endangered.is_empty(), reason, Evidence::Queues { queues }))
}

fn has_copies_here_and_elsewhere(queue: &QueueDef, node: NodeId) -> bool {
    queue.placement.nodes().nth(1).is_some() && queue.placement.nodes().any(|other| other == node)
}

fn others(nodes: &[NodeId], than: NodeId) -> usize {
    nodes.iter().filter(|node| **node != than).count()
}

fn describe(queue: &QueueDef) -> EndangeredQueue {
    EndangeredQueue {
        name: queue.name.clone(),
        readable_name: format!("queue '{}' in vhost '{}'", queue.name, queue.vhost),
        virtual_host: queue.vhost.clone(),
        kind: queue.kind.name(),
    }
}
