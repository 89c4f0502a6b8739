//! What holds of every value that nodes encode with postcard.

use std::collections::BTreeSet;

use bytes::Bytes;
use leveret_storage::{Packed, decode, encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The value, if there is one, which must be read again as it is written. The input may have spelled it another way.
pub fn read<T: Serialize + DeserializeOwned>(input: &[u8]) -> Option<T> {
    let value = decode(input).ok()?;
    let written = encode(&value);
    assert_eq!(encode(&decode::<T>(&written).unwrap()), written);
    Some(value)
}

/// As [`read`], for the head of a parcel. It must take just as many blobs as it has places for, and keep their order.
pub fn read_packed<T: Packed>(head: &[u8]) -> Option<T> {
    let mut parcel = read::<T>(head)?.pack();
    parcel.blobs = (0..parcel.blobs.len()).map(|index| encode(&index)).collect();
    assert_eq!(T::unpack(parcel.clone()).unwrap().pack(), parcel);

    let (mut fewer, mut more) = (parcel.clone(), parcel.clone());
    assert!(fewer.blobs.pop().is_none() || T::unpack(fewer).is_err());
    more.blobs.push(Bytes::new());
    assert!(T::unpack(more).is_err());
    T::unpack(parcel).ok()
}

/// Values of many shapes, without naming a variant. Each is all zeros or all ones, which serve as tags, flags and
/// lengths alike, after one of the `starts`.
pub fn samples<T: Serialize + DeserializeOwned>(starts: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let padded = starts.flat_map(|start| [0, 1].map(|filler| [&start[..], &[filler; 200]].concat()));
    let samples: BTreeSet<_> = padded.filter_map(|bytes| Some(encode(&decode::<T>(&bytes).ok()?).to_vec())).collect();
    samples.into_iter().collect()
}

/// Each tag that an enum may have, after `start`.
pub fn tags(start: &[u8]) -> impl Iterator<Item = Vec<u8>> + use<> {
    let start = start.to_vec();
    (0..48).map(move |tag| [&start[..], &[tag]].concat())
}
