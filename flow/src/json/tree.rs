//! A whole JSON document in memory.

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use super::{each_member, elements, plain};
use crate::values::Size;

const MOST_NESTING: usize = 64;
const MOST_VALUES: usize = 1_000_000;

pub type Object<'a> = IndexMap<Cow<'a, str>, Json<'a>, foldhash::fast::RandomState>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json<'a> {
    #[default]
    Null,
    /// As JSON writes it.
    Scalar(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Box<Object<'a>>),
}

impl<'a> Json<'a> {
    /// Of two members with one name, the last counts.
    pub fn of(valid: &'a str) -> Result<Self> {
        Self::within(valid, 0, &mut 0)
    }

    fn within(text: &'a str, depth: usize, count: &mut usize) -> Result<Self> {
        *count += 1;
        ensure!(depth <= MOST_NESTING, "the JSON is nested more than {MOST_NESTING} deep");
        ensure!(*count <= MOST_VALUES, "the JSON has more than {MOST_VALUES} values: split it first");
        let mut inner = |text| Self::within(text, depth + 1, count);
        Ok(match text.as_bytes().first() {
            Some(b'n') => Self::Null,
            Some(b'[') => Self::Array(elements(text).map(inner).collect::<Result<_>>()?),
            Some(b'{') => {
                let (mut object, mut outcome) = (Box::<Object>::default(), Ok(()));
                each_member(text, |name, value| {
                    if outcome.is_ok() {
                        outcome = inner(value).map(|value| drop(object.insert(name, value)));
                    }
                })?;
                outcome.map(|()| Self::Object(object))?
            }
            _ => Self::Scalar(text.into()),
        })
    }

    pub fn string(text: &str) -> Self {
        Self::Scalar(serde_json::Value::from(text).to_string().into())
    }

    /// Of a string, a number, `true` or `false`.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        if let Self::Scalar(scalar) = self { plain(scalar).ok() } else { None }
    }

    /// An array's keys are its indexes.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Object(object) => object.get(key),
            Self::Array(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// A null becomes an empty one.
    pub fn or_object(&mut self) -> Option<&mut Object<'a>> {
        if *self == Self::Null {
            *self = Self::Object(Box::default());
        }
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// A null becomes an empty one.
    pub fn or_array(&mut self) -> Option<&mut Vec<Self>> {
        if *self == Self::Null {
            *self = Self::Array(Vec::new());
        }
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        let items = if let Self::Array(items) = self { &items[..] } else { &[] };
        let object = if let Self::Object(object) = self { Some(object.values()) } else { None };
        items.iter().chain(object.into_iter().flatten())
    }

    /// On one line. It fails once `out` has more than `most` bytes.
    pub fn write(&self, out: &mut Vec<u8>, most: usize) -> Result<()> {
        match self {
            Self::Null => out.extend_from_slice(b"null"),
            Self::Scalar(scalar) => out.extend_from_slice(scalar.as_bytes()),
            Self::Array(items) => Self::write_array(items, out, most)?,
            Self::Object(object) => {
                out.push(b'{');
                for (index, (name, value)) in object.iter().enumerate() {
                    out.write_all(if index > 0 { b"," } else { b"" })?;
                    serde_json::to_writer(&mut *out, name)?;
                    out.push(b':');
                    value.write(out, most)?;
                }
                out.push(b'}');
            }
        }
        ensure!(out.len() <= most, "the JSON would be larger than {}", Size(most as u64));
        Ok(())
    }

    pub fn write_array<'b>(items: impl IntoIterator<Item = &'b Self>, out: &mut Vec<u8>, most: usize) -> Result<()>
    where
        'a: 'b,
    {
        out.push(b'[');
        for (index, item) in items.into_iter().enumerate() {
            out.write_all(if index > 0 { b"," } else { b"" })?;
            item.write(out, most)?;
        }
        out.push(b']');
        Ok(())
    }
}
