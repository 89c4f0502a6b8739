"""Times the HTTP API and the command line of a broker that has 10,000 queues."""

import json
import statistics
import threading
import time
from collections.abc import Callable, Sequence

from bench import BenchError, system
from bench.brokers import Cluster
from bench.workloads import Metric

QUEUES = 10_000
PAGE = "queues?page=50&page_size=100"
#: What an open dashboard asks for.
POLLED = ("overview", "nodes", PAGE)
ROUNDS = 4


def time_management(cluster: Cluster, perf: Sequence[str]) -> dict[Metric, float]:
    queues = [
        {"name": f"queue-{number}", "vhost": "/", "durable": True, "auto_delete": False, "arguments": {}}
        for number in range(QUEUES)
    ]
    imported = _milliseconds(lambda: cluster.request("POST", "definitions", {"queues": queues}), runs=1)
    if (listed := len(cluster.api("GET", "queues"))) != QUEUES:
        raise BenchError(f"{listed} queues are listed, and not {QUEUES}")
    return {
        Metric.IMPORT: imported,
        Metric.PAGE: _milliseconds(lambda: cluster.request("GET", PAGE), runs=9),
        Metric.LIST: _milliseconds(lambda: cluster.request("GET", "queues"), runs=5),
        Metric.COMMAND: _milliseconds(lambda: system.run([*cluster.ctl, "list_users"], cluster.env), runs=5),
        Metric.POLLING: _cost_of_polling(cluster, [*perf, "acked", "--duration", "3", "--uri", cluster.uris[0]]),
    }


def _milliseconds(work: Callable[[], object], runs: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(runs))


def _cost_of_polling(cluster: Cluster, load: list[str]) -> float:
    """In percent. The runs of a round are mirrored, so that a steady drift of the machine cancels out."""

    def rate(paths: Sequence[str]) -> float:
        done = threading.Event()

        def poll() -> None:
            while not done.wait(1):
                for path in paths:
                    cluster.request("GET", path)

        poller = threading.Thread(target=poll)
        poller.start()
        try:
            return float(json.loads(system.run(load))["deliveries_per_second"])
        finally:
            done.set()
            poller.join()

    def one_round() -> float:
        before, first, second, after = (rate(paths) for paths in ((), POLLED, POLLED, ()))
        return 100 * (1 - (first + second) / (before + after))

    return statistics.median(one_round() for _ in range(ROUNDS))
