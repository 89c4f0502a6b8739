//! A stream's arguments and policies, as its replicas need them.

use leveret_cluster::raft::Millis;
use leveret_protocol::FieldValue;

use super::{Codec, KeySource};
use crate::meta::{ALTERNATE_EXCHANGE, QueueDef, QueueKind};

const DAY: Millis = 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StreamRules {
    pub max_age: Option<Millis>,
    pub max_bytes: Option<u64>,
    pub segment_bytes: u64,
    pub segment_age: Millis,
    /// Whether `max_age` and `max_bytes` count.
    pub deletes: bool,
    pub compacts: bool,
    pub codec: Codec,
    pub key_source: KeySource,
    pub min_dirty_ratio: f64,
    pub tombstone_retention: Millis,
    pub min_lag: Millis,
    pub max_lag: Option<Millis>,
}

impl QueueDef {
    pub fn is_stream(&self) -> bool {
        self.kind == QueueKind::Stream
    }

    pub fn stream_rules(&self) -> Option<StreamRules> {
        self.is_stream().then(|| StreamRules::of(self))
    }
}

impl StreamRules {
    fn of(def: &QueueDef) -> Self {
        let number = |name| def.unsigned_setting(name);
        let cleanup = def.text_setting("stream-cleanup-policy").unwrap_or("delete");
        let has_routing_keys = def.text_setting("stream-key-source") == Some(KeySource::RoutingKey.name());
        Self {
            max_age: def.text_setting("max-age").and_then(age_in_millis),
            max_bytes: number("max-length-bytes"),
            segment_bytes: number("stream-max-segment-size-bytes").unwrap_or(500_000_000),
            segment_age: number("stream-segment-ms").unwrap_or(7 * DAY),
            deletes: cleanup.contains("delete"),
            compacts: cleanup.contains("compact"),
            codec: def.text_setting("stream-compression").and_then(Codec::named).unwrap_or_default(),
            key_source: if has_routing_keys { KeySource::RoutingKey } else { KeySource::Header },
            min_dirty_ratio: def.foremost("stream-min-dirty-ratio").and_then(ratio_of).unwrap_or(0.5),
            tombstone_retention: number("stream-tombstone-retention-ms").unwrap_or(DAY),
            min_lag: number("stream-min-compaction-lag-ms").unwrap_or(0),
            max_lag: number("stream-max-compaction-lag-ms"),
        }
    }
}

/// A positive integer and one of `Y M D h m s`.
pub fn age_in_millis(text: &str) -> Option<Millis> {
    let units = [("Y", 365 * DAY), ("M", 30 * DAY), ("D", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1000)];
    let (digits, unit) = units.into_iter().find_map(|(letter, unit)| Some((text.strip_suffix(letter)?, unit)))?;
    digits.parse::<u64>().ok().filter(|&count| count > 0).map(|count| count.saturating_mul(unit))
}

/// From 0 to 1. Not every client can send a float.
pub fn ratio_of(value: &FieldValue) -> Option<f64> {
    let ratio = match *value {
        FieldValue::F32(ratio) => ratio.into(),
        FieldValue::F64(ratio) => ratio,
        FieldValue::Decimal { scale, value } => f64::from(value) / 10f64.powi(scale.into()),
        _ => value.as_integer().map(|whole| whole as f64).or_else(|| value.as_str()?.parse().ok())?,
    };
    (0.0..=1.0).contains(&ratio).then_some(ratio)
}

/// Settings are named as in a policy.
pub fn is_only_for_streams(setting: &str) -> bool {
    setting.starts_with("stream-") || matches!(setting, "max-age" | "initial-cluster-size")
}

/// Any other setting is refused as a stream's argument, and makes a policy pass streams by.
pub fn suits_streams(setting: &str) -> bool {
    let shared = ["max-length-bytes", "consumer-timeout", "queue-leader-locator", "queue-type", ALTERNATE_EXCHANGE];
    is_only_for_streams(setting) || shared.contains(&setting)
}
