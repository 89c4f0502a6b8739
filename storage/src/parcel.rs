//! The unit that is written to the journal and sent between nodes.

use bytes::{Buf, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A small encoded head and the message bytes that go with it, which are shared and never copied into it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parcel {
    pub head: Bytes,
    pub blobs: Vec<Bytes>,
}

/// Encodes a value of one of our own types.
pub fn encode<T: Serialize>(value: &T) -> Bytes {
    postcard::to_stdvec(value).expect("our types have a postcard encoding").into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).map_err(|_| Malformed)
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes are not in the expected format")]
pub struct Malformed;

impl Parcel {
    pub fn new<T: Serialize>(head: &T, blobs: Vec<Bytes>) -> Self {
        Self { head: encode(head), blobs }
    }

    /// The length of the flat form: [`Self::write_prefix`], then each blob.
    pub fn flat_len(&self) -> usize {
        8 + self.head.len() + self.blobs.iter().map(|blob| 4 + blob.len()).sum::<usize>()
    }

    /// Writes all of the flat form that comes before the blobs.
    pub fn write_prefix(&self, out: &mut Vec<u8>) {
        let lengths = [self.head.len(), self.blobs.len()].into_iter().chain(self.blobs.iter().map(Bytes::len));
        lengths.for_each(|length| out.extend_from_slice(&(length as u32).to_le_bytes()));
        out.extend_from_slice(&self.head);
    }

    /// Slices the flat form without copying.
    pub fn from_flat(mut flat: Bytes) -> Result<Self, Malformed> {
        fn take(from: &mut Bytes, length: usize) -> Result<Bytes, Malformed> {
            if length <= from.len() { Ok(from.split_to(length)) } else { Err(Malformed) }
        }
        let mut counts = take(&mut flat, 8)?;
        let (head_len, blob_count) = (counts.get_u32_le() as usize, counts.get_u32_le() as usize);
        let mut lengths = take(&mut flat, blob_count.saturating_mul(4))?;
        let head = take(&mut flat, head_len)?;
        let blobs =
            (0..blob_count).map(|_| take(&mut flat, lengths.get_u32_le() as usize)).collect::<Result<_, _>>()?;
        if flat.is_empty() { Ok(Self { head, blobs }) } else { Err(Malformed) }
    }
}

/// A value whose large byte strings are marked `#[serde(skip)]` and travel as a parcel's blobs.
pub trait Packed: Serialize + DeserializeOwned {
    /// Visits every skipped field, always in the same order.
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes));

    fn pack(mut self) -> Parcel {
        let mut blobs = Vec::new();
        self.blobs(&mut |blob| blobs.push(std::mem::take(blob)));
        Parcel::new(&self, blobs)
    }

    fn unpack(parcel: Parcel) -> Result<Self, Malformed> {
        let mut value: Self = decode(&parcel.head)?;
        let (mut blobs, mut enough) = (parcel.blobs.into_iter(), true);
        value.blobs(&mut |place| match blobs.next() {
            Some(blob) => *place = blob,
            None => enough = false,
        });
        if enough && blobs.next().is_none() { Ok(value) } else { Err(Malformed) }
    }
}
