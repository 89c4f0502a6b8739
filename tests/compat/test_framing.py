"""The handshake, frames, field tables and closing."""

import datetime
import decimal
import os
import struct
import time

from pika import spec

from support import depth, drain, eventually, has, publish, take, texts
from wire import BODY, HEARTBEAT, METHOD, PROTOCOL_HEADER, frame, longstr, method_frame, publish_frames, table


def test_greeting_advertises_what_clients_look_for(dial):
    wire = dial()
    start = wire.greet()
    assert (start.version_major, start.version_minor) == (0, 9)
    assert {b"PLAIN", b"AMQPLAIN"} <= set(start.mechanisms.split())
    assert b"en_US" in start.locales.split()
    extensions = (
        "publisher_confirms exchange_exchange_bindings basic.nack consumer_cancel_notify connection.blocked "
        "consumer_priorities authentication_failure_close per_consumer_qos direct_reply_to"
    )
    has(start.server_properties["capabilities"], dict.fromkeys(extensions.split(), True))
    assert {"product", "version", "platform", "cluster_name"} <= set(start.server_properties)
    assert start.server_properties["version"].split(".")[0].isdigit()

    wire.send(spec.Connection.StartOk({}, "PLAIN", b"\0guest\0guest", "en_US"), 0)
    tune = wire.expect(spec.Connection.Tune)
    assert (tune.channel_max, tune.frame_max, tune.heartbeat) == (2047, 131072, 60)


def test_unknown_protocol_is_answered_with_a_protocol_header(dial):
    wire = dial()
    wire.write(b"GET / HTTP/1.1\r\n\r\n")
    assert wire.read(8)[:4] == PROTOCOL_HEADER[:4]
    assert wire.until_closed() == []


def test_amqplain_login(dial):
    """The default of py-amqp (Celery) and php-amqplib: a field table without its length."""
    response = table({"LOGIN": b"S" + longstr(b"guest"), "PASSWORD": b"S" + longstr(b"guest")})[4:]
    dial().login(mechanism="AMQPLAIN", response=response).sync()


def test_bad_password_is_403_and_unknown_vhost_is_530(broker, dial):
    wire = dial()
    wire.authenticate(response=b"\0guest\0wrong")
    close = wire.expect(spec.Connection.Close)
    assert close.reply_code == 403
    assert close.reply_text.startswith("ACCESS_REFUSED")

    wire = dial()
    wire.authenticate()
    wire.expect(spec.Connection.Tune)
    wire.send(spec.Connection.TuneOk(2047, 131072, 0), 0)
    wire.send(spec.Connection.Open(broker.name("absent")), 0)
    assert wire.expect_connection_close() == 530


def test_channel_max_is_enforced(dial):
    greedy = dial()
    greedy.authenticate()
    offer = greedy.expect(spec.Connection.Tune)
    greedy.write(
        method_frame(0, spec.Connection.TuneOk(offer.channel_max + 1, offer.frame_max, 0)),
        method_frame(0, spec.Connection.Open("/")),
    )
    try:
        assert greedy.expect_connection_close() == 530
    except EOFError:
        pass  # the specification asks for the socket to be closed without a word

    modest = dial().login(channel_max=2)
    modest.open_channel(2)
    modest.send(spec.Channel.Open(), 3)
    assert modest.expect_connection_close() == 530


def test_heartbeats_are_sent_and_a_silent_client_is_dropped(broker, ch, dial):
    queue = broker.queue()
    publish(ch, queue, "held")
    wire = dial().login(heartbeat=1)
    wire.call(spec.Basic.Get(queue=queue), spec.Basic.GetOk)
    wire.read_content()
    began = time.monotonic()
    assert wire.read_frame() == (HEARTBEAT, 0, b"")
    wire.until_closed()
    assert 1 < time.monotonic() - began < 8
    assert take(ch, queue).method.redelivered


def test_bodies_are_reframed_for_each_clients_frame_max(broker, ch, dial):
    queue, body = broker.queue(), os.urandom(1_000_003)
    publish(ch, queue, body)
    wire = dial().login(frame_max=8192)
    wire.call(spec.Basic.Get(queue=queue, no_ack=True), spec.Basic.GetOk)
    _, parts = wire.read_content()
    assert max(map(len, parts)) <= 8192 - 8
    assert b"".join(parts) == body


def test_empty_body_has_no_body_frame(broker, ch, wire):
    queue = broker.queue()
    wire.publish(queue, b"")
    eventually(lambda: depth(ch, queue), 1)
    wire.call(spec.Basic.Get(queue=queue, no_ack=True), spec.Basic.GetOk)
    assert wire.read_content() == (b"\0\0", [])
    wire.sync()


