//! Files and lines of input as editors save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use indicatif::HumanBytes;

use crate::failure::Failure;

/// The node's limit. It would hang up on more before it could say why.
const MAX_UPLOAD_BYTES: u64 = 16 * 1024 * 1024;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A file that is to be sent to the node. `-` is standard input.
pub fn read_upload(file: &Path) -> Result<Vec<u8>, Failure> {
    let read = || {
        let source: Box<dyn Read> = if file == "-" { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
        let mut document = Vec::new();
        if source.take(MAX_UPLOAD_BYTES + 1).read_to_end(&mut document)? as u64 > MAX_UPLOAD_BYTES {
            return Err(io::Error::other(format!("an import may take {}; split it", HumanBytes(MAX_UPLOAD_BYTES))));
        }
        Ok(document)
    };
    read().map_err(|error| Failure::in_file(file, error))
}

/// For the start of the input.
pub fn without_mark(text: &[u8]) -> Result<&[u8], &'static str> {
    match text {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("the input is UTF-16; save it as UTF-8"),
        _ => Ok(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)),
    }
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
