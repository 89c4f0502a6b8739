//! Turns JSON and a message's headers into what is bound to a statement. It does no I/O.

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use leveret_flow::component::Message;
use leveret_flow::expression::{Template, Value};
use leveret_flow::json::{elements, plain};

use super::database::Kind;

/// As many as PostgreSQL allows.
const MOST_DIMENSIONS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    Null,
    Bool(bool),
    /// With all its digits.
    Number(String),
    Text(String),
    Binary(Vec<u8>),
}

impl Parameter {
    /// `json` is one valid value.
    pub fn of_json(json: &str, kind: Kind) -> Result<Self> {
        let first = json.bytes().next().unwrap_or_default();
        Ok(match (first, kind) {
            (b'n', _) => Self::Null,
            (_, Kind::Json) => Self::Text(json.to_owned()),
            (b'"', Kind::Binary) => {
                Self::Binary(BASE64_STANDARD.decode(&*plain(json)?).ok().context("it is not base64")?)
            }
            (b'"', Kind::Time) => Self::Text(plain(json).map(|time| in_utc(&time).unwrap_or_else(|| time.into()))?),
            (b'[', Kind::Array) => Self::Text(array_literal(json, MOST_DIMENSIONS)?),
            (b'"' | b'[' | b'{', _) => Self::Text(plain(json)?.into_owned()),
            (b't' | b'f', _) => Self::Bool(first == b't'),
            (_, Kind::Text) => Self::Text(json.to_owned()),
            _ => Self::Number(json.to_owned()),
        })
    }

    /// Of a template's placeholders.
    pub fn all_of(template: &Template, message: &Message) -> Result<Vec<Self>> {
        let convert = |value: Value| {
            Ok(match value {
                Value::Bool(flag) => Self::Bool(flag),
                Value::Number(_) => Self::Number(value.text()?.into_owned()),
                _ => String::from_utf8(value.into_bytes()?.into_owned())
                    .map_or_else(|it| Self::Binary(it.into_bytes()), Self::Text),
            })
        };
        template.values(message)?.into_iter().map(convert).collect()
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Null | Self::Bool(_) => 1,
            Self::Number(text) | Self::Text(text) => text.len(),
            Self::Binary(bytes) => bytes.len(),
        }
    }
}

/// `None` if it names no offset.
pub fn in_utc(time: &str) -> Option<String> {
    Some(time.parse::<Timestamp>().ok()?.strftime("%Y-%m-%d %H:%M:%S%.f").to_string())
}

fn array_literal(array: &str, dimensions: usize) -> Result<String> {
    ensure!(dimensions > 0, "an array has more than {MOST_DIMENSIONS} dimensions");
    let literal = |element: &str| match element {
        "null" => Ok("NULL".to_owned()),
        _ if element.starts_with('[') => array_literal(element, dimensions - 1),
        _ => Ok(format!("\"{}\"", plain(element)?.replace('\\', r"\\").replace('"', "\\\""))),
    };
    Ok(format!("{{{}}}", elements(array).map(literal).collect::<Result<Vec<_>>>()?.join(",")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_read_as_its_column_needs() {
        let text = |text: &str| Parameter::Text(text.to_owned());
        for (json, kind, expected) in [
            ("null", Kind::Json, Parameter::Null),
            ("12345678901234567890.10", Kind::Plain, Parameter::Number("12345678901234567890.10".to_owned())),
            (r#""a\u00e9""#, Kind::Plain, text("aé")),
            (r#""a""#, Kind::Json, text(r#""a""#)),
            (r#""AP8=""#, Kind::Binary, Parameter::Binary(vec![0, 255])),
            (r#""2024-03-01T00:30:00.25+02:00""#, Kind::Time, text("2024-02-29 22:30:00.25")),
            (r#""2024-03-01T00:30:00""#, Kind::Time, text("2024-03-01T00:30:00")),
            (r#"[[1, null], ["a\"\\", "NULL"]]"#, Kind::Array, text(r#"{{"1",NULL},{"a\"\\","NULL"}}"#)),
        ] {
            assert_eq!(Parameter::of_json(json, kind).unwrap(), expected);
        }
        assert!(Parameter::of_json(r#""not base64""#, Kind::Binary).is_err());
        assert!(Parameter::of_json("[[[[[[[1]]]]]]]", Kind::Array).is_err());
    }
}
