//! A fixture's file: a compressed tar archive of a data folder, a backup of it, and the answers of its node.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::support::{Home, Node};

pub const NODE: &str = "fixture";
/// These lie in the node's home, beside its data folder.
pub const ANSWERS: &str = "answers.json";
pub const BACKUP: &str = "backup.tar";

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/fixtures")
}

pub fn of_this_version() -> PathBuf {
    folder().join(format!("{}.tar.zst", env!("CARGO_PKG_VERSION")))
}

pub fn all() -> Vec<PathBuf> {
    assert!(of_this_version().exists(), "this version has no fixture yet: see docs/storage.md");
    fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The cookie stays behind, and so do the files' owners and times.
pub fn pack(node: &Node, file: &Path) {
    let mut archive = tar::Builder::new(zstd::Encoder::new(Vec::new(), 19).unwrap());
    archive.mode(tar::HeaderMode::Deterministic);
    archive.sparse(false);
    for name in [ANSWERS, BACKUP] {
        archive.append_path_with_name(node.home.path().join(name), name).unwrap();
    }
    archive.append_dir_all(format!("nodes/{NODE}"), node.data_dir()).unwrap();
    fs::create_dir_all(folder()).unwrap();
    fs::write(file, archive.into_inner().unwrap().finish().unwrap()).unwrap();
}

/// A node that does not run yet, in a new home.
pub fn unpack(file: &Path) -> Node {
    println!("opening {}", file.display());
    let node = Node::new(&Home::new(), NODE);
    tar::Archive::new(zstd::Decoder::new(File::open(file).unwrap()).unwrap()).unpack(node.home.path()).unwrap();
    node
}
