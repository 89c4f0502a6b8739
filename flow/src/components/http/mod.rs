//! `http`: a request on a schedule, or for each message.

mod client;
mod poll;
mod request;
mod send;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::client::{Client, Retry};
use self::send::Sender;
use super::http_headers::Copied;
use crate::allow::Allowed;
use crate::component::errand;
use crate::component::{Category, Component, Context, Feed, Input, Message, Part, Secret, Size, Span};
use crate::expression::Template;
use crate::net::http::check_host;

/// Polls a URL, or sends each message to one.
///
/// Without an incoming connection it is a source, which asks every minute unless `every` or `cron` says otherwise, and
/// makes a message of each answer. With one it makes a request for each message.
///
/// A 2xx answer goes to `success`. 408, 429, 5xx, a timeout and an endpoint that cannot be reached are tried again with
/// backoff, and no sooner than `Retry-After` says, so a request may arrive twice. Any other answer goes to `failure`,
/// with its first KiB in `http_response`. It sets `http_status`. The `content_type` property goes with a body in both
/// directions. It uses no proxy.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// An http or https URL, whose host `flow.allow.hosts` must list. Placeholders may stand in its path and query, and
    /// their values are percent-encoded.
    url: Template,
    /// The default is GET for a source, and otherwise POST.
    method: Option<Method>,
    /// What POST, PUT and PATCH send in place of the message's body.
    body: Option<Template>,
    /// Request headers.
    #[serde(default)]
    headers: BTreeMap<String, Template>,
    /// The value of the `Authorization` header, such as `Bearer` and a token.
    authorization: Option<Secret>,
    /// Request headers whose values are never shown.
    #[serde(default)]
    secret_headers: BTreeMap<String, Secret>,
    /// With `body` the answer becomes the message's body. With `drop` the message keeps its own.
    #[serde(default)]
    response: Response,
    /// Headers of the answer to keep: `X-Request-Id` becomes `http_header_x_request_id`.
    #[serde(default)]
    copy_headers: Vec<String>,
    /// A source that uses GET sends back the last `ETag` and `Last-Modified`, and makes no message of a 304.
    #[serde(default = "yes")]
    only_changes: bool,
    /// How long a request may take, with its redirects and its answer.
    #[serde(default = "usual_timeout")]
    timeout: Span,
    /// How long connecting may take.
    #[serde(default = "usual_connect_timeout")]
    connect_timeout: Span,
    /// A larger answer that is to become a body goes to `failure`.
    #[serde(default = "usual_max_response")]
    max_response: Size,
    /// Each must lead to an allowed host, and not from https to http. Another host or port is not sent `headers` or any
    /// secret. A 301 or 302 is followed for GET and HEAD only. After a 303 a request has arrived, and is not repeated.
    #[serde(default = "usual_max_redirects")]
    max_redirects: u8,
    /// How many requests may be under way at once, up to 64. The messages leave in the order in which they came.
    /// Above 1 the endpoint may see another, and one that is tried again is passed by those that went with it.
    #[serde(default = "one")]
    concurrency: usize,
    /// The authorities to trust in place of the system's, as PEM in an allowed directory.
    ca_file: Option<PathBuf>,
    /// A client certificate, as PEM in an allowed directory.
    certificate_file: Option<PathBuf>,
    /// Its private key.
    key_file: Option<PathBuf>,
    /// Here, since trouble closes the component and this has to last until it is opened again.
    #[serde(skip)]
    retry: Retry,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "head")]
    Head,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "delete")]
    Delete,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Response {
    #[default]
    Body,
    Drop,
}

fn yes() -> bool {
    true
}

fn usual_timeout() -> Span {
    Span::seconds(30)
}

fn usual_connect_timeout() -> Span {
    Span::seconds(10)
}

fn usual_max_response() -> Size {
    Size(16 << 20)
}

fn usual_max_redirects() -> u8 {
    5
}

fn one() -> usize {
    1
}

#[async_trait]
impl Component for Http {
    const TYPE: &str = "http";
    const CATEGORY: Category = Category::Network;
    const INPUT: Input = Input::Optional;
    const SECRETS_GO_TO: &[&str] = &["url", "ca_file"];

    fn check(&self, has_input: bool) -> Result<()> {
        ensure!(!self.timeout.0.is_zero() && !self.connect_timeout.0.is_zero(), "a timeout must be above 0");
        ensure!(self.certificate_file.is_some() == self.key_file.is_some(), "give both certificate_file and key_file");
        errand::check_concurrency(self.concurrency)?;
        Copied::new(&self.copy_headers)?;
        self.check_request(has_input)?;
        if !has_input {
            self.request(&Message::new(""), false).context("a source has no message to fill in")?;
        }
        Ok(())
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        // `check` reports a URL that cannot be read.
        self.base_url().map_or(Ok(()), |url| check_host(allowed, &url))?;
        self.files().try_for_each(|file| allowed.directories.check(file))
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        self.files().next().is_some()
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let client = Client::open(self.clone(), &context).await?;
        if context.has_input() {
            return Ok(errand::part(Sender(client), self.concurrency));
        }
        let state = context.state().await?;
        Ok(Feed::spawn(move |feed| poll::run(client, state, context, feed)))
    }
}

impl Http {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.ca_file, &self.certificate_file, &self.key_file].into_iter().flatten()
    }
}
