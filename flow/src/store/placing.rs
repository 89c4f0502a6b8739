//! Gives a finished file its name, which another file may have.

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BadPath, Store, join, split};
use crate::component::Id;

pub const TEMPORARY_PREFIX: &str = ".leveret-";
const COMPARED_BYTES: usize = 1 << 20;
/// After so many numbers, a random one is taken, so that a name that is always the same costs no long search.
const NUMBERS_IN_ORDER: u64 = 100;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Conflict {
    #[default]
    Fail,
    Number,
    Replace,
    Skip,
}

pub fn temporary_beside(path: &str, id: Id) -> String {
    join(split(path).0, &format!("{TEMPORARY_PREFIX}{id}.tmp"))
}

/// Before the first dot that does not begin the name, so that `.log.gz` stays together.
pub fn split_extension(path: &str) -> (&str, &str) {
    let name = split(path).1.trim_start_matches('.');
    path.split_at(path.len() - name.len() + name.find('.').unwrap_or(name.len()))
}

/// Returns the path that it got. Unless there is an error, `from` is gone.
pub async fn place(store: &dyn Store, from: &str, to: &str, conflict: Conflict) -> Result<String> {
    if store.rename(from, to, conflict == Conflict::Replace).await? {
        return Ok(to.to_owned());
    }
    if conflict == Conflict::Number {
        let ((stem, extension), mut count) = (split_extension(to), 0);
        loop {
            count += 1;
            let number = if count <= NUMBERS_IN_ORDER { count } else { rand::random::<u32>().into() };
            let numbered = format!("{stem}_{number}{extension}");
            if store.rename(from, &numbered, false).await? {
                return Ok(numbered);
            }
        }
    }
    // The same bytes are there when a message comes again after a crash.
    if conflict != Conflict::Skip && !(begins_with(store, from, to).await? && begins_with(store, to, from).await?) {
        bail!(BadPath(format!("{:?} exists, and holds something else", store.address(to))));
    }
    store.remove(from).await?;
    Ok(to.to_owned())
}

/// Whether the file `whole` begins with all that the file `part` holds.
pub async fn begins_with(store: &dyn Store, whole: &str, part: &str) -> Result<bool> {
    let sizes = store.version(whole).await?.zip(store.version(part).await?);
    let Some((_, version)) = sizes.filter(|(whole, part)| whole.size >= part.size) else { return Ok(false) };
    for offset in (0..version.size).step_by(COMPARED_BYTES) {
        let length = (version.size - offset).min(COMPARED_BYTES as u64) as usize;
        if store.read(whole, offset, length).await? != store.read(part, offset, length).await? {
            return Ok(false);
        }
    }
    Ok(true)
}
