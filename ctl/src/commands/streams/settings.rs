//! `--config`: a stream's settings under Leveret's names and under Kafka's. The node judges whether a value is in range.

use serde_json::Value;

use self::Kind::{Age, Bytes, Cleanup, Codec, Milliseconds, Ratio, Text};

const SIZE_UNITS: [(&str, i64); 9] = [
    ("", 1),
    ("kb", 1_000),
    ("mb", 1_000_000),
    ("gb", 1_000_000_000),
    ("tb", 1_000_000_000_000),
    ("kib", 1 << 10),
    ("mib", 1 << 20),
    ("gib", 1 << 30),
    ("tib", 1 << 40),
];
/// A hundred years. Any longer time is taken for Kafka's way of saying never.
const FOREVER_MS: i64 = 100 * 365 * 86_400_000;

pub struct Setting {
    /// As a policy has it. An argument has `x-` before it.
    pub key: &'static str,
    pub kafka: Option<&'static str>,
    kind: Kind,
    /// Whether it is a limit that can be lifted.
    is_optional: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Cleanup,
    Age,
    Bytes,
    Milliseconds,
    Ratio,
    Codec,
    Text,
}

const fn setting(key: &'static str, kafka: Option<&'static str>, kind: Kind) -> Setting {
    Setting { key, kafka, kind, is_optional: false }
}

const fn limit(key: &'static str, kafka: &'static str, kind: Kind) -> Setting {
    Setting { key, kafka: Some(kafka), kind, is_optional: true }
}

static SETTINGS: [Setting; 13] = [
    setting("stream-cleanup-policy", Some("cleanup.policy"), Cleanup),
    limit("max-age", "retention.ms", Age),
    limit("max-length-bytes", "retention.bytes", Bytes),
    setting("stream-max-segment-size-bytes", Some("segment.bytes"), Bytes),
    setting("stream-segment-ms", Some("segment.ms"), Milliseconds),
    setting("stream-min-dirty-ratio", Some("min.cleanable.dirty.ratio"), Ratio),
    setting("stream-tombstone-retention-ms", Some("delete.retention.ms"), Milliseconds),
    setting("stream-min-compaction-lag-ms", Some("min.compaction.lag.ms"), Milliseconds),
    limit("stream-max-compaction-lag-ms", "max.compaction.lag.ms", Milliseconds),
    setting("stream-compression", Some("compression.type"), Codec),
    setting("stream-key-source", None, Text),
    setting("stream-filter-size-bytes", None, Bytes),
    setting("queue-leader-locator", None, Text),
];

#[derive(Clone)]
pub struct Choice {
    pub setting: &'static Setting,
    /// `None` lifts a limit.
    pub value: Option<Value>,
}

impl Setting {
    pub fn named(name: &str) -> Result<&'static Self, String> {
        let key = name.strip_prefix("x-").unwrap_or(name);
        SETTINGS.iter().find(|setting| setting.key == key || setting.kafka == Some(name)).ok_or_else(|| match key {
            "initial-cluster-size" | "replication.factor" => "give the replicas with --replication-factor".to_owned(),
            _ => {
                let names = SETTINGS.iter().flat_map(|setting| setting.kafka.into_iter().chain([setting.key]));
                format!("a stream has no setting {name:?}; it has {}", Vec::from_iter(names).join(", "))
            }
        })
    }

    /// A limit that is never reached. A policy can override a stream's argument, but cannot remove it.
    pub fn boundless(&self) -> Value {
        match self.kind {
            Age => age(FOREVER_MS).into(),
            Milliseconds => FOREVER_MS.into(),
            _ => i64::MAX.into(),
        }
    }

    fn read(&self, text: &str, is_kafkas: bool) -> Result<Option<Value>, String> {
        if self.is_optional && matches!(text, "-1" | "none") {
            return Ok(None);
        }
        Ok(match self.kind {
            Age if is_kafkas => Some(milliseconds(text)?).filter(|&ms| ms < FOREVER_MS).map(|ms| age(ms).into()),
            Milliseconds => match milliseconds(text)? {
                FOREVER_MS.. if self.is_optional => None,
                ms => Some(ms.min(FOREVER_MS).into()),
            },
            Bytes => Some(bytes(text)?.into()),
            Ratio => {
                let ratio = text.parse::<f64>().ok().filter(|ratio| ratio.is_finite());
                Some(ratio.ok_or("expected a number from 0 to 1")?.into())
            }
            Cleanup => {
                let mut parts = Vec::from_iter(text.trim_matches(['[', ']']).split(',').map(str::trim));
                parts.sort_unstable();
                Some(parts.join(",").into())
            }
            Codec if matches!(text, "producer" | "uncompressed") => Some("none".into()),
            Age | Codec | Text => Some(text.into()),
        })
    }
}

