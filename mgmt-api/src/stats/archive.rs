//! Keeping the book across restarts. Whatever goes wrong here costs history, and nothing else.

use std::io;
use std::path::PathBuf;

use leveret_broker::Broker;
use leveret_broker::node::Node;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tracing::warn;

use super::archivist::{self, Bytes, Errand};
use super::book::Book;
use super::series::Second;

const FOLDER: &str = "history";
const FORMAT: u32 = 1;
/// sled gives space back slowly, so a store is written anew once it is this much, and this many times, too large.
const SLACK_BYTES: u64 = 2 << 20;
const SLACK_FACTOR: u64 = 3;

/// Stored under the empty key, and so read first.
#[derive(Serialize, Deserialize)]
struct Label {
    format: u32,
    /// Another cluster gives the same ids to other queues.
    cluster: u64,
    saved_at: Second,
}

pub struct Archive {
    folder: PathBuf,
    pub cluster: u64,
    /// Whether the store holds what the book believes it does.
    pub is_in_step: bool,
}

impl Archive {
    pub async fn open(node: &Node, broker: &Broker) -> (Self, Book) {
        let mut archive =
            Self { folder: node.data_dir().join(FOLDER), cluster: node.cluster_id().0, is_in_step: false };
        let read = archive.read(broker).await;
        let book = read.inspect_err(
            |error| warn!(reason = ?error.to_string(), "cannot read the history of rates, so it begins anew"),
        );
        let book = book.ok().flatten();
        archive.is_in_step = book.is_some();
        (archive, book.unwrap_or_default())
    }

    async fn read(&self, broker: &Broker) -> io::Result<Option<Book>> {
        if !self.folder.try_exists()? {
            return Ok(None);
        }
        let bytes = archivist::send(&self.folder, encode(&Errand::Read)).await?;
        let (cluster, topology) = (self.cluster, broker.topology());
        let decode = move || {
            let entries: Vec<(&[u8], &[u8])> = postcard::from_bytes(&bytes)?;
            let [([], label), entries @ ..] = &entries[..] else { return Ok(None) };
            let label: Label = postcard::from_bytes(label)?;
            if (label.format, label.cluster) != (FORMAT, cluster) {
                return Ok(None);
            }
            let saved =
                entries.iter().map(|(key, value)| Ok((postcard::from_bytes(key)?, postcard::from_bytes(value)?)));
            postcard::Result::Ok(Some(Book::restore(saved.collect::<Result<_, _>>()?, label.saved_at, &topology)))
        };
        spawn_blocking(decode).await?.map_err(io::Error::other)
    }

    /// What to write, if there is reason to, and room that messages do not need. It reads the disk.
    pub fn plan(&mut self, book: &mut Book, broker: &Broker, now: Second, is_last: bool) -> Option<Writing> {
        let has_reason = book.is_worth_saving() || (is_last && self.folder.exists());
        if !has_reason {
            return None;
        }
        let most = SLACK_BYTES + SLACK_FACTOR * book.saved_bytes();
        if broker.free_disk_bytes() < broker.disk_limit_bytes().saturating_add(most) {
            return None;
        }
        let from_scratch =
            !std::mem::take(&mut self.is_in_step) || !(1..=most).contains(&archivist::size(&self.folder));
        let label = (Vec::new(), Some(encode(&Label { format: FORMAT, cluster: self.cluster, saved_at: now })));
        let changes = book.take_changes(from_scratch).map(|(subject, series)| (encode(&subject), series.map(encode)));
        let errand = encode(&Errand::Write { from_scratch, entries: changes.chain([label]).collect() });
        Some(Writing { folder: self.folder.clone(), errand })
    }
}

pub struct Writing {
    folder: PathBuf,
    errand: Bytes,
}

impl Writing {
    pub fn bytes(&self) -> usize {
        self.errand.len()
    }

    /// Returns whether it was written.
    pub async fn carry_out(self) -> bool {
        let written = archivist::send(&self.folder, self.errand).await;
        written.inspect_err(|error| warn!(reason = ?error.to_string(), "cannot save the history of rates")).is_ok()
    }
}

fn encode(value: &impl Serialize) -> Bytes {
    postcard::to_stdvec(value).expect("it has only lists of known length")
}
