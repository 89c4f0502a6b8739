//! The strings that everything else is made of, and what can be wrong with a payload.

use bytes::BufMut;
use nom::error::{ErrorKind, ParseError};

use crate::{MAX_NESTING, MethodId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a field runs past the end of what contains it")]
    Truncated,
    #[error("bytes follow the last field")]
    TrailingBytes,
    #[error("a name is not valid UTF-8")]
    NotUtf8,
    #[error("unknown field type {0:#04x}")]
    UnknownFieldType(u8),
    #[error("tables and arrays are nested more than {MAX_NESTING} deep")]
    TooDeep,
    #[error("unknown method {} of class {}", .0.method, .0.class)]
    UnknownMethod(MethodId),
    #[error("unknown property flags")]
    UnknownProperty,
}

impl ParseError<&[u8]> for DecodeError {
    #[inline]
    fn from_error_kind(_: &[u8], _: ErrorKind) -> Self {
        Self::Truncated
    }

    #[inline]
    fn append(_: &[u8], _: ErrorKind, other: Self) -> Self {
        other
    }
}

impl From<nom::Err<Self>> for DecodeError {
    #[inline]
    fn from(error: nom::Err<Self>) -> Self {
        match error {
            nom::Err::Error(error) | nom::Err::Failure(error) => error,
            nom::Err::Incomplete(_) => Self::Truncated,
        }
    }
}

pub(crate) type Parsed<'a, T> = nom::IResult<&'a [u8], T, DecodeError>;

/// For the paths of each message. nom's own would be a call into its crate, which cannot be inlined.
#[inline]
pub(crate) fn take(input: &[u8], length: usize) -> Parsed<'_, &[u8]> {
    let (taken, rest) = input.split_at_checked(length).ok_or(nom::Err::Error(DecodeError::Truncated))?;
    Ok((rest, taken))
}

/// The same for the bytes of a number.
#[inline]
pub(crate) fn fixed<const N: usize>(input: &[u8]) -> Parsed<'_, [u8; N]> {
    let (taken, rest) = input.split_first_chunk().ok_or(nom::Err::Error(DecodeError::Truncated))?;
    Ok((rest, *taken))
}

#[inline]
pub(crate) fn short_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, [length]) = fixed(input)?;
    take(input, length.into())
}

#[inline]
pub(crate) fn long_string(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = fixed(input)?;
    take(input, u32::from_be_bytes(length) as usize)
}

#[inline]
pub(crate) fn expect_end(rest: &[u8]) -> Result<(), DecodeError> {
    if rest.is_empty() { Ok(()) } else { Err(DecodeError::TrailingBytes) }
}

/// Cuts `text` at 255 bytes.
#[inline]
pub fn put_short_string(text: &[u8], out: &mut Vec<u8>) {
    let length = u8::try_from(text.len()).unwrap_or(u8::MAX);
    out.push(length);
    out.extend_from_slice(&text[..length.into()]);
}

/// Cuts between characters, so that a long error text stays valid UTF-8.
pub(crate) fn put_short_text(text: &str, out: &mut Vec<u8>) {
    put_short_string(&text.as_bytes()[..text.floor_char_boundary(u8::MAX.into())], out);
}

pub(crate) fn put_long_string(text: &[u8], out: &mut Vec<u8>) {
    put_with_length(out, |out| out.extend_from_slice(text));
}

/// Puts a 32-bit length before whatever `content` writes.
#[inline]
pub(crate) fn put_with_length(out: &mut Vec<u8>, content: impl FnOnce(&mut Vec<u8>)) {
    out.put_u32(0);
    let start = out.len();
    content(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}
