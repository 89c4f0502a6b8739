"""The workloads that need more than the generator: TLS, removing a backlog, and taking a core away."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from bench import BenchError
from bench.brokers import DATA_ROOT, Cluster
from bench.load import Run, generate
from bench.servers.process import certify
from bench.workloads import Metric

_KEYS = DATA_ROOT / "keys"


def tls_settings(plain_port: int) -> str:
    _KEYS.mkdir(parents=True, exist_ok=True)
    certify(_KEYS)
    files = f"ssl_options.certfile = {_KEYS}/cert.pem\nssl_options.keyfile = {_KEYS}/key.pem"
    return f"listeners.ssl.default = 127.0.0.1:{plain_port + 1}\n{files}"


def tls(cluster: Cluster, perf: Sequence[str]) -> Run:
    uri = f"amqps://127.0.0.1:{cluster.nodes[0].port + 1}"
    return generate(cluster, [*perf, "--cacert", f"{_KEYS}/ca.pem", "--publish-on", uri, "--consume-on", uri])


def removal(cluster: Cluster, perf: Sequence[str], route: str) -> Run:
    """Of a backlog, or with an empty `route` of its whole queue."""
    run = generate(cluster, perf)
    [queue] = cluster.api("GET", "queues")
    began = time.perf_counter()
    cluster.request("DELETE", f"queues/%2f/{queue['name']}{route}")
    run.figures[Metric.REMOVAL] = 1000 * (time.perf_counter() - began)
    one = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "base64"}
    if cluster.api("POST", f"queues/%2f/{queue['name']}/get", one) if route else cluster.api("GET", "queues"):
        raise BenchError("something of the backlog is left")
    return run


def cores(cluster: Cluster, perf: Sequence[str]) -> Run:
    """The generator may use any core in both runs. Threads that start later inherit the confinement."""
    run = generate(cluster, perf)
    for thread in Path(f"/proc/{cluster.pids[0]}/task").iterdir():
        os.sched_setaffinity(int(thread.name), {min(os.sched_getaffinity(0))})
    confined = generate(cluster, perf)
    run.figures[Metric.ONE_CORE] = confined.figures[Metric.DELIVERIES]
    run.failures.extend(confined.failures)
    return run
