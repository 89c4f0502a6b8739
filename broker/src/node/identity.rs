//! Who a node is, and the file that says so.
//!
//! The file holds two copies that are overwritten in place, one after the other. A crash spoils one at most, and no
//! write needs a new block, so a node can start on a full disk.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::net::IpAddr;
use std::path::Path;

use bytes::Buf;
use leveret_cluster::link::{ClusterId, Peer};
use serde::{Deserialize, Serialize};

use crate::ids::NodeId;

const MAGIC: &[u8; 8] = b"LVRTNODE";
const VERSION: u32 = 1;
const COPY_SIZE: usize = 16 << 10;
const CHECKSUM_SIZE: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Identity {
    pub name: String,
    pub cluster: ClusterId,
    pub node: NodeId,
    pub boot: u32,
    /// A random number for each of the last boots, the newest first, by which the cluster knows an old copy of this file.
    pub runs: Vec<u32>,
    /// Drawn once, so that a cluster knows a join that is tried again from a namesake's.
    pub join_token: u64,
    /// The members as they were at the join: whom to ask for the metadata.
    pub seeds: Vec<Peer>,
    /// This node's own address, if it reached its seed by a bare IP address.
    pub joined_from: Option<IpAddr>,
    /// As the metadata last listed them: whom to turn to if it is lost. Empty until it has been stored.
    pub members: Vec<Peer>,
    /// Names its folder.
    pub store: u64,
    /// The cluster that this node left, and its store, which is the only one that may be removed.
    pub left: Option<(ClusterId, u64)>,
    /// It has lost records, and may already have been given a new id.
    pub must_rejoin: bool,
    pub salvage: Option<Pending>,
}

/// A salvage that must be finished before the store is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pending {
    /// What the old journal is set aside under.
    pub tag: u32,
    /// The node is to be a cluster of one, and not a member under its new id.
    pub is_alone: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Unreadable {
    #[error("both copies in it are damaged")]
    Damaged,
    #[error("it has format version {0}, which needs a later Leveret")]
    Version(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Identity {
    /// The founder of a new cluster.
    pub fn new(name: String) -> Self {
        let (cluster, join_token, store) = (ClusterId(rand::random()), rand::random(), rand::random());
        let (seeds, joined_from, members, left, must_rejoin, salvage) = Default::default();
        Self {
            name,
            cluster,
            node: NodeId::FOUNDER,
            boot: 0,
            runs: Vec::new(),
            join_token,
            seeds,
            joined_from,
            members,
            store,
            left,
            must_rejoin,
            salvage,
        }
    }

    /// The same, in place of this one.
    pub fn renewed(&self) -> Self {
        // Only a cluster with other members goes on calling.
        let cluster =
            self.left.filter(|_| self.other_members().is_empty()).map_or(self.cluster, |(earlier, _)| earlier);
        Self { left: Some((cluster, self.store)), ..Self::new(self.name.clone()) }
    }

    pub fn begin_boot(&mut self) {
        const REMEMBERED: usize = 64;
        self.boot += 1;
        self.runs.insert(0, rand::random());
        self.runs.truncate(REMEMBERED);
    }

    pub fn other_members(&self) -> Vec<Peer> {
        let known = if self.members.is_empty() { &self.seeds } else { &self.members };
        known.iter().filter(|peer| peer.id != self.node).cloned().collect()
    }

    pub fn is_founder(&self) -> bool {
        self.node == NodeId::FOUNDER
    }

    /// It has neither joined a cluster nor begun its own.
    pub fn is_new(&self) -> bool {
        self.is_founder() && self.boot == 0
    }

    /// The caller syncs the folder.
    pub fn create(&self, path: &Path) -> io::Result<()> {
        let draft = path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&self.encode()?.repeat(2))?;
        file.sync_all()?;
        fs::rename(draft, path)
    }

    pub fn overwrite(&self, path: &Path) -> io::Result<()> {
        let copy = self.encode()?;
        (0..2).try_for_each(|index| write_copy(path, index, &copy))
    }

    /// Mends a spoiled or older copy, so that the next write has a good one to fall back on.
    pub fn load(path: &Path) -> Result<Self, Unreadable> {
        let (identity, differing) = Self::read(path)?;
        if let Some(index) = differing {
            write_copy(path, index, &identity.encode()?)?;
        }
        Ok(identity)
    }

    /// With the index of a copy that says something else.
    pub fn read(path: &Path) -> Result<(Self, Option<usize>), Unreadable> {
        let bytes = fs::read(path)?;
        let (first, second) = bytes.split_at_checked(COPY_SIZE).ok_or(Unreadable::Damaged)?;
        let (identity, other) = match Self::decode(first) {
            Err(Unreadable::Damaged) => (Self::decode(second)?, 0),
            decoded => (decoded?, 1),
        };
        Ok((identity, (first != second).then_some(other)))
    }

    fn encode(&self) -> io::Result<Vec<u8>> {
        let mut copy = [MAGIC, &VERSION.to_le_bytes()[..], &leveret_storage::encode(self)].concat();
        if copy.len() > COPY_SIZE - CHECKSUM_SIZE {
            return Err(io::Error::other("the cluster has too many members"));
        }
        copy.resize(COPY_SIZE - CHECKSUM_SIZE, 0);
        copy.extend(crc32fast::hash(&copy).to_le_bytes());
        Ok(copy)
    }

    fn decode(copy: &[u8]) -> Result<Self, Unreadable> {
        let (content, checksum) = copy.split_last_chunk::<CHECKSUM_SIZE>().ok_or(Unreadable::Damaged)?;
        let intact = crc32fast::hash(content).to_le_bytes() == *checksum;
        let mut rest = content.strip_prefix(MAGIC).filter(|_| intact).ok_or(Unreadable::Damaged)?;
        match rest.try_get_u32_le().map_err(|_| Unreadable::Damaged)? {
            VERSION => leveret_storage::decode(rest).map_err(|_| Unreadable::Damaged),
            later => Err(Unreadable::Version(later)),
        }
    }
}

fn write_copy(path: &Path, index: usize, copy: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.seek(SeekFrom::Start((index * COPY_SIZE) as u64))?;
    file.write_all(copy)?;
    file.sync_data()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flip(path: &Path, offset: usize) {
        let mut bytes = fs::read(path).unwrap();
        bytes[offset] ^= 1;
        fs::write(path, bytes).unwrap();
    }

    #[test]
    fn one_damaged_copy_is_mended_and_two_are_reported() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("identity");
        let mut identity = Identity::new("a@b".to_owned());
        identity.create(&path).unwrap();
        identity.boot = 7;
        identity.overwrite(&path).unwrap();

        for offset in [9, COPY_SIZE + 20, 20] {
            flip(&path, offset);
            assert_eq!(Identity::load(&path).unwrap(), identity);
        }
        flip(&path, 20);
        flip(&path, COPY_SIZE + 20);
        assert!(matches!(Identity::load(&path), Err(Unreadable::Damaged)));
    }

    #[test]
    fn a_later_format_is_named_and_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("identity");
        let mut copy = Identity::new("a@b".to_owned()).encode().unwrap();
        copy[MAGIC.len()] = 2;
        copy.truncate(COPY_SIZE - CHECKSUM_SIZE);
        copy.extend(crc32fast::hash(&copy).to_le_bytes());
        fs::write(&path, copy.repeat(2)).unwrap();

        assert!(matches!(Identity::load(&path), Err(Unreadable::Version(2))));
        assert_eq!(fs::read(&path).unwrap(), copy.repeat(2));
    }
}
