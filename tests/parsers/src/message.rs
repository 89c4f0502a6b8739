//! The stored form of messages, and the cutting of runs of them.

use bytes::Bytes;
use leveret_broker::ids::QueueId;
use leveret_broker::message::{self, Envelope, Head, Run};

use crate::Target;

pub const TARGET: Target = Target { name: "message", seeds, check, fixed_memory: 1 << 10 };

fn check(input: &[u8]) -> bool {
    let (mut written, mut ends) = (Vec::new(), Vec::new());
    for message in message::messages(input) {
        message.head.write(message.body.len(), &mut written);
        written.extend_from_slice(message.body);
        ends.push(written.len());
        let envelope = Envelope::decode(message.head.envelope);
        assert_eq!(Envelope::decode(&envelope.encode()), envelope);
    }
    assert!(input.starts_with(&written));

    // The count of a run comes from elsewhere than its bytes, and may be too high.
    let most = input.len() as u64;
    let (passed, at) = message::skip(input, 0, most + 1, usize::MAX);
    assert!(passed <= most && at <= input.len(), "each step gets further");
    let run = Run { first: 0, count: passed as u32, time: 0, bytes: Bytes::copy_from_slice(input) };
    let mut at = 0;
    for (index, part) in message::parts(&run, run.ids().map(|id| id..id + 1)).enumerate() {
        at += part.bytes.len();
        assert!(part.end() == run.end() || ends.get(index).is_none_or(|&end| end == at));
    }
    written.len() == input.len()
}

fn seeds() -> Vec<Vec<u8>> {
    let envelope = Envelope { delay: Some(5), died_in: vec![QueueId(1), QueueId(2)] }.encode();
    let plain = Head { route: &[0, 0], envelope: &[], properties: &[0, 0] };
    let full = Head { route: b"\x01x\x03key", envelope: &envelope, properties: &[0x10, 0, 2] };
    let stored = [(plain, ""), (full, "body")].map(|(head, body)| {
        let mut bytes = Vec::new();
        head.write(body.len(), &mut bytes);
        [&bytes, body.as_bytes()].concat()
    });
    [stored.concat()].into_iter().chain(stored).collect()
}
