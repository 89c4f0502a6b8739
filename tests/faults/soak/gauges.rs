//! What a node uses, and whether that grows.

use std::fs;
use std::path::Path;

use crate::support::Node;

/// Each with the rise that is not yet growth. The journal's ring may grow from 48 MiB to about 120 on these disks.
const GAUGES: [(&str, u64); 4] =
    [("KiB of memory", 12 << 10), ("descriptors", 10), ("KiB of journal", 80 << 10), ("KiB of other files", 16 << 10)];

/// One node's readings, oldest first.
#[derive(Default)]
pub struct Gauges(Vec<[u64; GAUGES.len()]>);

impl Gauges {
    pub fn read(&mut self, node: &Node) {
        let process = Path::new("/proc").join(node.pid().to_string());
        let status = fs::read_to_string(process.join("status")).unwrap();
        let memory = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1).unwrap().parse().unwrap();
        let descriptors = fs::read_dir(process.join("fd")).unwrap().count() as u64;
        let files = |is_journal| bytes(&node.data_dir(), is_journal) >> 10;
        self.0.push([memory, descriptors, files(true), files(false)]);
    }

    /// Compares the least readings of the second quarter and the last: the first is for warming up, and backlogs and
    /// clients come and go. Prints them, and returns the gauges that have grown.
    pub fn grown(&self, node: &str) -> Vec<&'static str> {
        let quarter = |index: usize| &self.0[index * self.0.len() / 4..((index + 1) * self.0.len()).div_ceil(4)];
        let mut grown = Vec::new();
        for (gauge, (name, allowance)) in GAUGES.into_iter().enumerate() {
            let least = [0, 1, 2, 3].map(|index| quarter(index).iter().map(|reading| reading[gauge]).min().unwrap());
            let most = self.0.iter().map(|reading| reading[gauge]).max().unwrap();
            println!("{node}: {name}: least in each quarter {least:?}, most {most}");
            grown.extend((least[3] > least[1] + allowance).then_some(name));
        }
        grown
    }
}

/// Files may vanish meanwhile.
fn bytes(folder: &Path, is_journal: bool) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes(&entry.path(), is_journal),
        Ok(found) if entry.file_name().to_string_lossy().starts_with("journal-") == is_journal => found.len(),
        _ => 0,
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}

#[test]
fn a_leak_is_growth_and_a_backlog_that_drains_is_not() {
    let gauges = Gauges((0..40).map(|round| [round.min(9) << 20, 30 + round, 0, (round % 5) << 20]).collect());
    assert_eq!(gauges.grown("node"), ["descriptors"]);
}
