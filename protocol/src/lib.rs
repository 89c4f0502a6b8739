//! AMQP 0-9-1 on the wire, as RabbitMQ speaks it: frames, methods, field tables and properties.
//!
//! Both directions are covered, so a broker and a client can share it. It knows nothing of sockets, clocks or queues.
//! Decoding borrows from its input and never panics; encoding appends to a `Vec<u8>` and cannot fail.

pub mod frame;
pub mod hot;
mod json;
pub mod json_keys;
mod method;
pub mod nested;
mod properties;
mod raw_table;
mod reply_code;
mod table;
mod wire;

pub use frame::{ContentHeader, Frame, FrameError, FrameKind};
pub use method::{LongString, Method, MethodId};
pub use properties::Properties;
pub use raw_table::{MAX_NESTING, RawTable, RawValue};
pub use reply_code::ReplyCode;
pub use table::{FieldTable, FieldValue};
pub use wire::{DecodeError, put_short_string};

/// What a client sends first.
pub const PROTOCOL_HEADER: &[u8; 8] = b"AMQP\x00\x00\x09\x01";
