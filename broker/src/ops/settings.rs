//! The settings of queues. Each is an argument `x-NAME`, a policy key `NAME`, or both.

use leveret_protocol::{FieldTable, FieldValue};

use self::Place::{Argument, Both, PolicyKey};
use self::Shape::{Age, Flag, Integer, OneOf, Ratio, ShortText, Text, Unchecked};
use super::MAX_NAME_BYTES;
use crate::Error;
use crate::meta::{ALTERNATE_EXCHANGE, ApplyTo, Mirroring, Plain, Policy, QueueDef, Resource, Tier};
use crate::stream::{Codec, age_in_millis, is_only_for_streams, ratio_of, suits_streams};
use crate::time::MAX_MILLIS;

/// All that an operator policy may set.
const OPERATOR_KEYS: &[&str] = &[
    "delivery-limit",
    "expires",
    "ha-mode",
    "ha-params",
    "ha-sync-mode",
    "max-in-memory-bytes",
    "max-in-memory-length",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
    "queue-version",
    "target-group-size",
];

const COUNT: Shape = Integer { min: 0, max: i64::MAX };
const POSITIVE: Shape = Integer { min: 1, max: i64::MAX };
const MILLIS: Shape = Integer { min: 0, max: MAX_MILLIS };
const LOCATOR: Shape = OneOf(&["client-local", "balanced", "random", "least-leaders", "min-masters"]);
const PROMOTION: Shape = OneOf(&["always", "when-synced"]);

const SETTINGS: &[(&str, Place, Shape)] = &[
    ("alternate-exchange", PolicyKey, ShortText),
    ("cache-size", Both, Integer { min: 1, max: 1_000_000 }),
    ("cache-ttl", Both, Integer { min: 1, max: MAX_MILLIS }),
    ("consumer-timeout", Both, COUNT),
    ("dead-letter-exchange", Both, ShortText),
    ("dead-letter-routing-key", Both, ShortText),
    ("dead-letter-strategy", Both, OneOf(&["at-most-once", "at-least-once"])),
    ("delayed-retry-max", Both, MILLIS),
    ("delayed-retry-min", Both, MILLIS),
    ("delayed-retry-type", Both, OneOf(&["disabled", "all", "failed", "returned"])),
    // Any negative number means no limit.
    ("delivery-limit", Both, Integer { min: i64::MIN, max: i64::MAX }),
    ("expires", Both, Integer { min: 1, max: MAX_MILLIS }),
    ("ha-mode", PolicyKey, OneOf(&["all", "exactly", "nodes"])),
    // Its shape depends on `ha-mode`.
    ("ha-params", PolicyKey, Unchecked),
    ("initial-cluster-size", Argument, POSITIVE),
    ("max-age", Both, Age),
    ("max-length", Both, COUNT),
    ("max-length-bytes", Both, COUNT),
    ("max-priority", Argument, Integer { min: 0, max: 255 }),
    ("message-deduplication", Both, Flag),
    ("message-ttl", Both, MILLIS),
    ("overflow", Both, OneOf(&["drop-head", "reject-publish", "reject-publish-dlx"])),
    ("queue-leader-locator", Both, LOCATOR),
    ("queue-type", Argument, Text),
    ("quorum-initial-group-size", Argument, POSITIVE),
    ("single-active-consumer", Argument, Flag),
    ("stream-cleanup-policy", Both, OneOf(&["delete", "compact", "compact,delete", "delete,compact"])),
    ("stream-compression", Both, OneOf(&Codec::NAMES)),
    ("stream-key-source", Both, OneOf(&["header", "routing-key"])),
    ("stream-max-compaction-lag-ms", Both, POSITIVE),
    ("stream-max-segment-size-bytes", Both, Integer { min: 0, max: 3_000_000_000 }),
    ("stream-min-compaction-lag-ms", Both, COUNT),
    ("stream-min-dirty-ratio", Both, Ratio),
    ("stream-segment-ms", Both, POSITIVE),
    ("stream-tombstone-retention-ms", Both, COUNT),
    ("target-group-size", PolicyKey, POSITIVE),
];

