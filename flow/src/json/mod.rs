//! JSON whose numbers and strings stay as they were written, so that no digit is lost on the way.

mod path;
mod tree;

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

pub use self::path::JsonPath;
pub use self::tree::{Json, Object};

/// One valid value, without space around it. The functions here take only such text.
pub fn validate(body: &[u8]) -> Result<&str> {
    let value: &RawValue = serde_json::from_str(crate::text::utf8(body)?).context("the text is not JSON")?;
    Ok(value.get())
}

/// Shows the members of an object in their order.
pub fn each_member<'a>(object: &'a str, show: impl FnMut(Cow<'a, str>, &'a str)) -> Result<()> {
    struct Members<F>(F);

    impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<(), A::Error> {
            while let Some((Text(name), value)) = members.next_entry::<_, &RawValue>()? {
                self.0(name, value.get());
            }
            Ok(())
        }
    }

    Ok(serde_json::Deserializer::from_str(object).deserialize_map(Members(show))?)
}

/// It borrows unless it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The next element of an array's text, which is left at the `,` or `]` behind it.
pub fn next_element<'a>(array: &mut &'a str) -> Option<&'a str> {
    let rest = array.trim_ascii_start().strip_prefix(['[', ','])?.trim_ascii_start();
    // An empty array, which the parser would take for an error.
    if rest.starts_with(']') {
        return None;
    }
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    let (element, rest) = rest.split_at_checked(values.byte_offset())?;
    *array = rest;
    Some(element)
}

pub fn elements(mut array: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || next_element(&mut array))
}

/// A string's content, or any other value on one line.
pub fn plain(value: &str) -> Result<Cow<'_, str>> {
    if value.starts_with('"') {
        return Ok(serde_json::from_str::<Text>(value).context("a JSON string is not valid Unicode")?.0);
    }
    if !value.contains('\n') {
        return Ok(value.into());
    }
    let (mut compact, mut is_in_string, mut is_escaped) = (value.to_owned(), false, false);
    compact.retain(|letter| {
        is_in_string ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_in_string || !letter.is_ascii_whitespace()
    });
    Ok(compact.into())
}
