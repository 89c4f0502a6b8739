"""Starts throw-away brokers on loopback, and removes them with their data."""

import base64
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import BenchError, system

HTTP_OFFSET = 10_000
CLUSTER_OFFSET = 20_000
RABBITMQ_SCRIPT = Path(__file__).with_name("rabbitmq")
#: Where RabbitMQ keeps its data too. The temporary folder would not do: it is often in memory, where syncs are free.
DATA_ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "leveret-peers"


@dataclass(frozen=True)
class Cluster:
    """Running nodes, in order. Queues are declared through the first, which therefore leads them."""

    ports: list[int]
    pids: list[int]
    #: The command line that controls the first, and its environment.
    ctl: list[str]
    env: dict[str, str] | None = None

    @property
    def uris(self) -> list[str]:
        return [f"amqp://guest:guest@127.0.0.1:{port}" for port in self.ports]

    def mirror_queues(self) -> None:
        self.api("PUT", "policies/%2f/ha-all", {"pattern": r"^ha\.", "definition": {"ha-mode": "all"}})

    def api(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.request(method, path, body) or "null")

    def request(self, method: str, path: str, body: object = None) -> bytes:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.ports[0] + HTTP_OFFSET}/api/{path}",
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={
                "Authorization": "Basic " + base64.b64encode(b"guest:guest").decode(),
                "Content-Type": "application/json",
            },
        )
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with without_proxy.open(request, timeout=120) as response:
                return bytes(response.read())
        except OSError as error:
            raise BenchError(f"{method} {request.full_url}: {error}") from error


def _free_ports(first: int, nodes: int) -> list[int]:
    ports = list(range(first, first + nodes))
    for port in ports:
        for offset in (0, HTTP_OFFSET, CLUSTER_OFFSET):
            system.require_free(port + offset)
    return ports


@contextmanager
def rabbitmq(first_port: int, nodes: int, major_version: int) -> Iterator[Cluster]:
    ports = _free_ports(first_port, nodes)
    where = ["-p", str(first_port)]
    try:
        system.run([RABBITMQ_SCRIPT, "start", "-v", str(major_version), "-n", str(nodes), *where])
        pids = [int(pid) for pid in system.run([RABBITMQ_SCRIPT, "pids", *where]).split(",")]
        cluster = Cluster(ports, pids, [str(RABBITMQ_SCRIPT), "ctl", *where])
        # A node that fails to find its peers starts alone.
        if (joined := len(cluster.api("GET", "nodes"))) != nodes:
            raise BenchError(f"RabbitMQ formed a cluster of {joined} nodes instead of {nodes}")
        yield cluster
    finally:
        system.run([RABBITMQ_SCRIPT, "stop", *where])


@contextmanager
def leveret(first_port: int, nodes: int, binaries: Path) -> Iterator[Cluster]:
    ports = _free_ports(first_port, nodes)
    DATA_ROOT.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="leveret-", dir=DATA_ROOT)))
        env = {**os.environ, "LEVERET_HOME": str(home)}
        pids = []
        for number, port in enumerate(ports, start=1):
            name = f"node{number}"
            pids.append(stack.enter_context(_leveret_node(binaries, name, port, env)))
            if number > 1:
                for command in (["stop_app"], ["join_cluster", f"node1@{socket.gethostname()}"], ["start_app"]):
                    system.run([binaries / "leveretctl", "-n", name, *command], env)
        yield Cluster(ports, pids, [str(binaries / "leveretctl"), "-n", "node1"], env)


@contextmanager
def _leveret_node(binaries: Path, name: str, port: int, env: dict[str, str]) -> Iterator[int]:
    # Outside the node's home, so that it can be read after a failure.
    log = DATA_ROOT / f"leveret-{port}.log"
    with log.open("w") as output:
        command = [str(binaries / "leveret"), "--node", name, "--port", str(port)]
        node = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 30
        while not system.is_listening(port):
            if node.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{name} did not start: see {log}")
            time.sleep(0.01)
        yield node.pid
    finally:
        node.kill()
        # A node's own end explains more than whatever error it caused.
        if node.wait() != -signal.SIGKILL:
            last_lines = " / ".join(log.read_text(errors="replace").splitlines()[-3:])
            raise BenchError(f"{name} ended with status {node.returncode}: {last_lines} (see {log})")
