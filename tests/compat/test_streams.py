"""Streams, read over AMQP 0-9-1."""

import datetime

import pika
import pytest

from support import Inbox, channel_error, publish, texts


def reader(broker, stream, offset=None, prefetch=100):
    arguments = {} if offset is None else {"x-stream-offset": offset}
    return Inbox(broker.channel(prefetch=prefetch), stream, arguments=arguments)


def test_reading_does_not_remove_and_offsets_start_at_zero(broker, ch):
    stream = broker.queue("stream")
    publish(ch, stream, *"abc", headers={"own": "header"}, message_id="m", content_type="text/plain")
    for _ in range(2):
        inbox = reader(broker, stream, "first")
        messages = inbox.wait(3)
        assert [(m.text, m.headers["x-stream-offset"]) for m in messages] == [("a", 0), ("b", 1), ("c", 2)]
        for m in messages:
            assert (m.headers["own"], m.props.message_id, m.props.content_type) == ("header", "m", "text/plain")
        inbox.ch.basic_ack(0, multiple=True)
        inbox.ch.close()


def test_the_default_offset_is_next(broker, ch):
    stream = broker.queue("stream")
    publish(ch, stream, "history")
    inboxes = [reader(broker, stream), reader(broker, stream, "next")]
    publish(ch, stream, "news")
    assert [texts(inbox.wait(1)) for inbox in inboxes] == [["news"], ["news"]]


def test_numeric_last_timestamp_and_interval_offsets(broker, ch):
    stream = broker.queue("stream")
    publish(ch, stream, *"abcde")
    now, hour = datetime.datetime.now(datetime.UTC), datetime.timedelta(hours=1)
    offsets = {"number": 3, "last": "last", "past": now - hour, "future": now + hour, "interval": "1h"}
    inboxes = {name: reader(broker, stream, offset) for name, offset in offsets.items()}
    publish(ch, stream, "f")
    expected = {"number": "def", "last": "ef", "past": "abcdef", "future": "f", "interval": "abcdef"}
    assert {name: "".join(texts(inboxes[name].wait(len(seen)))) for name, seen in expected.items()} == expected


def test_acks_are_the_readers_credit(broker, ch):
    stream = broker.queue("stream")
    publish(ch, stream, *"abcdef")
    inbox = reader(broker, stream, "first", prefetch=2)
    inbox.ch.basic_ack(inbox.exactly(2)[-1].tag, multiple=True)
    assert texts(inbox.exactly(4)) == list("abcd")


def test_a_reader_needs_prefetch_and_manual_acks(broker):
    stream = broker.queue("stream")
    with channel_error(406):
        Inbox(broker.channel(), stream)
    with pytest.raises((pika.exceptions.ChannelClosedByBroker, pika.exceptions.ConnectionClosedByBroker)) as caught:
        Inbox(broker.channel(prefetch=1), stream, auto_ack=True)
    assert caught.value.reply_code in (406, 540)
