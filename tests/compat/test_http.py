"""The management HTTP API: shapes and status codes."""

import base64

from support import (
    STATS_DEADLINE,
    Inbox,
    api,
    connection_error,
    depth,
    eventually,
    has,
    publish,
    pump,
    read,
    status,
    take,
    write,
)


def test_authentication_and_error_bodies(broker):
    anonymous = api("GET", "overview", auth=None)
    assert anonymous.status_code == 401
    assert anonymous.headers["www-authenticate"].startswith("Basic ")
    assert status("GET", "overview", auth=("guest", "wrong")) == 401
    has(read("whoami"), {"name": "guest", "tags": ["administrator"]})

    missing = api("GET", "queues", "/", broker.name("absent"))
    assert (missing.status_code, missing.json()) == (404, {"error": "Object Not Found", "reason": "Not Found"})
    malformed = api("PUT", "queues", "/", broker.queue_name(), data="{", headers={"content-type": "application/json"})
    assert (malformed.status_code, malformed.json()["error"]) == (400, "bad_request")


def test_overview_nodes_and_health_checks():
    overview = read("overview")
    assert {"management_version", "rabbitmq_version", "cluster_name", "queue_totals", "message_stats"} <= set(overview)
    assert {"connections", "channels", "exchanges", "queues", "consumers"} <= set(overview["object_totals"])
    assert {"direct", "fanout", "topic", "headers"} <= {type["name"] for type in overview["exchange_types"]}
    assert read("cluster-name") == {"name": overview["cluster_name"]}

    def node():
        return next(node for node in read("nodes") if node["name"] == overview["node"])

    eventually(lambda: "mem_used" in node(), True, STATS_DEADLINE)
    has(node(), {"running": True, "mem_alarm": False, "disk_free_alarm": False, "partitions": []})
    assert all(node()[gauge] > 0 for gauge in ("mem_used", "mem_limit", "disk_free", "fd_total", "uptime"))
    for check in (("aliveness-test", "/"), ("health", "checks", "alarms"), ("health", "checks", "virtual-hosts")):
        assert read(*check)["status"] == "ok"


def test_put_is_201_then_204_and_delete_is_204_then_404(broker):
    user = broker.user(vhost=None)
    resources = {
        ("queues", "/", broker.queue_name()): {"durable": True},
        ("exchanges", "/", broker.exchange_name()): {"type": "topic", "durable": True},
        ("vhosts", broker.delete_later("vhosts", broker.name("vhost"))): {},
        ("users", broker.delete_later("users", broker.name("user"))): {"password": "p", "tags": "management"},
        ("permissions", "/", user): {"configure": "", "write": "", "read": ".*"},
    }
    for path, body in resources.items():
        codes = [status("PUT", *path, json=body), status("PUT", *path, json=body), status("GET", *path)]
        codes += [status("DELETE", *path), status("DELETE", *path), status("GET", *path)]
        assert codes == [201, 204, 200, 204, 404, 404], path
    assert status("PUT", "queues", "/", broker.queue(), json={"durable": True, "auto_delete": True}) == 400


def test_queue_connection_and_consumer_statistics(broker, ch):
    """What autoscalers and dashboards poll."""
    queue, label = broker.queue(max_length=100), broker.name("app")
    publish(ch, queue, "aa", "bb", "cc")
    worker = broker.connect(client_properties={"connection_name": label}).channel()
    worker.basic_qos(prefetch_count=1)
    inbox = Inbox(worker, queue)
    inbox.wait(1)

    def counts():
        found = read("queues", "/", queue)
        names = ("messages", "messages_ready", "messages_unacknowledged", "consumers", "message_bytes")
        return [found.get(name) for name in names], found.get("message_stats", {}).get("publish")

    eventually(counts, ([3, 2, 1, 1, 6], 3), STATS_DEADLINE)
    found = read("queues", "/", queue)
    has(
        found, {"name": queue, "vhost": "/", "type": "classic", "state": "running", "durable": True, "exclusive": False}
    )
    has(found["arguments"], {"x-max-length": 100})
    assert isinstance(found["message_stats"]["publish_details"]["rate"], (int, float))

    def listed(collection, test):
        eventually(lambda: sum(map(test, read(collection))), 1, STATS_DEADLINE)
        return next(filter(test, read(collection)))

    consumer = listed("consumers", lambda c: c["consumer_tag"] == inbox.tag)
    has(consumer, {"queue": {"name": queue, "vhost": "/"}, "ack_required": True, "prefetch_count": 1, "active": True})
    connection = listed("connections", lambda c: c.get("client_properties", {}).get("connection_name") == label)
    has(connection, {"user": "guest", "vhost": "/", "protocol": "AMQP 0-9-1", "user_provided_name": label})
    assert status("DELETE", "connections", connection["name"], headers={"X-Reason": "maintenance"}) == 204
    with connection_error(320) as caught:
        pump(worker, lambda: False)
    assert "maintenance" in caught.value.reply_text


