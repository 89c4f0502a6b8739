//! Parcels as a byte stream: a 32-bit length, then the parcel's flat form. Length 0 is a ping.

use std::collections::VecDeque;
use std::io::{self, IoSlice, Write};
use std::mem;

use bytes::{Buf, Bytes};
use leveret_storage::Parcel;

pub(super) const PING: [u8; 4] = [0; 4];
const MAX_PARCEL: usize = 200 << 20;
/// The most that is set aside on the word of a length alone. Beyond it, the buffer grows as the bytes arrive.
const FIRST_ALLOCATION: usize = 8 << 20;
/// A shorter blob is cheaper to copy than to keep track of.
const MIN_SHARED_BLOB: usize = 1024;
const SLICES_PER_WRITE: usize = 64;

/// What waits to be sent.
#[derive(Default)]
pub(super) struct Outgoing {
    chunks: VecDeque<Bytes>,
    chunk_bytes: usize,
    /// Small pieces that follow `chunks`.
    gathered: Vec<u8>,
}

impl Outgoing {
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.gathered.is_empty()
    }

    pub fn chunk_bytes(&self) -> usize {
        self.chunk_bytes
    }

    pub fn push_ping(&mut self) {
        self.gathered.extend_from_slice(&PING);
    }

    pub fn push(&mut self, parcel: Parcel) -> io::Result<()> {
        let length = checked(parcel.flat_len())?;
        self.gathered.reserve(length.min(MIN_SHARED_BLOB) + PING.len());
        self.gathered.extend_from_slice(&(length as u32).to_le_bytes());
        parcel.write_prefix(&mut self.gathered);
        for blob in parcel.blobs {
            if blob.len() < MIN_SHARED_BLOB {
                self.gathered.extend_from_slice(&blob);
            } else {
                self.seal();
                self.chunk_bytes += blob.len();
                self.chunks.push_back(blob);
            }
        }
        Ok(())
    }

    /// Hands `writer` as much as it takes.
    pub fn drain_into(&mut self, writer: &mut impl Write) -> io::Result<()> {
        self.seal();
        while !self.chunks.is_empty() {
            let slices: Vec<_> = self.chunks.iter().take(SLICES_PER_WRITE).map(|chunk| IoSlice::new(chunk)).collect();
            match writer.write_vectored(&slices)? {
                0 => break,
                written => self.advance(written),
            }
        }
        Ok(())
    }

    fn seal(&mut self) {
        if !self.gathered.is_empty() {
            self.chunk_bytes += self.gathered.len();
            self.chunks.push_back(mem::take(&mut self.gathered).into());
        }
    }

    fn advance(&mut self, mut length: usize) {
        self.chunk_bytes -= length;
        while let Some(whole) = self.chunks.pop_front_if(|chunk| chunk.len() <= length) {
            length -= whole.len();
        }
        if let Some(part) = self.chunks.front_mut() {
            part.advance(length);
        }
    }
}

/// The frame that is arriving. Each parcel gets an allocation of its own, so a small one pins nothing large.
#[derive(Default)]
pub(super) struct Incoming {
    prefix: [u8; 4],
    prefix_len: usize,
    flat: Vec<u8>,
}

impl Incoming {
    pub fn feed(&mut self, mut bytes: &[u8], parcels: &mut Vec<Parcel>) -> io::Result<()> {
        while !bytes.is_empty() {
            let piece = take_up_to(&mut bytes, self.prefix.len() - self.prefix_len);
            self.prefix[self.prefix_len..][..piece.len()].copy_from_slice(piece);
            self.prefix_len += piece.len();
            if self.prefix_len < self.prefix.len() {
                break;
            }
            let length = checked(u32::from_le_bytes(self.prefix) as usize)?;
            let missing = length - self.flat.len();
            let piece = take_up_to(&mut bytes, missing);
            let needed = self.flat.len() + piece.len();
            if needed > self.flat.capacity() {
                self.flat.reserve_exact(length.min(FIRST_ALLOCATION.max(8 * needed)) - self.flat.len());
            }
            self.flat.extend_from_slice(piece);
            if piece.len() == missing {
                self.prefix_len = 0;
                if self.prefix != PING {
                    parcels.push(Parcel::from_flat(mem::take(&mut self.flat).into()).map_err(io::Error::other)?);
                }
            }
        }
        Ok(())
    }
}

fn take_up_to<'a>(bytes: &mut &'a [u8], length: usize) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(length.min(bytes.len()));
    taken
}

fn checked(length: usize) -> io::Result<usize> {
    if length > MAX_PARCEL {
        return Err(io::Error::other(format!("a parcel of {length} bytes exceeds the limit of {MAX_PARCEL}")));
    }
    Ok(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parcels_survive_any_split() {
        let blob = |length: usize| Bytes::from_iter((0..length).map(|i| (i % 251) as u8));
        let sent = [
            Parcel::default(),
            Parcel { head: blob(3), blobs: vec![blob(0), blob(MIN_SHARED_BLOB), blob(5000), blob(7)] },
            Parcel { head: blob(40), blobs: vec![blob(2000)] },
        ];
        for step in [1, 2, 3, 5, 64, 1000, 100_000] {
            let (mut outgoing, mut incoming, mut received) = (Outgoing::default(), Incoming::default(), Vec::new());
            for parcel in &sent {
                outgoing.push_ping();
                outgoing.push(parcel.clone()).unwrap();
            }
            while !outgoing.is_empty() {
                let mut wire = io::Cursor::new(vec![0; step].into_boxed_slice());
                outgoing.drain_into(&mut wire).unwrap();
                incoming.feed(&wire.get_ref()[..wire.position() as usize], &mut received).unwrap();
            }
            assert_eq!(received, sent, "{step} bytes at a time");
        }
    }

    #[test]
    fn room_for_a_large_parcel_is_taken_as_it_arrives() {
        let sent = Parcel { head: Bytes::new(), blobs: vec![vec![7; 2 * FIRST_ALLOCATION].into()] };
        let (mut outgoing, mut wire) = (Outgoing::default(), Vec::new());
        outgoing.push(sent.clone()).unwrap();
        outgoing.drain_into(&mut wire).unwrap();
        let (mut incoming, mut received) = (Incoming::default(), Vec::new());
        for bytes in wire.chunks(1 << 16) {
            let most = if incoming.flat.is_empty() { FIRST_ALLOCATION } else { sent.flat_len() };
            incoming.feed(bytes, &mut received).unwrap();
            assert!(incoming.flat.capacity() <= most);
        }
        assert!(received == [sent]);
    }

    #[test]
    fn an_oversized_or_malformed_frame_is_an_error() {
        let mut incoming = Incoming::default();
        assert!(incoming.feed(&[0xff; 5], &mut Vec::new()).is_err());
        assert_eq!(incoming.flat.capacity(), 0);
        assert!(Incoming::default().feed(&[2, 0, 0, 0, 9, 9], &mut Vec::new()).is_err());
    }
}
