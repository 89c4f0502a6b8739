//! Asking the other nodes. Each serves this API on its cluster port, where a typed question gets a typed answer.

mod calls;
mod orders;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::http::HeaderValue;
use axum::response::{IntoResponseParts, ResponseParts};
use axum::routing::post;
use futures_util::future::join_all;
use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::node::Node;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::orders::order;
use crate::Peer;
use crate::caller::Caller;
use crate::clients::{Close, Count, Find};
use crate::cluster::running_nodes;
use crate::error::{ApiError, ApiResult};
use crate::listing::off_the_runtime;
use crate::nodes::{ListListeners, ReadGauges};
use crate::openapi::{Operation, Output};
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
    pub fn new(node: &Node, broker: &Broker) -> Self {
        Self { node: node.clone(), broker: broker.clone(), missing: Arc::default() }
    }

    pub fn of(caller: &Caller) -> ApiResult<Self> {
        Ok(Self::new(&caller.node, &caller.broker()?))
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
            self.with_missing(|missing| missing.insert(member));
        };
        answer.inspect_err(note).ok()
    }

    /// The members that run, and have answered all that they were asked.
    pub fn present(&self) -> BTreeSet<NodeId> {
        let running = running_nodes(&self.broker);
        self.with_missing(|missing| &running - missing)
    }

    /// The members that have left a question unanswered so far.
    pub fn missing(&self) -> MissingNodes {
        let (topology, missing) = (self.broker.topology(), self.with_missing(|missing| missing.clone()));
        let mut names: Vec<_> = missing.iter().filter_map(|id| Some(topology.member(*id)?.name.clone())).collect();
        names.sort_unstable();
        MissingNodes(names)
    }

    async fn call<Q: Question>(&self, member: NodeId, question: Q) -> ApiResult<Q::Answer> {
        let body = Bytes::from(postcard::to_stdvec(&question).map_err(unavailable)?);
        let answer = calls::post(&self.node, member, &path::<Q>(), body).await.map_err(unavailable)?;
        off_the_runtime(move || postcard::from_bytes(&answer).map_err(unavailable)).await
    }

    fn with_missing<T>(&self, work: impl FnOnce(&mut BTreeSet<NodeId>) -> T) -> T {
        work(&mut self.missing.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// An answer that may lack some nodes' parts.
pub type Gathered<T> = ApiResult<(MissingNodes, T)>;

/// The names of the nodes that did not answer.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct MissingNodes(pub Vec<String>);

impl MissingNodes {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For what none of the others has: one of these may.
    pub fn not_found(&self) -> ApiError {
        if self.is_empty() { ApiError::NotFound } else { self.unavailable("it was not found on the others") }
    }

    pub fn unavailable(&self, consequence: &str) -> ApiError {
        ApiError::Unavailable(format!("{} did not answer, and {consequence}", self.0.join(", ")))
    }
}

/// As a header, since a list has no place for it.
impl IntoResponseParts for MissingNodes {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        if let Some(names) = HeaderValue::try_from(self.0.join(", ")).ok().filter(|names| !names.is_empty()) {
            parts.headers_mut().insert("x-missing-nodes", names);
        }
        Ok(parts)
    }
}

impl<T: Output> Output for (MissingNodes, T) {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}
