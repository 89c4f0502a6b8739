//! Putting a message together from its frames, directly in its stored form.

use bytes::Bytes;
use leveret_protocol::frame::{self, BASIC_CLASS};
use leveret_protocol::hot::Publish;
use leveret_protocol::{ContentHeader, Frame, FrameKind, ReplyCode};

use crate::amqp::fault::Fault;
use crate::amqp::limits::PARTIAL_BODIES;
use crate::message::Head;
use crate::spares;

/// The most that is set aside on a header's word alone. Beyond it, the buffer grows as the body arrives.
const FIRST_ALLOCATION: usize = 2 << 20;

/// The properties and the body, and the input after them, if `input` begins with all of a message's content in at most
/// one body frame. That usual case needs no [`Assembly`]; anything else, mistakes included, is left to one.
#[inline]
pub fn whole_content(channel: u16, input: &[u8], max_payload: usize) -> Option<(&[u8], &[u8], &[u8])> {
    let next = |input, kind| {
        let (frame, rest) = Frame::parse(input, max_payload).ok()??;
        (frame.kind == kind && frame.channel == channel).then_some((frame.payload, rest))
    };
    let (header, rest) = next(input, FrameKind::Header)?;
    let header = ContentHeader::decode(header).ok()?;
    let (body, rest) = if header.body_len == 0 { (&[][..], rest) } else { next(rest, FrameKind::Body)? };
    (header.class == BASIC_CLASS && header.body_len == body.len() as u64).then_some((header.properties, body, rest))
}

/// The announced length, if it is acceptable next to the `partial` bytes that other channels have announced.
pub fn body_len(header: &ContentHeader, max_body: usize, partial: usize) -> Result<usize, Fault> {
    let ContentHeader { class, body_len, .. } = *header;
    if class != BASIC_CLASS {
        let text = format!("expected content header for class {BASIC_CLASS}, got one for class {class} instead");
        Err(Fault::new(ReplyCode::UnexpectedFrame, text))
    } else if body_len > max_body as u64 {
        let text = format!("message size {body_len} is larger than configured max size {max_body}");
        Err(Fault::new(ReplyCode::PreconditionFailed, text))
    } else if partial + body_len as usize > PARTIAL_BODIES {
        let text = format!("the unfinished messages on this connection exceed {PARTIAL_BODIES} bytes");
        Err(Fault::new(ReplyCode::ResourceError, text))
    } else {
        Ok(body_len as usize)
    }
}

pub struct Assembly {
    pub mandatory: bool,
    /// The route alone until the header has come, and then the stored message so far.
    bytes: Vec<u8>,
    lengths: Option<Lengths>,
}

#[derive(Clone, Copy)]
struct Lengths {
    body: usize,
    stored: usize,
}

impl Assembly {
    pub fn new(publish: Publish) -> Self {
        Self { mandatory: publish.mandatory, bytes: publish.route.0.to_vec(), lengths: None }
    }

    /// `None` until the header has come.
    pub fn body_len(&self) -> Option<usize> {
        self.lengths.map(|lengths| lengths.body)
    }

    pub fn begin_body(&mut self, properties: &[u8], body_len: usize) {
        let route = std::mem::take(&mut self.bytes);
        let head = Head { route: &route, envelope: &[], properties };
        let stored = head.stored_len(body_len);
        self.bytes = spares::take(stored + frame::OVERHEAD)
            .unwrap_or_else(|| Vec::with_capacity(stored.min(FIRST_ALLOCATION) + frame::OVERHEAD));
        head.write(body_len, &mut self.bytes);
        self.lengths = Some(Lengths { body: body_len, stored });
    }

    /// Where `count` more bytes of the body are to be appended, or `None` if the body has no such room. The capacity
    /// also covers a frame's overhead, so that one read can bring the end of a frame and the start of the next.
    pub fn room_for(&mut self, count: usize) -> Option<&mut Vec<u8>> {
        let (stored, needed) = (self.lengths?.stored, self.bytes.len() + count);
        if needed > stored {
            return None;
        }
        if needed + frame::OVERHEAD > self.bytes.capacity() {
            self.bytes.reserve_exact(stored.min(8 * needed) + frame::OVERHEAD - self.bytes.len());
        }
        Some(&mut self.bytes)
    }

    pub fn is_complete(&self) -> bool {
        self.lengths.is_some_and(|lengths| lengths.stored == self.bytes.len())
    }

    pub fn into_stored(self) -> Bytes {
        spares::share(self.bytes)
    }
}