/// These only tune RabbitMQ's internals, and have nothing to act on here.
const IDLE_SETTINGS: &[(&str, Place, Shape)] = &[
    ("consumer-disconnected-timeout", Both, COUNT),
    ("ha-promote-on-failure", PolicyKey, PROMOTION),
    ("ha-promote-on-shutdown", PolicyKey, PROMOTION),
    ("ha-sync-batch-size", PolicyKey, POSITIVE),
    ("ha-sync-mode", PolicyKey, OneOf(&["automatic", "manual"])),
    ("initial-cluster-size", PolicyKey, COUNT),
    ("max-in-memory-bytes", Both, COUNT),
    ("max-in-memory-length", Both, COUNT),
    ("queue-master-locator", PolicyKey, LOCATOR),
    ("queue-mode", Both, OneOf(&["default", "lazy"])),
    ("queue-version", Both, Integer { min: 1, max: 2 }),
    ("stream-filter-size-bytes", Both, Integer { min: 16, max: 255 }),
];

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Argument,
    PolicyKey,
    Both,
}

#[derive(Clone, Copy)]
enum Shape {
    Integer {
        min: i64,
        max: i64,
    },
    Text,
    /// Fit to be an exchange's name or a routing key.
    ShortText,
    OneOf(&'static [&'static str]),
    Flag,
    Age,
    Ratio,
    Unchecked,
}

fn shape_of(name: &str, wanted: Place) -> Option<Shape> {
    shape_among(SETTINGS, name, wanted).or_else(|| shape_among(IDLE_SETTINGS, name, wanted))
}

fn shape_among(settings: &[(&str, Place, Shape)], name: &str, wanted: Place) -> Option<Shape> {
    let mut found = settings.iter().filter(|(known, place, _)| *known == name && [wanted, Both].contains(place));
    found.next().map(|(.., shape)| *shape)
}

/// Whether queues act on the setting, when it is given as an argument or else in a policy.
pub(super) fn has_effect(name: &str, is_argument: bool) -> bool {
    shape_among(SETTINGS, name, if is_argument { Argument } else { PolicyKey }).is_some() && name != ALTERNATE_EXCHANGE
}

impl Shape {
    /// What is wrong with the value, in the words of RabbitMQ's reply to `queue.declare`.
    fn fault(self, value: &FieldValue) -> Option<String> {
        match (self, value.as_integer(), value.as_str()) {
            (Integer { min, max }, Some(number), _) => match number {
                _ if (min..=max).contains(&number) => None,
                ..0 => Some(format!("{{value_negative,{number}}}")),
                0 => Some("{value_zero,0}".to_owned()),
                _ if max == MAX_MILLIS => Some(format!("{{value_too_large,{number}}}")),
                _ => Some(format!("{{max_value_exceeded,{number}}}")),
            },
            (Integer { .. }, ..) => Some(format!("\"expected integer, got {}\"", value.type_name())),
            (OneOf(known), _, Some(text)) if !known.contains(&text) => {
                Some(format!("\"expected {}, got '{text}'\"", self.expectation()))
            }
            (ShortText, _, Some(text)) if text.len() > MAX_NAME_BYTES => {
                Some(format!("\"expected {}\"", self.expectation()))
            }
            (Text | ShortText | OneOf(_), _, Some(_)) | (Unchecked, ..) => None,
            (Flag, ..) if value.as_bool().is_some() => None,
            (Age, _, text) if text.and_then(age_in_millis).is_some() => None,
            (Ratio, ..) if ratio_of(value).is_some() => None,
            (Age | Ratio, ..) => Some(format!("\"expected {}\"", self.expectation())),
            _ => Some(format!("{{unacceptable_type,{}}}", value.type_name())),
        }
    }

