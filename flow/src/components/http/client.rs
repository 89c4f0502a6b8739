//! Makes a request, only ever to an address that is allowed, and judges the answer.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result, anyhow, ensure};
use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::{HeaderMap, LOCATION, RETRY_AFTER};
use jiff::Timestamp;

use rustls::ClientConfig;
use tokio::time::{Instant, sleep_until, timeout};

use super::request::Request;
use super::{Http, Response};
use crate::allow::Allowed;
use crate::amqp::endpoint::TlsOptions;
use crate::engine::lock;

use crate::component::{Context, Headers, Message, Size};
use crate::components::http_headers::{Copied, with_content_of};
use crate::net::http::{check_host, client, port_of};
use crate::net::tls;

const SHOWN_OF_A_FAILURE: usize = 1 << 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct Client {
    pub http: Arc<Http>,
    allowed: &'static Allowed,
    tls: ClientConfig,
    /// For the URL's own port, with the connections that are kept open.
    usual: (u16, reqwest::Client),
    copied: Copied,
    max_response: Size,
}

#[derive(Clone)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Bytes,
    /// Why it is a failure, which no retry would mend.
    pub fault: Option<String>,
}

/// After trouble, the earliest time for the next request.
#[derive(Default)]
pub struct Retry(Mutex<Option<Instant>>);

impl Retry {
    pub fn due(&self) -> Option<Instant> {
        *lock(&self.0)
    }

    /// With `None` a request had no trouble, which does not end a pause that another was asked for.
    fn note(&self, pause: Option<Duration>) {
        let (mut due, now) = (lock(&self.0), Instant::now());
        *due = due.filter(|due| *due > now).max(pause.map(|pause| now + pause));
    }
}

fn connector(http: &Http, tls: &ClientConfig, allowed: &'static Allowed, port: u16) -> Result<reqwest::Client> {
    let builder = client(allowed, port, tls).connect_timeout(http.connect_timeout.0);
    Ok(builder.pool_max_idle_per_host(http.concurrency).build()?)
}

impl Client {
    pub async fn open(http: Arc<Http>, context: &Context) -> Result<Self> {
        let identity = http.certificate_file.clone().zip(http.key_file.clone());
        let options = TlsOptions { authorities: http.ca_file.clone(), identity, server_name: None };
        let tls = tls::from_files(options).await?;
        let (allowed, port) = (context.allowed(), port_of(&http.base_url()?));
        Ok(Self {
            usual: (port, connector(&http, &tls, allowed, port)?),
            copied: Copied::new(&http.copy_headers)?,
            max_response: context.capped(http.max_response),
            http,
            allowed,
            tls,
        })
    }

    /// An error is trouble that may pass.
    pub async fn ask(&self, request: &Request) -> Result<Answer> {
        if let Some(due) = self.http.retry.due() {
            sleep_until(due).await;
        }
        let (limit, mut receipt) = (self.http.timeout, None);
        let answer = timeout(limit.0, self.follow(request.clone(), &mut receipt)).await;
        let mut answer = answer.unwrap_or_else(|_| Err(anyhow!("no whole answer came within {limit}")));
        let cause = answer.as_ref().map_or_else(|error| Some(format!("{error:#}")), |answer| answer.fault.clone());
        if let Some((receipt, cause)) = receipt.zip(cause) {
            let fault = Some(format!("the request has arrived, but its result cannot be fetched: {cause}"));
            answer = Ok(Answer { fault, ..receipt });
        }
        let (pause, trouble) = match answer {
            Ok(answer) if may_pass(answer.status) => {
                (retry_after(&answer.headers, Timestamp::now()), anyhow!("the answer is {}", answer.status))
            }
            Ok(answer) => {
                self.http.retry.note(None);
                return Ok(answer);
            }
            Err(error) => (None, error),
        };
        self.http.retry.note(Some(pause.unwrap_or_default()));
        // The path may hold a message's data, which not all who see bulletins may see.
        Err(trouble.context(request.url.origin().ascii_serialization()))
    }

