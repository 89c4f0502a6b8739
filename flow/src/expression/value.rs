//! What an expression gives, and how values convert and compare.

use std::borrow::Cow;
use std::cmp::Ordering;

use anyhow::{Context, Result, anyhow, bail};
use leveret_protocol::{FieldValue, RawValue};

use super::number::Number;

/// How much of a value an error quotes.
const QUOTED_BYTES: usize = 40;

#[derive(Clone, Debug)]
pub enum Value<'a> {
    /// With the name of the header or property that the message lacks.
    Missing(&'a str),
    Bool(bool),
    Number(Number),
    /// It need not be UTF-8.
    Text(Cow<'a, [u8]>),
}

impl<'a> Value<'a> {
    pub fn of_header(name: &'a str, header: Option<RawValue<'a>>) -> Self {
        if let Some(text) = header.and_then(RawValue::as_string) {
            return text.into();
        }
        header.and_then(|header| Value::of_field(header.decode().ok()?)).unwrap_or(Self::Missing(name))
    }

    /// Tables and arrays become JSON.
    fn of_field(field: FieldValue) -> Option<Self> {
        let float = |text: String| Number::parse(text.as_bytes()).map_or(text.into(), Self::Number);
        Some(match field {
            FieldValue::Bool(flag) => Self::Bool(flag),
            FieldValue::F32(number) => float(format!("{number:e}")),
            FieldValue::F64(number) => float(format!("{number:e}")),
            FieldValue::Decimal { scale, value } => Self::Number(Number::new(value, -i32::from(scale))),
            FieldValue::Timestamp(seconds) => Self::integer(seconds),
            FieldValue::String(bytes) | FieldValue::Bytes(bytes) => bytes.into(),
            FieldValue::Array(_) | FieldValue::Table(_) => json_of(field).into(),
            other => Self::integer(other.as_integer()?),
        })
    }

    pub fn integer(integer: impl Into<i128>) -> Self {
        Self::Number(Number::new(integer, 0))
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_))
    }

    pub fn borrowed(&self) -> Value<'_> {
        if let Self::Text(text) = self { Value::Text(Cow::Borrowed(text)) } else { self.clone() }
    }

    pub fn into_bytes(self) -> Result<Cow<'a, [u8]>> {
        Ok(match self {
            Self::Missing(name) if name.starts_with("message.") => bail!("the message has no `{name}`"),
            Self::Missing(name) => bail!("the message has no header `{name}`"),
            Self::Bool(flag) => Cow::Borrowed(if flag { b"true".as_slice() } else { b"false" }),
            Self::Number(number) => number.to_string().into_bytes().into(),
            Self::Text(text) => text,
        })
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        self.borrowed().into_bytes()
    }

    pub fn text(&self) -> Result<Cow<'_, str>> {
        let text = match self.bytes()? {
            Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::from),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::from),
        };
        text.ok_or_else(|| self.is_not("UTF-8"))
    }

    pub fn as_number(&self) -> Option<Number> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => Number::parse(text),
            _ => None,
        }
    }

    pub fn number(&self) -> Result<Number> {
        self.as_number().ok_or_else(|| self.is_not("a number"))
    }

    pub fn whole<T: TryFrom<i64>>(&self) -> Result<T> {
        let whole = self.number()?.as_integer().ok_or_else(|| self.is_not("a whole number"))?;
        T::try_from(whole).ok().with_context(|| format!("{whole} is out of range"))
    }

    pub fn truth(&self) -> Result<bool> {
        match self {
            Self::Missing(_) => Ok(false),
            Self::Bool(flag) => Ok(*flag),
            Self::Text(text) if text.eq_ignore_ascii_case(b"true") => Ok(true),
            Self::Text(text) if text.eq_ignore_ascii_case(b"false") => Ok(false),
            _ => Err(self.is_not("true or false")),
        }
    }

    fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }

    pub fn equals(&self, other: &Value) -> Result<bool> {
        Ok(match (self, other) {
            _ if self.is_number() || other.is_number() => {
                self.as_number().zip(other.as_number()).is_some_and(|(own, others)| own.compare(others).is_eq())
            }
            (Self::Bool(flag), text) | (text, Value::Bool(flag)) => text.truth().is_ok_and(|it| it == *flag),
            _ => self.bytes()? == other.bytes()?,
        })
    }

    /// A number has no order with other text: to call that false would send `1,200.00` the way of small amounts.
    pub fn order(&self, other: &Value) -> Result<Ordering> {
        Ok(match (self.as_number(), other.as_number()) {
            (Some(own), Some(others)) => own.compare(others),
            (None, None) => self.bytes()?.cmp(&other.bytes()?),
            (own, _) => return Err(if own.is_some() { other.is_not("a number") } else { self.is_not("a number") }),
        })
    }

    fn is_not(&self, expected: &str) -> anyhow::Error {
        match self.bytes() {
            Ok(bytes) => {
                let start = String::from_utf8_lossy(&bytes[..bytes.len().min(QUOTED_BYTES)]);
                anyhow!("{start:?}{} is not {expected}", if bytes.len() > QUOTED_BYTES { "..." } else { "" })
            }
            Err(missing) => missing,
        }
    }
}

/// Decoding has limited the depth.
fn json_of(field: FieldValue) -> String {
    let quoted = |text: &[u8]| serde_json::Value::from(String::from_utf8_lossy(text)).to_string();
    match field {
        FieldValue::Array(items) => format!("[{}]", Vec::from_iter(items.into_iter().map(json_of)).join(",")),
        FieldValue::Table(table) => {
            let entry = |(name, value): (&str, &FieldValue)| quoted(name.as_bytes()) + ":" + &json_of(value.clone());
            format!("{{{}}}", Vec::from_iter(table.iter().map(entry)).join(","))
        }
        scalar => match Value::of_field(scalar) {
            Some(Value::Text(text)) => quoted(&text),
            Some(Value::Number(number)) => number.to_string(),
            Some(Value::Bool(flag)) => flag.to_string(),
            _ => "null".to_owned(),
        },
    }
}

impl<'a> From<&'a [u8]> for Value<'a> {
    fn from(text: &'a [u8]) -> Self {
        Self::Text(text.into())
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(text: Vec<u8>) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}
