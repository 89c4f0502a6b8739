//! Field tables left as their bytes: checked and searched without allocating.

use nom::Parser;
use nom::number::complete::{be_f32, be_f64, be_i8, be_i16, be_i32, be_i64, be_u8, be_u16, be_u32, be_u64};

use crate::wire::{DecodeError, Parsed, fixed, long_string, short_string, take};
use crate::{FieldTable, FieldValue};

/// How many tables and arrays may lie inside one another, the outermost included.
pub const MAX_NESTING: usize = 64;

/// A table's entries, without the length before them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RawTable<'a>(pub &'a [u8]);

/// One value of a table or an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawValue<'a> {
    letter: u8,
    /// Without the length, for the types that have one.
    bytes: &'a [u8],
}

impl<'a> RawTable<'a> {
    /// In order. It ends early where the table is malformed, which [`Self::validate`] rules out.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], RawValue<'a>)> {
        items(self.0, entry).map_while(Result::ok)
    }

    /// The first entry of that name.
    pub fn get(self, name: &[u8]) -> Option<RawValue<'a>> {
        self.entries().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    #[inline]
    pub fn validate(self) -> Result<(), DecodeError> {
        self.validate_within(MAX_NESTING - 1)
    }

    /// As [`Self::validate`], and shows the name of each entry on the way, which saves a search.
    #[inline]
    pub fn validate_showing(self, mut show: impl FnMut(&[u8])) -> Result<(), DecodeError> {
        items(self.0, entry).try_for_each(|entry| {
            let (name, value) = entry?;
            show(name);
            value.validate_within(MAX_NESTING - 1)
        })
    }

    /// The other entries, byte for byte.
    pub fn without(self, unwanted: &[u8]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(self.0.len());
        self.copy_those(|name| name != unwanted, &mut kept);
        kept
    }

    /// Appends the entries whose names are wanted, byte for byte.
    pub fn copy_those(self, is_wanted: impl Fn(&[u8]) -> bool, out: &mut Vec<u8>) {
        let mut input = self.0;
        while let Ok((rest, (name, _))) = entry(input) {
            if is_wanted(name) {
                out.extend_from_slice(&input[..input.len() - rest.len()]);
            }
            input = rest;
        }
    }

    /// Bytes of a key that are not UTF-8 become replacement characters.
    pub fn decode(self) -> Result<FieldTable, DecodeError> {
        self.decode_within(MAX_NESTING - 1)
    }

    fn validate_within(self, levels: usize) -> Result<(), DecodeError> {
        items(self.0, entry).try_for_each(|entry| entry?.1.validate_within(levels))
    }

    fn decode_within(self, levels: usize) -> Result<FieldTable, DecodeError> {
        items(self.0, entry)
            .map(|entry| entry.and_then(|(key, raw)| Ok((String::from_utf8_lossy(key), raw.decode_within(levels)?))))
            .collect()
    }
}

