"""Makes single requests and runs single commands, and keeps their times."""

import base64
import json
import shlex
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import quote

from bench import BenchError, system
from bench.brokers import HTTP_OFFSET, Cluster

_HEADERS = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode(), "Content-Type": "application/json"}


@dataclass
class Timing:
    #: Whether its job grows with the broker even though its answer does not.
    is_sweeping: bool
    answer_bytes: int
    milliseconds: list[float] = field(default_factory=list)


class Stopwatch:
    """A call is known by its text, in which `{node}` and the like stand for `names`. One that fails has no time."""

    def __init__(self, cluster: Cluster, perf: Sequence[str], scale: int, folder: Path) -> None:
        self.cluster, self.perf, self.scale, self.folder = cluster, perf, scale, folder
        self.is_leveret = bool(cluster.leveret_nodes)
        port = cluster.nodes[0].port
        self.names = {"node": cluster.api("GET", "nodes")[0]["name"], "port": str(port), "folder": str(folder)}
        self.names |= {"http_port": str(port + HTTP_OFFSET), "pid": str(cluster.pids[0])}
        self.routes: dict[str, Timing] = {}
        self.commands: dict[str, Timing] = {}
        self.failures: list[str] = []

    def route(self, call: str, body: object = None, sweeping: bool = False, also: int | None = None) -> None:
        """`also` is a status that counts as an answer, besides those of success."""
        method, path = call.format_map({key: quote(name, safe="") for key, name in self.names.items()}).split()
        data = body if body is None or isinstance(body, str) else json.dumps(body)
        connection = HTTPConnection("127.0.0.1", int(self.names["http_port"]), timeout=system.PATIENCE_SECONDS)
        try:
            with closing(connection):
                connection.connect()
                began = time.perf_counter()
                connection.request(method, f"/api/{path}", data, _HEADERS)
                response = connection.getresponse()
                answer = response.read()
                seconds = time.perf_counter() - began
        except (OSError, HTTPException) as error:
            raise BenchError(f"`{call}`: {error}") from error
        if response.status < HTTPStatus.MULTIPLE_CHOICES or response.status == also:
            self.routes.setdefault(call, Timing(sweeping, len(answer))).milliseconds.append(1000 * seconds)
        else:
            self.failures.append(f"`{call}` gave {response.status}: {answer[:200].decode(errors='replace')}")

    def command(self, call: str, *documents: object, tool: str = "", stdin: str = "", sweeping: bool = False) -> None:
        """`documents` follow it as JSON. `tool` is RabbitMQ's program that has it, if that is not `rabbitmqctl`."""
        program = [*self.cluster.ctl, *(["-t", f"rabbitmq-{tool}"] if tool and not self.is_leveret else [])]
        words = [*(word.format_map(self.names) for word in shlex.split(call)), *map(json.dumps, documents)]
        began = time.perf_counter()
        done = subprocess.run([*program, *words], env=self.cluster.env, input=stdin.encode(), capture_output=True)
        seconds = time.perf_counter() - began
        if done.returncode == 0:
            self.commands.setdefault(call, Timing(sweeping, len(done.stdout))).milliseconds.append(1000 * seconds)
        else:
            said = " ".join((done.stderr or done.stdout).decode(errors="replace").split())
            self.failures.append(f"`{call}` ended with status {done.returncode}: {said[:200]}")
