//! The node's end of an index's store. After any failure it stays closed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use leveret_broker::ids::QueueId;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::time::{Instant, timeout};
use tracing::warn;

use super::bucket::Kind;
use super::keeper::{Errand, FLAG, Task, framed};
use crate::child;

/// For one errand, which may have to open a large store first.
const PATIENCE: Duration = Duration::from_secs(20);
const IDLE_TIME: Duration = Duration::from_secs(30);
/// Whatever its cache's capacity, sled keeps up to 16,000 pages that it has read. A new keeper begins with none.
const ERRANDS_PER_KEEPER: u64 = 1000;

pub struct Store {
    kind: Kind,
    folder: PathBuf,
    /// With the time of its last errand.
    keeper: Option<(Child, Instant)>,
    errands: u64,
    changes: u64,
    is_closed: bool,
}

impl Store {
    pub fn new(data_dir: &Path, kind: Kind) -> Self {
        let folder = data_dir.join(format!("{}-index", kind.noun()));
        Self { kind, folder, keeper: None, errands: 0, changes: 0, is_closed: false }
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub async fn ask(&mut self, stream: QueueId, task: Task) -> io::Result<Vec<u64>> {
        // It stays so if the errand fails or is abandoned.
        if std::mem::replace(&mut self.is_closed, true) {
            return Err(io::Error::other("the store is closed"));
        }
        let errand = Errand { changes: self.changes, stream, task };
        self.changes += u64::from(!matches!(errand.task, Task::Find(_)));
        let answer = self.send(&errand).await.inspect_err(|error| {
            warn!(reason = ?error.to_string(), "discarding the index of {}s", self.kind.noun());
        })?;
        self.is_closed = false;
        Ok(answer)
    }

    async fn send(&mut self, errand: &Errand) -> io::Result<Vec<u64>> {
        self.errands += 1;
        let mut keeper = match self.keeper.take().filter(|_| !self.errands.is_multiple_of(ERRANDS_PER_KEEPER)) {
            Some((keeper, _)) => keeper,
            None => child::spawn(FLAG, &self.folder).await?,
        };
        let bytes = framed(errand)?;
        let exchange = async {
            let (input, output) = keeper.stdin.as_mut().zip(keeper.stdout.as_mut()).ok_or(io::ErrorKind::BrokenPipe)?;
            input.write_all(&bytes).await?;
            let (length, mut answer) = (output.read_u32().await?, Vec::new());
            output.take(length.into()).read_to_end(&mut answer).await?;
            postcard::from_bytes(&answer).map_err(io::Error::other)
        };
        match timeout(PATIENCE, exchange).await? {
            Ok(answer) => {
                self.keeper = Some((keeper, Instant::now()));
                Ok(answer)
            }
            Err(_) => Err(child::complaint(&timeout(PATIENCE, keeper.wait_with_output()).await??)),
        }
    }

    /// Ends the keeper, which has written all that it was given. The next errand starts another.
    pub fn rest_if_idle(&mut self) {
        self.keeper.take_if(|(_, used_at)| used_at.elapsed() > IDLE_TIME);
    }

    pub async fn discard(&mut self) {
        self.is_closed = true;
        if let Some((mut keeper, _)) = self.keeper.take() {
            timeout(PATIENCE, keeper.kill()).await.ok();
        }
        let folder = self.folder.clone();
        tokio::task::spawn_blocking(|| std::fs::remove_dir_all(folder)).await.ok();
    }
}
