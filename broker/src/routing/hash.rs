//! A consistent-hash exchange sends each message to one of its bindings, whose keys are their weights.
//!
//! It uses weighted rendezvous hashing: every target draws a number from its own identity and the message's key, and
//! the best draw wins. So the result does not depend on the order of binding, a new target takes keys only for itself,
//! and a large weight costs no memory. Changing the arithmetic here would move the keys of running systems.

use leveret_protocol::{FieldTable, FieldValue, Properties};

use super::bag::Bag;
use crate::Error;
use crate::meta::{Plain, Target};

const HASH_HEADER: &str = "hash-header";
const HASH_PROPERTY: &str = "hash-property";

#[derive(Clone)]
pub struct Hash {
    subject: Subject,
    shares: Bag<Share>,
}

/// What of a message is hashed.
#[derive(Clone)]
enum Subject {
    RoutingKey,
    Header(Box<[u8]>),
    CorrelationId,
    MessageId,
    Timestamp,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Share {
    weight: u64,
    seed: u64,
    target: Target,
}

pub fn check_arguments(arguments: &FieldTable) -> Result<(), Error> {
    Subject::of(arguments).map(drop)
}

pub fn weight(key: &str) -> Result<u64, Error> {
    match key.parse::<i64>() {
        Ok(weight @ 1..) => Ok(weight.unsigned_abs()),
        Ok(_) => Err(Error::precondition_failed("The binding key must be greater than 0")),
        Err(_) => Err(Error::precondition_failed(format!("The binding key must be an integer: <<\"{key}\">>"))),
    }
}

impl Hash {
    pub fn new(arguments: &FieldTable) -> Self {
        Self { subject: Subject::of(arguments).unwrap_or(Subject::RoutingKey), shares: Bag::default() }
    }

    pub fn reads_properties(&self) -> bool {
        !matches!(self.subject, Subject::RoutingKey)
    }

    pub fn add(&mut self, key: &str, target: Target) {
        self.shares.add(Share::new(key, target));
    }

    pub fn remove(&mut self, key: &str, target: &Target) {
        self.shares.remove(&Share::new(key, target.clone()));
    }

    pub fn find<'t>(&'t self, key: &[u8], properties: &[u8], found: &mut impl FnMut(&'t Target)) {
        let hash = mix(self.subject.hash(key, properties).into());
        let mut best: Option<(&Share, u64, f64)> = None;
        self.shares.for_each(|share| {
            let draw = mix(hash ^ share.seed);
            // Most lose without the cost of a logarithm.
            if best.is_some_and(|(leader, its_draw, _)| share.weight <= leader.weight && draw <= its_draw) {
                return;
            }
            let score = score(share.weight, draw);
            if best.is_none_or(|(.., its_score)| score > its_score) {
                best = Some((share, draw, score));
            }
        });
        if let Some((winner, ..)) = best {
            found(&winner.target);
        }
    }
}

impl Subject {
    fn of(arguments: &FieldTable) -> Result<Self, Error> {
        let refuse = |text: String| Err(Error::precondition_failed(text));
        match (arguments.get(HASH_HEADER), arguments.get(HASH_PROPERTY)) {
            (None, None) => Ok(Self::RoutingKey),
            (Some(FieldValue::String(name)), None) => Ok(Self::Header(name[..].into())),
            (Some(other), None) => refuse(format!("invalid type '{}' for arg '{HASH_HEADER}'", other.type_name())),
            (None, Some(property)) => match property.as_str() {
                Some("correlation_id") => Ok(Self::CorrelationId),
                Some("message_id") => Ok(Self::MessageId),
                Some("timestamp") => Ok(Self::Timestamp),
                _ => refuse(format!("Unsupported property: {}", Plain(property))),
            },
            (Some(_), Some(_)) => refuse(format!("{HASH_HEADER} and {HASH_PROPERTY} are mutually exclusive")),
        }
    }

    /// All messages that lack the subject hash alike.
    fn hash(&self, key: &[u8], properties: &[u8]) -> u32 {
        let properties = || Properties::decode(properties).unwrap_or_default();
        let hash = match self {
            Self::RoutingKey => Some(crc32fast::hash(key)),
            Self::CorrelationId => properties().correlation_id.map(crc32fast::hash),
            Self::MessageId => properties().message_id.map(crc32fast::hash),
            Self::Timestamp => properties().timestamp.map(|time| crc32fast::hash(&time.to_be_bytes())),
            Self::Header(name) => properties().headers.and_then(|headers| headers.get(name)).map(|value| {
                // Clients give the same integer different widths.
                let integer = if value.as_string().is_some() { None } else { value.decode().ok() };
                let integer = integer.and_then(|value| value.as_integer()).map(i64::to_be_bytes);
                crc32fast::hash(integer.as_ref().map_or(value.content(), |bytes| bytes))
            }),
        };
        hash.unwrap_or(0)
    }
}

impl Share {
    /// Two bindings of one target draw alike, so only the heavier counts.
    fn new(key: &str, target: Target) -> Self {
        let identity = match &target {
            Target::Queue(queue) => queue.0,
            Target::Exchange(name) => u64::from(crc32fast::hash(name.as_bytes())) << 31,
        };
        Self { weight: weight(key).unwrap_or(1), seed: mix(!identity), target }
    }
}

/// Is highest for each target in proportion to its weight.
fn score(weight: u64, draw: u64) -> f64 {
    let fraction = ((draw >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
    weight as f64 / -fraction.ln()
}

/// The finaliser of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::QueueId;

    const KEYS: usize = 20_000;

    /// The queue of each key, given the queues with their weights.
    fn spread(bindings: &[(u64, &str)]) -> Vec<u64> {
        let mut exchange = Hash::new(&FieldTable::new());
        bindings.iter().for_each(|&(queue, weight)| exchange.add(weight, Target::Queue(QueueId(queue))));
        let mut queues = Vec::new();
        for key in 0..KEYS {
            exchange.find(key.to_string().as_bytes(), &[], &mut |target| match target {
                Target::Queue(queue) => queues.push(queue.0),
                Target::Exchange(name) => panic!("{name} is not bound"),
            });
        }
        queues
    }

    #[test]
    fn shares_follow_the_weights_whatever_the_order_of_binding() {
        let queues = spread(&[(1, "1"), (2, "2"), (3, "2"), (4, "5"), (4, "3")]);
        assert_eq!(queues, spread(&[(4, "5"), (3, "2"), (1, "1"), (2, "2")]));
        for (queue, tenths) in [(1, 1), (2, 2), (3, 2), (4, 5)] {
            let count = queues.iter().filter(|it| **it == queue).count();
            assert!(count.abs_diff(KEYS * tenths / 10) < KEYS / 100, "{count} keys for queue {queue}");
        }
    }

    #[test]
    fn a_new_binding_takes_keys_only_for_itself() {
        let (before, after) = (spread(&[(1, "1"), (3, "2")]), spread(&[(1, "1"), (2, "1"), (3, "2")]));
        assert!(before.into_iter().zip(after).all(|(before, after)| after == before || after == 2));
    }
}
