//! A sled store, opened only in a short-lived child process.

use std::error::Error;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;

use crate::child;

const FLAG: &str = "--history-store";
const STORE: &str = "sled";
/// The child ends itself, since its node may be gone by then.
const LIFETIME: Duration = Duration::from_secs(10);
const CACHE_BYTES: u64 = 1 << 20;
const SEGMENT_BYTES: usize = 64 << 10;

pub type Bytes = Vec<u8>;

#[derive(Serialize, Deserialize)]
pub enum Errand {
    /// Answered with all that is stored.
    Read,
    /// A key without a value is removed.
    Write { from_scratch: bool, entries: Vec<(Bytes, Option<Bytes>)> },
}

/// To be called first in `main`, which must end with the code if there is one.
pub fn run_if_archivist() -> Option<ExitCode> {
    let folder = child::folder_if_run_with(FLAG)?;
    std::thread::spawn(|| {
        std::thread::sleep(LIFETIME);
        eprintln!("sled did not finish in {LIFETIME:?}; is the disk full?");
        std::process::exit(1);
    });
    let outcome = serve(&folder).inspect_err(|error| eprintln!("{error}"));
    Some(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn serve(folder: &Path) -> Result<(), Box<dyn Error>> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let errand = postcard::from_bytes(&input)?;
    let _lock = child::lock(folder)?;
    let path = folder.join(STORE);
    if matches!(errand, Errand::Write { from_scratch: true, .. }) && path.exists() {
        fs::remove_dir_all(&path)?;
    }
    let store = child::open_store(&path, CACHE_BYTES, SEGMENT_BYTES)?;
    let mut found = Vec::new();
    match errand {
        Errand::Read => {
            for entry in store.iter() {
                found.push(entry.map(|(key, value)| (key.to_vec(), value.to_vec()))?);
            }
        }
        Errand::Write { entries, .. } => {
            let mut batch = sled::Batch::default();
            for (key, value) in entries {
                match value {
                    Some(value) => batch.insert(key, value),
                    None => batch.remove(key),
                }
            }
            store.apply_batch(batch)?;
            store.flush()?;
        }
    }
    let mut output = io::stdout();
    output.write_all(&postcard::to_stdvec(&found)?)?;
    Ok(output.flush()?)
}

/// `errand` is an encoded [`Errand`]. Returns the encoded list of what was read.
pub async fn send(folder: &Path, errand: Bytes) -> io::Result<Bytes> {
    let mut child = child::spawn(FLAG, folder).await?;
    let exchange = async {
        if let Some(mut input) = child.stdin.take() {
            input.write_all(&errand).await?;
        }
        child.wait_with_output().await
    };
    let output = tokio::time::timeout(LIFETIME + Duration::from_secs(1), exchange).await??;
    if output.status.success() {
        return Ok(output.stdout);
    }
    // It will not be trusted again, and messages may need its room.
    let store = folder.join(STORE);
    tokio::task::spawn_blocking(|| fs::remove_dir_all(store).ok()).await?;
    Err(child::complaint(&output))
}

/// The bytes in the files below it.
pub fn size(folder: &Path) -> u64 {
    let size_of = |entry: fs::DirEntry| match entry.metadata() {
        Ok(file) if file.is_dir() => size(&entry.path()),
        other => other.map_or(0, |file| file.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size_of).sum()
}
