//! How RabbitMQ's error texts name things. Clients match on them.

use std::fmt;

use leveret_protocol::FieldValue;

use crate::Error;

/// Displays as `queue 'name' in vhost '/'`.
#[derive(Clone, Copy)]
pub struct Resource<'a> {
    kind: &'static str,
    vhost: &'a str,
    name: &'a str,
}

impl<'a> Resource<'a> {
    pub fn queue(vhost: &'a str, name: &'a str) -> Self {
        Self { kind: "queue", vhost, name }
    }

    pub fn exchange(vhost: &'a str, name: &'a str) -> Self {
        Self { kind: "exchange", vhost, name }
    }

    pub fn not_found(self) -> Error {
        Error::not_found(format!("no {self}"))
    }

    pub fn reserved(self) -> Error {
        Error::access_refused(format!("{} name '{}' contains reserved prefix 'amq.*'", self.kind, self.name))
    }
}

impl fmt::Display for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} '{}' in vhost '{}'", self.kind, self.name, self.vhost)
    }
}

/// Displays a value without its type.
pub struct Plain<'a>(pub &'a FieldValue);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.0, self.0.as_integer()) {
            (_, Some(integer)) => integer.fmt(f),
            (FieldValue::Bool(flag), _) => flag.fmt(f),
            (FieldValue::F32(number), _) => write!(f, "{number:?}"),
            (FieldValue::F64(number), _) => write!(f, "{number:?}"),
            (FieldValue::String(bytes) | FieldValue::Bytes(bytes), _) => String::from_utf8_lossy(bytes).fmt(f),
            (FieldValue::Array(items), _) => {
                write!(f, "[{}]", items.iter().map(|item| Plain(item).to_string()).collect::<Vec<_>>().join(","))
            }
            (other, _) => other.type_name().fmt(f),
        }
    }
}
