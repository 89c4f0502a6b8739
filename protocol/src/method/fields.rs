//! How each type of method argument is read and written. Neighbouring booleans share a byte.

use bytes::BufMut;
use nom::number::complete::{be_u8, be_u16, be_u32, be_u64};

use crate::wire::{DecodeError, Parsed, long_string, put_long_string, put_short_string, put_short_text, short_string};
use crate::{FieldTable, RawTable};

/// Up to 4 GiB of any bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LongString<'a>(pub &'a [u8]);

pub(super) struct Reader<'a> {
    pub rest: &'a [u8],
    bits: u8,
    /// Zero when the next boolean starts a byte.
    next_bit: u8,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest, bits: 0, next_bit: 0 }
    }

    #[inline]
    fn parse<T>(&mut self, parser: impl FnOnce(&'a [u8]) -> Parsed<'a, T>) -> Result<T, DecodeError> {
        let (rest, value) = parser(self.rest)?;
        (self.rest, self.next_bit) = (rest, 0);
        Ok(value)
    }
}

pub(super) struct Writer<'a> {
    out: &'a mut Vec<u8>,
    next_bit: u8,
}

impl<'a> Writer<'a> {
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, next_bit: 0 }
    }

    fn bytes(&mut self) -> &mut Vec<u8> {
        self.next_bit = 0;
        self.out
    }
}

pub(super) trait Field<'a>: Default {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
    fn write(&self, writer: &mut Writer);
}

macro_rules! integers {
    ($($type:ty: $parse:ident $put:ident),*) => {$(
        impl Field<'_> for $type {
            #[inline]
            fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
                reader.parse($parse)
            }

            fn write(&self, writer: &mut Writer) {
                writer.bytes().$put(*self);
            }
        }
    )*};
}

integers!(u8: be_u8 put_u8, u16: be_u16 put_u16, u32: be_u32 put_u32, u64: be_u64 put_u64);

impl Field<'_> for bool {
    #[inline]
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        if reader.next_bit == 0 {
            reader.bits = reader.parse(be_u8)?;
            reader.next_bit = 1;
        }
        let set = reader.bits & reader.next_bit != 0;
        reader.next_bit <<= 1;
        Ok(set)
    }

    fn write(&self, writer: &mut Writer) {
        if writer.next_bit == 0 {
            writer.out.push(0);
            writer.next_bit = 1;
        }
        if *self && let Some(bits) = writer.out.last_mut() {
            *bits |= writer.next_bit;
        }
        writer.next_bit <<= 1;
    }
}

impl<'a> Field<'a> for &'a [u8] {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.parse(short_string)
    }

    fn write(&self, writer: &mut Writer) {
        put_short_string(self, writer.bytes());
    }
}

impl<'a> Field<'a> for &'a str {
    #[inline]
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        str::from_utf8(reader.parse(short_string)?).map_err(|_| DecodeError::NotUtf8)
    }

    fn write(&self, writer: &mut Writer) {
        put_short_text(self, writer.bytes());
    }
}

impl<'a> Field<'a> for LongString<'a> {
    fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.parse(long_string).map(Self)
    }

    fn write(&self, writer: &mut Writer) {
        put_long_string(self.0, writer.bytes());
    }
}

impl Field<'_> for FieldTable {
    fn read(reader: &mut Reader) -> Result<Self, DecodeError> {
        RawTable(reader.parse(long_string)?).decode()
    }

    fn write(&self, writer: &mut Writer) {
        self.encode(writer.bytes());
    }
}
