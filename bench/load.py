"""Runs `leveretctl perf` against a cluster, acts in the middle of the run, and reads CPU time and memory."""

import json
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench import BenchError, system
from bench.brokers import Cluster
from bench.workloads import Metric

#: Counted from the end of the warm-up, so that it falls within the five measured seconds.
MIDWAY_SECONDS = 2
#: The figures that the generator reports under the same name.
_REPORTED = (Metric.DELIVERIES, Metric.CONFIRMS, Metric.OPERATIONS, Metric.PAUSE, Metric.DELIVERY_PAUSE)


@dataclass(frozen=True)
class Run:
    figures: dict[Metric, float]
    #: Spent by each process during the measured seconds.
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    seconds: float = 0
    failures: list[str] = field(default_factory=list)
    #: In place of a figure, many by name. Each must meet the target, and the worst stands for all.
    parts: dict[Metric, dict[str, float]] = field(default_factory=dict)


def perf_command(binaries: Path) -> list[str]:
    return [str(binaries / "leveretctl"), "perf", "--json"]


def generate(
    cluster: Cluster, perf: Sequence[str], midway: Callable[[], object] | None = None, end_after_midway: bool = False
) -> Run:
    command = [*perf, "--uri", ",".join(cluster.uris)]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as generator,
        ThreadPoolExecutor() as pool,
    ):
        assert generator.stdout is not None
        acts: list[Future[None]] = []

        def act(action: Callable[[], object]) -> None:
            try:
                time.sleep(MIDWAY_SECONDS)
                action()
            finally:
                if end_after_midway:
                    generator.send_signal(signal.SIGINT)

        def on_measuring() -> None:
            if midway is not None:
                acts.append(pool.submit(act, midway))

        try:
            cpu_seconds, messages = _follow(generator, cluster, on_measuring)
            output = generator.stdout.read()
        except BaseException:
            generator.kill()
            raise
        for outcome in acts:
            outcome.result()
    if not output:
        raise BenchError(" ".join(messages) or f"leveretctl perf ended with status {generator.returncode}")
    report = json.loads(output)
    figures = {metric: report.get(metric.value) for metric in _REPORTED}
    figures[Metric.LATENCY] = (report.get("latency_us") or {}).get("p99")
    known = {metric: figure for metric, figure in figures.items() if figure is not None}
    return Run(known, cpu_seconds, report["seconds"], report.get("failures", []))


def _follow(
    generator: "subprocess.Popen[str]", cluster: Cluster, on_measuring: Callable[[], object]
) -> tuple[dict[str, float], list[str]]:
    """Acts on the phases that the generator announces. Returns the CPU time, and whatever else the generator said."""
    assert generator.stderr is not None
    processes = {f"node{number}": pid for number, pid in enumerate(cluster.pids, start=1)}
    processes["generator"] = generator.pid
    before: dict[str, float] = {}
    spent: dict[str, float] = {}
    messages = []
    for line in map(str.strip, generator.stderr):
        if line == "perf: measuring":
            before = _cpu_seconds(processes)
            on_measuring()
        elif line == "perf: finishing":
            after = _cpu_seconds(processes)
            spent = {name: after[name] - before[name] for name in before if name in after}
        elif not line.startswith("perf: "):
            messages.append(line)
    return spent, messages


def _cpu_seconds(processes: dict[str, int]) -> dict[str, float]:
    return {name: seconds for name, pid in processes.items() if (seconds := system.cpu_seconds(pid)) is not None}
