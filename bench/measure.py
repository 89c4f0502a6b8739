"""Repeats a workload on one broker, by the procedure that it names."""

import os
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial

from bench import BenchError, calls, clients, connectors, flows, scale, streams, wide
from bench.brokers import Cluster
from bench.load import Run, generate
from bench.management import time_management
from bench.servers import stores
from bench.workloads import Metric, Procedure, Workload

_PROCEDURES: dict[Procedure, Callable[[Cluster, Sequence[str]], Run]] = {
    Procedure.MANAGEMENT: time_management,
    Procedure.PIKA: clients.pika,
    Procedure.AMQPLIB: clients.amqplib,
    Procedure.JAVA: clients.java,
    Procedure.CONNECTIONS: scale.connections,
    Procedure.DECLARATIONS: scale.declarations,
    Procedure.IDLE_QUEUES: scale.idle_queues,
    Procedure.DEEP_BACKLOG: scale.deep_backlog,
    Procedure.PEAK_DISK: scale.peak_disk,
    Procedure.ROLLING_RESTART: scale.rolling_restart,
    Procedure.SEEKS: streams.seeks,
    Procedure.COMPACTION: streams.compaction,
    Procedure.CONSOLE_PRODUCER: streams.console_producer,
    Procedure.TAIL: partial(flows.tail, line_bytes=100, provenance=False),
    Procedure.TAIL_TRACED: partial(flows.tail, line_bytes=100, provenance=True),
    Procedure.TAIL_LARGE: partial(flows.tail, line_bytes=1024, provenance=False),
    Procedure.TAIL_LARGE_TRACED: partial(flows.tail, line_bytes=1024, provenance=True),
    Procedure.CHAIN: partial(flows.chain, provenance=False),
    Procedure.CHAIN_TRACED: partial(flows.chain, provenance=True),
    Procedure.IDLE_FILES: flows.idle_files,
    Procedure.TLS: wide.tls,
    Procedure.PURGE: partial(wide.removal, route="/contents"),
    Procedure.DELETE: partial(wide.removal, route=""),
    Procedure.CORES: wide.cores,
    Procedure.INSERTS: connectors.inserts,
    Procedure.LONG_QUERY: connectors.long_query,
    Procedure.LONG_TRANSFER: connectors.long_transfer,
    Procedure.S3: partial(connectors.store, kind=stores.Minio),
    Procedure.SFTP: partial(connectors.store, kind=stores.OpenSsh),
    Procedure.FTP: partial(connectors.store, kind=stores.Vsftpd),
    Procedure.WEBHDFS: partial(connectors.store, kind=stores.WebHdfs),
}
_RUN_THE_GENERATOR_AGAIN = (Procedure.MANAGEMENT, Procedure.ROLLING_RESTART)


@dataclass
class Series:
    """The runs of one workload on one broker."""

    runs: list[Run] = field(default_factory=list)
    error: str | None = None

    @property
    def failures(self) -> list[str]:
        found = [failure for run in self.runs for failure in run.failures]
        return [*found, self.error] if self.error else found

    def part(self, metric: Metric, name: str) -> "Series":
        """As if the part were the whole figure."""
        found = [(run, run.parts.get(metric, {}).get(name)) for run in self.runs]
        runs = [replace(run, figures={} if figure is None else {metric: figure}, parts={}) for run, figure in found]
        return Series(runs, self.error)

    def median(self, metric: Metric) -> float | None:
        values = [run.figures[metric] for run in self.runs if metric in run.figures]
        return statistics.median(values) if values else None


def measure(
    workload: Workload, start_broker: Callable[[], AbstractContextManager[Cluster]], perf: Sequence[str], runs: int
) -> Series:
    series = Series()
    try:
        while len(series.runs) < runs:
            with start_broker() as cluster:
                if workload.mirrored:
                    cluster.mirror_queues()
                for remaining in reversed(range(1 if workload.spoils_broker else runs)):
                    keep_queues = remaining == 0 and workload.procedure not in _RUN_THE_GENERATOR_AGAIN
                    series.runs.append(_run(workload, cluster, perf, keep_queues))
    except BenchError as error:
        series.error = str(error)
    return series


def _run(workload: Workload, cluster: Cluster, perf: Sequence[str], keep_queues: bool) -> Run:
    if workload.procedure is Procedure.CALLS:
        return calls.time_calls(cluster, perf)
    perf = [*perf, *(workload.perf_arguments or [workload.name]), *(["--keep"] if keep_queues else [])]
    if workload.procedure is not None:
        return _PROCEDURES[workload.procedure](cluster, perf)
    fault = workload.fault
    run = generate(cluster, perf, None if fault is None else lambda: os.kill(cluster.pids[0], fault))
    if workload.leveret_only and keep_queues and fault is None:
        cluster.expect_replicas_everywhere()
    time.sleep(workload.rest_seconds)
    run.figures[Metric.MEMORY] = sum(cluster.memory_mb())
    return run
