"""Declaring, redeclaring and deleting, with their reply codes."""

import struct

from pika import spec

from support import Inbox, channel_error, drain, publish, sync, take, texts, x_args
from wire import METHOD, frame, shortstr, table


def test_server_named_queue_and_the_empty_name_shortcut(broker, ch):
    other, name = (ch.queue_declare("", exclusive=True).method.queue for _ in range(2))
    assert name.startswith("amq.gen-") and name != other
    exchange = broker.exchange()
    ch.queue_bind("", exchange, "")  # the last queue declared, under its own name
    publish(ch, name, "found", exchange=exchange)
    assert take(ch, "").text == "found"


def test_redeclare_reports_ready_messages_and_consumers(broker, ch, kind):
    queue = broker.queue(kind)
    publish(ch, queue, "1", "2", "3")
    Inbox(broker.channel(prefetch=1), queue).wait(1)
    reply = ch.queue_declare(queue, durable=True, arguments=x_args(queue_type=kind)).method
    assert (reply.queue, reply.message_count, reply.consumer_count) == (queue, 2, 1)


def test_inequivalent_queue_is_406_and_unknown_arguments_do_not_count(broker, ch):
    queue = broker.queue(message_ttl=60000)
    same = {"durable": True, "arguments": x_args(message_ttl=60000)}
    for change in (
        {"durable": False},
        {"auto_delete": True},
        {"arguments": {}},
        {"arguments": x_args(message_ttl=60001)},
        {"arguments": x_args(message_ttl=60000, max_length=5)},
        {"arguments": x_args(message_ttl=60000, queue_type="quorum")},
    ):
        with channel_error(406) as caught:
            broker.channel().queue_declare(queue, **{**same, **change})
        assert caught.value.reply_text.startswith("PRECONDITION_FAILED - inequivalent arg")
    ch.queue_declare(queue, durable=True, arguments=x_args(message_ttl=60000, team="billing"))
    ch.queue_declare(queue, durable=True, arguments=x_args(message_ttl=60000, queue_type="classic"))
    ch.queue_declare(queue, passive=True, durable=False, arguments=x_args(message_ttl=1))


def test_integer_arguments_compare_by_value_whatever_their_width(broker, wire):
    """Java sends an int, Go an int64, Node and Python the smallest type that fits."""
    queue = broker.queue(max_length=100)

    def declare(value):
        fields = shortstr(queue.encode()) + b"\x02" + table({"x-max-length": value})
        wire.write(frame(METHOD, 1, struct.pack(">HHH", 50, 10, 0) + fields))

    for letter, layout in zip(b"bBsuIil", "bBhHiIq", strict=True):
        declare(bytes([letter]) + struct.pack(">" + layout, 100))
        wire.expect(spec.Queue.DeclareOk)
    declare(b"b\x81")  # -127, not 129
    assert wire.expect(spec.Channel.Close).reply_code == 406


def test_queue_arguments_are_validated(broker):
    for arguments in (
        x_args(message_ttl=-1),
        x_args(message_ttl="1000"),
        x_args(expires=0),
        x_args(max_length=-1),
        x_args(overflow="explode"),
        x_args(max_priority=256),
        x_args(dead_letter_routing_key="without an exchange"),
        x_args(queue_type="no-such-type"),
    ):
        queue = broker.queue_name()
        with channel_error(406):
            broker.channel().queue_declare(queue, durable=True, arguments=arguments)
        assert not broker.exists(queue)
    for accepted in (
        {"single_active_consumer": False},
        {"queue_mode": "lazy"},
        {"queue_master_locator": "min-masters"},
        {"ha_policy": "all"},
        {"dead_letter_exchange": "not declared yet"},
    ):
        assert broker.exists(broker.queue(**accepted))


def test_missing_things_are_404_but_deleting_them_succeeds(broker, ch):
    absent, queue = broker.name("absent"), broker.queue()
    with channel_error(404) as caught:
        broker.channel().queue_declare(absent, passive=True)
    assert caught.value.reply_text == f"NOT_FOUND - no queue '{absent}' in vhost '/'"  # Spring AMQP reads this
    for attempt in (
        lambda c: c.exchange_declare(absent, passive=True),
        lambda c: c.queue_bind(queue, absent),
        lambda c: c.queue_bind(absent, "amq.direct"),
        lambda c: c.queue_purge(absent),
        lambda c: c.basic_get(absent),
        lambda c: Inbox(c, absent),
        lambda c: (publish(c, "key", "lost", exchange=absent), sync(c)),
    ):
        with channel_error(404):
            attempt(broker.channel())
    assert ch.queue_delete(absent).method.message_count == 0
    ch.exchange_delete(absent)
    ch.queue_unbind(queue, "amq.direct", "never bound")


def test_reserved_names_are_403(broker, ch):
    queue = broker.queue()
    for attempt in (
        lambda c: c.queue_declare("amq." + queue, durable=True),
        lambda c: c.exchange_declare("amq." + queue),
        lambda c: c.exchange_declare("", durable=True),
        lambda c: c.exchange_delete(""),
        lambda c: c.exchange_delete("amq.topic"),
        lambda c: c.queue_bind(queue, "", "key"),
    ):
        with channel_error(403):
            attempt(broker.channel())
    for name, type in dict(direct="direct", fanout="fanout", topic="topic", headers="headers", match="headers").items():
        ch.exchange_declare("amq." + name, type, durable=True)  # what exists may be redeclared


def test_inequivalent_exchange_is_406(broker, ch):
    exchange = broker.exchange("topic", durable=True)
    same = {"exchange_type": "topic", "durable": True}
    for change in (
        {"exchange_type": "fanout"},
        {"durable": False},
        {"auto_delete": True},
        {"internal": True},
        {"arguments": {"alternate-exchange": "other"}},
    ):
        with channel_error(406):
            broker.channel().exchange_declare(exchange, **{**same, **change})
    ch.exchange_declare(exchange, **same, arguments={"team": "billing"})
    ch.exchange_declare(exchange, "fanout", passive=True)


def test_conditional_delete(broker, ch):
    exchange = broker.exchange()
    full, used = broker.bound_queue(exchange), broker.queue()
    publish(ch, full, "1", "2")
    Inbox(ch, used)
    for attempt in (
        lambda c: c.queue_delete(full, if_empty=True),
        lambda c: c.queue_delete(used, if_unused=True),
        lambda c: c.exchange_delete(exchange, if_unused=True),
    ):
        with channel_error(406):
            attempt(broker.channel())
    assert ch.queue_delete(full, if_unused=True).method.message_count == 2
    ch.exchange_delete(exchange, if_unused=True)
    assert not broker.exists(exchange=exchange)


def test_purge_spares_unacknowledged_messages(broker, ch, kind):
    queue = broker.queue(kind)
    publish(ch, queue, "held", "2", "3")
    held = take(ch, queue)
    assert ch.queue_purge(queue).method.message_count == 2
    ch.basic_reject(held.tag, requeue=True)
    assert texts(drain(ch, queue, 1)) == ["held"]