def test_bindings_are_addressed_by_properties_key(broker):
    exchange, queue = broker.exchange("topic"), broker.queue()
    path = ("bindings", "/", "e", exchange, "q", queue)
    for body in ({"routing_key": ""}, {"routing_key": "a.#"}, {"routing_key": "a.#", "arguments": {"n": 1}}):
        created = api("POST", *path, json=body)
        assert created.status_code == 201 and created.headers["location"]
    keys = sorted(binding["properties_key"] for binding in read(*path))
    assert keys[0] == "a.%23" and keys[1].startswith("a.%23~") and keys[2] == "~"
    has(read(*path, keys[1]), {"source": exchange, "destination_type": "queue", "arguments": {"n": 1}})
    assert [status("DELETE", *path, key) for key in keys] == [204] * 3
    (implicit,) = read("queues", "/", queue, "bindings")
    has(implicit, {"source": "", "destination": queue, "routing_key": queue})


def test_publish_get_and_purge(broker, ch):
    queue = broker.queue()

    def send(key, payload, encoding="string", **properties):
        body = {"routing_key": key, "payload": payload, "payload_encoding": encoding, "properties": properties}
        return write("POST", "exchanges", "/", "amq.default", "publish", body=body).json()

    def get(count, ackmode):
        return write(
            "POST", "queues", "/", queue, "get", body={"count": count, "ackmode": ackmode, "encoding": "auto"}
        ).json()

    binary = base64.b64encode(b"\xff\x00").decode()
    assert send(queue, "héllo", delivery_mode=2, headers={"n": 1}) == {"routed": True}
    assert send(queue, binary, "base64") == {"routed": True}
    assert send(broker.name("absent"), "lost") == {"routed": False}
    text, blob = get(5, "ack_requeue_true")
    assert text == {
        "payload": "héllo",
        "payload_encoding": "string",
        "payload_bytes": 6,
        "redelivered": False,
        "exchange": "",
        "routing_key": queue,
        "message_count": 1,
        "properties": {"delivery_mode": 2, "headers": {"n": 1}},
    }
    has(blob, {"payload": binary, "payload_encoding": "base64"})
    eventually(lambda: depth(ch, queue), 2)
    has(get(1, "ack_requeue_false")[0], {"payload": "héllo", "redelivered": True})
    assert status("DELETE", "queues", "/", queue, "contents") == 204
    assert get(1, "ack_requeue_false") == []


def test_names_with_reserved_characters(broker):
    vhost, queue = broker.vhost("/" + broker.name("team") + "/prod"), "a/b c+d%2F?é#"
    write("PUT", "queues", vhost, queue, body={"durable": True})
    assert [(found["vhost"], found["name"]) for found in read("queues", vhost)] == [(vhost, queue)]
    ch = broker.channel(confirm=True, vhost=vhost)
    publish(ch, queue, "reached")
    assert take(ch, queue).text == "reached"
    assert status("DELETE", "queues", vhost, queue) == 204


def test_pagination_filtering_and_columns(broker, ch):
    names = sorted(broker.queue() for _ in range(5))
    page = read("queues", "/", page=2, page_size=2, name="|".join(names), use_regex="true", sort="name")
    has(page, {"page": 2, "page_size": 2, "page_count": 3, "filtered_count": 5, "item_count": 2})
    assert [item["name"] for item in page["items"]] == names[2:4]
    assert page["total_count"] >= 5
    assert {"name": names[0], "durable": True} in read("queues", columns="name,durable")
