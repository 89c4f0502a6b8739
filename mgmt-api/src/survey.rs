//! How the queues are just now. Each node tells of those that it leads, which wakes none of them.

use std::sync::Arc;
use std::time::Duration;

use leveret_broker::Broker;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::QueueId;
use leveret_broker::meta::QueueDef;
use leveret_broker::node::Node;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::error::ApiResult;
use crate::members::{Inquiry, Question};

/// How long a queue that has its majority is given to find a leader, and how often it is asked meanwhile.
const ELECTION_TIME: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(20);

pub struct Report {
    pub queue: Arc<QueueDef>,
    status: Option<QueueStatus>,
}

impl Report {
    /// `None` if no leader answered.
    pub fn status(&self) -> Option<&QueueStatus> {
        self.status.as_ref()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Census(Vec<QueueId>);

impl Question for Census {
    const TOPIC: &str = "queues";
    type Answer = Vec<(QueueId, QueueStatus)>;

    async fn answer(self, _: Node, broker: Broker) -> ApiResult<Self::Answer> {
        Ok(broker.census_of(self.0).await)
    }
}

/// In the order given. Those that were deleted meanwhile are left out.
pub async fn survey(inquiry: &Inquiry, queues: Vec<Arc<QueueDef>>) -> Vec<Report> {
    let deadline = Instant::now() + ELECTION_TIME;
    let mut reports: Vec<_> = queues.into_iter().map(|queue| Report { queue, status: None }).collect();
    let mut wanted: Vec<_> = reports.iter().map(|report| report.queue.id).collect();
    while !wanted.is_empty() {
        for (_, claims) in inquiry.ask_all(Census(wanted)).await {
            weigh_claims(reports.iter_mut().map(|report| (report.queue.id, &mut report.status)), claims);
        }
        let (topology, present) = (inquiry.broker().topology(), inquiry.present());
        reports.retain(|report| report.status.is_some() || !topology.was_deleted(report.queue.id));
        let has_quorum = |queue: &QueueDef| {
            let nodes = queue.placement.nodes();
            is_majority(nodes.clone().filter(|node| present.contains(node)).count(), nodes.count())
        };
        wanted =
            reports.iter().filter(|it| it.status.is_none() && has_quorum(&it.queue)).map(|it| it.queue.id).collect();
        if wanted.is_empty() || Instant::now() >= deadline {
            break;
        }
        sleep(PAUSE).await;
    }
    reports
}

/// One node's `claims` are in the order of `believed`. A leader that has lost its majority or been replaced may not have
/// noticed, and its counts are old.
fn weigh_claims<'a>(
    mut believed: impl Iterator<Item = (QueueId, &'a mut Option<QueueStatus>)>,
    claims: Vec<(QueueId, QueueStatus)>,
) {
    for (queue, claim) in claims {
        if let Some((_, best)) = believed.find(|(id, _)| *id == queue)
            && is_majority(claim.online.len(), claim.members.len())
            && best.as_ref().is_none_or(|best| best.term < claim.term)
        {
            *best = Some(claim);
        }
    }
}

pub fn has_several_copies(queue: &QueueDef) -> bool {
    queue.placement.nodes().nth(1).is_some()
}

pub fn is_majority(some: usize, all: usize) -> bool {
    2 * some > all
}

/// All that a queue has yet to deliver, or to hear back about.
pub fn messages(status: &QueueStatus) -> u64 {
    status.ready + status.unacknowledged + status.delayed
}

#[cfg(test)]
pub mod tests {
    use leveret_broker::ids::NodeId;

    use super::*;

    /// Of an empty queue without members.
    pub fn status() -> QueueStatus {
        let status = serde_json::json!({
            "ready": 0, "unacknowledged": 0, "delayed": 0, "dead_letters_pending": 0, "message_bytes": 0, "dropped": {},
            "consumers": 0, "leader": 1, "term": 0, "members": [], "online": [],
            "synchronised": [], "lag": [], "to_copy": [],
        });
        serde_json::from_value(status).unwrap()
    }

    fn claim(term: u64, online: u32) -> (QueueId, QueueStatus) {
        let nodes = |count| Vec::from_iter((1..=count).map(NodeId));
        (QueueId(1), QueueStatus { term, members: nodes(3), online: nodes(online), ..status() })
    }

    #[test]
    fn the_newest_leader_with_a_majority_is_believed() {
        for (claims, expected) in [([(4, 3), (5, 2)], Some(5)), ([(5, 2), (4, 3)], Some(5)), ([(4, 1), (3, 1)], None)] {
            let (mut other, mut best) = (None, None);
            for (term, online) in claims {
                let believed = [(QueueId(2), &mut other), (QueueId(1), &mut best)];
                weigh_claims(believed.into_iter(), vec![claim(term, online)]);
            }
            assert_eq!([other, best].map(|it| it.map(|status| status.term)), [None, expected]);
        }
    }
}