impl<'a> RawValue<'a> {
    /// The content of a long string.
    pub fn as_string(self) -> Option<&'a [u8]> {
        (self.letter == b'S').then_some(self.bytes)
    }

    pub fn as_array(self) -> Option<impl Iterator<Item = RawValue<'a>>> {
        (self.letter == b'A').then(|| items(self.bytes, value).map_while(Result::ok))
    }

    /// As on the wire, without the type and the length.
    pub fn content(self) -> &'a [u8] {
        self.bytes
    }

    /// Allocates only for strings, byte arrays, arrays and tables.
    pub fn decode(self) -> Result<FieldValue, DecodeError> {
        self.decode_within(MAX_NESTING - 1)
    }

    /// Compares by value, as [`FieldValue`] does. Strings are compared in place.
    pub fn equals(self, other: &FieldValue) -> bool {
        match (self.as_string(), other) {
            (Some(text), FieldValue::String(other)) => text == other,
            (Some(_), _) | (None, FieldValue::String(_)) => false,
            (None, _) => self.decode().is_ok_and(|value| value == *other),
        }
    }

    #[inline]
    fn validate_within(self, levels: usize) -> Result<(), DecodeError> {
        match self.letter {
            b'F' => RawTable(self.bytes).validate_within(descend(levels)?),
            b'A' => {
                let levels = descend(levels)?;
                items(self.bytes, value).try_for_each(|item| item?.validate_within(levels))
            }
            _ => Ok(()),
        }
    }

    fn decode_within(self, levels: usize) -> Result<FieldValue, DecodeError> {
        let bytes = self.bytes;
        Ok(match self.letter {
            b't' => FieldValue::Bool(be_u8(bytes)?.1 != 0),
            b'b' => FieldValue::I8(be_i8(bytes)?.1),
            b'B' => FieldValue::U8(be_u8(bytes)?.1),
            b's' => FieldValue::I16(be_i16(bytes)?.1),
            b'u' => FieldValue::U16(be_u16(bytes)?.1),
            b'I' => FieldValue::I32(be_i32(bytes)?.1),
            b'i' => FieldValue::U32(be_u32(bytes)?.1),
            b'l' | b'L' => FieldValue::I64(be_i64(bytes)?.1),
            b'f' => FieldValue::F32(be_f32(bytes)?.1),
            b'd' => FieldValue::F64(be_f64(bytes)?.1),
            b'T' => FieldValue::Timestamp(be_u64(bytes)?.1),
            b'D' => {
                let (_, (scale, value)) = (be_u8, be_u32).parse_complete(bytes)?;
                FieldValue::Decimal { scale, value }
            }
            b'S' => FieldValue::String(bytes.to_vec()),
            b'x' => FieldValue::Bytes(bytes.to_vec()),
            b'F' => FieldValue::Table(RawTable(bytes).decode_within(descend(levels)?)?),
            b'A' => {
                let levels = descend(levels)?;
                FieldValue::Array(
                    items(bytes, value).map(|item| item?.decode_within(levels)).collect::<Result<_, _>>()?,
                )
            }
            b'V' => FieldValue::Void,
            other => return Err(DecodeError::UnknownFieldType(other)),
        })
    }
}

fn descend(levels: usize) -> Result<usize, DecodeError> {
    levels.checked_sub(1).ok_or(DecodeError::TooDeep)
}

/// Applies `item` until the input is used up, or has failed once.
#[inline]
fn items<'a, T>(
    mut input: &'a [u8],
    item: impl Fn(&'a [u8]) -> Parsed<'a, T>,
) -> impl Iterator<Item = Result<T, DecodeError>> {
    std::iter::from_fn(move || {
        (!input.is_empty()).then(|| {
            let (rest, parsed) = item(std::mem::take(&mut input))?;
            input = rest;
            Ok(parsed)
        })
    })
}

#[inline]
fn entry(input: &[u8]) -> Parsed<'_, (&[u8], RawValue<'_>)> {
    let (input, name) = short_string(input)?;
    value(input).map(|(rest, value)| (rest, (name, value)))
}

/// The letters are RabbitMQ's, which differ from the specification's: `s` is an integer here.
#[inline]
fn value(input: &[u8]) -> Parsed<'_, RawValue<'_>> {
    let (input, [letter]) = fixed(input)?;
    let length: usize = match letter {
        b'S' | b'x' | b'A' | b'F' => return long_string(input).map(|(rest, bytes)| (rest, RawValue { letter, bytes })),
        b'V' => 0,
        b't' | b'b' | b'B' => 1,
        b's' | b'u' => 2,
        b'I' | b'i' | b'f' => 4,
        b'D' => 5,
        b'l' | b'L' | b'd' | b'T' => 8,
        other => return Err(nom::Err::Failure(DecodeError::UnknownFieldType(other))),
    };
    take(input, length).map(|(rest, bytes)| (rest, RawValue { letter, bytes }))
}
