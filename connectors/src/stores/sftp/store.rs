//! A directory on a server with SFTP as a store.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use leveret_flow::allow::Allowed;
use leveret_flow::net::Unreachable;
use leveret_flow::store::{BadPath, Draft, Entry, Habits, Page, Store, Version, split};
use tokio::sync::Mutex;

use super::Sftp;
use super::session::Session;
use crate::stores::{Root, parents};

pub struct SftpStore {
    settings: Arc<Sftp>,
    allowed: &'static Allowed,
    root: Root,
    /// With why the last one could not be opened, so that those who waited for it do not each try.
    session: Mutex<Option<Result<Arc<Session>, String>>>,
}

impl SftpStore {
    pub fn new(settings: Arc<Sftp>, directory: &str, allowed: &'static Allowed) -> Self {
        let root = Root::new(format!("sftp://{}@{}:{}", settings.user, settings.host, settings.port), directory);
        Self { settings, allowed, root, session: Mutex::default() }
    }

    fn full(&self, path: &str) -> String {
        Some(self.root.full(path)).filter(|full| !full.is_empty()).unwrap_or_else(|| ".".to_owned())
    }

    /// After trouble the component is opened anew, with another store.
    async fn session(&self) -> Result<Arc<Session>> {
        let mut known = self.session.lock().await;
        known.take_if(|known| known.as_ref().is_ok_and(|session| session.is_closed()));
        let session = match known.take() {
            Some(session) => session,
            None => Session::open(&self.settings, self.allowed).await.map(Arc::new).map_err(|it| format!("{it:#}")),
        };
        Ok(known.insert(session).clone().map_err(Unreachable)?)
    }

    /// Whether all the directories between the root and the file are there. None may be a link.
    async fn has_way(&self, session: &Session, path: &str) -> Result<bool> {
        for parent in parents(path) {
            let Some(entry) = session.look(&self.full(parent)).await? else { return Ok(false) };
            ensure!(matches!(entry, Entry::Directory), BadPath(format!("{parent:?} is a link or a file")));
        }
        Ok(true)
    }

    async fn make_way(&self, session: &Session, path: &str) -> Result<()> {
        let is_there = self.has_way(session, path).await? && session.look(&self.full(split(path).0)).await?.is_some();
        if is_there { Ok(()) } else { session.make_parents(&self.full(path)).await }
    }
}

#[async_trait]
impl Store for SftpStore {
    fn address(&self, path: &str) -> String {
        self.root.address(path)
    }

    fn habits(&self) -> Habits {
        Habits::REMOTE
    }

    async fn list(&self, directory: &str, _page: Option<&str>) -> Result<Page> {
        self.session().await?.list(&self.full(directory)).await.with_context(|| self.root.cannot("list", directory))
    }

    async fn version(&self, path: &str) -> Result<Option<Version>> {
        let session = self.session().await?;
        let look =
            async { if self.has_way(&session, path).await? { session.look(&self.full(path)).await } else { Ok(None) } };
        let entry = look.await.with_context(|| self.root.cannot("look at", path))?;
        Ok(if let Some(Entry::File(version)) = entry { Some(version) } else { None })
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        self.session()
            .await?
            .read(&self.full(path), offset, length)
            .await
            .with_context(|| self.root.cannot("read", path))
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        let session = self.session().await?;
        let write = async {
            if draft.stored == 0 {
                self.make_way(&session, &draft.temporary).await?;
            }
            session.write(&self.full(&draft.temporary), draft.stored, bytes).await
        };
        write.await.with_context(|| self.root.cannot("write", &draft.path))
    }

    async fn truncate(&self, draft: &Draft) -> Result<()> {
        let is_cut = self.session().await?.truncate(&self.full(&draft.temporary), draft.stored).await?;
        if is_cut { Ok(()) } else { draft.rewrite(self).await }
    }

    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        let session = self.session().await?;
        let rename = async {
            if split(from).0 != split(to).0 {
                self.make_way(&session, to).await?;
            }
            session.rename(&self.full(from), &self.full(to), may_replace).await
        };
        rename.await.with_context(|| self.root.cannot("make", to))
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.session().await?.remove(&self.full(path)).await.with_context(|| self.root.cannot("remove", path))
    }
}
