//! The framing of parcels on a link between nodes.

#[allow(dead_code, reason = "only the parsers of these sources are used")]
#[path = "../../../cluster/src/link/framing.rs"]
mod framing;

use bytes::Bytes;
use leveret_storage::Parcel;

use self::framing::{Incoming, Outgoing};
use crate::Target;

pub const TARGET: Target = Target { name: "link", seeds, check, fixed_memory: 9 << 20 };

/// The parcels before the first error, and whether there was none.
fn receive(wire: &[u8], read_size: usize) -> (Vec<Parcel>, bool) {
    let (mut incoming, mut parcels) = (Incoming::default(), Vec::new());
    let is_valid = wire.chunks(read_size).all(|bytes| incoming.feed(bytes, &mut parcels).is_ok());
    (parcels, is_valid)
}

fn send(parcels: &[Parcel]) -> Vec<u8> {
    let (mut outgoing, mut wire) = (Outgoing::default(), Vec::new());
    for parcel in parcels {
        outgoing.push(parcel.clone()).unwrap();
        outgoing.push_ping();
    }
    outgoing.drain_into(&mut wire).unwrap();
    wire
}

fn check(input: &[u8]) -> bool {
    let at_once = receive(input, usize::MAX);
    for read_size in [1, 7] {
        assert_eq!(receive(input, read_size), at_once);
    }
    let (parcels, is_valid) = at_once;
    assert_eq!(receive(&send(&parcels), usize::MAX), (parcels, true));
    is_valid
}

fn seeds() -> Vec<Vec<u8>> {
    let parcel = |blobs: &[usize]| Parcel::new(&"head", blobs.iter().map(|&n| Bytes::from(vec![9; n])).collect());
    vec![send(&[Parcel::default()]), send(&[parcel(&[0, 3]), parcel(&[])]), send(&[parcel(&[1, 1024])])]
}
