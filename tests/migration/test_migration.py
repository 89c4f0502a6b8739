"""Migrates a real RabbitMQ 3.13 cluster with mirrored queues to three Leveret nodes. `.ci/run migration` runs it."""

import base64
import hashlib
import itertools
import json
import os
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pika
import pytest
import requests

ROOT = Path(__file__).parents[2]
BINARIES = Path(os.environ.get("LEVERET_BINARIES", ROOT / "target/debug"))
PASSWORD = "p@ss/w:rd"
BACKLOG = 60_000
RECORDS = 1500
PATIENCE = 60

pytestmark = pytest.mark.filterwarnings("ignore:BlockingConnection is deprecated")


def free_ports(first, count):
    """A node also takes the ports 10000 and 20000 above its own."""

    def is_taken(port):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                return True
        return False

    while any(is_taken(first + node + offset) for node in range(count) for offset in (0, 10_000, 20_000)):
        first += count
    return first


def wait_until(what, holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


class Broker:
    def __init__(self, port):
        self.port = port

    def http(self, method, path, body=None):
        url = f"http://127.0.0.1:{self.port + 10_000}/api/{path}"
        answer = requests.request(method, url, json=body, auth=("guest", "guest"), timeout=PATIENCE)
        answer.raise_for_status()
        return answer.json() if answer.content else None

    def connect(self, vhost="/", user="guest", password="guest"):
        login = pika.PlainCredentials(user, password)
        return pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", self.port, vhost, login, heartbeat=0))

    def count(self, queue, vhost="/"):
        with self.connect(vhost) as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count

    def fill(self, queue, count, vhost="/", exchange="", key=None, properties=lambda _: {}):
        with self.connect(vhost) as connection:
            channel = connection.channel()
            for number in range(count):
                sent = pika.BasicProperties(delivery_mode=2, **properties(number))
                channel.basic_publish(exchange, key or queue, body(number), sent)
        wait_until(f"{queue} to fill", lambda: self.count(queue, vhost) == count)

    def drain(self, queue, vhost="/"):
        """The number, the method and the properties of each message."""
        count, received = self.count(queue, vhost), []
        with self.connect(vhost) as connection:
            for method, properties, data in connection.channel().consume(queue, True, inactivity_timeout=PATIENCE):
                (number,) = struct.unpack_from("<Q", data)
                assert data == body(number)
                received.append((number, method, properties))
                if len(received) == count:
                    return received

    def append(self, stream, numbers):
        """Only the last is confirmed, as RabbitMQ is slow to count a stream's records."""
        with self.connect() as connection:
            channel = connection.channel()
            for number in numbers:
                if number == numbers[-1]:
                    channel.confirm_delivery()
                channel.basic_publish("", stream, body(number), pika.BasicProperties(headers={"n": number}))

    def headers(self, stream, count):
        """Of a stream's first records."""
        with self.connect() as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=count)
            records = channel.consume(stream, arguments={"x-stream-offset": "first"}, inactivity_timeout=PATIENCE)
            return [properties.headers for _, properties, _ in itertools.islice(records, count)]

    def numbers(self, queue, vhost="/"):
        return [number for number, _, _ in self.drain(queue, vhost)]


def body(number):
    return struct.pack("<Q", number) * 16


@pytest.fixture(scope="module")
def rabbit():
    port = free_ports(int(os.environ.get("RABBITMQ_TEST_PORT", "7700")), 2)
    plugins = "rabbitmq_management,rabbitmq_shovel,rabbitmq_federation,rabbitmq_random_exchange"
    script, environment = ROOT / "bench/rabbitmq", os.environ | {"RABBITMQ_PLUGINS": plugins}
    try:
        subprocess.run([script, "start", "-v", "3", "-n", "2", "-p", str(port)], env=environment, check=True)
        rabbit = Broker(port)
        wait_until("RabbitMQ's cluster", lambda: sum(node["running"] for node in rabbit.http("GET", "nodes")) == 2)
        furnish(rabbit)
        yield rabbit
    finally:
        subprocess.run([script, "stop", "-p", str(port)], check=True)


