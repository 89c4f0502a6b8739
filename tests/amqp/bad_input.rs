//! Bad input closes its own connection with the right code, and touches nobody else.

use leveret_protocol::{FieldTable, FieldValue, FrameKind, LongString, MAX_NESTING, Method, Properties, RawTable};

use crate::support::Node;
use crate::wire::{
    CLOSE_CONNECTION, FRAME_MAX, NO_PROPERTIES, Wire, declare, expect_method, frame, header, message, method,
    publish_method,
};

const MIB: u64 = 1 << 20;

fn nested(levels: usize) -> FieldTable {
    (1..levels).fold(FieldTable::new(), |inner, _| FieldTable::new().with("k", FieldValue::Table(inner)))
}

fn publish_with_headers(raw: &[u8]) -> Vec<u8> {
    let properties = Properties { headers: Some(RawTable(raw)), ..Default::default() };
    [publish_method(1, "", "bystander"), header(1, 0, &properties.to_bytes())].concat()
}

#[test]
fn each_violation_closes_only_its_connection() {
    let node = Node::start();
    let mut bystander = Wire::open(&node);
    bystander.fill("bystander", b"a");

    let publish = || publish_method(1, "", "bystander");
    let qos =
        |channel, prefetch_size| method(channel, Method::BasicQos { prefetch_size, prefetch_count: 1, global: false });
    let bind = |arguments| {
        method(
            1,
            Method::QueueBind { queue: "bystander", exchange: "amq.match", routing_key: "", no_wait: false, arguments },
        )
    };
    let mut bad_end_of_large_body = message("", "bystander", &[0; FRAME_MAX - 8]);
    *bad_end_of_large_body.last_mut().unwrap() = 0;
    let violations = [
        ("unknown frame type", vec![9, 0, 1, 0, 0, 0, 0, 0xCE], 501),
        ("4 GB frame, refused at its head", vec![3, 0, 1, 0xff, 0xff, 0xff, 0xff], 501),
        ("frame above frame_max", frame(FrameKind::Body, 1, &[0; FRAME_MAX + 1]), 501),
        ("bad end of a large body", bad_end_of_large_body, 501),
        ("empty method", frame(FrameKind::Method, 1, &[]), 501),
        ("unknown method", frame(FrameKind::Method, 1, &[0, 60, 0, 7]), 501),
        ("truncated method", frame(FrameKind::Method, 1, &[0, 60, 0, 40, 0, 0, 200, b'x']), 501),
        ("truncated header", [publish(), frame(FrameKind::Header, 1, &[0, 60])].concat(), 501),
        ("truncated properties", [publish(), header(1, 0, &[0x80, 0, 9])].concat(), 501),
        ("unknown field type", publish_with_headers(b"\x01k?"), 501),
        ("deep headers", publish_with_headers(&nested(MAX_NESTING + 1).to_raw()), 501),
        ("deep arguments", bind(nested(1000)), 501),
        ("body too long", [publish(), header(1, 1, NO_PROPERTIES), frame(FrameKind::Body, 1, b"xx")].concat(), 501),
        ("name that is not UTF-8", frame(FrameKind::Method, 1, &[0, 60, 0, 70, 0, 0, 1, 0xff, 0]), 502),
        ("a server's method", method(1, Method::BasicQosOk), 503),
        ("channel method on channel 0", qos(0, 0), 504),
        ("second connection.open", method(0, Method::ConnectionOpen { virtual_host: "/" }), 504),
        ("channel never opened", qos(u16::MAX, 0), 504),
        ("header without publish", header(1, 0, NO_PROPERTIES), 505),
        ("body before header", [publish(), frame(FrameKind::Body, 1, b"x")].concat(), 505),
        ("method inside a body", [publish(), header(1, 1, NO_PROPERTIES), qos(1, 0)].concat(), 505),
        ("heartbeat on a channel", frame(FrameKind::Heartbeat, 1, &[]), 505),
        ("prefetch_size", qos(1, 1), 540),
        ("channel.flow off", method(1, Method::ChannelFlow { active: false }), 540),
        ("recover without requeue", method(1, Method::BasicRecover { requeue: false }), 540),
    ];
    for (name, bytes, code) in violations {
        let mut wire = Wire::open(&node);
        wire.write(&bytes);
        assert_eq!(wire.refusal(), code, "{name}");
        wire.send_on(0, Method::ConnectionCloseOk);
        wire.wait_for_end();
        assert_eq!(bystander.ready("bystander"), 1, "{name}");
    }

    bystander.write(&publish_with_headers(&nested(MAX_NESTING).to_raw()));
    assert_eq!(bystander.ready("bystander"), 2);
}

