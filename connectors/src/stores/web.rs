//! Requests to a store that speaks HTTP.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use leveret_flow::allow::Allowed;
use leveret_flow::component::Span;
use leveret_flow::net::http::{check_host, client, port_of};
use leveret_flow::net::{Unreachable, within};
use reqwest::header::{CONTENT_LENGTH, HeaderMap};
use reqwest::{Client, Method, StatusCode};
use rustls::ClientConfig;
use url::Url;

use crate::server::time_for;

/// Of an answer that is not a file's content.
pub const MOST_TEXT: usize = 16 << 20;
/// Less than servers keep a connection open.
const IDLE_TIME: Duration = Duration::from_secs(4);
/// Than sending, by at least this factor.
const COPYING_IS_FASTER: u64 = 64;

pub struct Web {
    allowed: &'static Allowed,
    tls: Arc<ClientConfig>,
    timeout: Span,
    /// By port, which a client's check of addresses depends on.
    clients: Mutex<HashMap<u16, Client>>,
}

pub struct Request {
    pub method: Method,
    /// It may hold a secret.
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: Bytes,
    /// So many bytes the server has to copy before it answers.
    pub copies: u64,
}

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }
}

impl Web {
    pub fn new(allowed: &'static Allowed, tls: Arc<ClientConfig>, timeout: Span) -> Self {
        Self { allowed, tls, timeout, clients: Mutex::default() }
    }

    /// `expected` is the most that a file's content may be.
    pub async fn ask(&self, request: Request, expected: usize) -> Result<Answer> {
        let server = request.url.origin().ascii_serialization();
        self.exchange(request, expected).await.context(Unreachable(server))
    }

    async fn exchange(&self, request: Request, expected: usize) -> Result<Answer> {
        let Request { method, url, headers, body, copies } = request;
        check_host(self.allowed, &url)?;
        let limit = time_for(body.len() + (copies / COPYING_IS_FASTER) as usize, self.timeout);
        let has_body = matches!(method, Method::PUT | Method::POST);
        let mut request = self.client(port_of(&url))?.request(method, url);
        request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        if has_body {
            request = request.header(CONTENT_LENGTH, body.len()).body(body);
        }
        let mut response = within(limit, async { Ok(request.send().await.map_err(|it| it.without_url())?) }).await?;
        let mut body = BytesMut::with_capacity(expected.min(response.content_length().unwrap_or(0) as usize));
        while let Some(chunk) =
            within(self.timeout, async { Ok(response.chunk().await.map_err(|it| it.without_url())?) }).await?
        {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= expected.max(MOST_TEXT), "the answer is larger than was asked for");
        }
        Ok(Answer { status: response.status(), headers: std::mem::take(response.headers_mut()), body: body.freeze() })
    }

    fn client(&self, port: u16) -> Result<Client> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&port) {
            return Ok(client.clone());
        }
        let builder = client(self.allowed, port, &self.tls).connect_timeout(self.timeout.0);
        Ok(clients.entry(port).or_insert(builder.pool_idle_timeout(IDLE_TIME).build()?).clone())
    }
}

/// A server's address, as a setting gives it.
pub fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context("a URL must begin with https:// or http://")?;
    let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    ensure!(is_bare, "a URL must have no user, password or query, which would be shown");
    Ok(url)
}

pub fn host_of(url: &Url) -> (String, u16) {
    (url.host_str().unwrap_or_default().to_owned(), port_of(url))
}