def test_every_field_type_keeps_its_type_and_value(broker, ch, wire):
    """The type letters are RabbitMQ's, not the specification's: s is a short and l is signed."""
    fields = {
        "a-bool": b"t\x01",
        "b-i8": b"b\xfe",
        "c-u8": b"B\xfe",
        "d-i16": b"s" + struct.pack(">h", -300),
        "e-u16": b"u" + struct.pack(">H", 65000),
        "f-i32": b"I" + struct.pack(">i", -70000),
        "g-u32": b"i" + struct.pack(">I", 4_000_000_000),
        "h-i64": b"l" + struct.pack(">q", -(2**60)),
        "i-float": b"f" + struct.pack(">f", 1.5),
        "j-double": b"d" + struct.pack(">d", -2.25),
        "k-decimal": b"D\x02" + struct.pack(">I", 314),
        "l-text": b"S" + longstr(b"not utf-8: \xff\xfe"),
        "m-bytes": b"x" + longstr(b"\0\1\2"),
        "n-time": b"T" + struct.pack(">Q", 1_700_000_000),
        "o-void": b"V",
        "p-array": b"A" + longstr(b"t\0" + b"V" + b"S" + longstr(b"")),
        "q-table": b"F" + table({"empty": b"F" + table({})}),
    }
    queue, props = broker.queue(), b"\x20\x00" + table(fields)
    wire.publish(queue, b"typed", props=props)
    eventually(lambda: depth(ch, queue), 1)
    wire.call(spec.Basic.Get(queue=queue, no_ack=True), spec.Basic.GetOk)
    assert wire.read_content() == (props, [b"typed"])


def test_every_property_survives_the_trip(broker, ch, kind):
    sent = {
        "content_type": "application/json",
        "content_encoding": "gzip",
        "headers": {
            "price": decimal.Decimal("9.95"),
            "at": datetime.datetime(2024, 2, 29, tzinfo=datetime.UTC),
        },
        "delivery_mode": 2,
        "priority": 7,
        "correlation_id": "größe",
        "reply_to": "replies",
        "expiration": "600000",
        "message_id": "",
        "timestamp": 1_700_000_000,
        "type": "order.created",
        "user_id": "guest",
        "app_id": "shop",
        "cluster_id": "old",
    }
    queue = broker.queue(kind)
    publish(ch, queue, "{}", **sent)
    message = take(ch, queue)
    has(message.headers, sent.pop("headers"))
    has(vars(message.props), sent)


def test_frames_may_be_split_and_channels_interleaved(broker, ch, wire):
    one, two = broker.queue(), broker.queue()
    wire.open_channel(2)
    first = publish_frames(1, one, b"aaabbb", chunk=3)
    second = publish_frames(2, two, b"cccddd", chunk=3)
    for byte in b"".join(a + frame(HEARTBEAT, 0, b"") + b for a, b in zip(first, second, strict=True)):
        wire.write(bytes([byte]))
    assert texts(drain(ch, one, 1)) == ["aaabbb"]
    assert texts(drain(ch, two, 1)) == ["cccddd"]


def test_a_failed_channel_ignores_everything_until_close_ok(broker, wire):
    queue = broker.queue()
    wire.send(spec.Queue.Declare(queue=broker.name("absent"), passive=True))
    close = wire.expect(spec.Channel.Close)
    assert (close.reply_code, close.class_id, close.method_id) == (404, 50, 10)
    wire.publish(queue, b"already on its way")
    wire.send(spec.Basic.Ack(delivery_tag=9))
    wire.send(spec.Channel.CloseOk())
    wire.open_channel(1)
    wire.call(spec.Basic.Get(queue=queue), spec.Basic.GetEmpty)


def test_protocol_violations_close_the_connection_with_their_code(dial):
    qos = method_frame(1, spec.Basic.Qos())
    violations = {
        "bad frame end": (frame(METHOD, 1, qos[7:-1], end=b"\0"), 501),
        "channel opened twice": (method_frame(1, spec.Channel.Open()), 504),
        "channel never opened": (method_frame(7, spec.Basic.Qos()), 504),
        "body without publish": (frame(BODY, 1, b"stray"), 505),
        "method inside content": (publish_frames(1, "nowhere", b"x")[0] + qos, 505),
        "immediate flag": (b"".join(publish_frames(1, "nowhere", b"x", immediate=True)), 540),
    }
    codes = {}
    for name, (data, _) in violations.items():
        wire = dial().login()
        wire.write(data)
        codes[name] = wire.expect_connection_close()
    assert codes == {name: code for name, (_, code) in violations.items()}
