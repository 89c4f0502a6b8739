//! `/api/concerns`: which queues and flows need attention, and where the queues' copies are, without listing them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::Json;
use foldhash::HashMap;
use leveret_broker::engine::api::Reason;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{Name, QueueDef, Topology};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::cluster::{members_by_name, running_nodes};
use crate::flows::{self, FlowConcern};
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::queues::replica_view::{ReplicaState, replicas};
use crate::scope::Scope;
use crate::stats::{Trend, TrendsWanted};
use crate::survey::{Report, has_several_copies, survey};

pub const MOST_NAMED: usize = 5;

pub fn routes() -> Routes {
    let summary = "The queues and flows that need attention, and how the copies are spread over the nodes";
    Routes::new("Queues").get("/concerns", show, summary).get("/concerns/{vhost}", show, summary)
}

#[derive(Serialize, JsonSchema)]
struct Concerns {
    /// One for each kind that has any queues, the gravest first.
    concerns: Vec<Concern>,
    /// The same for the components of the flows that the caller may look at.
    flows: Vec<FlowConcern>,
    /// Of the nodes that have any of the queues, in order of name.
    spread: Vec<NodeShare>,
}

#[derive(Serialize, JsonSchema)]
struct Concern {
    kind: ConcernKind,
    queue_count: usize,
    /// Up to five, the worst first.
    queues: Vec<ConcernedQueue>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConcernKind {
    /// None of its copies can be reached.
    Down,
    /// Too few of its copies can be reached, or they have no leader.
    Leaderless,
    /// It has dropped or refused messages within the last minute. Dead letters, purges and duplicates do not count.
    Dropping,
    /// It is no stream and no flow's, and has no consumer and more ready messages than a minute ago.
    Unread,
    /// It runs, with a copy out of reach.
    Degraded,
    /// A copy is new, or has fallen behind.
    Syncing,
}

#[derive(Serialize, JsonSchema)]
struct ConcernedQueue {
    vhost: Name,
    name: Name,
    /// Messages for `dropping` and `unread`, and else copies.
    amount: u64,
    /// For `dropping`: the messages by reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    reasons: Option<BTreeMap<&'static str, u64>>,
}

#[derive(Default, Serialize, JsonSchema)]
struct NodeShare {
    node: String,
    /// Queues that have no other copy.
    local: usize,
    /// Copies of the others, by their state. `syncing` includes those that are leaving.
    leader: usize,
    in_sync: usize,
    syncing: usize,
    /// Out of reach, or without a leader.
    unavailable: usize,
    /// The most committed log entries that any copy here lacks.
    lag: u64,
    /// The backlog that the syncing ones have yet to get.
    messages_to_copy: u64,
}

/// How some queues are, and have lately been.
pub struct Findings {
    reports: Vec<Report>,
    trends: HashMap<(NodeId, QueueId), Trend>,
    running: BTreeSet<NodeId>,
}

impl Findings {
    pub async fn of(inquiry: &Inquiry, queues: Vec<Arc<QueueDef>>) -> Self {
        let (reports, trends) = tokio::join!(survey(inquiry, queues), inquiry.ask_all(TrendsWanted));
        let trends = trends.into_iter().flat_map(|(node, led)| led.into_iter().map(move |(id, it)| ((node, id), it)));
        Self { reports, trends: trends.collect(), running: running_nodes(inquiry.broker()) }
    }

    /// Each with its amount.
    pub fn under(&self, kind: ConcernKind) -> impl Iterator<Item = (&Report, u64)> {
        self.reports.iter().map(move |report| (report, self.amount(kind, report))).filter(|(_, amount)| *amount > 0)
    }

