//! A directory of HDFS as a store.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use leveret_flow::store::{BadPath, Draft, Entry, Habits, Page, Store, Version, split};
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cluster::{Cluster, Operation, is_thrown};
use crate::stores::{Root, denied, link, version};

/// `hdfs dfs -put` writes under such a name.
const BEING_COPIED: &str = "._COPYING_";

pub struct HdfsStore {
    cluster: Cluster,
    root: Root,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    #[serde(default)]
    path_suffix: String,
    r#type: String,
    length: u64,
    modification_time: i64,
    #[serde(default)]
    file_id: u64,
}

impl Status {
    fn entry(&self) -> Entry {
        let tag = u128::from(self.file_id) << 64 | u128::from(self.modification_time.cast_unsigned());
        match &*self.r#type {
            "FILE" => Entry::File(version(self.length, self.modification_time / 1000, tag)),
            "DIRECTORY" => Entry::Directory,
            _ => link(),
        }
    }
}

fn part<T: DeserializeOwned>(answer: &Value, pointer: &str) -> Result<T> {
    Ok(T::deserialize(answer.pointer(pointer).with_context(|| format!("the answer has no {pointer}"))?)?)
}

impl HdfsStore {
    pub fn new(cluster: Cluster, directory: &str) -> Self {
        Self { root: Root::new(cluster.name(), &format!("/{directory}")), cluster }
    }

    fn operation<'a>(
        &self,
        method: Method,
        name: &'a str,
        path: &str,
        parameters: &[(&'a str, &str)],
    ) -> Operation<'a> {
        let parameters = parameters.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        Operation { method, name, path: self.root.full(path), parameters }
    }

    async fn json(&self, operation: Operation<'_>) -> Result<Value> {
        serde_json::from_slice(&self.cluster.ask(&operation).await?.body).context("the answer is not JSON")
    }

    pub async fn status(&self, path: &str) -> Result<Option<Status>> {
        match self.json(self.operation(Method::GET, "GETFILESTATUS", path, &[])).await {
            missing if is_thrown(&missing, &["FileNotFoundException"]) => Ok(None),
            answer => part(&answer?, "/FileStatus").map(Some),
        }
    }

    async fn page(&self, directory: &str, after: Option<&str>) -> Result<Page> {
        let parameters = Vec::from_iter(after.map(|name| ("startAfter", name)));
        let answer = self.json(self.operation(Method::GET, "LISTSTATUS_BATCH", directory, &parameters)).await?;
        let all: Vec<Status> = part(&answer, "/DirectoryListing/partialListing/FileStatuses/FileStatus")?;
        let has_more = part::<u64>(&answer, "/DirectoryListing/remainingEntries")? > 0;
        let next = all.last().filter(|_| has_more).map(|last| last.path_suffix.clone());
        ensure!(next.is_none() || next.as_deref() > after, "the server gives the same page again");
        let whole = all.iter().filter(|status| !status.path_suffix.ends_with(BEING_COPIED));
        Ok(Page { entries: whole.map(|status| (status.path_suffix.clone(), status.entry())).collect(), next })
    }

    async fn write(&self, draft: &Draft, bytes: Bytes) -> Result<()> {
        if draft.stored == 0 {
            let create = self.operation(Method::PUT, "CREATE", &draft.temporary, &[("overwrite", "true")]);
            let created = self.cluster.transfer(&create, Some(bytes), 0).await;
            return match created {
                Err(error) if is_thrown(&created, &["ParentNotDirectoryException"]) => {
                    Err(BadPath(error.to_string()).into())
                }
                created => created.map(drop),
            };
        }
        let append = self.operation(Method::POST, "APPEND", &draft.temporary, &[]);

        self.cluster.transfer(&append, Some(bytes), 0).await.map(drop)
    }

    async fn give_name(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        // A file that is renamed to a directory is moved into it.
        match self.status(to).await?.map(|status| status.entry()) {
            Some(Entry::File(_)) if may_replace => {}
            Some(_) if may_replace => anyhow::bail!(BadPath("it is a directory".to_owned())),
            Some(_) => return Ok(false),
            None if split(from).0 == split(to).0 => {}
            None => drop(self.json(self.operation(Method::PUT, "MKDIRS", split(to).0, &[])).await?),
        }
        let destination = self.root.full(to);
        if may_replace {
            let parameters = [("destination", &*destination), ("renameoptions", "OVERWRITE")];
            let answer = self.cluster.ask(&self.operation(Method::PUT, "RENAME", from, &parameters)).await?;
            if !answer.text().contains("false") {
                return Ok(true);
            }
            // HttpFS ignores the option.
            ensure!(self.status(from).await?.is_some(), "there is nothing to rename");
            self.remove(to).await?;
        }
        let answer = self.json(self.operation(Method::PUT, "RENAME", from, &[("destination", &destination)])).await?;
        let is_renamed = part(&answer, "/boolean")?;
        let is_explained = is_renamed || (!may_replace && self.status(to).await?.is_some());
        ensure!(is_explained, "the server refuses to rename it, and gives no reason");
        Ok(is_renamed)
    }
}

#[async_trait]
impl Store for HdfsStore {
    fn address(&self, path: &str) -> String {
        self.root.address(path)
    }

    fn habits(&self) -> Habits {
        // Each append sets up a pipeline of data nodes, and is an edit in the name node's log.
        Habits { least_append: 4 << 20, has_leases: true, ..Habits::REMOTE }
    }

    fn check_path(&self, path: &str) -> Result<()> {
        ensure!(!path.contains(':'), BadPath(format!("the path {path:?} has a colon, which HDFS does not allow")));
        Ok(())
    }

    async fn list(&self, directory: &str, page: Option<&str>) -> Result<Page> {
        self.page(directory, page).await.with_context(|| self.root.cannot("list", directory))
    }

    async fn version(&self, path: &str) -> Result<Option<Version>> {
        let status = self.status(path).await.with_context(|| self.root.cannot("look at", path))?;
        Ok(if let Some(Entry::File(version)) = status.map(|it| it.entry()) { Some(version) } else { None })
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        if length == 0 {
            return Ok(Bytes::new());
        }
        let range = [("offset", &*offset.to_string()), ("length", &*length.to_string())];
        let read = self.cluster.transfer(&self.operation(Method::GET, "OPEN", path, &range), None, length).await;
        let is_denied = is_thrown(&read, &["AccessControlException"]);
        read.map_err(|it| if is_denied { denied(it) } else { it }).with_context(|| self.root.cannot("read", path))
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        self.write(draft, bytes).await.with_context(|| self.root.cannot("write", &draft.path))
    }

    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        self.give_name(from, to, may_replace).await.with_context(|| self.root.cannot("make", to))
    }

    async fn remove(&self, path: &str) -> Result<()> {
        let removed = self.json(self.operation(Method::DELETE, "DELETE", path, &[])).await;
        removed.map(drop).with_context(|| self.root.cannot("remove", path))
    }
}
