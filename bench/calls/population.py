"""Fills a broker. The counts are those of a usual one, and all of it is in the vhost `/`."""

import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import quote

from bench import BenchError, system
from bench.brokers import Cluster
from bench.load import generate

QUEUES = 1000
QUORUM_QUEUES = STREAMS = SHOVELS = FLOWS = ENDPOINTS = 5
EXCHANGES = 100
USERS = 50
VHOSTS = 10
POLICIES = PARAMETERS = 10
#: Each has a channel, an exclusive queue and a consumer.
CONNECTIONS = 100
#: In one queue, and as many records in one stream.
MESSAGES = 10_000
#: Of the first flow, each with its provenance.
FLOW_MESSAGES = 1000

EVERYTHING = {"configure": ".*", "write": ".*", "read": ".*"}
TOPICS = {"exchange": "amq.topic", "write": ".*", "read": ".*"}
SHOVEL = {"src-uri": "amqp://", "src-queue": "shovelled", "dest-uri": "amqp://", "dest-queue": "queue-0"}
POLICY = {"pattern": "^queue-", "apply-to": "queues", "priority": 1, "definition": {"max-length": 1000}}

Definitions = dict[str, list[dict[str, object]]]


def fill(cluster: Cluster, scale: int, endpoint: dict[str, object]) -> None:
    """Adds to what a smaller scale has left."""
    cluster.request("POST", "definitions", _access(scale) | _parameters(scale))
    cluster.request("POST", "definitions", topology("/", QUEUES * scale, EXCHANGES * scale))
    kinds = {"quorum": QUORUM_QUEUES, "stream": STREAMS}
    replicated = [_queue("/", f"{kind}-{n}", kind) for kind, count in kinds.items() for n in range(count * scale)]
    cluster.request("POST", "definitions", {"queues": replicated})
    if not cluster.leveret_nodes:
        return
    for n in range(ENDPOINTS * scale):
        cluster.request("PUT", f"flow-endpoints/%2f/endpoint-{n}", endpoint)
    for n in range(FLOWS * scale):
        cluster.request("PUT", f"flows/%2f/flow-{n}", flow(1 if n else FLOW_MESSAGES * scale))
        cluster.request("POST", f"flows/%2f/flow-{n}/start", {"components": ["make"]})
    records = "".join(f"key-{n},{n:080}\n" for n in range(MESSAGES * scale))
    produce = [*cluster.ctl, "stream", "produce", "stream-0", "--separator", ","]
    if subprocess.run(produce, env=cluster.env, input=records.encode(), capture_output=True).returncode != 0:
        raise BenchError("the stream could not be filled")
    system.wait_until(lambda: queued_in(cluster, "flow-0") >= FLOW_MESSAGES * scale, "the flow's messages")


def topology(vhost: str, queues: int, exchanges: int) -> Definitions:
    """Each queue has a binding."""
    exchange = {"vhost": vhost, "type": "topic", "durable": True, "auto_delete": False, "arguments": {}}
    binding = {"vhost": vhost, "destination_type": "queue", "arguments": {}}
    return {
        "queues": [_queue(vhost, f"queue-{n}", "classic") for n in range(queues)],
        "exchanges": [exchange | {"name": f"exchange-{n}"} for n in range(exchanges)],
        "bindings": [
            binding | {"source": f"exchange-{n // 10}", "destination": f"queue-{n}", "routing_key": f"key-{n}"}
            for n in range(queues)
        ],
    }


def flow(messages: int) -> dict[str, object]:
    make = {"type": "generate", "text": "Hello", "count": messages, "limit": messages}
    store = {"type": "queue-out", "queue": "queue-1"}
    return {"components": {"make": make, "store": store}, "connections": [{"from": "make.success", "to": "store"}]}


def queued_in(cluster: Cluster, flow_name: str) -> int:
    return int(cluster.api("GET", f"flows/%2f/{flow_name}/status")["connections"][0].get("messages", 0))