    fn expectation(self) -> String {
        match self {
            Integer { min: i64::MIN, .. } => "an integer".to_owned(),
            Integer { min, max: i64::MAX } => format!("an integer of {min} or more"),
            Integer { min, max } => format!("an integer from {min} to {max}"),
            Text => "a string".to_owned(),
            ShortText => format!("a string of up to {MAX_NAME_BYTES} bytes"),
            OneOf(known) => format!("one of {}", known.join(", ")),
            Flag => "true or false".to_owned(),
            Age => "a string with a positive integer and one of Y, M, D, h, m, s, such as 7D".to_owned(),
            Ratio => "a number from 0 to 1".to_owned(),
            Unchecked => "any value".to_owned(),
        }
    }
}

/// Arguments that are not known belong to the application, and pass.
pub fn check_arguments(queue: Resource, arguments: &FieldTable) -> Result<(), Error> {
    for (name, value) in arguments.iter() {
        let shape = name.strip_prefix("x-").and_then(|name| shape_of(name, Argument));
        if let Some(fault) = shape.and_then(|shape| shape.fault(value)) {
            return Err(invalid_argument(queue, name, &fault));
        }
    }
    if arguments.get("x-dead-letter-routing-key").is_some() && arguments.get("x-dead-letter-exchange").is_none() {
        return Err(invalid_argument(queue, "x-dead-letter-routing-key", "routing_key_but_no_dlx_defined"));
    }
    Ok(())
}

pub fn check_stream_arguments(stream: Resource, arguments: &FieldTable) -> Result<(), Error> {
    let is_unfit = |name: &str| name == "ha-policy" || (shape_of(name, Argument).is_some() && !suits_streams(name));
    if let Some(name) = names(arguments).find(|name| name.strip_prefix("x-").is_some_and(is_unfit)) {
        return Err(Error::precondition_failed(format!("invalid arg '{name}' for {stream} of queue type stream")));
    }
    check_lags(arguments, "x-").map_err(|fault| invalid_argument(stream, "x-stream-max-compaction-lag-ms", fault))
}

fn check_lags(settings: &FieldTable, prefix: &str) -> Result<(), &'static str> {
    let lag =
        |which| settings.get(&format!("{prefix}stream-{which}-compaction-lag-ms")).and_then(FieldValue::as_integer);
    match lag("min").zip(lag("max")) {
        Some((min, max)) if min > max => Err("the maximum compaction lag must not be below the minimum"),
        _ => Ok(()),
    }
}

pub fn invalid_argument(queue: Resource, name: &str, fault: &str) -> Error {
    Error::precondition_failed(format!("invalid arg '{name}' for {queue}: {fault}"))
}

pub fn is_policy_key(tier: Tier, name: &str) -> bool {
    match tier {
        Tier::User => shape_of(name, PolicyKey).is_some(),
        Tier::Operator => OPERATOR_KEYS.contains(&name),
    }
}

/// A key that is not known is refused, since it is most likely misspelt.
pub fn check_policy(tier: Tier, Policy { definition, apply_to, .. }: &Policy) -> Result<(), String> {
    if definition.is_empty() {
        return Err("no policy provided".to_owned());
    }
    if tier == Tier::Operator && *apply_to == ApplyTo::Exchanges {
        return Err("an operator policy applies to queues only".to_owned());
    }
    let unknown: Vec<_> = names(definition).filter(|name| !is_policy_key(tier, name)).collect();
    if !unknown.is_empty() {
        return Err(format!("{unknown:?} are not recognised policy settings"));
    }
    for (name, value) in definition.iter() {
        if let Some(shape) = shape_of(name, PolicyKey).filter(|shape| shape.fault(value).is_some()) {
            let shown = value.as_str().map_or_else(|| Plain(value).to_string(), |text| format!("{text:?}"));
            return Err(format!("{shown} is not a valid {name} value: expected {}", shape.expectation()));
        }
    }
    if let Some(name) = names(definition).find(|name| *apply_to == ApplyTo::Streams && !suits_streams(name)) {
        return Err(format!("streams do not have the setting {name}"));
    }
    check_lags(definition, "").and(check_mirroring(definition)).map_err(str::to_owned)
}

