//! One HTTP request: whether it is let in, and its way to a confirm.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{
    ALLOW, AUTHORIZATION, CONNECTION, EXPECT, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE,
};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::{Listen, Protocol, REMOTE_ADDRESS};
use crate::component::{Context, Feed, Headers, Message, Size};
use crate::components::http_headers::{self, Copied, with_content_of};

/// For all the bodies that are being read or await their confirm, unless two of the largest need more.
const MEMORY_BYTES: usize = 32 << 20;
/// What a request is charged beside its body, for its headers.
const OVERHEAD_BYTES: u32 = 32 << 10;
/// A request that waits under back pressure is given up after this long.
const PATIENCE: Duration = Duration::from_secs(1);
/// The body of a refused request is read for this long, since closing on a client that still writes loses the answer.
const DRAIN_TIME: Duration = Duration::from_secs(1);

/// The settings that have to be parsed.
pub struct Rules {
    /// Its header and its hash. Hashes are compared, so that not even its length shows.
    token: Option<(HeaderName, [u8; 32])>,
    copied: Copied,
}

pub struct Intake {
    pub listen: Arc<Listen>,
    pub context: Context,
    pub feed: Feed,
    rules: Rules,
    max_body: Size,
    memory: Arc<Semaphore>,
    origin: Arc<str>,
}

#[derive(Clone, Copy)]
enum Refusal {
    Unauthorized,
    WrongPath,
    WrongMethod,
    TooLarge,
    Incomplete,
    Late,
    Unavailable,
}

/// A body that holds its share of the memory for as long as anything refers to it.
struct Charged {
    bytes: Vec<u8>,
    share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Rules {
    pub fn of(listen: &Listen) -> Result<Self> {
        let copied = Copied::new(&listen.copy_headers)?;
        let Some(token) = listen.token.as_ref().map(|token| token.expose().trim()) else {
            ensure!(listen.token_header.is_none(), "token_header needs token");
            return Ok(Self { token: None, copied });
        };
        ensure!(!token.is_empty() && !token.contains(char::is_control), "token must be one line, and not empty");
        let header =
            listen.token_header.as_deref().map_or(Ok(AUTHORIZATION), http_headers::name).context("token_header")?;
        ensure!(!copied.contains(&header), "copy_headers: {header} holds the token, which is secret");
        Ok(Self { token: Some((header, Sha256::digest(token).into())), copied })
    }

    fn lets_in(&self, headers: &HeaderMap) -> bool {
        let Some((header, expected)) = &self.token else { return true };
        let value = headers.get(header).map_or(&[][..], HeaderValue::as_bytes);
        let given = match value.split_at_checked("Bearer ".len()) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case(b"Bearer ") => token.trim_ascii(),
            _ => value,
        };
        Sha256::digest(given)[..].ct_eq(expected).into()
    }
}

impl Intake {
    pub fn new(listen: Arc<Listen>, rules: Rules, max_body: Size, context: Context, feed: Feed) -> Self {
        let scheme = if listen.protocol == Protocol::Https { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listen.socket_address()).into();
        let memory = Arc::new(Semaphore::new(MEMORY_BYTES.max(2 * max_body.0 as usize)));
        Self { listen, context, feed, rules, max_body, memory, origin }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: SocketAddr) -> Response<Full<Bytes>> {
        let (head, mut body) = request.into_parts();
        let admitted = self.admit(&head, body.size_hint().lower());
        let is_coming = admitted.is_ok() || !head.headers.contains_key(EXPECT);
        let taking = async {
            admitted?;
            let reading = self.feed.unless_stopped(timeout(self.listen.timeout.0, self.read(&mut body)));
            let bytes = reading.await.ok_or(Refusal::Unavailable)?.map_err(|_| Refusal::Late)??;
            self.store(self.message(&head, peer, bytes)).await
        };
        let Err(refusal) = taking.await else { return Response::default() };
        if is_coming {
            timeout(DRAIN_TIME, async { while let Some(Ok(_)) = body.frame().await {} }).await.ok();
        }
        let response = refusal.response(self.max_body);
        self.context.count(&format!("refused_{}", response.status().as_u16()), 1);
        response
    }

