//! The lines of one read, and the messages that they become.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use leveret_protocol::Properties;

use super::lines::Line;
use super::position::{Position, Sample};
use crate::component::{Headers, Id, Message};
use crate::store::{FILE_OFFSET, FILE_PATH};

pub struct Piece {
    /// Of the file, as it was before these lines.
    start: Position,
    bytes: Bytes,
    lines: Vec<Line>,
}

impl Piece {
    pub fn new(before: &Position, after: &Position, bytes: Bytes, lines: Vec<Line>) -> Self {
        Self { start: Position { offset: before.offset, caught_up: before.caught_up, ..after.clone() }, bytes, lines }
    }

    pub fn count(&self) -> usize {
        self.lines.len()
    }

    pub fn count_cut(&self) -> usize {
        self.lines.iter().filter(|line| line.is_cut).count()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Where reading goes on if only `count` of the lines are confirmed, but one at least.
    pub fn position_after(&self, count: usize) -> Option<Position> {
        let used = self.lines.get(count).filter(|_| count > 0)?.text.start;
        let offset = self.start.offset + used as u64;
        let last = Sample::ending(offset, &self.bytes[..used]);
        Some(Position { offset, last, is_skipping: false, ..self.start.clone() })
    }

    /// Their bodies are slices of the bytes that were read, and their properties of one other buffer.
    pub fn messages(&self) -> Vec<Message> {
        let (path, plain) = (self.start.name.as_os_str().as_encoded_bytes(), Message::new(""));
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|time| time.as_secs());
        let common = Properties { timestamp, ..plain.decoded() };
        let (mut headers, mut encoded, mut ends) = (Headers::default(), Vec::new(), Vec::with_capacity(self.count()));
        for line in &self.lines {
            let offset = self.start.offset + line.text.start as u64;
            headers.clear().id(Id::at(&self.start.origin.to_le_bytes(), offset));
            headers.text(FILE_PATH, path).integer(FILE_OFFSET, offset as i64);
            if let Some(encoding) = self.start.encoding.name() {
                headers.text("file_encoding", encoding);
            }
            if line.is_cut {
                headers.value("line_cut", true);
            }
            Properties { headers: Some(headers.table()), ..common }.encode(&mut encoded);
            if ends.is_empty() {
                encoded.reserve_exact(encoded.len() * (self.count() - 1));
            }
            ends.push(encoded.len());
        }
        let (mut encoded, mut start) = (Bytes::from(encoded), 0);
        let origin: Arc<str> = self.start.name.to_string_lossy().into();
        let message = |(line, end): (&Line, usize)| Message {
            origin: Some(origin.clone()),
            properties: encoded.split_to(end - std::mem::replace(&mut start, end)),
            body: self.bytes.slice(line.text.clone()),
            ..Message::default()
        };
        self.lines.iter().zip(ends).map(message).collect()
    }
}