fn check_mirroring(definition: &FieldTable) -> Result<(), &'static str> {
    let is_understood = Mirroring::from_policy(definition).is_some();
    match definition.get("ha-mode").and_then(FieldValue::as_str) {
        None if names(definition).any(|name| name.starts_with("ha-")) => {
            Err("ha-mode must be specified to specify ha-params, ha-sync-mode or ha-promote-on-shutdown")
        }
        Some("all") if definition.get("ha-params").is_some() => Err("ha-mode=\"all\" does not take parameters"),
        Some("exactly") if !is_understood => Err("ha-mode=\"exactly\" takes a positive integer as ha-params"),
        Some("nodes") if !is_understood => Err("ha-mode=\"nodes\" takes a non-empty list of node names as ha-params"),
        _ => Ok(()),
    }
}

pub fn warn_of_unenforced_arguments(queue: &QueueDef) {
    let arguments = unenforced_arguments(&queue.arguments);
    if !arguments.is_empty() && !queue.is_stream() {
        let (vhost, queue) = (&queue.vhost, &queue.name);
        tracing::warn!(?vhost, ?queue, ?arguments, "these queue arguments are stored but not enforced");
    }
}

/// Of a queue that is no stream.
fn unenforced_arguments(arguments: &FieldTable) -> Vec<&str> {
    let is_unenforced = |name: &&str| match name.strip_prefix("x-") {
        // RabbitMQ accepts any value here, so one that makes no sense is reported and not refused.
        Some("ha-policy") => Mirroring::from_arguments(arguments).is_none(),
        setting => setting.is_some_and(|setting| is_only_for_streams(setting) && has_effect(setting, true)),
    };
    names(arguments).filter(is_unenforced).collect()
}

fn names(table: &FieldTable) -> impl Iterator<Item = &str> {
    table.iter().map(|(name, _)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(name: &str, value: impl Into<FieldValue>) -> FieldTable {
        FieldTable::new().with(name, value)
    }

    #[test]
    fn a_bad_argument_is_refused_in_rabbitmqs_words() {
        for (arguments, fault) in [
            (table("x-message-ttl", -1), "{value_negative,-1}"),
            (table("x-message-ttl", "1"), "\"expected integer, got longstr\""),
            (table("x-message-ttl", 1i64 << 50), "{value_too_large,1125899906842624}"),
            (table("x-expires", 0), "{value_zero,0}"),
            (table("x-max-priority", 256), "{max_value_exceeded,256}"),
            (table("x-single-active-consumer", 1), "{unacceptable_type,signedint}"),
            (table("x-cache-size", 1_000_001), "{max_value_exceeded,1000001}"),
            (table("x-dead-letter-exchange", "x".repeat(256)), "\"expected a string of up to 255 bytes\""),
            (table("x-dead-letter-routing-key", "k"), "routing_key_but_no_dlx_defined"),
        ] {
            let name = names(&arguments).next().unwrap();
            let error = check_arguments(Resource::queue("/", "q"), &arguments).unwrap_err();
            assert_eq!(error.text, format!("invalid arg '{name}' for queue 'q' in vhost '/': {fault}"));
        }
    }

    #[test]
    fn only_arguments_that_promise_something_are_warned_of() {
        let arguments =
            table("x-max-age", "1D").with("x-message-ttl", 5).with("x-queue-mode", "lazy").with("team", "billing");
        assert_eq!(unenforced_arguments(&arguments.clone().with("x-ha-policy", "all")), ["x-max-age"]);
        assert_eq!(unenforced_arguments(&arguments.with("x-ha-policy", "nodes")), ["x-max-age", "x-ha-policy"]);
    }
}
