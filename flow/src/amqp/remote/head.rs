//! A message's exchange, routing key and properties as one string of bytes, which lapin passes on unread.

use bytes::{BufMut, Bytes};
use leveret_protocol::put_short_string;

#[derive(Clone, Copy)]
pub struct Head<'a> {
    pub exchange: &'a [u8],
    pub key: &'a [u8],
    pub properties: &'a [u8],
}

impl<'a> Head<'a> {
    pub fn pack(self) -> Bytes {
        let mut packed = Vec::with_capacity(6 + self.exchange.len() + self.key.len() + self.properties.len());
        put_short_string(self.exchange, &mut packed);
        put_short_string(self.key, &mut packed);
        packed.put_u32(self.properties.len() as u32);
        packed.extend_from_slice(self.properties);
        packed.into()
    }

    /// With what follows it.
    pub fn unpack(packed: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let short = |bytes: &'a [u8]| bytes.get(1..)?.split_at_checked(bytes[0].into());
        let (exchange, rest) = short(packed)?;
        let (key, rest) = short(rest)?;
        let (length, rest) = rest.split_first_chunk()?;
        let (properties, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some((Self { exchange, key, properties }, rest))
    }
}
