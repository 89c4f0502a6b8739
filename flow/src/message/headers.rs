//! Changing headers without decoding those that stay.

use anyhow::{Result, ensure};
use bytes::BufMut;
use leveret_protocol::{FieldTable, FieldValue, RawTable, put_short_string};

use super::{ID, Id};

const MOST_HEADER_BYTES: usize = 16 << 20;

/// Changes to a message's headers. Names have up to 255 bytes, and each is to be given once.
#[derive(Clone, Default)]
pub struct Headers {
    added: Vec<u8>,
    removed: Vec<String>,
}

impl Headers {
    pub fn text(&mut self, name: &str, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.begin(name, b'S', value.len() + 4).put_u32(value.len() as u32);
        self.added.extend_from_slice(value);
        self
    }

    pub fn integer(&mut self, name: &str, value: i64) -> &mut Self {
        self.begin(name, b'l', 8).put_i64(value);
        self
    }

    pub fn value(&mut self, name: &str, value: impl Into<FieldValue>) -> &mut Self {
        self.added.extend(FieldTable::new().with(name, value).to_raw());
        self
    }

    pub fn id(&mut self, id: Id) -> &mut Self {
        self.text(ID, id.digits())
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.removed.push(name.to_owned());
        self
    }

    /// Keeps its memory, for the next message.
    pub fn clear(&mut self) -> &mut Self {
        self.added.clear();
        self.removed.clear();
        self
    }

    /// Those that were given a value.
    pub fn table(&self) -> RawTable<'_> {
        RawTable(&self.added)
    }

    fn begin(&mut self, name: &str, letter: u8, length: usize) -> &mut Vec<u8> {
        self.added.reserve(name.len() + 2 + length);
        put_short_string(name.as_bytes(), &mut self.added);
        self.added.push(letter);
        &mut self.added
    }

    pub(super) fn touches(&self, name: &[u8]) -> bool {
        self.table().get(name).is_some() || self.removed.iter().any(|removed| removed.as_bytes() == name)
    }
}

/// For a header that a component is to set.
pub fn check_header_name(name: &str) -> Result<()> {
    ensure!((1..=255).contains(&name.len()), "{name:?}: a header's name has 1 to 255 bytes");
    ensure!(name != ID, "the header {ID} cannot be set");
    Ok(())
}

/// The engine has the exact limit, which is one frame. This one bounds what is built before that is applied.
pub fn check_headers_size(headers: &Headers) -> Result<()> {
    ensure!(headers.table().0.len() <= MOST_HEADER_BYTES, "the headers would be larger than a frame");
    Ok(())
}
