//! Writes a step's events into packs.

use std::time::SystemTime;

use leveret_broker::meta::QueueDef;
use leveret_broker::ops::{Consignment, Publication};

use super::{Event, EventKind, Pack, Snapshot, VERSION};
use crate::document::Provenance;
use crate::message::{Id, Message};

/// Showing one event means reading its pack.
const PACK_BYTES: usize = 128 << 10;
const NO_PROPERTIES: &[u8] = &[0, 0];

/// An [`Event`] whose messages are still whole.
#[derive(Clone, Copy)]
pub struct Deed<'a> {
    pub kind: EventKind,
    pub parent: Option<Id>,
    pub input: Option<&'a str>,
    pub output: Option<&'a str>,
    pub detail: Option<&'a str>,
    pub before: Option<&'a Message>,
    pub after: &'a Message,
}

impl<'a> Deed<'a> {
    pub fn new(kind: EventKind, after: &'a Message) -> Self {
        Self { kind, parent: None, input: None, output: None, detail: None, before: None, after }
    }
}

pub struct Recorder {
    settings: Provenance,
    pack: Vec<u8>,
    head_length: usize,
    packs: Consignment,
}

impl Recorder {
    pub fn new(stream: &QueueDef, settings: Provenance, node: &str, component: &str) -> Self {
        let at = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let mut pack = vec![VERSION];
        append(&Pack { at, node, component, events: &[] }, &mut pack);
        Self { settings, head_length: pack.len(), pack, packs: Consignment::new(stream, None) }
    }

    pub fn record(&mut self, deed: Deed) {
        let Deed { kind, parent, input, output, detail, before, after } = deed;
        let Some(id) = after.id().filter(|id| id.is_in_sample(self.settings.sample)) else { return };
        let most = self.settings.content_bytes.0 as usize;
        let (before, after) = (before.map(|it| snapshot(it, most)), snapshot(after, most));
        append(&Event { kind, id, parent, input, output, detail, before, after }, &mut self.pack);
        if self.pack.len() >= PACK_BYTES {
            self.end_pack();
        }
    }

    pub fn bytes(&self) -> usize {
        self.packs.bytes()
    }

    pub fn finish(mut self) -> Consignment {
        self.end_pack();
        self.packs
    }

    fn end_pack(&mut self) {
        if self.pack.len() > self.head_length {
            self.packs.push(Publication { exchange: b"", key: b"", properties: NO_PROPERTIES, body: &self.pack });
            self.pack.truncate(self.head_length);
        }
    }
}

fn snapshot(message: &Message, most: usize) -> Snapshot<'_> {
    let Message { exchange, key, properties, body, .. } = message;
    Snapshot { exchange, key, properties, body: &body[..body.len().min(most)], size: body.len() as u64 }
}

fn append(value: &impl serde::Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("a vector takes all that is written");
}
