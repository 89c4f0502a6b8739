//! Field tables as values. They keep their order and types, and numbers compare by value whatever their width.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use bytes::BufMut;
use serde::{Deserialize, Serialize};

use crate::wire::{put_long_string, put_short_text, put_with_length};

/// Equality follows the order of the entries: compare [`Self::sorted`] tables to ignore it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FieldTable(#[serde(deserialize_with = "crate::nested::list")] Vec<(String, FieldValue)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum FieldValue {
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal {
        scale: u8,
        value: u32,
    },
    /// A long string, which need not be UTF-8.
    String(Vec<u8>),
    Bytes(Vec<u8>),
    Array(#[serde(deserialize_with = "crate::nested::list")] Vec<FieldValue>),
    Timestamp(u64),
    Table(FieldTable),
    Void,
}

impl FieldTable {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &FieldValue)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// The first entry of that name.
    pub fn get(&self, name: &str) -> Option<&FieldValue> {
        self.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    /// Replaces an entry in its place, or adds one at the end.
    pub fn insert(&mut self, name: &str, value: impl Into<FieldValue>) {
        match self.0.iter_mut().find(|(key, _)| key == name) {
            Some(entry) => entry.1 = value.into(),
            None => self.0.push((name.to_owned(), value.into())),
        }
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<FieldValue>) -> Self {
        self.insert(name, value);
        self
    }

    #[must_use]
    pub fn sorted(mut self) -> Self {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        self
    }

    /// Appends the table with its length before it.
    pub fn encode(&self, out: &mut Vec<u8>) {
        put_with_length(out, |out| self.put_entries(out));
    }

    /// The content of a [`RawTable`](crate::RawTable).
    pub fn to_raw(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.put_entries(&mut out);
        out
    }

    fn put_entries(&self, out: &mut Vec<u8>) {
        for (name, value) in self.iter() {
            put_short_text(name, out);
            value.encode(out);
        }
    }
}

impl<K: Into<String>, V: Into<FieldValue>> FromIterator<(K, V)> for FieldTable {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(entries: T) -> Self {
        Self(entries.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl FieldValue {
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self { Some(value) } else { None }
    }

    /// An integer of any width.
    pub fn as_integer(&self) -> Option<i64> {
        if let Comparable::Integer(value) = self.comparable() { Some(value) } else { None }
    }

    /// A long string that is UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    pub fn as_table(&self) -> Option<&FieldTable> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }

    /// RabbitMQ's name for the type, as its error texts have it.
    pub fn type_name(&self) -> &'static str {
        self.letter_and_name().1
    }

    fn letter_and_name(&self) -> (u8, &'static str) {
        match self {
            Self::Bool(_) => (b't', "bool"),
            Self::I8(_) => (b'b', "byte"),
            Self::U8(_) => (b'B', "unsignedbyte"),
            Self::I16(_) => (b's', "short"),
            Self::U16(_) => (b'u', "unsignedshort"),
            Self::I32(_) => (b'I', "signedint"),
            Self::U32(_) => (b'i', "unsignedint"),
            Self::I64(_) => (b'l', "long"),
            Self::F32(_) => (b'f', "float"),
            Self::F64(_) => (b'd', "double"),
            Self::Decimal { .. } => (b'D', "decimal"),
            Self::String(_) => (b'S', "longstr"),
            Self::Bytes(_) => (b'x', "binary"),
            Self::Array(_) => (b'A', "array"),
            Self::Timestamp(_) => (b'T', "timestamp"),
            Self::Table(_) => (b'F', "table"),
            Self::Void => (b'V', "void"),
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.letter_and_name().0);
        match self {
            Self::Bool(value) => out.push((*value).into()),
            Self::I8(value) => out.put_i8(*value),
            Self::U8(value) => out.put_u8(*value),
            Self::I16(value) => out.put_i16(*value),
            Self::U16(value) => out.put_u16(*value),
            Self::I32(value) => out.put_i32(*value),
            Self::U32(value) => out.put_u32(*value),
            Self::I64(value) => out.put_i64(*value),
            Self::F32(value) => out.put_f32(*value),
            Self::F64(value) => out.put_f64(*value),
            Self::Decimal { scale, value } => {
                out.put_u8(*scale);
                out.put_u32(*value);
            }
            Self::String(bytes) | Self::Bytes(bytes) => put_long_string(bytes, out),
            Self::Array(values) => put_with_length(out, |out| values.iter().for_each(|value| value.encode(out))),
            Self::Timestamp(value) => out.put_u64(*value),
            Self::Table(table) => table.encode(out),
            Self::Void => {}
        }
    }

    fn comparable(&self) -> Comparable<'_> {
        match self {
            Self::Bool(value) => Comparable::Bool(*value),
            Self::I8(value) => Comparable::Integer((*value).into()),
            Self::U8(value) => Comparable::Integer((*value).into()),
            Self::I16(value) => Comparable::Integer((*value).into()),
            Self::U16(value) => Comparable::Integer((*value).into()),
            Self::I32(value) => Comparable::Integer((*value).into()),
            Self::U32(value) => Comparable::Integer((*value).into()),
            Self::I64(value) => Comparable::Integer(*value),
            Self::F32(value) => Comparable::FloatBits(f64::from(*value).to_bits()),
            Self::F64(value) => Comparable::FloatBits(value.to_bits()),
            Self::Decimal { scale, value } => Comparable::Decimal(*scale, *value),
            Self::String(bytes) => Comparable::String(bytes),
            Self::Bytes(bytes) => Comparable::Bytes(bytes),
            Self::Array(values) => Comparable::Array(values),
            Self::Timestamp(value) => Comparable::Timestamp(*value),
            Self::Table(table) => Comparable::Table(table),
            Self::Void => Comparable::Void,
        }
    }
}

/// A value without its width. Floats compare by their bits, so that a binding with a NaN equals itself.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Comparable<'a> {
    Bool(bool),
    Integer(i64),
    FloatBits(u64),
    Decimal(u8, u32),
    String(&'a [u8]),
    Bytes(&'a [u8]),
    Array(&'a [FieldValue]),
    Timestamp(u64),
    Table(&'a FieldTable),
    Void,
}

impl PartialEq for FieldValue {
    fn eq(&self, other: &Self) -> bool {
        self.comparable() == other.comparable()
    }
}

impl Eq for FieldValue {}

impl PartialOrd for FieldValue {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for FieldValue {
    fn cmp(&self, other: &Self) -> Ordering {
        self.comparable().cmp(&other.comparable())
    }
}

impl Hash for FieldValue {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.comparable().hash(state);
    }
}

macro_rules! conversions {
    ($($source:ty => $variant:ident),*) => {$(
        impl From<$source> for FieldValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions!(bool => Bool, i32 => I32, i64 => I64, f64 => F64, &str => String, String => String, FieldTable => Table);
