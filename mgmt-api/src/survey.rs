//! Asking queues how they are. Counts are live: each request asks the queues' leaders.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use leveret_broker::Broker;
use leveret_broker::engine::api::{Query, QueryKind, QueueError, QueueStatus};
use leveret_broker::meta::QueueDef;
use tokio::time::{Instant, timeout_at};

use crate::rates::MessageStats;

/// A queue that takes longer is shown without counts, so that one frozen node does not hide the others.
const ANSWER_TIME: Duration = Duration::from_millis(900);

pub struct Report {
    pub queue: Arc<QueueDef>,
    /// `None` if no leader answered.
    pub answer: Option<(QueueStatus, MessageStats)>,
}

impl Report {
    pub fn status(&self) -> Option<&QueueStatus> {
        self.answer.as_ref().map(|(status, _)| status)
    }
}

/// Asks all the queues at once. Those that were deleted meanwhile are left out.
pub async fn survey(broker: &Broker, queues: Vec<Arc<QueueDef>>) -> Vec<Report> {
    let (deadline, topology) = (Instant::now() + ANSWER_TIME, broker.topology());
    let ask = async |queue: Arc<QueueDef>| {
        let asking = broker.query(Query { queue: queue.id, client: None, kind: QueryKind::Status });
        let answer = match timeout_at(deadline, asking).await {
            Ok(Err(QueueError::Gone)) => return None,
            Ok(Ok(status)) => {
                let stats = MessageStats::measure(broker.origin(), &topology, queue.id, &status);
                Some((status, stats))
            }
            _ => None,
        };
        Some(Report { queue, answer })
    };
    join_all(queues.into_iter().map(ask)).await.into_iter().flatten().collect()
}

/// All that a queue has yet to deliver, or to hear back about.
pub fn messages(status: &QueueStatus) -> u64 {
    status.ready + status.unacknowledged + status.delayed
}
