//! A delayed-message exchange routes at once, as the type in its argument would. The queues then hold the message back.

use leveret_protocol::{FieldTable, FieldValue, RawTable};

use crate::time::MAX_MILLIS;

const HEADER: &str = "x-delay";

/// What a message asks for in its header, and which of its destinations it reached through such an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub millis: u64,
    /// The destinations before this position were reached by other ways, and get the message at once.
    pub from: usize,
}

/// `None` unless it is a positive number, or a string that holds one.
pub fn millis(headers: RawTable) -> Option<u64> {
    let millis = match headers.get(HEADER.as_bytes())?.decode().ok()? {
        FieldValue::F32(millis) => millis as i64,
        FieldValue::F64(millis) => millis as i64,
        other => other.as_integer().or_else(|| other.as_str()?.parse().ok())?,
    };
    (millis > 0).then(|| millis.min(MAX_MILLIS).unsigned_abs())
}

impl Delay {
    /// Negates the header, as RabbitMQ's plugin does, so that a message that is passed on is not delayed again.
    pub fn mark_served(self, headers: RawTable) -> Vec<u8> {
        let negated = -self.millis.cast_signed();
        let value = i32::try_from(negated).map_or(FieldValue::I64(negated), FieldValue::I32);
        [headers.without(HEADER.as_bytes()), FieldTable::new().with(HEADER, value).to_raw()].concat()
    }
}