def furnish(rabbit):
    everything = {"configure": ".*", "write": ".*", "read": ".*"}
    mirrors = {"ha-mode": "all", "ha-sync-mode": "automatic"}
    pinned = {"ha-mode": "nodes", "ha-params": [node["name"] for node in rabbit.http("GET", "nodes")]}
    salt = b"salt"
    old_hash = base64.b64encode(salt + hashlib.sha512(salt + b"old").digest()).decode()
    queue = {"durable": True}
    for path, definition in {
        "vhosts/shop": {},
        "vhosts/closed": {},
        "users/mover": {"password": PASSWORD, "tags": "administrator"},
        "users/app": {"password_hash": old_hash, "hashing_algorithm": "rabbit_password_hashing_sha512", "tags": ""},
        "permissions/%2f/mover": everything,
        "permissions/shop/mover": everything,
        "permissions/shop/app": everything,
        "policies/shop/ha": {"pattern": "^orders", "definition": mirrors | {"federation-upstream-set": "all"}},
        "policies/%2f/pinned": {"pattern": "^ranked", "definition": pinned},
        "operator-policies/shop/cap": {"pattern": "^orders", "definition": {"max-length": 1_000_000}},
        "vhost-limits/shop/max-connections": {"value": 500},
        "exchanges/shop/events": {"type": "topic", "durable": True},
        "exchanges/%2f/dice": {"type": "x-random", "durable": True},
        "queues/shop/orders": queue,
        "queues/shop/payments": queue | {"arguments": {"x-queue-type": "quorum", "x-message-ttl": 3_600_000}},
        "queues/closed/locked": queue,
        "queues/%2f/ranked": queue | {"arguments": {"x-max-priority": 3}},
        "queues/%2f/fleeting": queue | {"auto_delete": True},
        "queues/%2f/capped": queue | {"arguments": {"x-max-length": 100}},
        "queues/%2f/busy": queue,
        "queues/%2f/log": queue | {"arguments": {"x-queue-type": "stream"}},
        "queues/%2f/blank": queue | {"arguments": {"x-queue-type": "stream", "x-max-age": "7D"}},
        "parameters/shovel/%2f/relay": {
            "value": {"src-uri": "amqp://", "src-exchange": "amq.topic", "dest-uri": "amqp://", "dest-queue": "busy"}
        },
    }.items():
        rabbit.http("PUT", path, definition)
    rabbit.http("POST", "bindings/shop/e/events/q/orders", {"routing_key": "order.*"})
    rabbit.fill("orders", BACKLOG, "shop", "events", "order.placed", order_properties)
    rabbit.fill("payments", 3000, "shop")
    rabbit.fill("locked", 10, "closed")
    rabbit.fill("ranked", 400, properties=lambda number: {"priority": number % 4})
    rabbit.fill("fleeting", 300)
    rabbit.fill("capped", 100)
    rabbit.fill("busy", 20)
    rabbit.append("log", range(RECORDS))
    wait_until("the mirror", lambda: rabbit.http("GET", "queues/shop/orders").get("synchronised_slave_nodes"))


def order_properties(number):
    return {"user_id": "guest", "correlation_id": b"\xff\xfe", "headers": {"n": number}, "expiration": "3600000"}


@pytest.fixture(scope="module")
def leveret(tmp_path_factory):
    home, port = tmp_path_factory.mktemp("home"), free_ports(int(os.environ.get("LEVERET_TEST_PORT", "7750")), 3)
    leveret = Broker(port)
    leveret.environment = os.environ | {"LEVERET_HOME": str(home), "LEVERET_MIGRATE_PASSWORD": PASSWORD}
    leveret.log, nodes = home / "log", []

    def ctl(node, *arguments):
        command = [BINARIES / "leveretctl", "-n", node, *arguments]
        return subprocess.run(command, env=leveret.environment, capture_output=True, check=False).returncode == 0

    try:
        for index, name in enumerate("abc"):
            with leveret.log.open("a") as log:
                command = [BINARIES / "leveret", "--node", name, "--port", str(port + index)]
                nodes.append(subprocess.Popen(command, env=leveret.environment, stderr=log))
            wait_until("a node", lambda name=name: ctl(name, "await_startup"))
            assert name == "a" or (ctl(name, "stop_app") and ctl(name, "join_cluster", "a") and ctl(name, "start_app"))
        yield leveret
    finally:
        for node in nodes:
            node.kill()
            node.wait()


