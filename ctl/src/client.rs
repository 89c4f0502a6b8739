//! The management API of one node, reached through its cluster port.

mod call;
mod refusal;

use std::fmt::Display;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::HeaderMap;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::call::Body;
pub use self::call::Call;
pub use self::refusal::Refusal;
use crate::failure::{Exit, Failure};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Well short of the time after which a node hangs up, so that no request meets a closing connection.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Client {
    /// `NAME@host`, as the node calls itself.
    pub node: String,
    /// What the node was found by.
    pub address: String,
    /// `None` while a request is under way, so that an abandoned one leaves nothing to be reused.
    idle: Option<(SendRequest<Body>, Instant)>,
    chosen_timeout: Option<Duration>,
    default_timeout: Duration,
    last_headers: HeaderMap,
}

#[derive(Deserialize)]
struct ErrorBody {
    error: String,
    reason: String,
}

impl Client {
    /// `timeout` holds for connecting, and then for each request.
    pub async fn connect(address: &str, timeout: Option<Duration>) -> Result<Self, Failure> {
        let (node, sender) = within(timeout.unwrap_or(DEFAULT_TIMEOUT), address, open(address)).await?;
        Ok(Self {
            node,
            address: address.to_owned(),
            idle: Some((sender, Instant::now())),
            chosen_timeout: timeout,
            default_timeout: DEFAULT_TIMEOUT,
            last_headers: HeaderMap::new(),
        })
    }

    /// From now on, only a timeout that the user chose ends a request.
    pub fn be_patient(&mut self) {
        self.default_timeout = Duration::MAX;
    }

    pub fn timeout(&self) -> Duration {
        self.chosen_timeout.unwrap_or(self.default_timeout)
    }

    pub fn chosen_timeout(&self) -> Option<Duration> {
        self.chosen_timeout
    }

    /// Of the last answer.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.last_headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok())
    }

    /// The members that had no part in the last answer.
    pub fn missing_nodes(&self) -> Option<&str> {
        self.header("x-missing-nodes")
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &[&str]) -> Result<T, Refusal> {
        self.fetch(Call::new(Method::GET, path)).await
    }

    pub async fn fetch<T: DeserializeOwned>(&mut self, call: Call) -> Result<T, Refusal> {
        let body = self.call(call).await?;
        serde_json::from_slice(&body).map_err(|error| self.misunderstood(error))
    }

    pub async fn ensure_gone(&mut self, path: &[&str]) -> Result<(), Refusal> {
        match self.send(Method::DELETE, path, None).await {
            Ok(_) | Err(Refusal::NotFound) => Ok(()),
            Err(other) => Err(other),
        }
    }

    pub async fn send(&mut self, method: Method, path: &[&str], body: Option<Value>) -> Result<Bytes, Refusal> {
        self.call(Call::new(method, path).body(body.map(|json| json.to_string()).unwrap_or_default())).await
    }

    pub async fn call(&mut self, call: Call) -> Result<Bytes, Refusal> {
        let (request, node) = (call.into_request().map_err(Refusal::Other)?, self.node.clone());
        let answer = within(self.timeout(), &node, self.exchange(request)).await.map_err(Refusal::Other)?;
        let (head, body) = answer.into_parts();
        self.last_headers = head.headers;
        if head.status.is_success() { Ok(body) } else { Err(self.refusal(head.status, &body)) }
    }

    /// For an answer that comes bit by bit. It has a connection of its own, which closes when the answer is dropped.
    pub async fn stream(&self, call: Call) -> Result<Response<Incoming>, Refusal> {
        let lost = |error| Refusal::Other(lost(&self.node, error));
        let (_, mut sender) = within(self.timeout(), &self.node, open(&self.address)).await.map_err(Refusal::Other)?;
        let answer = sender.send_request(call.into_request().map_err(Refusal::Other)?).await.map_err(lost)?;
        match answer.status() {
            status if status.is_success() => Ok(answer),
            status => Err(self.refusal(status, &answer.collect().await.map_err(lost)?.to_bytes())),
        }
    }

    async fn exchange(&mut self, request: Request<Body>) -> Result<Response<Bytes>, Failure> {
        let mut sender = match self.idle.take() {
            Some((sender, since)) if since.elapsed() < LONGEST_PAUSE && !sender.is_closed() => sender,
            _ => open(&self.address).await?.1,
        };
        let exchange = async {
            sender.ready().await?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
        };
        let answer = exchange.await.map_err(|error| lost(&self.node, error))?;
        self.idle = Some((sender, Instant::now()));
        Ok(answer)
    }

    fn refusal(&self, status: StatusCode, body: &[u8]) -> Refusal {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        if body["status"] == "failed" {
            return Refusal::Unwell(body);
        }
        let Ok(ErrorBody { error, reason }) = ErrorBody::deserialize(body) else { return self.misunderstood(status) };
        match &*error {
            "Object Not Found" => Refusal::NotFound,
            "not_found" => Refusal::NoVhost,
            "app_not_running" => Refusal::AppNotRunning(reason),
            "precondition_failed" => Refusal::Other(Failure::new(Exit::BadData, reason)),
            "bad_request" => Refusal::Rejected(reason),
            _ => Refusal::Other(Failure::new(Exit::Unavailable, with_advice(reason, &self.address))),
        }
    }

    fn misunderstood(&self, what: impl Display) -> Refusal {
        let text = format!("unexpected answer from {}: {what}; is it of the same version as leveretctl?", self.node);
        Refusal::Other(Failure::new(Exit::Software, text))
    }
}

async fn open(address: &str) -> Result<(String, SendRequest<Body>), Failure> {
    let (node, stream) =
        leveret_cluster::connect_control(address).await.map_err(|error| Failure::new(Exit::Unavailable, error))?;
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| lost(&node, error))?;
    tokio::spawn(connection);
    Ok((node, sender))
}

async fn within<T>(limit: Duration, node: &str, work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        let text = format!(
            "operation on node {node} timed out after {} seconds, and may still take effect; see the node's log, or \
             allow more time with --timeout",
            limit.as_secs()
        );
        Err(Failure::new(Exit::TimedOut, text))
    })
}

fn with_advice(reason: String, node: &str) -> String {
    if !reason.contains("majority") {
        return reason;
    }
    format!("{reason}\n`leveretctl -n {node} cluster_status` shows who runs. Start more than half of the nodes.")
}

fn lost(node: &str, error: hyper::Error) -> Failure {
    Failure::new(Exit::Unavailable, format!("lost the connection to {node} ({error}); its log says if it has stopped"))
}
