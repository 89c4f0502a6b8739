//! Makes messages of a file, and disposes of the file once they are confirmed.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Result, ensure};
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Conflict, FILE_MODIFIED, FILE_OFFSET, FILE_PART, FILE_PART_LAST, FILE_PATH, FILE_SIZE, FILENAME, Habits, Store,
    Version, join, place, split,
};
use crate::component::{Headers, Message, Size};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum After {
    #[default]
    Keep,
    Delete,
    Move,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TooLarge {
    #[default]
    Fail,
    Split,
}

pub struct Fetching {
    pub store: Arc<dyn Store>,
    pub min_age: Duration,
    pub max_size: u64,
    pub too_large: TooLarge,
    pub after: After,
    pub move_to: String,
}

/// One version of one file, and how much of it has been made into messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    pub path: String,
    pub version: Version,
    pub offset: u64,
    pub parts: u64,
}

impl Cursor {
    pub fn new(path: String, version: Version) -> Self {
        Self { path, version, offset: 0, parts: 0 }
    }

    pub fn is_at_end(&self) -> bool {
        self.parts > 0 && self.offset == self.version.size
    }
}

impl Fetching {
    pub fn describe(&self, Cursor { path, version, .. }: &Cursor) -> Headers {
        let (mut headers, modified) =
            (Headers::default(), version.modified.duration_since(UNIX_EPOCH).unwrap_or_default());
        headers.text(FILE_PATH, self.store.address(path)).text("relative_path", path).text(FILENAME, split(path).1);
        headers.integer(FILE_SIZE, version.size as i64).integer(FILE_MODIFIED, modified.as_secs() as i64);
        headers
    }

    /// How long it has to be seen unchanged. Another machine's clock may be behind, so its times say nothing.
    pub fn time_to_settle(&self, version: Version) -> Duration {
        match self.store.habits() {
            Habits { shows_whole_files: true, .. } => Duration::ZERO,
            Habits { is_local: true, .. } => {
                self.min_age.saturating_sub(version.modified.elapsed().unwrap_or_default())
            }
            _ => self.min_age,
        }
    }

    pub fn is_split(&self, version: Version) -> bool {
        version.size > self.max_size
    }

    /// Why the file cannot be fetched.
    pub fn refusal(&self, Cursor { path, version, .. }: &Cursor) -> Option<String> {
        (self.is_split(*version) && self.too_large == TooLarge::Fail).then(|| {
            let (address, size, most) = (self.store.address(path), version.size, Size(self.max_size));
            format!(
                "{address:?} has {size} bytes, and a message at most {most}; set too_large to split, or raise max_size"
            )
        })
    }

    /// `model` with the file's next part, or all of it.
    pub async fn next(&self, cursor: &mut Cursor, model: &Message) -> Result<Message> {
        let left = cursor.version.size.saturating_sub(cursor.offset);
        let length = left.min(self.max_size) as usize;
        let bytes = self.store.read(&cursor.path, cursor.offset, length).await?;
        let is_same = bytes.len() == length && self.store.version(&cursor.path).await? == Some(cursor.version);
        ensure!(is_same, "{:?} changed while it was read", self.store.address(&cursor.path));

        let (mut headers, is_last) = (self.describe(cursor), length as u64 == left);
        if cursor.parts > 0 || !is_last {
            headers.integer(FILE_OFFSET, cursor.offset as i64).integer(FILE_PART, cursor.parts as i64);
            headers.value(FILE_PART_LAST, is_last);
        }
        let body = if is_last { bytes } else { whole_lines(bytes) };
        (cursor.offset, cursor.parts) = (cursor.offset + body.len() as u64, cursor.parts + 1);
        Ok(model.with_body(body).with_headers(&headers))
    }

    /// A file that has changed since it was read is left, to be read again.
    pub async fn dispose(&self, Cursor { path, version, .. }: &Cursor) -> Result<()> {
        match self.after {
            After::Keep => Ok(()),
            After::Delete => self.store.remove_if(path, *version).await,
            After::Move if self.store.version(path).await? != Some(*version) => Ok(()),

            After::Move => place(&*self.store, path, &join(&self.move_to, path), Conflict::Number).await.map(drop),
        }
    }
}

/// Up to the last newline, if there is one.
fn whole_lines(bytes: Bytes) -> Bytes {
    bytes.slice(..memchr::memrchr(b'\n', &bytes).map_or(bytes.len(), |end| end + 1))
}
