//! Kinds of settings that many components have.

use std::fmt;
use std::time::Duration;

use leveret_broker::node::byte_count;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// Ten years, so that adding one to a time cannot overflow.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A length of time with its unit, such as `500ms` or `1h 30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

/// A number of bytes, bare or with a unit such as `kB` or `MiB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

/// A setting that has it anywhere in its type can be written, and is never shown.
#[derive(Clone, Default, PartialEq, Deserialize)]
pub struct Secret(String);

impl Span {
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// In the largest unit that it is a multiple of.
impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = ["TiB", "TB", "GiB", "GB", "MiB", "MB", "KiB", "kB"].into_iter();
        let mut units = units.filter_map(|unit| Some((unit, byte_count(&format!("1{unit}"))?)));
        match units.find(|(_, bytes)| self.0 > 0 && self.0.is_multiple_of(*bytes)) {
            Some((unit, bytes)) => write!(f, "{}{unit}", self.0 / bytes),
            None => write!(f, "{}B", self.0),
        }
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = text_of(Value::deserialize(deserializer)?);
        // `M` is a month there, and a minute to many who write it.
        let parsed = humantime::parse_duration(&text).ok().filter(|span| *span <= LONGEST && !text.contains('M'));
        let expected = "a time of up to ten years with a unit in small letters, such as 500ms, 5s, 10m, 1h or 7d";
        parsed.map(Self).ok_or_else(|| D::Error::custom(format!("{text:?} is not {expected}")))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = text_of(Value::deserialize(deserializer)?);
        let bytes = byte_count(&text).or_else(|| text.strip_suffix(['B', 'b'])?.trim_end().parse().ok());
        let refusal =
            || D::Error::custom(format!("{text:?} is not a whole number of bytes, such as 512, 64KiB or 1GB"));
        bytes.filter(|bytes| i64::try_from(*bytes).is_ok()).map(Self).ok_or_else(refusal)
    }
}

fn text_of(value: Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

macro_rules! text_schema {
    ($($type:ident => $schema:tt),*) => {$(
        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}
pub(crate) use text_schema;

text_schema!(
    Span => { "type": "string", "format": "duration" },
    Size => { "type": "string", "format": "size" },
    Secret => { "type": "string", "writeOnly": true }
);

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn sizes_and_spans_are_read_as_typed_and_written_back() {
        for (typed, written) in
            [(json!(512), "512B"), (json!("64 kib"), "64KiB"), (json!("1GB"), "1GB"), (json!("0B"), "0B")]
        {
            assert_eq!(from_value::<Size>(typed).unwrap().to_string(), written);
        }
        for (typed, written) in [(json!("5 s"), "5s"), (json!("90 min"), "1h 30m"), (json!(0), "0s")] {
            assert_eq!(from_value::<Span>(typed).unwrap().to_string(), written);
        }
        for unclear in [json!(5), json!("5M"), json!("11y"), json!("-1s")] {
            assert!(from_value::<Span>(unclear).is_err());
        }
    }
}
