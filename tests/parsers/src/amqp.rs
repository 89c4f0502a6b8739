//! AMQP: the input as a stream of frames, and as the payload of each kind of frame.

use leveret_protocol::frame::{self, HEAD_LEN};
use leveret_protocol::hot::{Ack, Publish};
use leveret_protocol::{ContentHeader, FieldTable, FieldValue, Frame, Method, Properties, RawTable};
use leveret_storage::{decode, encode};

use crate::Target;

pub const TARGET: Target = Target { name: "amqp", seeds, check, fixed_memory: 1 << 10 };

const MAX_PAYLOAD: usize = 1000;

fn check(input: &[u8]) -> bool {
    frames(input) | method(input) | content_header(input) | table(RawTable(input))
}

fn frames(input: &[u8]) -> bool {
    let (mut rest, mut written) = (input, Vec::new());
    while let Ok(Some((frame, following))) = Frame::parse(rest, MAX_PAYLOAD) {
        assert!(frame.payload.len() <= MAX_PAYLOAD);
        let all_but_one = rest.len() - following.len() - 1;
        assert_eq!(Frame::parse(&rest[..all_but_one], MAX_PAYLOAD), Ok(None), "a part of a frame is waited on");
        frame.encode(&mut written);
        rest = following;
    }
    assert_eq!([&written, rest].concat(), input);
    rest.is_empty()
}

fn method(payload: &[u8]) -> bool {
    let decoded = Method::decode(payload);
    let (publish, ack) = match decoded {
        Ok(Method::BasicPublish { exchange, routing_key, mandatory, immediate }) => {
            (Some(((exchange, routing_key), mandatory, immediate)), None)
        }
        Ok(Method::BasicAck { delivery_tag, multiple }) => (None, Some(Ack { delivery_tag, multiple })),
        _ => (None, None),
    };
    assert_eq!(Publish::decode(payload).map(|it| (it.route.parts(), it.mandatory, it.immediate)), publish);
    assert_eq!(Ack::decode(payload), ack);

    let Ok(method) = decoded else { return false };
    // Reserved fields, and keys that are not UTF-8, change the first time.
    let written = payload_of(&method);
    assert_eq!(payload_of(&Method::decode(&written).unwrap()), written);
    true
}

fn payload_of(method: &Method) -> Vec<u8> {
    let mut frame = Vec::new();
    method.encode(0, &mut frame);
    frame[HEAD_LEN..frame.len() - 1].to_vec()
}

fn content_header(payload: &[u8]) -> bool {
    let Ok(header) = ContentHeader::decode(payload) else { return false };
    let Ok(properties) = Properties::decode(header.properties) else { return false };
    assert_eq!(properties.to_bytes(), header.properties);
    let is_valid = properties.headers.is_none_or(table);
    assert_eq!(Properties::validate(header.properties).is_ok(), is_valid);
    is_valid
}

fn table(raw: RawTable) -> bool {
    let decoded = raw.decode();
    assert_eq!(raw.validate().err(), decoded.as_ref().err().copied());
    assert_eq!(raw.validate_showing(|_| {}), raw.validate());
    if let Some((name, _)) = raw.entries().next() {
        let kept = raw.without(name);
        assert!(RawTable(&kept).entries().eq(raw.entries().filter(|(other, _)| *other != name)));
    }

    let Ok(table) = decoded else { return false };
    assert_eq!(raw.entries().count(), table.len());
    for ((_, raw), (_, value)) in raw.entries().zip(table.iter()) {
        assert!(raw.equals(value));
        if let FieldValue::Array(items) = value {
            assert_eq!(raw.as_array().unwrap().count(), items.len());
        }
    }
    let written = table.to_raw();
    assert_eq!(RawTable(&written).decode().unwrap().to_raw(), written);
    assert_eq!(decode(&encode(&table)), Ok(table), "what a client may send can be stored");
    true
}

fn seeds() -> Vec<Vec<u8>> {
    use FieldValue::*;
    let numbers = [I8(-1), U8(1), I16(-2), U16(2), I32(-3), U32(3), I64(-4), F32(0.5), F64(1.5), Timestamp(5)];
    let others = [Bool(true), Decimal { scale: 2, value: 314 }, "text".into(), Bytes(vec![0xff]), Void];
    let inner: FieldTable = ('a'..).zip(others).collect();
    let table = FieldTable::new().with("numbers", Array(numbers.into())).with("others", inner);

    let (raw, text) = (table.to_raw(), Some(&b"text"[..]));
    let (headers, timestamp) = (Some(RawTable(&raw)), Some(1));
    let properties = Properties { content_type: text, headers, priority: Some(1), timestamp, ..Default::default() };
    let mut content = Vec::new();
    frame::encode_content(1, &properties.to_bytes(), &[7; 50], 40, &mut content);
    let header = Frame::parse(&content, MAX_PAYLOAD).unwrap().unwrap().0.payload.to_vec();
    let bind =
        Method::QueueBind { queue: "q", exchange: "x", routing_key: "key", no_wait: true, arguments: table.clone() };

    // Each method there is, with all its arguments zero.
    let ids = (10..=90).flat_map(|class| (10..=120).map(move |method| [0, class, 0, method]));
    let blank = ids.filter_map(|id| {
        (0..32).map(|length| [&id[..], &vec![0; length]].concat()).find(|payload| Method::decode(payload).is_ok())
    });
    blank.chain([raw.clone(), content, header, payload_of(&bind), frame::HEARTBEAT.to_vec()]).collect()
}
