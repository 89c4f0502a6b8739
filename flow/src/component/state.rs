//! What a component remembers: keys and values in a compacted stream of its own, and so on every node.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use leveret_broker::engine::api::{Credit, Settlement};
use leveret_broker::message::messages;
use leveret_broker::meta::QueueDef;
use leveret_broker::ops::{Consignment, Publication};
use leveret_broker::stream::{KEY, KeySource, Reading, Start, TOMBSTONE, is_tombstone};

use super::{Headers, Message, UnderWay};
use crate::amqp::conveyor::Conveyor;
use crate::engine::queues::Queues;

const READ_BYTES: i64 = 1 << 20;

/// It goes when the component is removed. Keys have up to 4 KiB.
#[derive(Clone)]
pub struct State {
    queues: Queues,
    stream: Arc<QueueDef>,
    conveyor: Conveyor,
}

impl State {
    pub(crate) fn new(queues: Queues, stream: Arc<QueueDef>) -> Self {
        Self { conveyor: Conveyor::despite_alarms(&queues.session), queues, stream }
    }

    pub async fn load(&self) -> Result<BTreeMap<Bytes, Bytes>> {
        let (mut inlet, mut entries) = (self.queues.session.inlet(&self.stream.name)?, BTreeMap::new());
        let reading = Reading { start: Start::First, stops_at_end: true, ..Reading::default() };
        inlet.read(reading, Credit { messages: Credit::UNLIMITED, bytes: READ_BYTES }).await?;
        while let Some(delivery) = inlet.next_or_end().await? {
            for record in messages(&delivery.run.bytes) {
                let Some(key) = KeySource::Header.key_of(&record.head) else { continue };
                if is_tombstone(&record.head) {
                    entries.remove(&*key);
                } else {
                    entries.insert(Bytes::copy_from_slice(&key), Bytes::copy_from_slice(record.body));
                }
            }
            inlet.settle_all(Settlement::Ack);
            inlet.grant(Credit { messages: 0, bytes: delivery.run.bytes.len() as i64 });
        }
        Ok(entries)
    }

    /// `None` forgets a key. They reach a majority's disks all or none, and in the order of the calls.
    pub fn save(&self, changes: Vec<(Bytes, Option<Bytes>)>) -> UnderWay {
        let (mut consignment, mut headers) = (Consignment::new(&self.stream, None), Headers::default());
        for (key, value) in changes {
            headers.clear().text(KEY, key);
            if value.is_none() {
                headers.value(TOMBSTONE, true);
            }
            let Message { properties, body, .. } = Message::new(value.unwrap_or_default()).with_headers(&headers);
            consignment.push(Publication { exchange: b"", key: b"", properties: &properties, body: &body });
        }
        self.queues.store(&self.conveyor, vec![consignment])
    }
}