def start(rabbit, leveret, *options, scheme="http"):
    url = f"{scheme}://mover@127.0.0.1:{rabbit.port + (10_000 if scheme == 'http' else 0)}"
    command = [BINARIES / "leveretctl", "-n", "a", "migrate", "--from", url, *options]
    return subprocess.Popen(command, env=leveret.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def migrate(rabbit, leveret, *options, code=0, scheme="http"):
    process = start(rabbit, leveret, *options, "--formatter", "json", scheme=scheme)
    output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == code, output + errors
    report = json.loads(output)
    return report, {queue["name"]: queue for queue in report["remaining"]}


def test_a_migration_that_is_interrupted_and_run_again(rabbit, leveret):
    a_dry_run_reports_and_changes_nothing(rabbit, leveret)
    the_definitions_carry_over(rabbit, leveret)
    for interruption in (signal.SIGINT, signal.SIGKILL):
        interrupt(rabbit, leveret, interruption)
    obstacles_leave_their_messages_at_the_source(rabbit, leveret)
    every_message_has_arrived_once(rabbit, leveret)
    a_stream_gets_only_the_records_that_it_lacks(rabbit, leveret)
    assert PASSWORD not in leveret.log.read_text()


def a_dry_run_reports_and_changes_nothing(rabbit, leveret):
    before = leveret.http("GET", "definitions")
    report, remaining = migrate(rabbit, leveret, "--dry-run")
    assert leveret.http("GET", "definitions") == before
    assert rabbit.count("orders", "shop") == remaining["orders"]["messages"] == BACKLOG
    assert "set_permissions -p 'closed' 'mover'" in remaining["locked"]["error"]

    left_out = {note["name"].partition("-")[0]: note["text"] for note in report["notes"] if note["left_out"]}
    assert left_out.keys() == {"dice", "relay", "amq.gen"}
    assert "x-random" in left_out["dice"] and "exclusive" in left_out["amq.gen"]
    different = {note["name"]: note["text"] for note in report["notes"] if not note["left_out"]}
    assert different.keys() == {"ha", "pinned", "payments", "log", "blank"}
    assert remaining["log"]["messages"] >= RECORDS and "blank" not in remaining
    assert "federation-upstream-set" in different["ha"]


def the_definitions_carry_over(rabbit, leveret):
    migrate(rabbit, leveret, "--definitions-only", scheme="amqp")
    assert leveret.count("orders", "shop") == 0
    leveret.connect("shop", "app", "old").close()
    leveret.connect("shop", "mover", PASSWORD).close()
    for queue in ("shop/orders", "%2f/ranked", "shop/payments"):
        wait_until(queue, lambda queue=queue: len(leveret.http("GET", f"queues/{queue}")["members"]) == 3)
    assert leveret.http("GET", "queues/shop/orders")["operator_policy"] == "cap"
    assert leveret.http("GET", "vhost-limits/shop")[0]["value"] == {"max-connections": 500}
    assert "order.*" in [it["routing_key"] for it in leveret.http("GET", "queues/shop/orders/bindings")]


def interrupt(rabbit, leveret, interruption):
    before = leveret.count("orders", "shop")
    process = start(rabbit, leveret, "--only-vhost", "shop")
    wait_until("messages to move", lambda: leveret.count("orders", "shop") > before + 3000)
    process.send_signal(interruption)
    process.communicate(timeout=PATIENCE)
    assert process.returncode != 0

    def has_stopped():
        with rabbit.connect("shop") as connection:
            source = connection.channel().queue_declare("orders", passive=True).method
        return source.consumer_count == 0 and source.message_count + leveret.count("orders", "shop") == BACKLOG

    wait_until("the node to finish what it holds", has_stopped)
    assert rabbit.count("orders", "shop") > 0


def obstacles_leave_their_messages_at_the_source(rabbit, leveret):
    leveret.fill("capped", 40)
    with rabbit.connect() as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=5)
        next(channel.consume("busy"))
        _, remaining = migrate(rabbit, leveret, code=75)
    assert remaining.keys() == {"capped", "busy", "locked"}
    assert "full" in remaining["capped"]["error"] and remaining["capped"]["messages"] == 40
    assert remaining["busy"]["consumers"] == 1
    assert leveret.numbers("capped") == [*range(40), *range(60)]

    rabbit.http("PUT", "permissions/closed/mover", {"configure": "", "write": "", "read": ".*"})
    report, remaining = migrate(rabbit, leveret, "--with-shovels")
    assert (report["moved"], remaining) == (40 + 5 + 10, {})
    wait_until("the shovel", lambda: leveret.http("GET", "shovels")[0]["state"] == "running")


def every_message_has_arrived_once(rabbit, leveret):
    orders = leveret.drain("orders", "shop")
    assert [number for number, _, _ in orders] == list(range(BACKLOG))
    for number, method, properties in orders:
        assert (method.exchange, method.routing_key) == ("events", "order.placed")
        assert vars(properties) == vars(pika.BasicProperties(delivery_mode=2, **order_properties(number)))
    assert leveret.numbers("payments", "shop") == list(range(3000))
    assert leveret.numbers("locked", "closed") == list(range(10))
    assert leveret.numbers("ranked") == sorted(range(400), key=lambda number: -(number % 4))
    assert leveret.numbers("fleeting") == list(range(300))
    assert leveret.numbers("capped") == list(range(60, 100))
    assert leveret.numbers("busy") == [*range(5, 20), *range(5)]
    assert rabbit.count("orders", "shop") == rabbit.count("fleeting") == 0


def a_stream_gets_only_the_records_that_it_lacks(rabbit, leveret):
    leveret.append("log", range(9000, 9020))
    rabbit.append("log", range(RECORDS, RECORDS + 7))
    assert [migrate(rabbit, leveret, "--messages-only")[0]["moved"] for _ in range(2)] == [7, 0]
    assert leveret.count("log") == RECORDS + 27
    here, there = leveret.headers("log", RECORDS + 27), rabbit.headers("log", RECORDS + 7)
    assert [it["n"] for it in here] == [*range(RECORDS), *range(9000, 9020), *range(RECORDS, RECORDS + 7)]
    assert [it["x-migrated-offset"] for it in here if it["n"] < 9000] == [it["x-stream-offset"] for it in there]
