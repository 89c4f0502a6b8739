//! Takes an operation to the active name node, and on to the data node that this names.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Error, Result, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use leveret_flow::document::HIDDEN;
use leveret_flow::net::Unreachable;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use url::Url;

use super::WebHdfs;
use crate::stores::web::{Answer, Request, Web};

/// Jetty gives `;` and `+` meanings of their own.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');
const API: &str = "/webhdfs/v1";

pub struct Cluster {
    name_nodes: Vec<Url>,
    active: AtomicUsize,
    settings: Arc<WebHdfs>,
    web: Web,
}

pub struct Operation<'a> {
    pub method: Method,
    pub name: &'a str,
    /// Absolute.
    pub path: String,
    pub parameters: Vec<(&'a str, String)>,
}

/// An exception at the server.
#[derive(Debug, Deserialize)]
pub struct Exception {
    #[serde(rename = "exception")]
    name: String,
    #[serde(default)]
    message: String,
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {:.300}", self.name, self.message.lines().next().unwrap_or_default())
    }
}

impl std::error::Error for Exception {}

/// A data node wraps the name node's exception in one of its own.
pub fn is_thrown<T>(result: &Result<T>, names: &[&str]) -> bool {
    let exception = result.as_ref().err().and_then(|error| error.downcast_ref::<Exception>());
    exception.is_some_and(|it| names.iter().any(|name| it.name == *name || it.message.contains(&format!(".{name}"))))
}

impl Cluster {
    pub fn new(name_nodes: Vec<Url>, settings: Arc<WebHdfs>, web: Web) -> Self {
        Self { name_nodes, active: AtomicUsize::new(0), settings, web }
    }

    /// It stays the same when another name node takes over.
    pub fn name(&self) -> String {
        format!("webhdfs://{}", self.name_nodes.first().map_or("", |url| url.authority()))
    }

    pub async fn ask(&self, operation: &Operation<'_>) -> Result<Answer> {
        self.ask_name_node(operation, 0).await.map(|(answer, _)| answer)
    }

    /// With `bytes` it writes them, and otherwise it reads up to `length`.
    pub async fn transfer(&self, operation: &Operation<'_>, bytes: Option<Bytes>, length: usize) -> Result<Bytes> {
        let (answer, name_node) = self.ask_name_node(operation, length).await?;
        if answer.status != StatusCode::TEMPORARY_REDIRECT {
            ensure!(bytes.is_none(), "the name node named no data node, and so took no bytes");
            return Ok(answer.body);
        }
        let url = name_node.join(answer.header("location").context("the name node's redirect leads nowhere")?)?;
        ensure!(url.scheme() == "https" || url.scheme() == name_node.scheme(), "the redirect leads away from https");
        let mut headers = self.login().filter(|_| url.origin() == name_node.origin()).into_iter().collect::<Vec<_>>();
        headers.push(("content-type", "application/octet-stream".to_owned()));
        let request =
            Request { method: operation.method.clone(), url, headers, body: bytes.unwrap_or_default(), copies: 0 };
        let answer = self.web.ask(request, length).await?;
        if answer.status.is_success() { Ok(answer.body) } else { Err(self.exception(&answer)) }
    }

    async fn ask_name_node(&self, operation: &Operation<'_>, length: usize) -> Result<(Answer, &Url)> {
        let (first, mut trouble) = (self.active.load(Ordering::Relaxed), anyhow!("there is no name node"));
        for place in (0..self.name_nodes.len()).map(|step| (first + step) % self.name_nodes.len()) {
            let (url, method) = (self.url(&self.name_nodes[place], operation), operation.method.clone());
            let request = Request { method, url, headers: Vec::from_iter(self.login()), body: Bytes::new(), copies: 0 };
            let answered = self.web.ask(request, length).await.and_then(|answer| {
                let is_good = answer.status.is_success() || answer.status == StatusCode::TEMPORARY_REDIRECT;
                if is_good { Ok(answer) } else { Err(self.exception(&answer)) }
            });
            let is_standby = is_thrown(&answered, &["StandbyException"]);
            match answered {
                Err(error) if is_standby => trouble = error.context(Unreachable("no name node is active".to_owned())),
                Err(error) if error.is::<Unreachable>() => trouble = error,
                answered => {
                    self.active.store(place, Ordering::Relaxed);
                    return answered.map(|answer| (answer, &self.name_nodes[place]));
                }
            }
        }
        Err(trouble)
    }

    fn url(&self, name_node: &Url, Operation { name, path, parameters, .. }: &Operation) -> Url {
        let (mut url, base) = (name_node.clone(), name_node.path().trim_end_matches('/').trim_end_matches(API));
        url.set_path(&format!("{base}{API}{}", utf8_percent_encode(path, ESCAPED)));
        let WebHdfs { user, token, password, .. } = &*self.settings;
        let user = user.as_deref().filter(|_| password.is_none()).map(|user| ("user.name", user));
        let who = token.as_ref().map(|token| ("delegation", token.expose())).or(user);
        url.query_pairs_mut().append_pair("op", name).extend_pairs(who).extend_pairs(parameters);
        url
    }

    fn login(&self) -> Option<(&'static str, String)> {
        let (user, password) = self.settings.user.as_ref().zip(self.settings.password.as_ref())?;
        Some(("authorization", format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", password.expose())))))
    }

    fn exception(&self, answer: &Answer) -> Error {
        #[derive(Deserialize)]
        struct Body {
            #[serde(rename = "RemoteException")]
            exception: Exception,
        }
        let Ok(Body { mut exception }) = serde_json::from_slice(&answer.body) else {
            return Unreachable(format!("the answer is {}", answer.status)).into();
        };
        // Its message may quote the URL.
        if let Some(token) = self.settings.token.as_ref().filter(|token| !token.expose().is_empty()) {
            exception.message = exception.message.replace(token.expose(), HIDDEN);
        }
        exception.into()
    }
}
