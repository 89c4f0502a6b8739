"""Times the HTTP API and the command line of a broker that has 10,000 queues."""

import json
import statistics
import threading
import time
from collections.abc import Callable, Sequence

from bench import BenchError, system
from bench.brokers import Cluster
from bench.load import Run
from bench.workloads import Metric

QUEUES = 10_000
PAGE = "queues?page=50&page_size=100"
#: What an open dashboard asks for.
POLLED = ("overview", "nodes", PAGE)
#: Between two polls, in seconds.
PAUSE = 0.05
ROUNDS = 3


def time_management(cluster: Cluster, perf: Sequence[str]) -> Run:
    imported = _milliseconds(lambda: cluster.import_queues(QUEUES, {}), runs=1)
    if (listed := len(cluster.api("GET", "queues"))) != QUEUES:
        raise BenchError(f"{listed} queues are listed, and not {QUEUES}")
    figures = {
        Metric.IMPORT: imported,
        Metric.PAGE: _milliseconds(lambda: cluster.request("GET", PAGE), runs=9),
        Metric.LIST: _milliseconds(lambda: cluster.request("GET", "queues"), runs=5),
        Metric.COMMAND: _milliseconds(lambda: system.run([*cluster.ctl, "list_users"], cluster.env), runs=5),
        Metric.POLLING: _cost_of_polling(cluster, [*perf, "--uri", cluster.uris[0]]),
    }
    return Run(figures)


def _milliseconds(work: Callable[[], object], runs: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return 1000 * (time.perf_counter() - began)

    return statistics.median(once() for _ in range(runs))


def _cost_of_polling(cluster: Cluster, load: list[str]) -> float:
    """In percent, of one poll a second. Runs differ by more than that, so it polls far more often and divides."""

    def run(pause: float | None) -> tuple[float, float]:
        """Deliveries and polls, each per second. Without a pause it does not poll."""
        done, polls = threading.Event(), 0

        def poll() -> None:
            nonlocal polls
            while not done.wait(pause):
                for path in POLLED:
                    cluster.request("GET", path)
                polls += 1

        poller, began = threading.Thread(target=poll), time.perf_counter()
        poller.start()
        try:
            deliveries = float(json.loads(system.run(load))["deliveries_per_second"])
        finally:
            done.set()
            poller.join()
        return deliveries, polls / (time.perf_counter() - began)

    def one_round() -> float:
        """Its runs are mirrored, so that a steady drift of the machine cancels out."""
        (before, _), (first, polls), (second, more_polls), (after, _) = map(run, (None, PAUSE, PAUSE, None))
        return 100 * (1 - (first + second) / (before + after)) / statistics.mean((polls, more_polls))

    return statistics.median(one_round() for _ in range(ROUNDS))
