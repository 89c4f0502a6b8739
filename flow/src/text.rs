//! Bodies as text.

use std::ops::Range;

use anyhow::{Result, bail};
use encoding_rs::{Encoding, UTF_8};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};

pub const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Without a byte order mark. UTF-16 is refused, since nothing would be found in it and lines would be cut wrongly.
pub fn without_mark(body: &[u8]) -> Result<&[u8]> {
    match Encoding::for_bom(body) {
        None => Ok(body),
        Some((encoding, length)) if encoding == UTF_8 => Ok(&body[length..]),
        Some((encoding, _)) => bail!("the text is {}: convert it to UTF-8 with a codec first", encoding.name()),
    }
}

pub fn utf8(body: &[u8]) -> Result<&str> {
    match str::from_utf8(without_mark(body)?) {
        Ok(text) => Ok(text),
        Err(error) => bail!("the text is not UTF-8 at byte {}: convert it with a codec first", error.valid_up_to()),
    }
}

/// The line that begins at `start`, without its LF or CRLF, and where the next begins.
pub fn line_at(text: &[u8], start: usize) -> Option<(Range<usize>, usize)> {
    let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
    Some(match memchr::memchr(b'\n', rest) {
        Some(length) => (start..start + length - usize::from(rest[..length].ends_with(b"\r")), start + length + 1),
        None => (start..text.len(), text.len()),
    })
}

/// For XML and HTML, also within an attribute's quotes.
pub fn escape_markup(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&apos;")];
    entities.iter().fold(text.to_owned(), |text, (sign, entity)| text.replace(*sign, entity))
}