    fn admit(&self, head: &Parts, announced_bytes: u64) -> Result<(), Refusal> {
        let refusals = [
            (!self.rules.lets_in(&head.headers), Refusal::Unauthorized),
            (self.listen.path.as_ref().is_some_and(|path| path != head.uri.path()), Refusal::WrongPath),
            (!matches!(head.method, Method::POST | Method::PUT), Refusal::WrongMethod),
            (announced_bytes > self.max_body.0, Refusal::TooLarge),
            (self.context.is_paused(), Refusal::Unavailable),
        ];
        refusals.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, refusal)| Err(refusal))
    }

    /// Memory is charged as the bytes come, so that a client cannot take it by announcing them.
    async fn read(&self, body: &mut Incoming) -> Result<Bytes, Refusal> {
        let charge = |bytes| self.memory.clone().try_acquire_many_owned(bytes).map_err(|_| Refusal::Unavailable);
        let mut charged = Charged { bytes: Vec::new(), share: charge(OVERHEAD_BYTES)? };
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| Refusal::Incomplete)?.into_data().unwrap_or_default();
            if (charged.bytes.len() + data.len()) as u64 > self.max_body.0 {
                return Err(Refusal::TooLarge);
            }
            charged.share.merge(charge(data.len() as u32)?);
            charged.bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from_owner(charged))
    }

    fn message(&self, head: &Parts, peer: SocketAddr, body: Bytes) -> Message {
        let mut headers = Headers::default();
        headers.text(REMOTE_ADDRESS, peer.to_string());
        headers.text("http_method", head.method.as_str()).text("http_path", head.uri.path());
        if let Some(query) = head.uri.query() {
            headers.text("http_query", query);
        }
        self.rules.copied.copy(&head.headers, &mut headers);
        let message = Message { origin: Some(self.origin.clone()), ..Message::new(body) };
        with_content_of(&message, &head.headers).with_headers(&headers)
    }

    /// The feed puts all that wait into one batch, so requests that come together share a confirm.
    async fn store(&self, message: Message) -> Result<(), Refusal> {
        let held_up = async {
            sleep(PATIENCE).await;
            while !self.context.is_paused() {
                sleep(PATIENCE).await;
            }
        };
        tokio::select! {
            biased;
            is_stored = self.feed.store(vec![message]) => is_stored.then_some(()).ok_or(Refusal::Unavailable),
            _ = timeout(self.listen.timeout.0, held_up) => Err(Refusal::Unavailable),
        }
    }
}

impl Refusal {
    fn response(self, max_body: Size) -> Response<Full<Bytes>> {
        let (status, text, header) = match self {
            Self::Unauthorized => {
                (StatusCode::UNAUTHORIZED, "the token is missing or wrong", Some((WWW_AUTHENTICATE, "Bearer")))
            }
            Self::WrongPath => (StatusCode::NOT_FOUND, "nothing listens at this path", None),
            Self::WrongMethod => (StatusCode::METHOD_NOT_ALLOWED, "use POST or PUT", Some((ALLOW, "POST, PUT"))),
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, &*format!("the body is larger than {max_body}"), None),
            Self::Incomplete => (StatusCode::BAD_REQUEST, "the body broke off", None),
            Self::Late => (StatusCode::REQUEST_TIMEOUT, "the body took too long", None),
            Self::Unavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, "the message was not confirmed; try again", Some((RETRY_AFTER, "1")))
            }
        };
        let mut response = Response::new(Full::from(format!("{text}\n")));
        *response.status_mut() = status;
        response.headers_mut().extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        if let Self::Unauthorized = self {
            // A stranger is not to keep a place.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
