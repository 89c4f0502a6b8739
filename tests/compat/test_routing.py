"""Exchanges and bindings."""

import pika
import pytest

from support import channel_error, depth, drain, eventually, publish, texts


def test_direct_and_fanout_deliver_one_copy_to_each_queue(broker, ch):
    direct, fanout = broker.exchange("direct"), broker.exchange("fanout")
    first, second = broker.bound_queue(direct, "a.*"), broker.bound_queue(direct, "a.*")
    ch.queue_bind(first, direct, "a.*", {"a second": "binding"})
    for key in ("one", "two"):
        ch.queue_bind(first, fanout, key)
    for key in ("a.*", "a.b", "A.*"):
        publish(ch, key, key, exchange=direct)
    publish(ch, "ignored", "fanned", exchange=fanout)
    assert [(m.text, m.method.exchange, m.method.routing_key) for m in drain(ch, first)] == [
        ("a.*", direct, "a.*"),
        ("fanned", fanout, "ignored"),
    ]
    assert texts(drain(ch, second)) == ["a.*"]


def test_topic_patterns(broker, ch):
    keys = ["", "a", "a.b", "a.b.c", "a.b.c.d", "a.c", "b", "ab"]
    expected = {
        "#": keys,
        "*": ["a", "b", "ab"],
        "": [""],
        "a.*": ["a.b", "a.c"],
        "a.#": ["a", "a.b", "a.b.c", "a.b.c.d", "a.c"],
        "a.*.c.#": ["a.b.c", "a.b.c.d"],
        "a.#.c": ["a.b.c", "a.c"],
        "#.b.#": ["a.b", "a.b.c", "a.b.c.d", "b"],
        "*.*.#": ["a.b", "a.b.c", "a.b.c.d", "a.c"],
        "a*": [],
    }
    exchange = broker.exchange("topic")
    queues = {pattern: broker.bound_queue(exchange, pattern) for pattern in expected}
    for key in keys:
        publish(ch, key, key, exchange=exchange)
    assert {pattern: texts(drain(ch, queue)) for pattern, queue in queues.items()} == expected


def test_headers_all_and_any(broker, ch):
    exchange = broker.exchange("headers")
    wanted = {"format": "pdf", "size": 1}
    queues = {
        "default": broker.bound_queue(exchange, "ignored", wanted),
        "all": broker.bound_queue(exchange, "", {"x-match": "all", **wanted}),
        "any": broker.bound_queue(exchange, "", {"x-match": "any", **wanted}),
        "all of nothing": broker.bound_queue(exchange, "", {"x-match": "all"}),
        "any of nothing": broker.bound_queue(exchange, "", {"x-match": "any"}),
    }
    sent = {"both": {**wanted, "more": True}, "one": {"format": "pdf"}, "text": {"size": "1"}, "none": None}
    for body, headers in sent.items():
        publish(ch, "", body, exchange=exchange, headers=headers)
    assert {name: texts(drain(ch, queue)) for name, queue in queues.items()} == {
        "default": ["both"],
        "all": ["both"],
        "any": ["both", "one"],
        "all of nothing": list(sent),
        "any of nothing": [],
    }
    with channel_error(406):
        ch.queue_bind(queues["all"], exchange, "", {"x-match": "most"})


def test_headers_that_start_with_x_count_only_with_x(broker, ch):
    exchange = broker.exchange("headers")
    modes = ["all", "all-with-x", "any", "any-with-x"]
    queues = [broker.bound_queue(exchange, "", {"x-match": mode, "x-tenant": "t", "kind": "k"}) for mode in modes]
    for body, headers in {
        "both": {"x-tenant": "t", "kind": "k"},
        "kind": {"kind": "k"},
        "x": {"x-tenant": "t"},
    }.items():
        publish(ch, "", body, exchange=exchange, headers=headers)
    assert [texts(drain(ch, queue)) for queue in queues] == [
        ["both", "kind"],
        ["both"],
        ["both", "kind"],
        ["both", "kind", "x"],
    ]


def test_exchange_to_exchange_keeps_the_first_exchanges_name(broker, ch):
    front, inner = broker.exchange("topic"), broker.exchange("direct", internal=True)
    queue = broker.bound_queue(inner, "eu.order")
    ch.exchange_bind(inner, front, "eu.*")
    publish(ch, "eu.order", "routed", exchange=front)
    publish(ch, "eu.refund", "stops at the second exchange", exchange=front)
    ch.exchange_unbind(inner, front, "eu.*")
    publish(ch, "eu.order", "unbound", exchange=front)
    assert [(m.text, m.method.exchange) for m in drain(ch, queue)] == [("routed", front)]
    with channel_error(403):
        publish(ch, "eu.order", "straight in", exchange=inner)