@contextmanager
def clients(cluster: Cluster, perf: Sequence[str], scale: int) -> Iterator[dict[str, str]]:
    """Adds the connections and a backlog, and gives the names that the broker or the generator chose."""
    backlog = ["--count", str(MESSAGES * scale), "--consumers", "0", "--persistent", "--confirm", "5000", "--keep"]
    if failures := generate(cluster, [*perf, *backlog]).failures:
        raise BenchError(f"the backlog: {failures[0]}")
    [queue] = cluster.api("GET", "queues/%2f?page=1&name=perf.&disable_stats=true")["items"]
    count = CONNECTIONS * scale
    with _connections(perf, cluster.uris[0], count):
        # RabbitMQ lists them only after their first statistics.
        for kind in ("connections", "channels", "consumers"):
            _await_listed(cluster, kind, count)
        channel = next(each for each in cluster.api("GET", "channels") if each["name"].startswith("127."))
        yield {"backlog": queue["name"], "channel": channel["name"], "connection": channel["name"].rpartition(" (")[0]}
    cluster.request("DELETE", f"queues/%2f/{quote(queue['name'])}")


@contextmanager
def visitor(cluster: Cluster, perf: Sequence[str]) -> Iterator[str]:
    """One connection of the user `extra` to the vhost `extra`, for a call to close. Gives its name."""

    def listed() -> list[str]:
        return [connection["name"] for connection in cluster.api("GET", "connections/username/extra")]

    system.wait_until(lambda: not listed(), "the last visitor to go")
    with _connections(perf, f"amqp://extra:secret@127.0.0.1:{cluster.nodes[0].port}/extra", 1):
        system.wait_until(lambda: len(listed()) == 1, "the visitor")
        [name] = listed()
        # RabbitMQ finds one by its name only once its statistics have come in.
        system.wait_until(lambda: _exists(cluster, f"connections/{quote(name, safe='')}"), "the visitor's page")
        yield name


def _exists(cluster: Cluster, path: str) -> bool:
    with suppress(BenchError):
        return bool(cluster.request("GET", path))
    return False


@contextmanager
def _connections(perf: Sequence[str], uri: str, count: int) -> Iterator[None]:
    command = [*perf, "connections", "--uri", uri, "--count", str(count), "--duration", "3600"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as holder:
        try:
            assert holder.stderr is not None
            if "perf: measuring\n" not in holder.stderr:
                raise BenchError(f"{count} connections could not be opened")
            yield
        finally:
            holder.send_signal(signal.SIGINT)
            holder.communicate()


def _await_listed(cluster: Cluster, kind: str, count: int) -> None:
    system.wait_until(lambda: len(cluster.api("GET", kind)) >= count, f"{count} {kind}")


def _queue(vhost: str, name: str, kind: str) -> dict[str, object]:
    return {"vhost": vhost, "name": name, "durable": True, "auto_delete": False, "arguments": {"x-queue-type": kind}}


def _access(scale: int) -> Definitions:
    users = [f"user-{n}" for n in range(USERS * scale)]
    vhosts = [f"vhost-{n}" for n in range(VHOSTS * scale)]
    pairs = [*((user, "/") for user in users), *(("user-0", vhost) for vhost in vhosts)]
    return {
        "users": [{"name": user, "password_hash": "", "tags": [], "limits": {"max-channels": 100}} for user in users],
        "vhosts": [{"name": vhost} for vhost in vhosts],
        "permissions": [{"user": user, "vhost": vhost, **EVERYTHING} for user, vhost in pairs],
        "topic_permissions": [{"user": user, "vhost": vhost, **TOPICS} for user, vhost in pairs],
    }


def _parameters(scale: int) -> Definitions:
    policy = {**POLICY, "vhost": "/", "priority": 0}
    shovel: dict[str, object] = {"vhost": "/", "component": "shovel", "value": SHOVEL}
    limits: dict[str, object] = {"component": "vhost-limits", "name": "limits", "value": {"max-queues": 1000}}
    return {
        "policies": [policy | {"name": f"policy-{n}", "pattern": f"^queue-{n}.$"} for n in range(POLICIES * scale)],
        "parameters": [
            *(shovel | {"name": f"shovel-{n}"} for n in range(SHOVELS * scale)),
            *(limits | {"vhost": f"vhost-{n}"} for n in range(VHOSTS * scale)),
        ],
        "global_parameters": [{"name": f"parameter-{n}", "value": {"n": n}} for n in range(PARAMETERS * scale)],
    }
