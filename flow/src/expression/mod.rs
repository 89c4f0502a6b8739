//! The language of settings that depend on the message: `${...}` in templates, and conditions.

mod functions;
mod number;
mod parser;
mod pattern;
mod template;
#[cfg(test)]
mod tests;
mod tree;
mod value;

use anyhow::{Context, Result, ensure};

pub use self::pattern::Pattern;
pub use self::template::Template;
use self::tree::Expression;
pub use self::tree::Scope;
pub use self::value::Value;
use crate::message::Message;
use crate::values::Size;

/// Of any value, and of what a template gives.
const MOST_BYTES: usize = 64 << 20;

/// An expression that is true or false of a message.
#[derive(Clone, Debug)]
pub struct Condition {
    source: String,
    test: Expression,
}

impl Condition {
    pub fn parse(source: &str) -> Result<Self> {
        Ok(Self { source: source.to_owned(), test: parser::condition(source)? })
    }

    pub fn holds(&self, message: &Message) -> Result<bool> {
        self.test.holds(&Scope::of(message)).with_context(|| format!("in `{}`", self.source))
    }

    fn source(&self) -> &str {
        &self.source
    }
}

fn check_size(bytes: usize) -> Result<()> {
    ensure!(bytes <= MOST_BYTES, "the result is larger than {}", Size(MOST_BYTES as u64));
    Ok(())
}

/// Makes settings of types that have `parse` and `source`. The format tells the canvas how to edit them.
macro_rules! written_as_text {
    ($($type:ident => $format:literal),*) => {$(
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let source = String::deserialize(deserializer)?;
                Self::parse(&source).map_err(|error| serde::de::Error::custom(format!("{error:#}")))
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.source())
            }
        }

        crate::values::text_schema!($type => { "type": "string", "format": $format });
    )*};
}
pub(crate) use written_as_text;

written_as_text!(Template => "template", Condition => "condition", Pattern => "regex");
