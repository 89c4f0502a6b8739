//! The sizes that bound a node's memory and disk, in bytes. The simulation makes them small.

use leveret_storage::journal::Geometry;

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub journal: Geometry,
    /// Messages in memory up to this total stay there. Above it, those that nobody is about to consume go to segments.
    pub calm: usize,
    /// Above this total any go to segments. At one and a half times as much, publishes wait.
    pub busy: usize,
    /// A segment takes more until it is this large.
    pub segment: usize,
    /// How much of a segment is read at once.
    pub chunk: usize,
    /// Applied Raft entries that are kept for followers that are behind.
    pub retention: usize,
    /// How much a node copies to each other node in a second, besides what is published, while it has clients.
    pub copy_rate: u64,
    /// How often each segment is checked for damage, in milliseconds.
    pub scrub_every: u64,
    /// How long a node may be down before others take over its replicas, in milliseconds.
    pub replace_after: u64,
    /// What the operator wants kept free on the disk.
    pub spare_disk: u64,
}

impl Budget {
    /// With less free space than this, publishers are blocked.
    pub fn disk_limit(&self) -> u64 {
        self.spare_disk.max(3 * self.journal.file)
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            journal: Geometry::default(),
            calm: 4 << 20,
            busy: 64 << 20,
            segment: 8 << 20,
            chunk: 512 << 10,
            retention: 32 << 20,
            copy_rate: 50_000_000,
            replace_after: 300_000,
            scrub_every: 6 * 3_600_000,
            spare_disk: 0,
        }
    }
}
