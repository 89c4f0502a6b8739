//! Signed requests about a bucket's objects, and what their answers mean.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use bytes::Bytes;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use leveret_flow::component::Id;
use leveret_flow::store::{Entry, Page, Version};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::StatusCode;
use rusty_s3::actions::ListObjectsV2;
use rusty_s3::{Credentials, S3Action};

use crate::stores::web::{Answer, Request, Web};
use crate::stores::{denied, version};

/// As long as the clocks may differ.
const SIGNED_FOR: Duration = Duration::from_secs(15 * 60);

pub type Headers = Vec<(&'static str, String)>;

pub struct Bucket {
    pub location: rusty_s3::Bucket,
    pub keys: Option<Credentials>,
    pub web: Web,
}

/// What the server says of a request that it did not carry out.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    pub code: String,
    message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the answer is {}", self.status)?;
        [&self.code, &self.message].iter().filter(|it| !it.is_empty()).try_for_each(|it| write!(f, ": {it:.300}"))
    }
}

impl std::error::Error for Refusal {}

pub fn status_of<T>(result: &Result<T>) -> Option<StatusCode> {
    result.as_ref().err()?.downcast_ref::<Refusal>().map(|refusal| refusal.status)
}

impl Bucket {
    pub fn sign<'a, A: S3Action<'a>>(mut action: A, headers: Headers, body: Bytes) -> Result<Request> {
        headers.iter().for_each(|(name, value)| action.headers_mut().insert(*name, value.clone()));
        Ok(Request { method: A::METHOD.to_str().parse()?, url: action.sign(SIGNED_FOR), headers, body, copies: 0 })
    }

    /// A copy and the end of an upload may fail after their answer has begun with 200.
    pub async fn ask(&self, request: Request) -> Result<Answer> {
        let answer = self.web.ask(request, 0).await?;
        let has_failed = !answer.status.is_success() || element(&answer.text(), "Error").is_some();
        if has_failed { Err(refusal(&answer)) } else { Ok(answer) }
    }

    /// With names that lack the prefix.
    pub async fn list(&self, prefix: &str, page: Option<&str>) -> Result<Page> {
        let mut action = self.location.list_objects_v2(self.keys.as_ref());
        action.with_prefix(prefix);
        action.with_delimiter("/");
        page.into_iter().for_each(|page| action.with_continuation_token(page));
        let answer = self.ask(Self::sign(action, Vec::new(), Bytes::new())?).await?;
        let found = ListObjectsV2::parse_response(&answer.text()).context("the answer is not a listing")?;
        let name = |key: &str| key.strip_prefix(prefix).unwrap_or(key).trim_end_matches('/').to_owned();
        let files = found.contents.iter().map(|object| {
            let modified = object.last_modified.as_ref().and_then(|time| time.parse().ok());
            let version = version_of(object.size, modified, object.etag.as_deref());
            (name(&object.key), version.map_or_else(|it| Entry::Unusable(it.to_string()), Entry::File))
        });
        let directories = found.common_prefixes.iter().map(|it| (name(&it.prefix), Entry::Directory));
        let mut entries = Vec::from_iter(files.chain(directories));
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        let next = found.next_continuation_token;
        ensure!(next.is_none() || next.as_deref() != page, "the server gives the same page again");
        Ok(Page { entries, next })
    }

    pub async fn head(&self, key: &str) -> Result<Option<Version>> {
        let action = self.location.head_object(self.keys.as_ref(), key);
        let answer = match self.ask(Self::sign(action, Vec::new(), Bytes::new())?).await {
            missing if status_of(&missing) == Some(StatusCode::NOT_FOUND) => return Ok(None),
            answer => answer?,
        };
        let size = answer.header("content-length").and_then(|it| it.parse().ok());
        let modified = answer.header("last-modified").and_then(|it| DateTimeParser::new().parse_timestamp(it).ok());
        version_of(size, modified, answer.header("etag")).map(Some)
    }

    /// Keys that may only write cannot tell, and rely on the condition that goes with the write.
    pub async fn is_taken(&self, key: &str) -> Result<bool> {
        match self.head(key).await {
            hidden if status_of(&hidden) == Some(StatusCode::FORBIDDEN) => Ok(false),
            found => Ok(found?.is_some()),
        }
    }

    pub async fn get(&self, key: &str, offset: u64, length: usize) -> Result<Bytes> {
        let Some(last) = (offset + length as u64).checked_sub(1).filter(|_| length > 0) else {
            return Ok(Bytes::new());
        };
        let (action, range) = (self.location.get_object(self.keys.as_ref(), key), format!("bytes={offset}-{last}"));
        let mut request = Self::sign(action, Vec::new(), Bytes::new())?;
        request.headers.push(("range", range));
        let answer = self.web.ask(request, length).await?;
        match answer.status {
            StatusCode::PARTIAL_CONTENT => Ok(answer.body),
            StatusCode::OK if offset == 0 && answer.body.len() <= length => Ok(answer.body),
            StatusCode::RANGE_NOT_SATISFIABLE => Ok(Bytes::new()),
            // Such as an object in an archive.
            StatusCode::FORBIDDEN if element(&answer.text(), "Code") == Some("InvalidObjectState") => {
                Err(denied(refusal(&answer)))
            }
            _ => Err(refusal(&answer)),
        }
    }

    /// False if the key is taken and may not be replaced. `request` is given the headers that say so.
    pub async fn write(&self, may_replace: bool, request: impl Fn(Headers) -> Result<Request>) -> Result<bool> {
        let condition = Vec::from_iter((!may_replace).then(|| ("if-none-match", "*".to_owned())));
        let written = self.ask(request(condition)?).await;
        match status_of(&written) {
            Some(StatusCode::PRECONDITION_FAILED) => Ok(false),
            Some(StatusCode::NOT_IMPLEMENTED) if !may_replace => self.ask(request(Vec::new())?).await.map(|_| true),
            _ => written.map(|_| true),
        }
    }

    /// Some servers ignore the condition, so it looks first too.
    pub async fn put(&self, key: &str, body: &Bytes, may_replace: bool) -> Result<bool> {
        if !may_replace && self.is_taken(key).await? {
            return Ok(false);
        }
        let request = |headers| Self::sign(self.location.put_object(self.keys.as_ref(), key), headers, body.clone());
        self.write(may_replace, request).await
    }

    pub fn copy_source(&self, key: &str) -> (&'static str, String) {
        let names = Vec::from_iter(key.split('/').map(|name| utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()));
        ("x-amz-copy-source", format!("/{}/{}", self.location.name(), names.join("/")))
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let action = self.location.delete_object(self.keys.as_ref(), key);
        self.ask(Self::sign(action, Vec::new(), Bytes::new())?).await.map(drop)
    }
}

fn version_of(size: Option<u64>, modified: Option<Timestamp>, etag: Option<&str>) -> Result<Version> {
    let (size, modified) = size.zip(modified).context("the server does not tell its size and time")?;
    Ok(version(size, modified.as_second(), Id::at(etag.unwrap_or_default().trim_matches('"').as_bytes(), 0).0))
}

/// Only the code and the message, since the rest may quote the request with its token.
fn refusal(answer: &Answer) -> Error {
    let text = answer.text();
    let [code, mut message] = ["Code", "Message"].map(|name| element(&text, name).unwrap_or_default().to_owned());
    if let Some(region) = answer.header("x-amz-bucket-region").filter(|_| matches!(answer.status.as_u16(), 301 | 400)) {
        message += &format!(" (the bucket is in the region {region})");
    }
    Refusal { status: answer.status, code, message }.into()
}

/// What is within the first element of that name, as it is written.
pub fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}
