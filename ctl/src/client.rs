//! The management API of one node, reached through its cluster port.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Request, header};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::failure::{Exit, Failure};

pub struct Client {
    /// `NAME@host`, as the node calls itself.
    pub node: String,
    sender: SendRequest<Full<Bytes>>,
}

/// Why a request had no success. A command may put it in its own words; any other becomes a [`Failure`] as it is.
pub enum Refusal {
    NotFound,
    NoVhost,
    AppNotRunning(String),
    Other(Failure),
}

#[derive(Deserialize)]
struct ErrorBody {
    error: String,
    reason: String,
}

impl Client {
    pub async fn connect(node: &str) -> Result<Self, Failure> {
        let (node, stream) =
            leveret_cluster::connect_control(node).await.map_err(|error| Failure::new(Exit::Unavailable, error))?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| lost(&node, error))?;
        tokio::spawn(connection);
        Ok(Self { node, sender })
    }

    pub async fn get<T: DeserializeOwned>(&mut self, path: &[&str]) -> Result<T, Refusal> {
        let body = self.send(Method::GET, path, None).await?;
        serde_json::from_slice(&body).map_err(|error| self.misunderstood(error))
    }

    pub async fn ensure_gone(&mut self, path: &[&str]) -> Result<(), Refusal> {
        match self.send(Method::DELETE, path, None).await {
            Ok(_) | Err(Refusal::NotFound) => Ok(()),
            Err(other) => Err(other),
        }
    }

    /// `path` holds the segments after `/api`, not yet encoded.
    pub async fn send(&mut self, method: Method, path: &[&str], body: Option<Value>) -> Result<Bytes, Refusal> {
        let segments: Vec<_> = path.iter().map(|segment| encode(segment)).collect();
        let request = Request::builder()
            .method(method)
            .uri(format!("/api/{}", segments.join("/")))
            .header(header::HOST, "localhost")
            .body(body.map(|json| Full::from(json.to_string())).unwrap_or_default())
            .map_err(|error| Refusal::Other(Failure::new(Exit::Usage, error)))?;
        let exchange = async {
            self.sender.ready().await?;
            let response = self.sender.send_request(request).await?;
            Ok((response.status(), response.collect().await?.to_bytes()))
        };
        let (status, body) = exchange.await.map_err(|error| Refusal::Other(lost(&self.node, error)))?;
        if status.is_success() {
            return Ok(body);
        }
        let ErrorBody { error, reason } = serde_json::from_slice(&body).map_err(|_| self.misunderstood(status))?;
        Err(match &*error {
            "Object Not Found" => Refusal::NotFound,
            "not_found" => Refusal::NoVhost,
            "app_not_running" => Refusal::AppNotRunning(reason),
            _ => Refusal::Other(Failure::new(Exit::Unavailable, reason)),
        })
    }

    fn misunderstood(&self, what: impl std::fmt::Display) -> Refusal {
        Refusal::Other(Failure::new(Exit::Software, format!("unexpected answer from {}: {what}", self.node)))
    }
}

fn encode(segment: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
    utf8_percent_encode(segment, RESERVED).to_string()
}

fn lost(node: &str, error: hyper::Error) -> Failure {
    Failure::new(Exit::Unavailable, format!("lost the connection to {node}: {error}"))
}

impl Refusal {
    /// Says `failure` of an object that is not found.
    pub fn missing(failure: Failure) -> impl FnOnce(Self) -> Failure {
        |refusal| if matches!(refusal, Self::NotFound) { failure } else { refusal.into() }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound | Refusal::NoVhost => Self::new(Exit::Unavailable, "the node has no such object"),
            Refusal::AppNotRunning(reason) => Self::new(Exit::Usage, reason),
            Refusal::Other(failure) => failure,
        }
    }
}
