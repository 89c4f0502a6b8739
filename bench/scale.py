"""The workloads that hold a great deal of something, or restart nodes."""

import signal
import time
from collections.abc import Sequence
from dataclasses import replace

from bench import BenchError, system
from bench.brokers import Cluster
from bench.load import Run, generate
from bench.workloads import Metric

IDLE_QUEUES = 10_000
#: Before a broker counts as idle, and then for how long its CPU time is watched.
REST_SECONDS = 5
IDLE_SECONDS = 10
#: How long a restarted node is watched under load, while it catches up.
RETURN_SECONDS = 2


def connections(cluster: Cluster, perf: Sequence[str]) -> Run:
    held: dict[Metric, float] = {}
    run = generate(cluster, perf, lambda: held.update({Metric.MEMORY: sum(cluster.memory_mb())}))
    return _with(run, held)


def declarations(cluster: Cluster, perf: Sequence[str]) -> Run:
    run = generate(cluster, perf)
    cpu = idle_cpu_percent(cluster)
    return _with(run, {Metric.MEMORY: sum(cluster.memory_mb()), Metric.IDLE_CPU: sum(cpu)})


def idle_queues(cluster: Cluster, _perf: Sequence[str]) -> Run:
    """Node 1 leads them all when it dies, as leaders spread only after half a minute."""
    cluster.import_queues(IDLE_QUEUES, {"x-queue-type": "quorum"})
    system.wait_until(cluster.has_leaders, "the new queues to have leaders")
    cluster.expect_replicas_everywhere()
    figures = {Metric.NODE_IDLE_CPU: max(idle_cpu_percent(cluster)), Metric.NODE_MEMORY: max(cluster.memory_mb())}
    survivors = replace(cluster, nodes=cluster.nodes[1:])
    died = time.perf_counter()
    cluster.leveret_nodes[0].stop(signal.SIGKILL)
    system.wait_until(survivors.has_leaders, "new leaders")
    return Run(figures | {Metric.ELECTIONS: _milliseconds_since(died)})


def deep_backlog(cluster: Cluster, perf: Sequence[str]) -> Run:
    """The kill comes first, while the journal is still as the traffic left it."""
    with system.Peak(lambda: max(cluster.memory_mb())) as memory:
        run = generate(cluster, perf)
        time.sleep(REST_SECONDS)
        [queue] = cluster.api("GET", "queues")
        figures = {Metric.NODE_MEMORY: max(cluster.memory_mb())}
        for metric, how in ((Metric.RESTART_AFTER_KILL, signal.SIGKILL), (Metric.RESTART, signal.SIGTERM)):
            figures[metric] = _restart_all(cluster, how, queue["name"], queue["messages"])
    return _with(run, figures | {Metric.PEAK_MEMORY: memory.value})


def _restart_all(cluster: Cluster, how: signal.Signals, queue: str, length: int) -> float:
    """Times it from the start of the processes until the queue has given a client its first message."""
    for node in cluster.leveret_nodes:
        node.stop(how)
    started = time.perf_counter()
    for node in cluster.leveret_nodes:
        node.start()
    for node in cluster.leveret_nodes:
        node.await_serving()
    got = cluster.api(
        "POST", f"queues/%2f/{queue}/get", {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
    )
    elapsed = _milliseconds_since(started)
    if (found := sum(1 + message["message_count"] for message in got)) != length:
        raise BenchError(f"{found} of {length} messages are left after {how.name}")
    return elapsed


def peak_disk(cluster: Cluster, perf: Sequence[str]) -> Run:
    with system.Peak(lambda: max(system.disk_use_mb(node.data) for node in cluster.leveret_nodes)) as disk:
        run = generate(cluster, perf)
    return _with(run, {Metric.PEAK_DISK: disk.value})


def rolling_restart(cluster: Cluster, perf: Sequence[str]) -> Run:
    """The worst of one run for each node."""
    steps = [_restart_under_load(cluster, perf, index) for index in range(len(cluster.nodes))]
    worst = {metric: max(step.figures[metric] for step in steps) for metric in (Metric.PAUSE, Metric.DELIVERY_PAUSE)}
    return Run(worst, failures=[failure for step in steps for failure in step.failures])


def _restart_under_load(cluster: Cluster, perf: Sequence[str], index: int) -> Run:
    """The node comes first in the generator's list, so it leads every queue and has none of the clients."""
    node = cluster.leveret_nodes[index]

    def restart() -> None:
        system.run([*node.ctl, "await_online_quorum_plus_one"], cluster.env)
        node.stop(signal.SIGTERM)
        node.start()
        node.await_serving()
        time.sleep(RETURN_SECONDS)

    turned = replace(cluster, nodes=[*cluster.nodes[index:], *cluster.nodes[:index]])
    return generate(turned, [*perf, "--duration", "600"], restart, end_after_midway=True)


def idle_cpu_percent(cluster: Cluster) -> list[float]:
    """Of one core, for each node."""
    time.sleep(REST_SECONDS)
    before = cluster.cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return [100 * (end - start) / IDLE_SECONDS for start, end in zip(before, cluster.cpu_seconds(), strict=True)]


def _milliseconds_since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)


def _with(run: Run, figures: dict[Metric, float]) -> Run:
    return replace(run, figures=run.figures | figures)
