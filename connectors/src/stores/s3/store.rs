//! A prefix in a bucket as a store. A draft is an upload in parts, mostly straight to its own key.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use leveret_flow::store::{BadPath, Draft, Habits, Page, Store, Version, temporary_beside};

use super::bucket::Bucket;
use super::upload::{self, LEAST_PART, Upload};
use crate::stores::Root;

const LONGEST_KEY: usize = 1024;

pub struct S3Store {
    bucket: Bucket,
    root: Root,
    /// Objects that have been copied and not yet deleted. If that is refused, no further copy is made.
    copied: Mutex<HashMap<String, Version>>,
}

fn upload_of(draft: &Draft) -> Result<Option<Upload>> {
    Ok(Some(&draft.memo).filter(|memo| !memo.is_empty()).map(|memo| postcard::from_bytes(memo)).transpose()?)
}

impl S3Store {
    pub fn new(bucket: Bucket, directory: &str) -> Self {
        let root = Root::new(format!("s3://{}", bucket.location.name()), &format!("/{directory}"));
        Self { root, bucket, copied: Mutex::default() }
    }

    fn key(&self, path: &str) -> String {
        self.root.full(path).split_off(1)
    }

    async fn add_part(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        let mut upload = match upload_of(draft)? {
            Some(upload) => upload,
            // It cannot be given another key later, so a conflict is left until both can be compared.
            None if self.bucket.is_taken(&self.key(&draft.path)).await? => {
                Upload::begin(&self.bucket, self.key(&draft.temporary)).await?
            }
            None => Upload::begin(&self.bucket, self.key(&draft.path)).await?,
        };
        let added = upload.add(&self.bucket, bytes).await;
        if added.is_err() && draft.memo.is_empty() {
            upload.abort(&self.bucket).await.ok();
        }
        added?;
        draft.memo = postcard::to_stdvec(&upload)?;
        Ok(())
    }

    async fn complete(&self, draft: &Draft, rest: Bytes, may_replace: bool) -> Result<bool> {
        let (key, temporary) = (self.key(&draft.path), self.key(&draft.temporary));
        let Some(mut upload) = upload_of(draft)? else {
            let has_name = self.bucket.put(&key, &rest, may_replace).await?;
            return if has_name { Ok(true) } else { self.bucket.put(&temporary, &rest, true).await.map(|_| false) };
        };
        let has_name = upload.key == key;
        if !has_name && self.bucket.head(&temporary).await?.is_some() {
            return Ok(false);
        }
        if !rest.is_empty() {
            upload.add(&self.bucket, rest).await?;
        }
        let may_replace = may_replace || !has_name;
        let is_free = may_replace || !self.bucket.is_taken(&key).await?;
        let is_complete = is_free && upload.complete(&self.bucket, may_replace).await?;
        ensure!(is_complete, "another object got its key during the upload: move that away");
        Ok(has_name)
    }

    async fn copy_and_delete(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        let copied = || self.copied.lock().unwrap_or_else(PoisonError::into_inner);
        let version = self.bucket.head(from).await?.context("there is nothing to move")?;
        let is_there = self.bucket.head(to).await?.is_some();
        if !(is_there && copied().get(from) == Some(&version)) {
            if is_there && !may_replace {
                return Ok(false);
            }
            upload::copy(&self.bucket, from, to, version.size).await?;
            copied().insert(from.to_owned(), version);
        }
        // A copy can take long, and a version that came meanwhile is not in it.
        if self.bucket.head(from).await? == Some(version) {
            self.bucket.delete(from).await?;
        }
        copied().remove(from);
        Ok(true)
    }
}

#[async_trait]
impl Store for S3Store {
    fn address(&self, path: &str) -> String {
        self.root.address(path)
    }

    fn habits(&self) -> Habits {
        Habits { shows_whole_files: true, least_append: LEAST_PART, ..Habits::REMOTE }
    }

    fn check_path(&self, path: &str) -> Result<()> {
        let longest = self.key(path).len().max(self.key(&temporary_beside(path, Default::default())).len());
        // Some bytes are kept for an extension and a number.
        ensure!(longest + 16 <= LONGEST_KEY, BadPath(format!("the key would take more than {LONGEST_KEY} bytes")));
        Ok(())
    }

    async fn list(&self, directory: &str, page: Option<&str>) -> Result<Page> {
        let prefix = Some(self.key(directory)).filter(|key| !key.is_empty()).map_or_else(String::new, |key| key + "/");
        self.bucket.list(&prefix, page).await.with_context(|| self.root.cannot("list", directory))
    }

    async fn version(&self, path: &str) -> Result<Option<Version>> {
        self.bucket.head(&self.key(path)).await.with_context(|| self.root.cannot("look at", path))
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        self.bucket.get(&self.key(path), offset, length).await.with_context(|| self.root.cannot("read", path))
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        self.add_part(draft, bytes).await.with_context(|| self.root.cannot("write", &draft.path))
    }

    /// It is never longer than was noted, since the note names the parts.
    async fn find(&self, draft: &Draft) -> Result<Option<u64>> {
        let Some(upload) = upload_of(draft)? else { return Ok(None) };
        let is_open =
            upload.is_open(&self.bucket).await.with_context(|| self.root.cannot("go on with", &draft.path))?;
        Ok((is_open || self.version(&draft.temporary).await?.is_some()).then_some(draft.stored))
    }

    async fn finish(&self, draft: &mut Draft, rest: Bytes, may_replace: bool) -> Result<bool> {
        self.complete(draft, rest, may_replace).await.with_context(|| self.root.cannot("write", &draft.path))
    }

    async fn discard(&self, draft: &Draft) -> Result<()> {
        if let Some(upload) = upload_of(draft)? {
            upload.abort(&self.bucket).await.with_context(|| self.root.cannot("give up", &draft.path))?;
        }
        // In a bucket with versions, each removal leaves a marker.
        let is_there = self.bucket.is_taken(&self.key(&draft.temporary)).await?;
        if is_there { self.remove(&draft.temporary).await } else { Ok(()) }
    }

    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        let moved = self.copy_and_delete(&self.key(from), &self.key(to), may_replace).await;
        moved.with_context(|| self.root.cannot("make", to))
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.bucket.delete(&self.key(path)).await.with_context(|| self.root.cannot("remove", path))
    }
}
