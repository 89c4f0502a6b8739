//! `/api/queues`. Counts are live: each request asks the queues' leaders.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::future::join_all;
use leveret_broker::Broker;
use leveret_broker::engine::api::{Query, QueryKind, QueueError, QueueStatus};
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Mirroring, QueueDef, Topology};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use crate::caller::Caller;
use crate::cluster::running_nodes;
use crate::error::{ApiError, ApiResult};
use crate::tables::{self, Object};

/// A queue that takes longer is shown without counts, so that one frozen node does not hide the others.
const ANSWER_TIME: Duration = Duration::from_millis(900);

pub fn routes() -> Router {
    Router::new()
        .route("/queues", get(async |caller: Caller| list(caller, None).await))
        .route(
            "/queues/{vhost}",
            get(async |caller: Caller, Path(vhost): Path<String>| list(caller, Some(vhost)).await),
        )
        .route("/queues/{vhost}/{name}", get(show))
}

pub struct Report {
    queue: Arc<QueueDef>,
    pub status: Result<QueueStatus, QueueError>,
}

/// Asks all the queues at once. Those that were deleted meanwhile are left out.
pub async fn survey(broker: &Broker, queues: Vec<Arc<QueueDef>>) -> Vec<Report> {
    let deadline = Instant::now() + ANSWER_TIME;
    let ask = async |queue: Arc<QueueDef>| {
        let answer = broker.query(Query { queue: queue.id, client: None, kind: QueryKind::Status });
        Report { status: timeout_at(deadline, answer).await.unwrap_or(Err(QueueError::NoLeader)), queue }
    };
    let mut reports = join_all(queues.into_iter().map(ask)).await;
    reports.retain(|report| report.status != Err(QueueError::Gone));
    reports
}

async fn list(caller: Caller, vhost: Option<String>) -> ApiResult<Response> {
    let broker = caller.broker()?;
    let topology = broker.topology();
    let vhost = vhost.map(|name| topology.existing_vhost(&name)).transpose()?;
    let wanted = topology.queues().filter(|queue| vhost.is_none_or(|vhost| vhost.name == queue.vhost));
    let mut queues: Vec<_> = wanted.cloned().collect();
    queues.sort_by(|a, b| (&a.vhost, &a.name).cmp(&(&b.vhost, &b.name)));
    let reports = survey(&broker, queues).await;
    let cluster = Cluster::of(&broker);
    Ok(Json(reports.iter().map(|report| cluster.describe(report)).collect::<Vec<_>>()).into_response())
}

async fn show(caller: Caller, Path((vhost, name)): Path<(String, String)>) -> ApiResult<Response> {
    let broker = caller.broker()?;
    let queue = broker.topology().queue(&vhost, &name).cloned();
    let report = survey(&broker, Vec::from_iter(queue)).await.pop().ok_or(ApiError::NotFound)?;
    Ok(Json(Cluster::of(&broker).describe(&report)).into_response())
}

#[derive(Serialize)]
struct QueueView<'a> {
    name: &'a str,
    vhost: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    durable: bool,
    auto_delete: bool,
    exclusive: bool,
    arguments: Object,
    policy: Option<&'a str>,
    effective_policy_definition: Object,
    state: &'static str,
    /// The leader. Left out when it is one of several and unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<&'a str>,
    members: Vec<&'a str>,
    online: Vec<&'a str>,
    #[serde(flatten)]
    answer: Option<Answer<'a>>,
}

/// What only the leader knows.
#[derive(Serialize)]
struct Answer<'a> {
    leader: Option<&'a str>,
    messages: u64,
    messages_ready: u64,
    messages_unacknowledged: u64,
    consumers: u32,
    #[serde(flatten)]
    mirrors: Option<Mirrors<'a>>,
}

/// Under the names that RabbitMQ 3 gives them.
#[derive(Serialize)]
struct Mirrors<'a> {
    slave_nodes: Vec<&'a str>,
    synchronised_slave_nodes: Vec<&'a str>,
}

struct Cluster {
    topology: Arc<Topology>,
    running: BTreeSet<NodeId>,
}

impl Cluster {
    fn of(broker: &Broker) -> Self {
        Self { topology: broker.topology(), running: running_nodes(broker) }
    }

    fn describe<'a>(&'a self, Report { queue, status }: &'a Report) -> QueueView<'a> {
        let placed = || queue.placement.nodes();
        let (members, online) = match status {
            Ok(status) => (self.names(status.members.iter().copied()), self.names(status.online.iter().copied())),
            Err(_) => (self.names(placed()), self.names(placed().filter(|node| self.running.contains(node)))),
        };
        let answer = status.as_ref().ok().map(|status| self.answer(queue, status));
        let state = match (&answer, online.len()) {
            (Some(_), _) => "running",
            (None, 0) => "down",
            (None, online) if 2 * online <= members.len() => "minority",
            (None, _) => "unresponsive",
        };
        let only_member = || (members.len() == 1).then(|| members[0]);
        let policy = queue.policy.as_deref();
        QueueView {
            name: &queue.name,
            vhost: &queue.vhost,
            kind: queue.kind.name(),
            durable: queue.durable,
            auto_delete: queue.auto_delete,
            exclusive: queue.owner.is_some(),
            arguments: tables::to_json(&queue.arguments),
            policy: policy.map(|policy| &*policy.name),
            effective_policy_definition: policy.map(|policy| tables::to_json(&policy.definition)).unwrap_or_default(),
            state,
            node: answer.as_ref().map_or_else(only_member, |answer| answer.leader),
            members,
            online,
            answer,
        }
    }

    fn answer(&self, queue: &QueueDef, status: &QueueStatus) -> Answer<'_> {
        let followers = |nodes: &[NodeId]| self.names(nodes.iter().copied().filter(|node| *node != status.leader));
        Answer {
            leader: self.name(status.leader),
            messages: status.ready + status.unacknowledged,
            messages_ready: status.ready,
            messages_unacknowledged: status.unacknowledged,
            consumers: status.consumers,
            mirrors: Mirroring::of_classic(queue).map(|_| Mirrors {
                slave_nodes: followers(&status.online),
                synchronised_slave_nodes: followers(&status.synchronised),
            }),
        }
    }

    fn name(&self, node: NodeId) -> Option<&str> {
        self.topology.member(node).map(|member| &*member.name)
    }

    fn names(&self, nodes: impl Iterator<Item = NodeId>) -> Vec<&str> {
        let mut names: Vec<_> = nodes.filter_map(|node| self.name(node)).collect();
        names.sort_unstable();
        names
    }
}