impl Choice {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        let setting = Setting::named(name.trim())?;
        Ok(Self { setting, value: setting.read(value.trim(), setting.kafka == Some(name.trim()))? })
    }
}

fn milliseconds(text: &str) -> Result<i64, &'static str> {
    text.parse().ok().filter(|&ms| ms >= 0).ok_or("expected milliseconds, as a whole number from 0")
}

pub fn bytes(text: &str) -> Result<i64, &'static str> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = SIZE_UNITS.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(&text[number.len()..]));
    let number = number.trim_end().parse::<i64>().ok().filter(|&number| number >= 0);
    let bytes = number.zip(unit).and_then(|(number, (_, scale))| number.checked_mul(*scale));
    bytes.ok_or("expected a number of bytes, such as 1048576, 500mb or 1gib")
}

/// An age has whole seconds. It is rounded up, so that no record goes sooner than was asked.
pub fn age(milliseconds: i64) -> String {
    let seconds = milliseconds.unsigned_abs().div_ceil(1000).max(1);
    let larger = [(86_400, 'D'), (3_600, 'h'), (60, 'm')].into_iter().find(|(unit, _)| seconds.is_multiple_of(*unit));
    let (unit, letter) = larger.unwrap_or((1, 's'));
    format!("{}{letter}", seconds / unit)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn kafkas_values_keep_their_meaning() {
        for (text, key, value) in [
            ("cleanup.policy=[delete, compact]", "stream-cleanup-policy", json!("compact,delete")),
            ("retention.ms=604800000", "max-age", json!("7D")),
            ("retention.ms=1500", "max-age", json!("2s")),
            ("retention.ms=0", "max-age", json!("1s")),
            ("retention.ms=-1", "max-age", Value::Null),
            ("retention.ms=9223372036854775807", "max-age", Value::Null),
            ("x-max-age=12h", "max-age", json!("12h")),
            ("retention.bytes=-1", "max-length-bytes", Value::Null),
            ("max-length-bytes=20GB", "max-length-bytes", json!(20_000_000_000_i64)),
            ("segment.bytes=1gib", "stream-max-segment-size-bytes", json!(1 << 30)),
            ("segment.ms=1000", "stream-segment-ms", json!(1000)),
            ("min.cleanable.dirty.ratio=0.001", "stream-min-dirty-ratio", json!(0.001)),
            ("delete.retention.ms=0", "stream-tombstone-retention-ms", json!(0)),
            ("min.compaction.lag.ms=5", "stream-min-compaction-lag-ms", json!(5)),
            ("max.compaction.lag.ms=9223372036854775807", "stream-max-compaction-lag-ms", Value::Null),
            ("compression.type=producer", "stream-compression", json!("none")),
            ("compression.type=uncompressed", "stream-compression", json!("none")),
            ("stream-compression=zstd", "stream-compression", json!("zstd")),
        ] {
            let choice = Choice::parse(text).unwrap();
            assert_eq!((choice.setting.key, choice.value.unwrap_or_default()), (key, value), "{text}");
        }
    }

    #[test]
    fn what_cannot_be_read_is_refused_with_the_reason() {
        for (text, reason) in [
            ("compact", "NAME=VALUE"),
            ("retention.days=1", "no setting \"retention.days\"; it has cleanup.policy"),
            ("x-initial-cluster-size=3", "--replication-factor"),
            ("retention.ms=7D", "milliseconds"),
            ("retention.ms=-2", "milliseconds"),
            ("segment.ms=-1", "milliseconds"),
            ("segment.bytes=-1", "bytes"),
            ("retention.bytes=99999999tb", "bytes"),
            ("min.cleanable.dirty.ratio=nan", "from 0 to 1"),
        ] {
            assert!(Choice::parse(text).err().unwrap().contains(reason), "{text}");
        }
    }
}
