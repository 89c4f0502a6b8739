"""Times every API route and every command, on a broker of a usual size and on one of ten times that."""

import statistics
import time
from collections.abc import Callable, Sequence

from bench import system
from bench.brokers import Cluster
from bench.calls import commands, coverage, population, routes
from bench.calls.stopwatch import Stopwatch, Timing
from bench.flows import scratch_folder
from bench.load import Run
from bench.servers.stores import WebHdfs
from bench.workloads import Metric

SCALE = 10
#: A script is repeated this often, unless the seconds are over first.
ROUNDS, SECONDS = 5, 8
#: A difference between shorter times than this is noise.
FLOOR_MS = 1


def time_calls(cluster: Cluster, perf: Sequence[str]) -> Run:
    if not cluster.leveret_nodes:
        _enable_plugins(cluster)
    usual, large = (_time_at(cluster, perf, scale) for scale in (1, SCALE))
    parts = {
        Metric.WORST_ROUTE: {name: _median(timing) for name, timing in large.routes.items()},
        Metric.WORST_COMMAND: {name: _median(timing) for name, timing in large.commands.items()},
    }
    failures = [*usual.failures, *large.failures]
    if cluster.leveret_nodes:
        before, after = usual.routes | usual.commands, large.routes | large.commands
        parts[Metric.WORST_GROWTH] = {name: _growth(before[name], after[name]) for name in before if name in after}
        failures += coverage.omissions(cluster, large.routes, large.commands)
    return Run({}, failures=list(dict.fromkeys(failures)), parts=parts)


def _time_at(cluster: Cluster, perf: Sequence[str], scale: int) -> Stopwatch:
    with scratch_folder() as folder, WebHdfs() as store:
        endpoint = store.endpoint() | {"urls": [f"http://localhost:{store.port}"]}
        population.fill(cluster, scale, endpoint)
        watch = Stopwatch(cluster, perf, scale, folder)
        # RabbitMQ's growth is not judged, and each of its commands boots an Erlang machine.
        with_commands = bool(cluster.leveret_nodes) or scale == SCALE
        with population.clients(cluster, perf, scale) as names:
            watch.names |= names
            _repeat(routes.call_all, watch)
            if with_commands:
                _repeat(commands.call_all, watch)
        if with_commands:
            _repeat(commands.interrupt_service, watch)
    return watch


def _repeat(script: Callable[[Stopwatch], None], watch: Stopwatch) -> None:
    deadline = time.monotonic() + SECONDS
    for _ in range(ROUNDS):
        script(watch)
        if time.monotonic() > deadline:
            return


def _median(timing: Timing) -> float:
    return statistics.median(timing.milliseconds)


def _growth(before: Timing, after: Timing) -> float:
    """Of the time, over that of the job. Noise only ever adds, so the shortest times are compared."""
    job = SCALE if after.is_sweeping else min(SCALE, max(1, after.answer_bytes / max(1, before.answer_bytes)))
    return min(after.milliseconds) / max(FLOOR_MS, job * min(before.milliseconds))


def _enable_plugins(cluster: Cluster) -> None:
    """For RabbitMQ's routes and commands of shovels and streams. The stream protocol gets no port."""
    no_port = "application:set_env(rabbitmq_stream, tcp_listeners, [], [{persistent, true}])."
    system.run([*cluster.ctl, "eval", no_port])
    plugins = ["rabbitmq_shovel_management", "rabbitmq_stream_management"]
    system.run([*cluster.ctl, "-t", "rabbitmq-plugins", "enable", *plugins])
