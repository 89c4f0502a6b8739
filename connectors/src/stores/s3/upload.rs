//! An object that is sent in parts, and cannot be seen until it is complete.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use reqwest::StatusCode;
use rusty_s3::actions::CreateMultipartUpload;
use serde::{Deserialize, Serialize};

use super::bucket::{Bucket, Headers, element, status_of};
use crate::stores::web::Request;

pub const LEAST_PART: usize = 5 << 20;
const MOST_PARTS: usize = 10_000;
/// What one request can copy.
const LARGEST_COPY: u64 = 5_000_000_000;
const COPIED_PART: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub key: String,
    id: String,
    etags: Vec<String>,
}

impl Upload {
    pub async fn begin(bucket: &Bucket, key: String) -> Result<Self> {
        let action = bucket.location.create_multipart_upload(bucket.keys.as_ref(), &key);
        let answer = bucket.ask(Bucket::sign(action, Vec::new(), Bytes::new())?).await?;
        let begun = CreateMultipartUpload::parse_response(&answer.text()).context("the answer names no upload")?;
        Ok(Self { id: begun.upload_id().to_owned(), key, etags: Vec::new() })
    }

    /// A part that was sent and not noted is replaced by the next, which has its number.
    pub async fn add(&mut self, bucket: &Bucket, bytes: Bytes) -> Result<()> {
        self.add_part(bucket, Vec::new(), bytes, 0).await
    }

    async fn add_part(&mut self, bucket: &Bucket, headers: Headers, bytes: Bytes, copies: u64) -> Result<()> {
        ensure!(self.etags.len() < MOST_PARTS, "an object can have no more than {MOST_PARTS} parts");
        let number = self.etags.len() as u16 + 1;
        let action = bucket.location.upload_part(bucket.keys.as_ref(), &self.key, number, &self.id);
        let answer = bucket.ask(Request { copies, ..Bucket::sign(action, headers, bytes)? }).await?;
        let copied = element(&answer.text(), "ETag").map(|etag| etag.replace("&quot;", "\"").replace("&#34;", "\""));
        self.etags.push(copied.or(answer.header("etag").map(str::to_owned)).context("the answer has no ETag")?);
        Ok(())
    }

    /// False if the key has been taken meanwhile, and may not be replaced.
    pub async fn complete(&self, bucket: &Bucket, may_replace: bool) -> Result<bool> {
        let request = |headers| {
            let etags = self.etags.iter().map(String::as_str);
            let action = bucket.location.complete_multipart_upload(bucket.keys.as_ref(), &self.key, &self.id, etags);
            Bucket::sign(action.clone(), headers, action.body().into())
        };
        let completed = bucket.write(may_replace, request).await;
        // After a race with another request about its key, Amazon never takes the condition for this upload again.
        if may_replace || status_of(&completed) != Some(StatusCode::CONFLICT) {
            return completed;
        }
        Ok(!bucket.is_taken(&self.key).await? && bucket.write(true, request).await?)
    }

    /// Keys that may not list its parts go by whether its object is there.
    pub async fn is_open(&self, bucket: &Bucket) -> Result<bool> {
        let action = bucket.location.list_parts(bucket.keys.as_ref(), &self.key, &self.id);
        let listed = bucket.ask(Bucket::sign(action, Vec::new(), Bytes::new())?).await;
        match status_of(&listed) {
            Some(StatusCode::NOT_FOUND) => Ok(false),
            Some(StatusCode::FORBIDDEN) => Ok(!bucket.is_taken(&self.key).await?),
            _ => listed.map(|_| true),
        }
    }

    pub async fn abort(&self, bucket: &Bucket) -> Result<()> {
        let action = bucket.location.abort_multipart_upload(bucket.keys.as_ref(), &self.key, &self.id);
        let aborted = bucket.ask(Bucket::sign(action, Vec::new(), Bytes::new())?).await;
        if status_of(&aborted) == Some(StatusCode::NOT_FOUND) { Ok(()) } else { aborted.map(drop) }
    }
}

/// Within the server.
pub async fn copy(bucket: &Bucket, from: &str, to: &str, size: u64) -> Result<()> {
    if size <= LARGEST_COPY {
        let action = bucket.location.put_object(bucket.keys.as_ref(), to);
        let request = Bucket::sign(action, vec![bucket.copy_source(from)], Bytes::new())?;
        return bucket.ask(Request { copies: size, ..request }).await.map(drop);
    }
    let mut upload = Upload::begin(bucket, to.to_owned()).await?;
    let copied = async {
        for first in (0..size).step_by(COPIED_PART as usize) {
            let range = format!("bytes={first}-{}", size.min(first + COPIED_PART) - 1);
            let headers = vec![bucket.copy_source(from), ("x-amz-copy-source-range", range)];
            upload.add_part(bucket, headers, Bytes::new(), COPIED_PART).await?;
        }
        upload.complete(bucket, true).await.map(drop)
    };
    let copied = copied.await;
    if copied.is_err() {
        upload.abort(bucket).await.ok();
    }
    copied
}
