//! Asking the other nodes. Each serves this API on its cluster port, where a typed question gets a typed answer.

mod calls;
mod missing;
mod orders;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post;
use futures_util::future::join_all;
use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::node::Node;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::missing::{Gathered, MissingNodes};
pub use self::orders::order;
use crate::Peer;
use crate::blocking::{lock, off_the_runtime};
use crate::caller::Caller;
use crate::clients::{Close, Count, Find};
use crate::cluster::running_nodes;
use crate::error::{ApiError, ApiResult};
use crate::nodes::{ListListeners, ReadGauges};
use crate::stats::ShareWanted;
use crate::survey::Census;

const MAX_QUESTION_BYTES: usize = 64 << 20;

/// Both ways go as postcard, which cannot carry JSON values, flattened fields or skipped ones. A question may be put
/// twice.
pub trait Question: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    const TOPIC: &str;
    type Answer: Serialize + DeserializeOwned + Send + 'static;

    /// For this node alone. The node that asks has checked the caller's rights.
    fn answer(self, node: Node, broker: Broker) -> impl Future<Output = ApiResult<Self::Answer>> + Send;
}

/// Outside `/api`, since they are for members only.
pub fn routes() -> Router {
    let questions = [
        route::<Census>(),
        route::<crate::shovels::RestartWanted>(),
        route::<crate::shovels::StatusWanted>(),
        route::<crate::flows::ReportsWanted>(),
        route::<Close>(),
        route::<Count>(),
        route::<Find>(),
        route::<ListListeners>(),
        route::<ReadGauges>(),
        route::<ShareWanted>(),
        route::<crate::replicas::Rebalance>(),
        route::<crate::forgetting::Copies>(),
        route::<crate::stats::TrendsWanted>(),
    ];
    questions.into_iter().fold(Router::new(), Router::merge)
}

fn route<Q: Question>() -> Router {
    Router::new().route(&path::<Q>(), post(serve::<Q>))
}

fn path<Q: Question>() -> String {
    format!("/member/{}", Q::TOPIC)
}

async fn serve<Q: Question>(caller: Caller, body: Body) -> ApiResult<Body> {
    let Peer::Cookie = caller.peer else { return Err(ApiError::NotFound) };
    let broker = caller.node.running_engine().ok_or_else(|| ApiError::NotServing(caller.node.name()))?;
    let body = axum::body::to_bytes(body, MAX_QUESTION_BYTES).await.map_err(unavailable)?;
    Ok(calls::with_signs_of_life(async move {
        let question: Q = postcard::from_bytes(&body).map_err(unavailable)?;
        let answer = question.answer(caller.node, broker).await?;
        off_the_runtime(move || postcard::to_stdvec(&answer).map_err(unavailable)).await
    }))
}

fn unavailable(error: impl ToString) -> ApiError {
    ApiError::Unavailable(error.to_string())
}

/// The questions of one request. A node that misses one is not asked the next, so that it holds the request up once.
#[derive(Clone)]
pub struct Inquiry {
    node: Node,
    broker: Broker,
    missing: Arc<Mutex<BTreeSet<NodeId>>>,
}

impl Inquiry {
    pub fn of(caller: &Caller) -> ApiResult<Self> {
        Ok(Self { node: caller.node.clone(), broker: caller.broker()?, missing: Arc::default() })
    }

    pub fn broker(&self) -> &Broker {
        &self.broker
    }

    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Asks every member at once. The answers are in the order in which their nodes joined.
    pub async fn ask_all<Q: Question>(&self, question: Q) -> Vec<(NodeId, Q::Answer)> {
        let members: Vec<_> = self.broker.topology().members().map(|member| member.id).collect();
        let answers = join_all(members.iter().map(|member| self.ask(*member, question.clone()))).await;
        members.into_iter().zip(answers).filter_map(|(member, answer)| Some((member, answer?))).collect()
    }

    /// `None` at once if the member is known to be down, and after 0.7 s if it is silent.
    pub async fn ask<Q: Question>(&self, member: NodeId, question: Q) -> Option<Q::Answer> {
        let answer = if member == self.broker.origin().node {
            question.answer(self.node.clone(), self.broker.clone()).await
        } else if self.present().contains(&member) {
            self.call(member, question).await
        } else {
            Err(unavailable("it is down"))
        };
        let note = |error: &ApiError| {
            tracing::debug!(member = member.0, topic = Q::TOPIC, ?error, "a member did not answer");
            lock(&self.missing).insert(member);
        };
        answer.inspect_err(note).ok()
    }

    /// The members that run, and have answered all that they were asked.
    pub fn present(&self) -> BTreeSet<NodeId> {
        &running_nodes(&self.broker) - &lock(&self.missing)
    }

    /// The members that have left a question unanswered so far.
    pub fn missing(&self) -> MissingNodes {
        let (topology, missing) = (self.broker.topology(), lock(&self.missing).clone());
        let mut names: Vec<_> = missing.iter().filter_map(|id| Some(topology.member(*id)?.name.clone())).collect();
        names.sort_unstable();
        MissingNodes(names)
    }

    async fn call<Q: Question>(&self, member: NodeId, question: Q) -> ApiResult<Q::Answer> {
        let body = Bytes::from(postcard::to_stdvec(&question).map_err(unavailable)?);
        let answer = calls::post(&self.node, member, &path::<Q>(), body).await.map_err(unavailable)?;
        off_the_runtime(move || postcard::from_bytes(&answer).map_err(unavailable)).await
    }
}
