//! The child process that has the index's sled store open. It answers one errand at a time, and ends with its input.

use std::error::Error;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{Receiver, sync_channel};

use axum::body::Bytes;
use leveret_broker::ids::QueueId;
use serde::{Deserialize, Serialize};

use super::bucket::{self, Hash, Kind};
use crate::child;

pub const FLAG: &str = "--index";
const CACHE_BYTES: u64 = 8 << 20;
const SEGMENT_BYTES: usize = 1 << 20;
/// Holds the number of changes that the store has had. Every other key begins with a stream's id.
const CHANGES: &[u8] = b"changes";

/// Sent with its length before it, as a `u32`. So is its answer, a list of offsets.
#[derive(Serialize, Deserialize)]
pub struct Errand {
    /// How many changes came before it. sled silently drops what follows damage, and this tells.
    pub changes: u64,
    pub stream: QueueId,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Find(Vec<Hash>),
    /// The entries are sorted.
    Add {
        kind: Kind,
        entries: Bytes,
        first_offset: u64,
    },
    Forget,
}

/// To be called first in `main`, which must end with the code if there is one.
pub fn run_if_index_keeper() -> Option<ExitCode> {
    let folder = child::folder_if_run_with(FLAG)?;
    let (errands, received) = sync_channel(1);
    // This thread stays out of sled, so that it sees the node go even while sled hangs.
    std::thread::spawn(move || {
        if let Err(error) = serve(&folder, &received) {
            eprintln!("{error}");
        }
        std::process::exit(1);
    });
    while read_errand().is_ok_and(|errand| errands.send(errand).is_ok()) {}
    std::process::exit(0)
}

pub fn framed(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(value).map_err(io::Error::other)?;
    Ok([&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat())
}

fn read_errand() -> io::Result<Errand> {
    let (mut length, mut bytes) = ([0; 4], Vec::new());
    io::stdin().read_exact(&mut length)?;
    io::stdin().take(u32::from_be_bytes(length).into()).read_to_end(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(io::Error::other)
}

fn serve(folder: &Path, errands: &Receiver<Errand>) -> Result<(), Box<dyn Error>> {
    let _lock = child::lock(folder)?;
    let store = child::open_store(folder, CACHE_BYTES, SEGMENT_BYTES)?;
    for errand in errands {
        if store.get(CHANGES)?.as_deref().unwrap_or(&[0; 8]) != errand.changes.to_be_bytes() {
            return Err("the store has lost changes".into());
        }
        io::stdout().write_all(&framed(&carry_out(&store, errand)?)?)?;
        io::stdout().flush()?;
    }
    Ok(())
}

fn carry_out(store: &sled::Db, Errand { changes, stream, task }: Errand) -> sled::Result<Vec<u64>> {
    let key_of = |bucket: &[u8]| [&stream.0.to_be_bytes(), bucket].concat();
    match task {
        Task::Find(hashes) => {
            let mut offsets = Vec::new();
            for hash in &hashes {
                let found = store.get(key_of(bucket::bucket_of(hash)))?;
                offsets.extend(bucket::find(found.as_deref().unwrap_or_default(), hash));
            }
            return Ok(offsets);
        }
        Task::Add { kind, entries, first_offset } => {
            for news in entries.as_chunks().0.chunk_by(|a, b| bucket::bucket_of(a) == bucket::bucket_of(b)) {
                let key = key_of(bucket::bucket_of(&news[0]));
                let merged = kind.merged(store.get(&key)?.as_deref().unwrap_or_default(), news, first_offset);
                store.insert(key, merged)?;
            }
        }
        Task::Forget => store.scan_prefix(key_of(&[])).keys().try_for_each(|key| store.remove(key?).map(drop))?,
    }
    store.insert(CHANGES, &(changes + 1).to_be_bytes())?;
    store.flush().map(|_| Vec::new())
}
