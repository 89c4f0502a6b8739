//! Character sets, by the names that browsers know. Nothing is ever replaced by a question mark.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub struct Charset {
    name: String,
    encoding: &'static Encoding,
    /// Browsers take ASCII and Latin-1 for Windows-1252, whose other characters a reader of those would not know.
    highest: char,
}

impl Charset {
    pub fn named(name: &str) -> Result<Self> {
        let name = name.trim().to_ascii_lowercase();
        let unknown = || format!("{name:?} is not a known character set, such as utf-8, utf-16le or windows-1252");
        let encoding = Encoding::for_label_no_replacement(name.as_bytes()).with_context(unknown)?;
        let highest = match &*name {
            "ascii" | "us-ascii" | "ansi_x3.4-1968" => '\x7f',
            _ if encoding == WINDOWS_1252 && !name.contains("1252") => '\u{ff}',
            _ => char::MAX,
        };
        Ok(Self { name, encoding, highest })
    }

    /// A byte order mark is dropped. In UTF-16 it settles the order, and any other mark must fit.
    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>> {
        let (marked, length) = Encoding::for_bom(bytes).unwrap_or((self.encoding, 0));
        let fits = marked == self.encoding || (marked != UTF_8 && [UTF_16LE, UTF_16BE].contains(&self.encoding));
        ensure!(fits, "the text has the byte order mark of {}, so it is not {}", marked.name(), self.name);
        let text = marked.decode_without_bom_handling_and_without_replacement(&bytes[length..]);
        let text = text.filter(|text| !self.highest.is_ascii() || text.is_ascii());
        text.with_context(|| format!("the text is not valid {}", self.name))
    }

    /// Only `utf-16`, which names no order, gets a byte order mark.
    pub fn encode(&self, text: &str) -> Result<Vec<u8>> {
        if [UTF_16LE, UTF_16BE].contains(&self.encoding) {
            let units = (self.name == "utf-16").then_some(0xfeff).into_iter().chain(text.encode_utf16());
            return Ok(units
                .flat_map(if self.encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes })
                .collect());
        }
        let (bytes, _, has_gaps) = self.encoding.encode(text);
        let is_lacking =
            |letter: &char| *letter > self.highest || (has_gaps && self.encoding.encode(&letter.to_string()).2);
        if let Some(letter) = text.chars().find(is_lacking) {
            bail!("{} has no {letter:?}", self.name);
        }
        Ok(bytes.into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(from: &str, to: &str, bytes: &[u8]) -> Result<Vec<u8>> {
        Charset::named(to)?.encode(&Charset::named(from)?.decode(bytes)?)
    }

    #[test]
    fn text_is_converted_exactly_or_not_at_all() {
        let cases: [(_, _, &[u8], &[u8]); 6] = [
            ("Windows-1252", "utf-8", b"5\x80\r\n", "5€\r\n".as_bytes()),
            ("utf-8", "latin1", "\u{feff}é".as_bytes(), b"\xe9"),
            ("utf-16", "utf-8", b"\xfe\xff\0a\xd8\x3d\xde\x00", "a😀".as_bytes()),
            ("utf-8", "utf-16", b"a", b"\xff\xfea\0"),
            ("utf-8", "utf-16be", b"a", b"\0a"),
            ("shift_jis", "utf-8", b"\x93\xfa", "日".as_bytes()),
        ];
        for (from, to, bytes, expected) in cases {
            assert_eq!(convert(from, to, bytes).unwrap(), expected);
        }
        for (from, to, bytes, cause) in [
            ("utf-8", "ascii", "é".as_bytes(), "ascii has no 'é'"),
            ("utf-8", "iso-8859-1", "€".as_bytes(), "has no '€'"),
            ("utf-8", "windows-1252", "a日".as_bytes(), "has no '日'"),
            ("utf-8", "utf-8", b"\xe9", "not valid utf-8"),
            ("latin1", "utf-8", "\u{feff}é".as_bytes(), "mark of UTF-8"),
            ("ascii", "utf-8", "é".as_bytes(), "not valid ascii"),
            ("ebcdic", "utf-8", b"", "not a known"),
        ] {
            assert!(convert(from, to, bytes).unwrap_err().to_string().contains(cause), "{cause}");
        }
    }
}
