"""Runs `leveretctl perf` against a cluster, causes the workload's fault, and reads CPU time and memory."""

import json
import os
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from bench import BenchError, system
from bench.brokers import Cluster
from bench.management import time_management
from bench.workloads import Metric, Workload

#: Counted from the end of the warm-up, so that the fault falls within the five measured seconds.
FAULT_AFTER_SECONDS = 2


@dataclass(frozen=True)
class Run:
    figures: dict[Metric, float]
    #: Spent by each process during the measured seconds.
    cpu_seconds: dict[str, float]
    seconds: float
    failures: list[str]


@dataclass
class Series:
    """The runs of one workload on one broker."""

    runs: list[Run] = field(default_factory=list)
    error: str | None = None

    @property
    def failures(self) -> list[str]:
        found = [failure for run in self.runs for failure in run.failures]
        return [*found, self.error] if self.error else found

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
                    series.runs.append(_run(workload, cluster, perf, keep_queues=remaining == 0))
    except BenchError as error:
        series.error = str(error)
    return series


def perf_command(binaries: Path) -> list[str]:
    return [str(binaries / "leveretctl"), "perf", "--json"]


def _run(workload: Workload, cluster: Cluster, perf: Sequence[str], keep_queues: bool) -> Run:
    if workload.is_management:
        return Run(time_management(cluster, perf), {}, 0, [])
    command = [*perf, *(workload.perf_arguments or [workload.name]), "--uri", ",".join(cluster.uris)]
    if keep_queues:
        command.append("--keep")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as generator:
        assert generator.stdout is not None
        try:
            cpu_seconds, messages = _follow(generator, workload, cluster)
            output = generator.stdout.read()
        except BaseException:
            generator.kill()
            raise
    if not output:
        raise BenchError(" ".join(messages) or f"leveretctl perf ended with status {generator.returncode}")
    report = json.loads(output)
    time.sleep(workload.rest_seconds)
    figures = {
        Metric.DELIVERIES: report["deliveries_per_second"],
        Metric.CONFIRMS: report["confirms_per_second"],
        Metric.LATENCY: (report["latency_us"] or {}).get("p99"),
        Metric.PAUSE: report["longest_confirm_pause_ms"],
        Metric.MEMORY: sum(map(system.anonymous_rss_mb, cluster.pids)),
    }
    known = {metric: figure for metric, figure in figures.items() if figure is not None}
    return Run(known, cpu_seconds, report["seconds"], report["failures"])


def _follow(
    generator: "subprocess.Popen[str]", workload: Workload, cluster: Cluster
) -> tuple[dict[str, float], list[str]]:
    """Acts on the phases that the generator announces. Returns the CPU time, and whatever else the generator said."""
    assert generator.stderr is not None
    processes = {f"node{number}": pid for number, pid in enumerate(cluster.pids, start=1)}
    processes["generator"] = generator.pid
    fault = threading.Timer(FAULT_AFTER_SECONDS, os.kill, (cluster.pids[0], workload.fault))
    before: dict[str, float] = {}
    spent: dict[str, float] = {}
    messages = []
    try:
        for line in map(str.strip, generator.stderr):
            if line == "perf: measuring":
                before = _cpu_seconds(processes)
                if workload.fault is not None:
                    fault.start()
            elif line == "perf: finishing":
                after = _cpu_seconds(processes)
                spent = {name: after[name] - before[name] for name in before if name in after}
            elif not line.startswith("perf: "):
                messages.append(line)
    finally:
        fault.cancel()
    return spent, messages


def _cpu_seconds(processes: dict[str, int]) -> dict[str, float]:
    return {name: seconds for name, pid in processes.items() if (seconds := system.cpu_seconds(pid)) is not None}
