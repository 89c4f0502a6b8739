//! A directory on a server with FTP as a store.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use leveret_flow::allow::Allowed;
use leveret_flow::net::Unreachable;
use leveret_flow::store::{BadPath, Draft, Habits, Page, Store, Version};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Ftp;
use super::session::Session;
use crate::idle::Idle;
use crate::stores::Root;

pub struct FtpStore {
    settings: Arc<Ftp>,
    allowed: &'static Allowed,
    root: Root,
    idle: Idle<Session>,
    turns: Semaphore,
    /// So that those who wait for a turn do not each try. After trouble the component gets another store.
    trouble: OnceLock<String>,
}

struct Turn<'a> {
    session: Session,
    _permit: SemaphorePermit<'a>,
}

impl FtpStore {
    pub fn new(settings: Arc<Ftp>, directory: &str, allowed: &'static Allowed) -> Self {
        let root = Root::new(format!("ftp://{}@{}:{}", settings.user, settings.host, settings.port()), directory);
        let (turns, (idle, trouble)) = (Semaphore::new(settings.connections), Default::default());
        Self { settings, allowed, root, idle, turns, trouble }
    }

    async fn begin(&self) -> Result<Turn<'_>> {
        let _permit = self.turns.acquire().await?;
        self.trouble.get().map_or(Ok(()), |trouble| Err(Unreachable(trouble.clone())))?;
        let session = self.idle.take_or(Session::open(&self.settings, self.allowed)).await;
        Ok(Turn { session: session.inspect_err(|error| drop(self.trouble.set(format!("{error:#}"))))?, _permit })
    }

    fn end<T>(&self, turn: Turn, result: Result<T>, verb: &str, path: &str) -> Result<T> {
        if !result.as_ref().is_err_and(|error| error.is::<Unreachable>()) {
            self.idle.put(turn.session);
        }
        result.with_context(|| self.root.cannot(verb, path))
    }
}

#[async_trait]
impl Store for FtpStore {
    fn address(&self, path: &str) -> String {
        self.root.address(path)
    }

    fn habits(&self) -> Habits {
        Habits::REMOTE
    }

    fn check_path(&self, path: &str) -> Result<()> {
        let is_fit = !path.contains(char::is_control) && !path.contains('\\') && !path.ends_with(' ');
        ensure!(
            is_fit,
            BadPath(format!("the path {path:?} has a control character, a backslash or a space at its end"))
        );
        Ok(())
    }

    async fn list(&self, directory: &str, _page: Option<&str>) -> Result<Page> {
        let mut turn = self.begin().await?;
        let page = turn.session.list(&self.root.full(directory)).await;
        self.end(turn, page, "list", directory)
    }

    async fn version(&self, path: &str) -> Result<Option<Version>> {
        let mut turn = self.begin().await?;
        let version = turn.session.version(&self.root.full(path)).await;
        self.end(turn, version, "look at", path)
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        self.check_path(path)?;
        let mut turn = self.begin().await?;
        let bytes = turn.session.read(&self.root.full(path), offset, length).await;
        self.end(turn, bytes, "read", path)
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        let mut turn = self.begin().await?;
        let written = turn.session.write(&self.root.full(&draft.temporary), draft.stored, bytes).await;
        self.end(turn, written, "write", &draft.path)
    }

    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        let mut turn = self.begin().await?;
        let renamed = turn.session.rename(&self.root.full(from), &self.root.full(to), may_replace).await;
        self.end(turn, renamed, "make", to)
    }

    async fn remove(&self, path: &str) -> Result<()> {
        let mut turn = self.begin().await?;
        let removed = turn.session.remove(&self.root.full(path)).await;
        self.end(turn, removed, "remove", path)
    }
}
