//! A queue's arguments and policies, as its leader needs them.

use leveret_cluster::raft::Millis;

use crate::engine::api::Settlement;
use crate::meta::{QueueDef, QueueKind};
use crate::stream::StreamRules;

const DEFAULT_KEYS: usize = 100_000;
const DEFAULT_KEY_TTL: Millis = 600_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overflow {
    DropHead,
    Refuse,
    RefuseAndDeadLetter,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub auto_delete: bool,
    /// The queue goes after this long without use.
    pub expires: Option<Millis>,
    pub message_ttl: Option<Millis>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub overflow: Overflow,
    pub dead_letters: bool,
    pub max_priority: u8,
    pub single_active_consumer: bool,
    pub delivery_limit: Option<u64>,
    /// Whether redeliveries are counted, and carry `x-delivery-count`.
    pub counts_deliveries: bool,
    pub retry: Option<Retry>,
    pub deduplication: Option<Window>,
    pub stream: Option<StreamRules>,
}

#[derive(Clone, Copy, Debug)]
pub struct Retry {
    on_failure: bool,
    on_return: bool,
    step: Millis,
    most: Millis,
}

/// How many keys of messages are remembered, and for how long.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub keys: usize,
    pub ttl: Millis,
}

impl Rules {
    pub fn of(def: &QueueDef) -> Self {
        let number = |name| def.unsigned_setting(name);
        let dead_letters = def.text_setting("dead-letter-exchange").is_some();
        let retry = def.text_setting("delayed-retry-type").filter(|&kind| kind != "disabled").and_then(|kind| {
            let (step, most) = (number("delayed-retry-min")?, number("delayed-retry-max").unwrap_or(Millis::MAX));
            Some(Retry { on_failure: kind != "returned", on_return: kind != "failed", step, most })
        });
        let delivery_limit = number("delivery-limit");
        Self {
            auto_delete: def.auto_delete,
            expires: number("expires"),
            message_ttl: number("message-ttl"),
            max_length: number("max-length"),
            // A stream keeps to it by retention.
            max_bytes: number("max-length-bytes").filter(|_| !def.is_stream()),
            overflow: match def.text_setting("overflow") {
                Some("reject-publish-dlx") if dead_letters => Overflow::RefuseAndDeadLetter,
                Some("reject-publish" | "reject-publish-dlx") => Overflow::Refuse,
                _ => Overflow::DropHead,
            },
            dead_letters,
            max_priority: number("max-priority").map_or(0, |most| most.min(255) as u8),
            single_active_consumer: def.flag_setting("single-active-consumer"),
            delivery_limit,
            counts_deliveries: def.kind == QueueKind::Quorum || delivery_limit.is_some() || retry.is_some(),
            retry,
            stream: def.stream_rules(),
            deduplication: def.flag_setting("message-deduplication").then(|| Window {
                keys: number("cache-size").map_or(DEFAULT_KEYS, |keys| keys as usize),
                ttl: number("cache-ttl").unwrap_or(DEFAULT_KEY_TTL),
            }),
        }
    }

    /// Whether even the empty queue has no room for such a message.
    pub fn never_takes(&self, body_len: usize) -> bool {
        self.max_length == Some(0) || self.max_bytes.is_some_and(|most| body_len as u64 > most)
    }

    pub fn refuses_when_full(&self) -> bool {
        self.overflow != Overflow::DropHead && (self.max_length.is_some() || self.max_bytes.is_some())
    }
}

impl Retry {
    /// How long a message waits after coming back for the `nth` time.
    pub fn delay(&self, how: Settlement, nth: u32) -> Option<Millis> {
        let applies = if how == Settlement::Return { self.on_return } else { self.on_failure };
        applies.then(|| self.step.saturating_mul(nth.into()).min(self.most)).filter(|&delay| delay > 0)
    }
}
