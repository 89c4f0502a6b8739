//! A request to the management API, put together piece by piece.

use std::fmt::Display;
use std::io;

use bytes::Bytes;
use futures_util::TryStreamExt;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::http::request;
use hyper::{Method, Request, header};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::failure::{Exit, Failure};

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub struct Call {
    head: request::Builder,
    path: String,
    query: Vec<String>,
    body: Body,
}

impl Call {
    /// `path` holds the segments after `/api`, not yet encoded.
    pub fn new(method: Method, path: &[&str]) -> Self {
        let segments: Vec<_> = path.iter().map(|segment| encode(segment)).collect();
        let head = Request::builder().method(method).header(header::HOST, "localhost");
        Self { head, path: segments.join("/"), query: Vec::new(), body: Body::default() }
    }

    #[must_use]
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        self.query.push(format!("{name}={}", encode(&value.to_string())));
        self
    }

    #[must_use]
    pub fn query_if_given(self, (name, value): (&str, Option<impl Display>)) -> Self {
        value.into_iter().fold(self, |call, value| call.query(name, value))
    }

    #[must_use]
    pub fn header(self, name: &str, value: &str) -> Self {
        Self { head: self.head.header(name, value.as_bytes()), ..self }
    }

    #[must_use]
    pub fn json(self, body: &Value) -> Self {
        self.body(body.to_string())
    }

    #[must_use]
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: Full::new(body.into()).map_err(io::Error::other).boxed_unsync(), ..self }
    }

    #[must_use]
    pub fn upload(self, from: impl AsyncRead + Send + 'static) -> Self {
        Self {
            body: StreamBody::new(ReaderStream::with_capacity(from, 256 << 10).map_ok(Frame::data)).boxed_unsync(),
            ..self
        }
    }

    pub(super) fn into_request(self) -> Result<Request<Body>, Failure> {
        let uri = format!("/api/{}?{}", self.path, self.query.join("&"));
        let request = self.head.uri(uri.trim_end_matches('?')).body(self.body);
        request.map_err(|error| Failure::new(Exit::Usage, format!("an argument cannot be sent to the node: {error}")))
    }
}

fn encode(segment: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(segment, RESERVED).to_string()
}