#[test]
fn channel_max_bounds_how_many_channels_are_open_and_not_their_numbers() {
    let node = Node::start();
    let mut wire = Wire::authenticated(&node, FieldTable::new());
    wire.send_on(0, Method::ConnectionTuneOk { channel_max: 2, frame_max: 4096, heartbeat: 0 });
    wire.send_on(0, Method::ConnectionOpen { virtual_host: "/" });
    expect_method!(wire, Method::ConnectionOpenOk);
    wire.open_channel(1);
    wire.fill("q", b"a");
    for number in [3, 2047, 2048, u16::MAX] {
        wire.open_channel(number);
        wire.send_on(number, Method::BasicGet { queue: "q", no_ack: false });
        expect_method!(wire, Method::BasicGetOk { .. });
        assert_eq!(wire.body(), b"a");
        wire.send_on(number, Method::BasicGet { queue: "absent", no_ack: false });
        expect_method!(wire, Method::ChannelClose { reply_code: 404, .. });
        wire.send_on(number, Method::ChannelCloseOk);
    }
    wire.open_channel(u16::MAX);
    wire.send_on(u16::MAX, Method::BasicGet { queue: "q", no_ack: false });
    expect_method!(wire, Method::BasicGetOk { .. });
    wire.body();
    wire.send_on(2, Method::ChannelOpen);
    assert_eq!(wire.refusal(), 530);
    Wire::open(&node).wait_until_ready("q", 1);
}

#[test]
fn a_bad_handshake_is_refused_with_its_code() {
    let node = Node::start();
    let start_ok = |mechanism, response| {
        let (client_properties, response) = (FieldTable::new(), LongString(response));
        method(0, Method::ConnectionStartOk { client_properties, mechanism, response, locale: "en_US" })
    };
    for (bytes, code) in [
        (start_ok("PLAIN", b"\0nobody\0guest"), 403),
        (start_ok("PLAIN", b"guest"), 502),
        (start_ok("AMQPLAIN", b"\x05LOGIN"), 502),
        (start_ok("ROT13", b""), 503),
        (method(0, Method::ConnectionOpen { virtual_host: "/" }), 503),
        (method(1, Method::ChannelOpen), 505),
        (vec![1, 0, 0, 0, 1, 0, 0], 501),
    ] {
        let mut wire = Wire::greeted(&node);
        wire.write(&bytes);
        assert_eq!(wire.refusal(), code);
        wire.wait_for_end();
    }
    for frame_max in [4095, 131_073] {
        let mut wire = Wire::authenticated(&node, FieldTable::new());
        wire.send_on(0, Method::ConnectionTuneOk { channel_max: 1, frame_max, heartbeat: 0 });
        assert_eq!(wire.refusal(), 530);
    }
}

#[test]
fn a_client_that_stalls_is_dropped() {
    let node = Node::start();
    let (mut in_handshake, mut in_close) = (Wire::greeted(&node), Wire::open(&node));
    in_close.send(Method::ChannelOpen);
    assert_eq!(in_close.refusal(), 504);
    in_close.wait_for_end();
    in_handshake.wait_for_end();
}

#[test]
fn an_oversized_body_is_refused_at_its_header() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    for size in [128 * MIB + 1, u64::MAX] {
        wire.write(&[publish_method(1, "", "q"), header(1, size, NO_PROPERTIES)].concat());
        expect_method!(wire, Method::ChannelClose { reply_code: 406, class_id: 60, method_id: 40, .. });
        wire.write(&frame(FrameKind::Body, 1, &[0; 100_000]));
        wire.send(Method::ChannelCloseOk);
        wire.open_channel(1);
    }
}

#[test]
fn unfinished_messages_are_limited_across_channels() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    (2..=3).for_each(|channel| wire.open_channel(channel));
    for channel in 1..=3 {
        wire.write(&[publish_method(channel, "", "q"), header(channel, 100 * MIB, NO_PROPERTIES)].concat());
    }
    assert_eq!(wire.refusal(), 506);
}

#[test]
fn no_single_damaged_byte_harms_the_broker() {
    let node = Node::start();
    let mut bystander = Wire::open(&node);
    bystander.fill("bystander", b"a");
    let session = [
        method(1, declare("q", false, false)),
        method(1, Method::ConfirmSelect { no_wait: false }),
        message("", "q", b"body"),
        method(1, Method::BasicGet { queue: "q", no_ack: false }),
        method(1, Method::BasicNack { delivery_tag: 1, multiple: true, requeue: true }),
        method(0, CLOSE_CONNECTION),
    ]
    .concat();
    for (position, mask) in (0..session.len()).flat_map(|position| [(position, 0x01), (position, 0xff)]) {
        let (mut wire, mut damaged) = (Wire::open(&node), session.clone());
        damaged[position] ^= mask;
        wire.write(&damaged);
        // The broker may have closed first.
        let _ = wire.socket.shutdown(std::net::Shutdown::Write);
        wire.wait_for_end();
    }
    assert_eq!(bystander.ready("bystander"), 1);
}
