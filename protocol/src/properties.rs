//! A message's properties, as a view of the bytes that its publisher sent.

use bytes::BufMut;

use crate::RawTable;
use crate::wire::{
    DecodeError, Parsed, expect_end, fixed, long_string, put_long_string, put_short_string, short_string,
};

macro_rules! properties {
    ($($bit:literal $name:ident: $type:ty,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct Properties<'a> {
            $(pub $name: Option<$type>,)*
        }

        impl<'a> Properties<'a> {
            /// Finds each property without allocating, and without looking inside the headers.
            // Always inlined, so that a caller pays only for the properties it reads.
            #[inline(always)]
            pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
                let (mut rest, flags) = fixed(bytes).map(|(rest, flags)| (rest, u16::from_be_bytes(flags)))?;
                if flags & !(0 $(| 1 << $bit)*) != 0 {
                    return Err(DecodeError::UnknownProperty);
                }
                let mut properties = Self::default();
                $(if flags & 1 << $bit != 0 {
                    let (following, value) = Property::parse(rest)?;
                    (rest, properties.$name) = (following, Some(value));
                })*
                expect_end(rest)?;
                Ok(properties)
            }

            /// Appends the flags and the list.
            pub fn encode(&self, out: &mut Vec<u8>) {
                out.put_u16(0 $(| u16::from(self.$name.is_some()) << $bit)*);
                $(if let Some(value) = self.$name {
                    Property::put(value, out);
                })*
            }
        }
    };
}

properties! {
    15 content_type: &'a [u8],
    14 content_encoding: &'a [u8],
    13 headers: RawTable<'a>,
    12 delivery_mode: u8,
    11 priority: u8,
    10 correlation_id: &'a [u8],
    9 reply_to: &'a [u8],
    8 expiration: &'a [u8],
    7 message_id: &'a [u8],
    6 timestamp: u64,
    5 kind: &'a [u8],
    4 user_id: &'a [u8],
    3 app_id: &'a [u8],
    2 cluster_id: &'a [u8],
}

impl<'a> Properties<'a> {
    /// The `delivery_mode` of a message that must survive a restart.
    pub const PERSISTENT: u8 = 2;

    /// As [`Self::decode`], and checks the headers too.
    #[inline(always)]
    pub fn validate(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let properties = Self::decode(bytes)?;
        properties.headers.map_or(Ok(()), RawTable::validate)?;
        Ok(properties)
    }

    /// Empty if there are none, or if the properties are malformed.
    #[inline]
    pub fn headers_in(bytes: &'a [u8]) -> RawTable<'a> {
        Self::decode(bytes).ok().and_then(|properties| properties.headers).unwrap_or_default()
    }

    #[inline]
    pub fn is_persistent(&self) -> bool {
        self.delivery_mode == Some(Self::PERSISTENT)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.encode(&mut out);
        out
    }
}

trait Property<'a>: Sized {
    fn parse(input: &'a [u8]) -> Parsed<'a, Self>;
    fn put(self, out: &mut Vec<u8>);
}

impl<'a> Property<'a> for &'a [u8] {
    #[inline]
    fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        short_string(input)
    }

    fn put(self, out: &mut Vec<u8>) {
        put_short_string(self, out);
    }
}

impl<'a> Property<'a> for RawTable<'a> {
    #[inline]
    fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        long_string(input).map(|(rest, entries)| (rest, RawTable(entries)))
    }

    fn put(self, out: &mut Vec<u8>) {
        put_long_string(self.0, out);
    }
}

impl<'a> Property<'a> for u8 {
    #[inline]
    fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        fixed(input).map(|(rest, [byte])| (rest, byte))
    }

    fn put(self, out: &mut Vec<u8>) {
        out.put_u8(self);
    }
}

impl<'a> Property<'a> for u64 {
    #[inline]
    fn parse(input: &'a [u8]) -> Parsed<'a, Self> {
        fixed(input).map(|(rest, bytes)| (rest, u64::from_be_bytes(bytes)))
    }

    fn put(self, out: &mut Vec<u8>) {
        out.put_u64(self);
    }
}
