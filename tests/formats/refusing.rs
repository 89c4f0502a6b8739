//! What a later version has written is refused in one line, and left as it is.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::support::damage::files;
use crate::support::{Finished, Node};

/// It follows the eight letters that each header begins with.
const VERSION: Range<usize> = 8..12;
const IDENTITY_COPY: usize = 16 << 10;
const JOURNAL_HEADER: usize = 41;

/// `checked` ends in its checksum.
fn raise_version(checked: &mut [u8]) {
    checked[VERSION].copy_from_slice(&999u32.to_le_bytes());
    let (content, checksum) = checked.split_last_chunk_mut().unwrap();
    *checksum = crc32fast::hash(content).to_le_bytes();
}

fn checksums(node: &Node) -> Vec<(u32, PathBuf)> {
    files(&node.store(), "").into_iter().map(|file| (crc32fast::hash(&fs::read(&file).unwrap()), file)).collect()
}

fn expect_refusal(node: &Node, file: &Path, change: fn(&mut [u8])) {
    let intact = fs::read(file).unwrap();
    let mut later = intact.clone();
    change(&mut later);
    fs::write(file, &later).unwrap();
    let (before, name) = (checksums(node), file.file_name().unwrap().to_str().unwrap());
    for command in [&[][..], &["salvage"]] {
        let reason = Finished::run(node.command().args(command)).only_error();
        assert!(reason.contains(name) && reason.contains("version 999, which needs a later Leveret"), "{reason}");
        assert!(checksums(node) == before && fs::read(file).unwrap() == later, "a file was changed");
    }
    fs::write(file, intact).unwrap();
}

#[test]
fn a_later_identity_or_journal_is_named_and_left_alone() {
    let mut node = Node::start();
    node.terminate();
    let identity = node.data_dir().join("identity");
    expect_refusal(&node, &identity, |bytes| bytes.chunks_mut(IDENTITY_COPY).for_each(raise_version));
    let is_used = |file: &PathBuf| fs::read(file).unwrap().starts_with(b"LEVERETJ");
    let journal = files(&node.store(), "journal-").into_iter().find(is_used).unwrap();
    expect_refusal(&node, &journal, |bytes| raise_version(&mut bytes[..JOURNAL_HEADER]));
    node.up();
}
