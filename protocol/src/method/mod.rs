//! Every method, in one table that drives both decoding and encoding.
//!
//! A row gives the class and method numbers, the name and the arguments. Types in square brackets are reserved
//! arguments, skipped when read and zero when written. `&str` and `&[u8]` are both short strings: the latter is for what
//! travels with each message, which is passed on as it came.

mod fields;

pub use fields::LongString;
use fields::{Field, Reader, Writer};

use crate::FieldTable;
use crate::frame::{FrameKind, put_frame};
use crate::wire::{DecodeError, expect_end};

/// The default, all zero, stands for "no method" in a close.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MethodId {
    pub class: u16,
    pub method: u16,
}

impl MethodId {
    /// The numbers that a method frame's payload begins with.
    #[inline]
    pub fn of_payload(payload: &[u8]) -> Option<Self> {
        let &[c0, c1, m0, m1] = payload.first_chunk()?;
        Some(Self { class: u16::from_be_bytes([c0, c1]), method: u16::from_be_bytes([m0, m1]) })
    }
}

macro_rules! methods {
    ($(
        $class:literal $method:literal $name:literal $variant:ident
        $([$before:ty])? $({ $($field:ident: $type:ty),* $(,)? } $([$($after:ty),*])?)?;
    )*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum Method<'a> {
            $($variant $({ $($field: $type),* })?,)*
        }

        impl<'a> Method<'a> {
            /// Reads a method frame's payload.
            pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
                let reader = &mut Reader::new(payload);
                let id = MethodId { class: Field::read(reader)?, method: Field::read(reader)? };
                let method = match (id.class, id.method) {
                    $(($class, $method) => {
                        $(<$before>::read(reader)?;)?
                        $($(let $field = Field::read(reader)?;)* $($(<$after>::read(reader)?;)*)?)?
                        Self::$variant $({ $($field),* })?
                    })*
                    _ => return Err(DecodeError::UnknownMethod(id)),
                };
                expect_end(reader.rest)?;
                Ok(method)
            }

            /// Appends a whole frame. Short strings are cut at 255 bytes.
            pub fn encode(&self, channel: u16, out: &mut Vec<u8>) {
                put_frame(FrameKind::Method, channel, out, |out| {
                    let (writer, id) = (&mut Writer::new(out), self.id());
                    id.class.write(writer);
                    id.method.write(writer);
                    match self {
                        $(Self::$variant $({ $($field),* })? => {
                            $(<$before>::default().write(writer);)?
                            $($(Field::write($field, writer);)* $($(<$after>::default().write(writer);)*)?)?
                        })*
                    }
                });
            }

            pub fn id(&self) -> MethodId {
                match self {
                    $(Self::$variant { .. } => MethodId { class: $class, method: $method },)*
                }
            }

            /// Such as `queue.declare-ok`.
            pub fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)*
                }
            }
        }
    };
}

