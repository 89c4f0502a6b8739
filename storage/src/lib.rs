//! The journal and the segment files of a Leveret node.

mod block;
mod parcel;

pub use block::Block;
pub use parcel::{Malformed, Parcel, decode, encode};
