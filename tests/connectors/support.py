"""A node, its flows, and a relay that brings faults about."""

import os
import re
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import pika
import requests

from bench.servers.process import HOST, Server, free_port

BINARIES = Path(os.environ.get("LEVERET_BINARIES", Path(__file__).parents[2] / "target/debug"))
PATIENCE = int(os.environ.get("PATIENCE", 60))
EAGER = {"backoff": "50ms", "max_backoff": "200ms"}


def until(find, context=lambda: ""):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting: {context()}"
        time.sleep(0.02)
    return found


class Node(Server):
    def prepare(self):
        self.http_port, self.spare_port, self.files = free_port(), free_port(), self.folder / "files"
        self.files.mkdir()
        lines = [f"management.tcp.port = {self.http_port}", "flow.allow.hosts.1 = localhost"]
        lines += [f"flow.allow.directories.1 = {self.files}", f"flow.allow.ports.1 = {self.spare_port}"]
        self.script = self.folder / "script"
        self.script.touch(0o700)
        lines += [f"flow.allow.commands.1 = {self.script}"]
        (self.folder / "node.conf").write_text("\n".join(lines))
        self.session = requests.Session()
        self.session.auth, self.session.trust_env = ("guest", "guest"), False

    def environment(self):
        return {"LEVERET_HOME": str(self.folder / "home")}

    def command(self):
        return [BINARIES / "leveret", "--port", str(self.port), "--config", self.folder / "node.conf"]

    def is_ready(self):
        with suppress(requests.ConnectionError, AssertionError):
            return super().is_ready() and self.api("GET", "vhosts")

    def restart(self):
        self.kill()
        self.start()

    def log(self):
        return (self.folder / "server.log").read_text()

    def api(self, method, path, body=None):
        answer = self.session.request(method, f"http://{HOST}:{self.http_port}/api/{path}", json=body, timeout=PATIENCE)
        assert answer.ok, answer.text
        return answer.json() if answer.content else None


class Vhost:
    def __init__(self, node, name):
        self.node, self.name, self.flows = node, name, []
        node.api("PUT", f"vhosts/{name}", {})
        node.api("PUT", f"permissions/{name}/guest", {"configure": ".*", "write": ".*", "read": ".*"})
        for queue in ("in", "out", "failed"):
            node.api("PUT", f"queues/{name}/{queue}", {"durable": True, "arguments": {"x-queue-type": "quorum"}})

    def endpoint(self, settings, name="server"):
        self.node.api("PUT", f"flow-endpoints/{self.name}/{name}", settings)

    def works(self, settings):
        found = self.node.api("POST", f"flow-endpoints/{self.name}/trial/test", {"document": settings})
        assert found["is_working"], found
        return found["text"]

    def refusal(self, settings):
        found = self.node.api("POST", f"flow-endpoints/{self.name}/trial/test", {"document": settings})
        assert not found["is_working"], found
        return found["text"]

    def flow(self, components, connections):
        flow = Flow(self, f"flow-{len(self.flows)}")
        components = {name: EAGER | settings for name, settings in components.items()}
        flow.api("PUT", "", {"components": components, "connections": connections})
        self.flows.append(flow)
        flow.api("POST", "/start", {})
        return flow

    def around(self, kind, settings, takes, gives):
        """The component `it`, between the queues `in`, `out` and `failed`."""
        endpoint = {} if settings.keys() & {"file", "command"} else {"endpoint": "server"}
        components = {"it": {"type": kind} | endpoint | settings, "failed": {"type": "queue-out", "queue": "failed"}}
        connections = [{"from": "it.failure", "to": "failed"}]
        if takes:
            components["in"] = {"type": "queue-in", "queue": "in"}
            connections.append({"from": "in.success", "to": "it"})
        if gives:
            components["out"] = {"type": "queue-out", "queue": "out"}
            connections.append({"from": "it.success", "to": "out"})
        return self.flow(components, connections)

    def source(self, kind, **settings):
        return self.around(kind, settings, takes=False, gives=True)

    def sink(self, kind, **settings):
        return self.around(kind, settings, takes=True, gives=False)

    def step(self, kind, **settings):
        return self.around(kind, settings, takes=True, gives=True)

    def connect(self):
        return pika.BlockingConnection(pika.ConnectionParameters(HOST, self.node.port, self.name, heartbeat=0))

    def put(self, *messages):
        """Each is a body, or a body and its headers."""
        with self.connect() as connection:
            channel = connection.channel()
            channel.tx_select()
            for message in messages:
                body, headers = message if isinstance(message, tuple) else (message, None)
                channel.basic_publish("", "in", body, pika.BasicProperties(delivery_mode=2, headers=headers))
            channel.tx_commit()

    def take(self, enough, queue="out"):
        """Each as its body and its headers. `enough` is their number, or says whether the latest is the last."""
        taken = []
        with self.connect() as connection:
            channel = connection.channel()
            for method, properties, body in channel.consume(queue, inactivity_timeout=PATIENCE):
                assert method, f"only {len(taken)} came: {self.troubles()}"
                taken.append((body, properties.headers or {}))
                if enough(*taken[-1]) if callable(enough) else len(taken) == enough:
                    channel.basic_ack(method.delivery_tag, multiple=True)
                    return taken

    def bodies(self, enough, queue="out"):
        return [body for body, _ in self.take(enough, queue)]

    def troubles(self):
        return [it["text"] for it in self.node.api("GET", f"flow-bulletins?vhost={self.name}")]