    fn amount(&self, kind: ConcernKind, report: &Report) -> u64 {
        let copies = |state| replicas(report, &self.running).filter(|it| it.state == state).count() as u64;
        match (kind, report.status()) {
            (ConcernKind::Down, None) if copies(ReplicaState::Waiting) == 0 => copies(ReplicaState::Offline),
            (ConcernKind::Leaderless, None) => copies(ReplicaState::Waiting),
            (ConcernKind::Dropping, Some(_)) => self.losses(report).map(|(_, count)| count).sum(),
            (ConcernKind::Unread, _) if report.queue.belongs_to_flow() => 0,
            (ConcernKind::Unread, Some(status)) if status.consumers == 0 && status.stream.is_none() => {
                self.trend(report).map_or(0, |trend| trend.growth.min(status.ready))
            }
            (ConcernKind::Degraded, Some(_)) if has_several_copies(&report.queue) => copies(ReplicaState::Offline),
            (ConcernKind::Syncing, Some(_)) if has_several_copies(&report.queue) => copies(ReplicaState::Syncing),
            _ => 0,
        }
    }

    fn trend(&self, report: &Report) -> Option<&Trend> {
        self.trends.get(&(report.status()?.leader, report.queue.id))
    }

    fn losses(&self, report: &Report) -> impl Iterator<Item = (&'static str, u64)> {
        let dropped = self.trend(report).into_iter().flat_map(|trend| &trend.dropped);
        dropped.filter(|(reason, _)| is_loss(&report.queue, **reason)).map(|(reason, count)| (reason.name(), *count))
    }

    fn concern(&self, kind: ConcernKind) -> Option<Concern> {
        let mut found: Vec<_> = self.under(kind).collect();
        found.sort_by_key(|(_, amount)| Reverse(*amount));
        let describe = |&(report, amount): &(&Report, u64)| ConcernedQueue {
            vhost: report.queue.vhost.clone(),
            name: report.queue.name.clone(),
            amount,
            reasons: (kind == ConcernKind::Dropping).then(|| self.losses(report).collect()),
        };
        let queues: Vec<_> = found.iter().take(MOST_NAMED).map(describe).collect();
        (!queues.is_empty()).then_some(Concern { kind, queue_count: found.len(), queues })
    }

    fn spread(&self, topology: &Topology) -> Vec<NodeShare> {
        let mut shares = BTreeMap::<NodeId, NodeShare>::new();
        for report in &self.reports {
            for replica in replicas(report, &self.running) {
                let share = shares.entry(replica.node).or_default();
                *match replica.state {
                    _ if !has_several_copies(&report.queue) => &mut share.local,
                    ReplicaState::Leader => &mut share.leader,
                    ReplicaState::InSync => &mut share.in_sync,
                    ReplicaState::Syncing | ReplicaState::Leaving => &mut share.syncing,
                    ReplicaState::Offline | ReplicaState::Waiting => &mut share.unavailable,
                } += 1;
                share.lag = share.lag.max(replica.lag.unwrap_or(0));
                share.messages_to_copy += replica.messages_to_copy.unwrap_or(0);
            }
        }
        let members = members_by_name(topology).into_iter();
        members.filter_map(|it| Some(NodeShare { node: it.name.clone(), ..shares.remove(&it.id)? })).collect()
    }
}

/// Whether messages that go for this reason are gone, although nobody asked for that.
fn is_loss(queue: &QueueDef, reason: Reason) -> bool {
    match reason {
        Reason::Purged | Reason::Duplicate => false,
        Reason::Unroutable | Reason::Unreadable => true,
        Reason::MaxLength if queue.text_setting("overflow") == Some("reject-publish") => true,
        _ => queue.text_setting("dead-letter-exchange").is_none(),
    }
}

async fn show(scope: Scope) -> Gathered<Json<Concerns>> {
    use ConcernKind::*;
    let inquiry = Inquiry::of(&scope.caller)?;
    let flows = flows::concerns(&scope, &inquiry).await?;
    let (queues, topology) = off_the_runtime(move || Ok((scope.queues(), scope.topology))).await?;
    let findings = Findings::of(&inquiry, queues).await;
    let summary = off_the_runtime(move || {
        let kinds = [Down, Leaderless, Dropping, Unread, Degraded, Syncing].into_iter();
        let concerns = kinds.filter_map(|kind| findings.concern(kind)).collect();
        Ok(Concerns { concerns, flows, spread: findings.spread(&topology) })
    });
    Ok((inquiry.missing(), Json(summary.await?)))
}
