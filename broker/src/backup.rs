//! A node's definitions and messages as of one moment, and the tar archive that holds them. `docs/storage.md` has the format.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, Read, Write};

use bytes::{BufMut, Bytes};
use leveret_storage::journal::{LogId, Remains};
use leveret_storage::{Disk, DiskFile, Error, FORMAT_VERSION, Parcel, segment};

use crate::engine::{METADATA_LOG, first_base};
use crate::ids::{NodeId, QueueId};
use crate::meta::Topology;
use crate::salvage::Salvage;

const FIRST: &str = "leveret-backup-";
const LOG: &str = "log-";
const SEGMENT: &str = "segment-";
/// Holds a CRC-32 of all the names, its own included. Tar would not notice an entry that is missing or renamed.
const LAST: &str = "end";
const COPIED_AT_ONCE: u64 = 1 << 20;

pub struct Backup {
    pub topology: Topology,
    bases: BTreeMap<QueueId, Parcel>,
    /// Numbers and sizes. The files must not be deleted before they have been read.
    segments: Vec<(u64, u64)>,
}

impl Backup {
    pub(crate) fn new(topology: Topology, copies: impl Iterator<Item = (QueueId, (Parcel, Vec<(u64, u64)>))>) -> Self {
        let mut backup = Self { topology, bases: BTreeMap::new(), segments: Vec::new() };
        for (queue, (base, segments)) in copies {
            backup.bases.insert(queue, base);
            backup.segments.extend(segments);
        }
        backup
    }

    pub fn has_messages_of(&self, queue: QueueId) -> bool {
        self.bases.contains_key(&queue)
    }

    pub fn segments(&self) -> impl Iterator<Item = u64> {
        self.segments.iter().map(|&(number, _)| number)
    }

    /// It blocks.
    pub fn write(self, disk: &dyn Disk, out: impl Write) -> io::Result<()> {
        let (mut archive, mut names) = (tar::Builder::new(out), crc32fast::Hasher::new());
        let mut add = |name: &str, content: &[u8]| {
            names.update(name.as_bytes());
            let checksum = names.clone().finalize().to_le_bytes();
            let content = if name == LAST { &checksum } else { content };
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o600);
            archive.append_data(&mut header, name, content)
        };
        add(&format!("{FIRST}{FORMAT_VERSION}"), &[])?;
        let queues = self.bases.into_iter().map(|(queue, base)| (queue.log(), base));
        for (log, base) in [(METADATA_LOG, first_base(NodeId::FOUNDER, self.topology))].into_iter().chain(queues) {
            add(&format!("{LOG}{}", log.0), &seal(&base))?;
        }
        for (number, size) in self.segments {
            let mut file = disk.open(&segment::file_name(number))?;
            let bytes = file.read(0, size as usize)?;
            add(&format!("{SEGMENT}{number}"), &bytes)?;
        }
        add(LAST, &[])?;
        archive.into_inner()?.flush()
    }
}

fn seal(base: &Parcel) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(base.flat_len() + 4);
    base.write_prefix(&mut bytes);
    base.blobs.iter().for_each(|blob| bytes.extend_from_slice(blob));
    bytes.put_u32_le(crc32fast::hash(&bytes));
    bytes
}

fn unseal(sealed: Bytes) -> Option<Parcel> {
    let (flat, checksum) = sealed.split_last_chunk()?;
    (crc32fast::hash(flat) == u32::from_le_bytes(*checksum)).then(|| Parcel::from_flat(sealed.slice_ref(flat)).ok())?
}

fn invalid(text: impl Into<String>) -> Error {
    Error::Io(io::Error::new(io::ErrorKind::InvalidData, text.into()))
}

/// Puts the archive's segments on an empty disk. A damaged segment shows only in an audit. It blocks.
pub fn unpack(archive: impl Read, disk: &dyn Disk) -> Result<Salvage, Error> {
    let (mut archive, mut logs) = (tar::Archive::new(archive), BTreeMap::new());
    let mut entries = archive.entries()?.raw(true);
    let name_of = |entry: &tar::Entry<_>| String::from_utf8_lossy(&entry.path_bytes()).into_owned();
    let first = entries.next().and_then(Result::ok).map(|entry| name_of(&entry)).unwrap_or_default();
    match first.strip_prefix(FIRST).and_then(|version| version.parse().ok()) {
        Some(FORMAT_VERSION) => {}
        Some(version) => return Err(Error::Version { file: "the backup".into(), version }),
        None => {
            return Err(invalid(
                "this is not a file that `leveretctl backup` wrote; if it is compressed, decompress it",
            ));
        }
    }
    let mut names = crc32fast::Hasher::new();
    names.update(first.as_bytes());
    for entry in entries {
        let mut entry = entry.map_err(|error| invalid(format!("the backup is damaged or cut short: {error}")))?;
        let name = name_of(&entry);
        names.update(name.as_bytes());
        let numbered = |prefix| name.strip_prefix(prefix)?.parse::<u64>().ok();
        if let Some(number) = numbered(SEGMENT) {
            copy(&mut entry, &mut *disk.create(&segment::file_name(number))?)?;
        } else if let Some(log) = numbered(LOG) {
            let mut sealed = Vec::new();
            entry.read_to_end(&mut sealed)?;
            let base = unseal(sealed.into())
                .ok_or_else(|| invalid(format!("the backup is damaged or cut short in {name}")))?;
            logs.insert(LogId(log), Remains { base: Some(base), entries: Vec::new() });
        } else if name == LAST {
            let mut checksum = [0; 4];
            if entry.read_exact(&mut checksum).is_err() || checksum != names.finalize().to_le_bytes() {
                return Err(invalid("the backup is damaged or cut short: a part of it is missing"));
            }
            disk.sync_names()?;
            let salvage = Salvage::of_logs(logs, None, disk)?;
            return salvage
                .has_all_definitions()
                .then_some(salvage)
                .ok_or_else(|| invalid("the backup lacks definitions"));
        }
    }
    Err(invalid("the backup is cut short"))
}

fn copy(from: &mut impl Read, to: &mut dyn DiskFile) -> Result<(), Error> {
    let (mut offset, mut buffer) = (0, Vec::new());
    while from.by_ref().take(COPIED_AT_ONCE).read_to_end(&mut buffer)? > 0 {
        to.write(offset, &mut [IoSlice::new(&buffer)])?;
        offset += buffer.len() as u64;
        buffer.clear();
    }
    to.sync().map_err(Error::Sync)
}
