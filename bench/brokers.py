"""Starts throw-away brokers on loopback, and removes them with their data."""

import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from bench import BenchError, system

HTTP_OFFSET = 10_000
CLUSTER_OFFSET = 20_000
RABBITMQ_SCRIPT = Path(__file__).with_name("rabbitmq")
#: Where RabbitMQ keeps its data too. The temporary folder would not do: it is often in memory, where syncs are free.
DATA_ROOT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "leveret-peers"


@dataclass
class Node:
    port: int
    pid: int


class LeveretNode(Node):
    """One that can be stopped and started again."""

    def __init__(self, binaries: Path, name: str, port: int, env: dict[str, str], settings: str) -> None:
        self.name, self.port, self._env = name, port, env
        self.data = Path(env["LEVERET_HOME"]) / f"{name}-data"
        self.ctl = [str(binaries / "leveretctl"), "-n", name]
        self._command = [str(binaries / "leveret"), "--node", name, "--port", str(port), "--data-dir", str(self.data)]
        config = Path(env["LEVERET_HOME"]) / f"{name}.conf"
        config.write_text(f'flow.allow.directories.1 = "{DATA_ROOT}"\nflow.allow.hosts.1 = localhost\n{settings}')
        self._command += ["--config", str(config)]
        # Outside the node's home, so that it can be read after a failure.
        self._log = DATA_ROOT / f"leveret-{port}.log"
        self._log.write_text("")
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                self._command, env=self._env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.pid = self._process.pid

    def await_serving(self) -> None:
        system.wait_until(lambda: self._process.poll() is not None or system.is_listening(self.port), self.name)
        if self._process.poll() is not None:
            raise self._ended()

    def stop(self, how: signal.Signals) -> None:
        self._process.send_signal(how)
        if self._process.wait() != (0 if how == signal.SIGTERM else -how):
            raise self._ended()

    def _ended(self) -> BenchError:
        last_lines = " / ".join(self._log.read_text(errors="replace").splitlines()[-3:])
        return BenchError(f"{self.name} ended with status {self._process.returncode}: {last_lines} (see {self._log})")


@dataclass(frozen=True)
class Cluster:
    """Running nodes, in order. Queues are declared through the first, which therefore leads them."""

    nodes: Sequence[Node]
    #: The command line that controls the first, and its environment.
    ctl: list[str]
    env: dict[str, str] | None = None

    @property
    def pids(self) -> list[int]:
        return [node.pid for node in self.nodes]

    @property
    def uris(self) -> list[str]:
        return [f"amqp://guest:guest@127.0.0.1:{node.port}" for node in self.nodes]

    @property
    def leveret_nodes(self) -> list[LeveretNode]:
        return [node for node in self.nodes if isinstance(node, LeveretNode)]

    def memory_mb(self) -> list[float]:
        return [system.anonymous_rss_mb(pid) for pid in self.pids]

    def cpu_seconds(self) -> list[float]:
        return [system.cpu_seconds(pid) or 0 for pid in self.pids]

    def import_queues(self, count: int, arguments: dict[str, str]) -> None:
        queue = {"vhost": "/", "durable": True, "auto_delete": False, "arguments": arguments}
        self.request("POST", "definitions", {"queues": [queue | {"name": f"queue-{n}"} for n in range(count)]})

    def has_leaders(self) -> bool:
        """Whether every replicated queue has one."""
        try:
            self.request("GET", "health/checks/quorum-queues-without-elected-leaders/all-vhosts")
        except BenchError as error:
            if isinstance(error.__cause__, HTTPError) and error.__cause__.code == HTTPStatus.SERVICE_UNAVAILABLE:
                return False
            raise
        return True

    def expect_replicas_everywhere(self) -> None:
        counts = {len(queue["members"]) for queue in self.api("GET", "queues")}
        if counts != {len(self.nodes)}:
            raise BenchError(f"the queues have {sorted(counts)} replicas on {len(self.nodes)} nodes")

    def mirror_queues(self) -> None:
        self.api("PUT", "policies/%2f/ha-all", {"pattern": r"^ha\.", "definition": {"ha-mode": "all"}})

    def api(self, method: str, path: str, body: object = None) -> Any:
        return json.loads(self.request(method, path, body) or "null")

    def request(self, method: str, path: str, body: object = None) -> bytes:
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.nodes[0].port + HTTP_OFFSET}/api/{path}",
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
def rabbitmq(first_port: int, nodes: int, major_version: int, settings: str = "") -> Iterator[Cluster]:
    ports = _free_ports(first_port, nodes)
    where = ["-p", str(first_port)]
    try:
        system.run(
            [RABBITMQ_SCRIPT, "start", "-v", str(major_version), "-n", str(nodes), *where],
            os.environ | {"RABBITMQ_EXTRA_CONF": settings},
        )
        pids = [int(pid) for pid in system.run([RABBITMQ_SCRIPT, "pids", *where]).split(",")]
        cluster = Cluster(list(map(Node, ports, pids)), [str(RABBITMQ_SCRIPT), "ctl", *where])
        # A node that fails to find its peers starts alone.
        if (joined := len(cluster.api("GET", "nodes"))) != nodes:
            raise BenchError(f"RabbitMQ formed a cluster of {joined} nodes instead of {nodes}")
        yield cluster
    finally:
        system.run([RABBITMQ_SCRIPT, "stop", *where])


@contextmanager
def leveret(first_port: int, nodes: int, binaries: Path, settings: str = "") -> Iterator[Cluster]:
    ports = _free_ports(first_port, nodes)
    DATA_ROOT.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        home = Path(tempfile.mkdtemp(prefix="leveret-", dir=DATA_ROOT))
        stack.callback(system.wait_until, lambda: _remove(home), f"{home} to be removed")
        env = {**os.environ, "LEVERET_HOME": str(home)}
        started = []
        for number, port in enumerate(ports, start=1):
            started.append(node := LeveretNode(binaries, f"node{number}", port, env, settings))
            # A node's own end explains more than whatever error it caused.
            stack.callback(node.stop, signal.SIGKILL)
            node.await_serving()
            if number > 1:
                for command in (["stop_app"], ["join_cluster", f"node1@{socket.gethostname()}"], ["start_app"]):
                    system.run([*node.ctl, *command], env)
        yield Cluster(started, started[0].ctl, env)


def _remove(folder: Path) -> bool:
    """It fails while the child of a killed node is still writing the history."""
    shutil.rmtree(folder, ignore_errors=True)
    return not folder.exists()
