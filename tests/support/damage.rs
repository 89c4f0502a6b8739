//! Spoils the files of a node that does not run.

use std::fs;
use std::path::{Path, PathBuf};

use super::Node;
use super::client::body;

impl Node {
    pub fn store(&self) -> PathBuf {
        files(&self.data_dir(), "store-").pop().unwrap()
    }

    /// Flips a bit wherever the files whose names begin with `prefix` hold these bytes.
    #[track_caller]
    pub fn damage(&self, prefix: &str, wanted: &[u8]) {
        let count: usize = files(&self.store(), prefix).iter().map(|file| flip_within(file, wanted)).sum();
        assert!(count > 0, "no {prefix} file holds that");
    }

    #[track_caller]
    pub fn damage_message(&self, prefix: &str, number: u64, size: usize) {
        self.damage(prefix, &body(number, size));
    }
}

pub fn files(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).unwrap().flatten();
    all.filter(|file| file.file_name().to_string_lossy().starts_with(prefix)).map(|file| file.path()).collect()
}

/// Returns in how many places.
pub fn flip_within(file: &Path, wanted: &[u8]) -> usize {
    let mut bytes = fs::read(file).unwrap();
    let places: Vec<usize> = memchr::memmem::find_iter(&bytes, wanted).collect();
    if !places.is_empty() {
        places.iter().for_each(|place| bytes[place + wanted.len() / 2] ^= 1);
        fs::write(file, bytes).unwrap();
    }
    places.len()
}