methods! {
    10 10 "connection.start" ConnectionStart {
        version_major: u8, version_minor: u8, server_properties: FieldTable, mechanisms: LongString<'a>,
        locales: LongString<'a>,
    };
    10 11 "connection.start-ok" ConnectionStartOk {
        client_properties: FieldTable, mechanism: &'a str, response: LongString<'a>, locale: &'a str,
    };
    10 20 "connection.secure" ConnectionSecure { challenge: LongString<'a> };
    10 21 "connection.secure-ok" ConnectionSecureOk { response: LongString<'a> };
    10 30 "connection.tune" ConnectionTune { channel_max: u16, frame_max: u32, heartbeat: u16 };
    10 31 "connection.tune-ok" ConnectionTuneOk { channel_max: u16, frame_max: u32, heartbeat: u16 };
    10 40 "connection.open" ConnectionOpen { virtual_host: &'a str } [&[u8], bool];
    10 41 "connection.open-ok" ConnectionOpenOk [&[u8]];
    10 50 "connection.close" ConnectionClose { reply_code: u16, reply_text: &'a str, class_id: u16, method_id: u16 };
    10 51 "connection.close-ok" ConnectionCloseOk;
    10 60 "connection.blocked" ConnectionBlocked { reason: &'a str };
    10 61 "connection.unblocked" ConnectionUnblocked;
    10 70 "connection.update-secret" ConnectionUpdateSecret { new_secret: LongString<'a>, reason: &'a str };
    10 71 "connection.update-secret-ok" ConnectionUpdateSecretOk;

    20 10 "channel.open" ChannelOpen [&[u8]];
    20 11 "channel.open-ok" ChannelOpenOk [LongString];
    20 20 "channel.flow" ChannelFlow { active: bool };
    20 21 "channel.flow-ok" ChannelFlowOk { active: bool };
    20 40 "channel.close" ChannelClose { reply_code: u16, reply_text: &'a str, class_id: u16, method_id: u16 };
    20 41 "channel.close-ok" ChannelCloseOk;

    30 10 "access.request" AccessRequest { realm: &'a str, rights: u8 };
    30 11 "access.request-ok" AccessRequestOk { ticket: u16 };

    40 10 "exchange.declare" ExchangeDeclare [u16] {
        exchange: &'a str, kind: &'a str, passive: bool, durable: bool, auto_delete: bool, internal: bool,
        no_wait: bool, arguments: FieldTable,
    };
    40 11 "exchange.declare-ok" ExchangeDeclareOk;
    40 20 "exchange.delete" ExchangeDelete [u16] { exchange: &'a str, if_unused: bool, no_wait: bool };
    40 21 "exchange.delete-ok" ExchangeDeleteOk;
    40 30 "exchange.bind" ExchangeBind [u16] {
        destination: &'a str, source: &'a str, routing_key: &'a str, no_wait: bool, arguments: FieldTable,
    };
    40 31 "exchange.bind-ok" ExchangeBindOk;
    40 40 "exchange.unbind" ExchangeUnbind [u16] {
        destination: &'a str, source: &'a str, routing_key: &'a str, no_wait: bool, arguments: FieldTable,
    };
    40 51 "exchange.unbind-ok" ExchangeUnbindOk;

    50 10 "queue.declare" QueueDeclare [u16] {
        queue: &'a str, passive: bool, durable: bool, exclusive: bool, auto_delete: bool, no_wait: bool,
        arguments: FieldTable,
    };
    50 11 "queue.declare-ok" QueueDeclareOk { queue: &'a str, message_count: u32, consumer_count: u32 };
    50 20 "queue.bind" QueueBind [u16] {
        queue: &'a str, exchange: &'a str, routing_key: &'a str, no_wait: bool, arguments: FieldTable,
    };
    50 21 "queue.bind-ok" QueueBindOk;
    50 30 "queue.purge" QueuePurge [u16] { queue: &'a str, no_wait: bool };
    50 31 "queue.purge-ok" QueuePurgeOk { message_count: u32 };
    50 40 "queue.delete" QueueDelete [u16] { queue: &'a str, if_unused: bool, if_empty: bool, no_wait: bool };
    50 41 "queue.delete-ok" QueueDeleteOk { message_count: u32 };
    50 50 "queue.unbind" QueueUnbind [u16] {
        queue: &'a str, exchange: &'a str, routing_key: &'a str, arguments: FieldTable,
    };
    50 51 "queue.unbind-ok" QueueUnbindOk;

    60 10 "basic.qos" BasicQos { prefetch_size: u32, prefetch_count: u16, global: bool };
    60 11 "basic.qos-ok" BasicQosOk;
    60 20 "basic.consume" BasicConsume [u16] {
        queue: &'a str, consumer_tag: &'a str, no_local: bool, no_ack: bool, exclusive: bool, no_wait: bool,
        arguments: FieldTable,
    };
    60 21 "basic.consume-ok" BasicConsumeOk { consumer_tag: &'a str };
    60 30 "basic.cancel" BasicCancel { consumer_tag: &'a str, no_wait: bool };
    60 31 "basic.cancel-ok" BasicCancelOk { consumer_tag: &'a str };
    60 40 "basic.publish" BasicPublish [u16] {
        exchange: &'a [u8], routing_key: &'a [u8], mandatory: bool, immediate: bool,
    };
    60 50 "basic.return" BasicReturn {
        reply_code: u16, reply_text: &'a str, exchange: &'a [u8], routing_key: &'a [u8],
    };
    60 60 "basic.deliver" BasicDeliver {
        consumer_tag: &'a [u8], delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8],
    };
    60 70 "basic.get" BasicGet [u16] { queue: &'a str, no_ack: bool };
    60 71 "basic.get-ok" BasicGetOk {
        delivery_tag: u64, redelivered: bool, exchange: &'a [u8], routing_key: &'a [u8], message_count: u32,
    };
    60 72 "basic.get-empty" BasicGetEmpty [&[u8]];
    60 80 "basic.ack" BasicAck { delivery_tag: u64, multiple: bool };
    60 90 "basic.reject" BasicReject { delivery_tag: u64, requeue: bool };
    60 100 "basic.recover-async" BasicRecoverAsync { requeue: bool };
    60 110 "basic.recover" BasicRecover { requeue: bool };
    60 111 "basic.recover-ok" BasicRecoverOk;
    60 120 "basic.nack" BasicNack { delivery_tag: u64, multiple: bool, requeue: bool };

    85 10 "confirm.select" ConfirmSelect { no_wait: bool };
    85 11 "confirm.select-ok" ConfirmSelectOk;

    90 10 "tx.select" TxSelect;
    90 11 "tx.select-ok" TxSelectOk;
    90 20 "tx.commit" TxCommit;
    90 21 "tx.commit-ok" TxCommitOk;
    90 30 "tx.rollback" TxRollback;
    90 31 "tx.rollback-ok" TxRollbackOk;
}