def test_exchange_cycles_deliver_once(broker, ch):
    ring = [broker.exchange("fanout") for _ in range(3)]
    queue = broker.queue()
    for source, destination in zip(ring, ring[1:] + ring[:1], strict=True):
        ch.exchange_bind(destination, source)
        ch.exchange_bind(source, source)
        ch.queue_bind(queue, source)
    publish(ch, "", "once", exchange=ring[0])
    assert texts(drain(ch, queue)) == ["once"]


def test_alternate_exchanges_chain_and_satisfy_mandatory(broker, ch):
    last = broker.exchange("fanout")
    middle = broker.exchange("direct", arguments={"alternate-exchange": last})
    first = broker.exchange("direct", arguments={"alternate-exchange": middle})
    queues = [broker.bound_queue(first, "a"), broker.bound_queue(middle, "b"), broker.bound_queue(last)]
    for key in "abc":
        publish(ch, key, key, exchange=first, mandatory=True)
    received = [[(m.text, m.method.exchange) for m in drain(ch, queue)] for queue in queues]
    assert received == [[("a", first)], [("b", first)], [("c", first)]]


def test_cc_and_bcc_add_routing_keys_and_bcc_is_removed(broker, ch):
    exchange = broker.exchange()
    queues = [broker.bound_queue(exchange, key) for key in ("to", "cc", "bcc")]
    publish(ch, "to", "mail", exchange=exchange, headers={"CC": ["cc", "to"], "BCC": ["bcc"]})
    for queue in queues:
        assert [(m.method.routing_key, m.headers) for m in drain(ch, queue)] == [("to", {"CC": ["cc", "to"]})]
    with channel_error(406):
        publish(ch, "to", "mail", exchange=exchange, headers={"CC": "not an array"})


def test_mandatory_returns_the_whole_message(broker, ch):
    exchange, body = broker.exchange(), b"x" * 300_000
    publish(ch, "nobody", "silently dropped", exchange=exchange)
    with pytest.raises(pika.exceptions.UnroutableError) as caught:
        publish(ch, "nobody", body, exchange=exchange, mandatory=True, message_id="m1", headers={"n": 1})
    (returned,) = caught.value.messages
    method = returned.method
    assert (method.reply_code, method.reply_text) == (312, "NO_ROUTE")
    assert (method.exchange, method.routing_key) == (exchange, "nobody")
    assert (returned.properties.message_id, returned.properties.headers, returned.body) == ("m1", {"n": 1}, body)


def test_bindings_go_with_their_queue_or_exchange(broker, ch):
    exchange = broker.exchange("fanout")
    recreated, kept = broker.bound_queue(exchange), broker.bound_queue(exchange)
    ch.queue_delete(recreated)
    broker.queue(name=recreated)
    publish(ch, "", "before", exchange=exchange)
    ch.exchange_delete(exchange)
    ch.exchange_declare(exchange, "fanout")
    publish(ch, "", "after", exchange=exchange)
    assert (texts(drain(ch, recreated)), texts(drain(ch, kept))) == ([], ["before"])


def test_auto_delete_exchange_goes_with_its_last_binding(broker, ch):
    exchange = broker.exchange(auto_delete=True)
    first, second = broker.bound_queue(exchange, "a"), broker.bound_queue(exchange, "b")
    ch.queue_bind(first, exchange, "a")  # binding twice makes one binding
    ch.queue_unbind(first, exchange, "a")
    assert broker.exists(exchange=exchange)
    ch.queue_delete(second)
    eventually(lambda: broker.exists(exchange=exchange), False)


def test_consistent_hash_is_sticky_and_weighted(broker, ch):
    exchange = broker.exchange("x-consistent-hash")
    light, heavy = broker.bound_queue(exchange, "2"), broker.bound_queue(exchange, "8")
    keys = [f"customer-{n}" for n in range(150)]
    publisher = broker.channel()
    for key in keys * 2:
        publish(publisher, key, key, exchange=exchange)
    eventually(lambda: depth(ch, light) + depth(ch, heavy), 300)
    few, many = set(texts(drain(ch, light))), set(texts(drain(ch, heavy)))
    assert not few & many
    assert 0 < len(few) < len(many)
