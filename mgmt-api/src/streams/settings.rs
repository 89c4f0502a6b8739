//! A stream's settings as JSON.

use leveret_broker::meta::QueueDef;
use schemars::JsonSchema;
use serde::Serialize;

/// The values in force, by policy key. Null is no limit.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct StreamSettings {
    max_age: Option<String>,
    max_length_bytes: Option<u64>,
    stream_max_segment_size_bytes: u64,
    stream_segment_ms: u64,
    stream_cleanup_policy: &'static str,
    stream_compression: &'static str,
    stream_key_source: &'static str,
    stream_min_dirty_ratio: f64,
    stream_tombstone_retention_ms: u64,
    stream_min_compaction_lag_ms: u64,
    stream_max_compaction_lag_ms: Option<u64>,
}

impl StreamSettings {
    pub fn of(queue: &QueueDef) -> Option<Self> {
        let rules = queue.stream_rules()?;
        Some(Self {
            max_age: rules.max_age.and(queue.text_setting("max-age")).map(Into::into),
            max_length_bytes: rules.max_bytes,
            stream_max_segment_size_bytes: rules.segment_bytes,
            stream_segment_ms: rules.segment_age,
            stream_cleanup_policy: match (rules.compacts, rules.deletes) {
                (true, true) => "compact,delete",
                (true, false) => "compact",
                (false, _) => "delete",
            },
            stream_compression: rules.codec.name(),
            stream_key_source: rules.key_source.name(),
            stream_min_dirty_ratio: rules.min_dirty_ratio,
            stream_tombstone_retention_ms: rules.tombstone_retention,
            stream_min_compaction_lag_ms: rules.min_lag,
            stream_max_compaction_lag_ms: rules.max_lag,
        })
    }
}
