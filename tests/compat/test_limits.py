"""TTL, expiry, length limits, dead-lettering, priorities and the delivery limit."""

import datetime
import time

import pika
import pytest

from support import Inbox, channel_error, depth, drain, eventually, has, publish, steadily, take, texts


def test_queue_ttl_expires_messages_with_no_consumer_around(broker, ch, kind):
    queue, dead = broker.dead_lettering_queue(kind, message_ttl=200)
    began = time.monotonic()
    publish(ch, queue, "old", expiration="600000")  # the shorter of the two counts
    message = take(ch, dead)
    assert time.monotonic() - began >= 0.19
    assert message.props.expiration is None
    has(message.headers["x-death"][0], {"reason": "expired", "original-expiration": "600000"})
    assert depth(ch, queue) == 0


def test_expiry_resumes_once_an_immortal_head_is_gone(broker, ch):
    queue, dead = broker.dead_lettering_queue()
    publish(ch, queue, "immortal")
    publish(ch, queue, "mortal", expiration="150")
    assert take(ch, queue, auto_ack=True).text == "immortal"
    assert take(ch, dead).text == "mortal"


def test_zero_ttl_reaches_only_a_waiting_consumer(broker, ch):
    queue, dead = broker.dead_lettering_queue(message_ttl=0)
    publish(ch, queue, "nobody there")
    assert take(ch, dead).text == "nobody there"
    inbox = Inbox(ch, queue, auto_ack=True)
    publish(ch, queue, "just in time")
    assert texts(inbox.wait(1)) == ["just in time"]


def test_malformed_expiration_is_406(broker):
    queue = broker.queue()
    for expiration in ("soon", "-1", "1.5", ""):
        with channel_error(406):
            publish(broker.channel(confirm=True), queue, "x", expiration=expiration)


def test_unused_queue_expires_without_dead_lettering(broker, ch):
    queue, dead = broker.dead_lettering_queue(expires=800)
    publish(ch, queue, "goes with the queue")
    steadily(lambda: broker.exists(queue), True, seconds=1.1)  # each declare renews the lease

    def routable():  # publishing does not
        try:
            publish(ch, queue, "probe", mandatory=True)
        except pika.exceptions.UnroutableError:
            return False
        except pika.exceptions.NackError:
            pass
        return True

    eventually(routable, False)
    assert depth(ch, dead) == 0


def test_max_length_drops_the_oldest_ready_message(broker, ch, kind):
    queue, dead = broker.dead_lettering_queue(kind, max_length=2)
    publish(ch, queue, "unacknowledged, so not counted")
    take(ch, queue)
    publish(ch, queue, *"1234")
    assert [(m.text, m.headers["x-first-death-reason"]) for m in drain(ch, dead, 2)] == [
        ("1", "maxlen"),
        ("2", "maxlen"),
    ]
    assert texts(drain(ch, queue)) == ["3", "4"]


def test_reject_publish_nacks_until_there_is_room(broker, ch):
    queue, dead = broker.dead_lettering_queue(max_length=2, overflow="reject-publish")
    publish(ch, queue, "1", "2")
    with pytest.raises(pika.exceptions.NackError):
        publish(ch, queue, "refused")
    take(ch, queue, auto_ack=True)
    publish(ch, queue, "3")
    assert (texts(drain(ch, queue)), depth(ch, dead)) == (["2", "3"], 0)


def test_rejected_message_carries_its_history(broker, ch, kind):
    front, graveyard = broker.exchange("topic"), broker.exchange("direct")
    queue = broker.queue(kind, dead_letter_exchange=graveyard)
    ch.queue_bind(queue, front, "#")
    dead = broker.bound_queue(graveyard, "order.paid")
    publish(ch, "order.paid", "body", exchange=front, headers={"trace": {"id": 7}}, message_id="m1", delivery_mode=2)
    ch.basic_reject(take(ch, queue).tag, requeue=False)

    message = take(ch, dead)
    assert (message.method.exchange, message.method.routing_key) == (graveyard, "order.paid")
    assert (message.text, message.props.message_id, message.method.redelivered) == ("body", "m1", False)
    has(message.headers, {"trace": {"id": 7}})
    for which in ("first", "last"):
        names = [f"x-{which}-death-{field}" for field in ("queue", "reason", "exchange")]
        has(message.headers, dict(zip(names, [queue, "rejected", front], strict=True)))
    (death,) = message.headers["x-death"]
    assert isinstance(death.pop("time"), datetime.datetime)
    assert death == {
        "count": 1,
        "reason": "rejected",
        "queue": queue,
        "exchange": front,
        "routing-keys": ["order.paid"],
    }
    assert isinstance(death["count"], pika.data.LongLong)  # 64 bits wide: Java code casts it to Long


def test_retry_loop_counts_its_rounds(broker, ch, kind):
    work = broker.queue_name()
    wait = broker.queue(kind, message_ttl=20, dead_letter_exchange="", dead_letter_routing_key=work)
    broker.queue(kind, name=work, dead_letter_exchange="", dead_letter_routing_key=wait)
    publish(ch, work, "flaky job")
    for _ in range(3):
        ch.basic_nack(take(ch, work).tag, requeue=False)
    headers = take(ch, work).headers
    assert [(d["queue"], d["reason"], d["count"]) for d in headers["x-death"]] == [
        (wait, "expired", 3),
        (work, "rejected", 3),
    ]
    assert (headers["x-first-death-queue"], headers["x-last-death-queue"]) == (work, wait)


def test_priority_queue_orders_by_priority_then_age(broker, ch):
    queue = broker.queue(max_priority=5)
    for body, priority in [("none", None), ("zero", 0), ("three", 3), ("five", 5), ("over", 200), ("three again", 3)]:
        publish(ch, queue, body, priority=priority)
    received = Inbox(ch, queue, auto_ack=True).wait(6)
    assert texts(received) == ["five", "over", "three", "three again", "none", "zero"]
    assert received[1].props.priority == 200


def test_delivery_limit_dead_letters_a_poison_message(broker, ch):
    queue, dead = broker.dead_lettering_queue("quorum", delivery_limit=2)
    publish(ch, queue, "poison")
    inbox = Inbox(broker.channel(prefetch=1), queue)
    for attempt in range(3):
        message = inbox.wait(attempt + 1)[attempt]
        assert message.headers.get("x-delivery-count") == (attempt or None)
        inbox.ch.basic_reject(message.tag, requeue=True)
    assert take(ch, dead).headers["x-first-death-reason"] == "delivery_limit"
    inbox.exactly(3)