class Flow:
    def __init__(self, vhost, name):
        self.vhost, self.name = vhost, name

    def api(self, method, rest, body=None):
        return self.vhost.node.api(method, f"flows/{self.vhost.name}/{self.name}{rest}", body)

    def until(self, holds, component="it"):
        until(lambda: holds(self.api("GET", "/status")["components"][component]), self.vhost.troubles)

    def has_sent(self, count):
        self.until(lambda status: status["messages_out"] >= count)

    def reports(self, pattern, component="it"):
        self.until(lambda status: any(re.search(pattern, it["text"]) for it in status["bulletins"]), component)

    def stop(self, *components):
        self.api("POST", "/stop", {"components": components} if components else {})

    def start(self):
        self.api("POST", "/start", {})


class Relay:
    """Passes bytes on to a port, also those of plain FTP's transfers."""

    def __init__(self, target):
        self._sockets, self._left, self._lock = [], None, threading.Lock()
        self.sprung, self.is_open = threading.Event(), threading.Event()
        self.is_open.set()
        self.port = self._listen(target)

    def after(self, count, fault):
        """Once that many more bytes have passed, `fault` is called, and no more of them pass."""
        self._left, self._fault = count, fault

    def _listen(self, target):
        listener = socket.create_server((HOST, 0))
        self._sockets.append(listener)
        threading.Thread(target=self._accept, args=(listener, target), daemon=True).start()
        return listener.getsockname()[1]

    def _accept(self, listener, target):
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                try:
                    server = socket.create_connection((HOST, target))
                except OSError:
                    client.close()
                    continue
                for ends in ((client, server), (server, client)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._sockets.append(ends[0])
                    threading.Thread(target=self._pass, args=ends, daemon=True).start()

    def _springs(self, count):
        with self._lock:
            if self._left is None:
                return False
            self._left -= count
            if self._left > 0:
                return False
            self._left = None
            self._fault()
            self.sprung.set()
            return True

    def _pass(self, source, target):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.is_open.wait():
                if self._springs(len(data)):
                    raise ConnectionAbortedError
                if passive := re.match(rb"229 .*\|(\d+)\|", data):
                    data = data.replace(passive[1], b"%d" % self._listen(int(passive[1])))
                target.sendall(data)
            return target.shutdown(socket.SHUT_WR)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def close(self):
        self.is_open.set()
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


def outage(server, relay, flow, component="it"):
    """Starts the server that the relay has killed, once the flow has told of it."""
    try:
        until(relay.sprung.is_set, flow.vhost.troubles)
        flow.reports(rf"{HOST}:{relay.port}", component)
    finally:
        if relay.sprung.is_set():
            server.start()