    /// What the answer makes of the message that it is for.
    pub fn apply(&self, answer: &Answer, message: &Message) -> Message {
        let mut headers = Headers::default();
        headers.integer("http_status", answer.status.as_u16().into());
        self.copied.copy(&answer.headers, &mut headers);
        if answer.fault.is_some() {
            let start = &answer.body[..answer.body.len().min(SHOWN_OF_A_FAILURE)];
            return message.with_headers(headers.text("http_response", &*String::from_utf8_lossy(start)));
        }
        let marked = message.with_headers(headers.remove("http_response"));
        match self.http.response {
            Response::Body => with_content_of(&marked.with_body(answer.body.clone()), &answer.headers),
            Response::Drop => marked,
        }
    }

    /// `receipt` gets a 303, by which the server says that it has acted on the request.
    async fn follow(&self, mut request: Request, receipt: &mut Option<Answer>) -> Result<Answer> {
        let mut redirects = 0;
        loop {
            let mut answer = self.exchange(request.clone()).await?;
            if answer.status == StatusCode::SEE_OTHER && !request.method.is_safe() {
                if self.http.response == Response::Drop {
                    return Ok(Answer { fault: None, ..answer });
                }
                *receipt = Some(answer.clone());
            }
            let is_redirect = matches!(answer.status.as_u16(), 301..=303 | 307 | 308);
            let Some(location) = answer.headers.get(LOCATION).filter(|_| is_redirect) else { return Ok(answer) };
            let next = request.redirected(answer.status, location).and_then(|next| {
                ensure!(redirects < self.http.max_redirects, "max_redirects is {redirects}");
                check_host(self.allowed, &next.url).map(|()| next)
            });
            match next {
                Ok(next) => (request, redirects) = (next, redirects + 1),
                Err(cause) => {
                    answer.fault = Some(format!("the answer is {}, which is not followed: {cause:#}", answer.status));
                    return Ok(answer);
                }
            }
        }
    }

    async fn exchange(&self, Request { method, url, headers, body }: Request) -> Result<Answer> {
        let client = match (&self.usual, port_of(&url)) {
            ((usual, client), port) if *usual == port => client.clone(),
            (_, port) => connector(&self.http, &self.tls, self.allowed, port)?,
        };
        let mut request = reqwest::Request::new(method, url);
        (*request.headers_mut(), *request.body_mut()) = (headers, body.map(Into::into));
        let mut response = client.execute(request).await.map_err(cause_of)?;

        let status = response.status();
        let is_kept = status.is_success() && self.http.response == Response::Body;
        let (most, mut body) = (if is_kept { self.max_response.0 as usize } else { SHOWN_OF_A_FAILURE }, Vec::new());
        while body.len() <= most {
            match response.chunk().await {
                Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                Err(error) if is_kept => return Err(cause_of(error).context("the answer broke off")),
                // The status says all that is needed, and a retry would repeat a request that has arrived.
                _ => break,
            }
        }
        let fault = match status.is_success() {
            true => (is_kept && body.len() > most).then(|| format!("the answer is larger than {}", self.max_response)),
            false => Some(format!("the answer is {status}")),
        };
        Ok(Answer { status, headers: std::mem::take(response.headers_mut()), body: body.into(), fault })
    }
}

/// The layers above it only say that a request failed, and quote its URL.
fn cause_of(error: reqwest::Error) -> Error {
    Error::msg(Error::new(error.without_url()).root_cause().to_string())
}

fn may_pass(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
}

/// It is a number of seconds, or a date.
fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || now.duration_until(jiff::fmt::rfc2822::parse(text).ok()?.timestamp()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date).map(|pause| pause.min(LONGEST_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_has_a_bound() {
        let seconds = |text: &str| {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            retry_after(&headers, "2027-01-02T12:00:00Z".parse().unwrap()).map(|pause| pause.as_secs())
        };
        let texts =
            ["7", "Sat, 02 Jan 2027 12:01:00 GMT", "18446744073709551615", "Sat, 02 Jan 2027 11:00:00 GMT", "soon"];
        assert_eq!(texts.map(seconds), [Some(7), Some(60), Some(600), None, None]);
    }
}
