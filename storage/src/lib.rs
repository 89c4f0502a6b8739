//! The journal and the segment files of a Leveret node. `docs/storage.md` describes the formats.
//!
//! This crate knows nothing of AMQP or Raft: it keeps opaque records for numbered logs, and blocks of records with ids.

mod block;
mod codec;
mod disk;
mod error;
pub mod journal;
mod pack;
mod parcel;
pub mod segment;
#[cfg(feature = "simulation")]
mod simulated;

pub use block::Block;
pub use codec::Codec;
pub use disk::{Disk, DiskFile, Folder, sync_folder};
pub use error::Error;
pub use parcel::{Malformed, Packed, Parcel, decode, encode};
#[cfg(feature = "simulation")]
pub use simulated::SimulatedDisk;

/// Stands in every file's header. A node refuses files of a later version.
pub const FORMAT_VERSION: u32 = 1;
