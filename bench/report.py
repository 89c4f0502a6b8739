"""Judges the figures against their targets, and writes them as Markdown or JSON."""

import json
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

from bench.measure import Series
from bench.workloads import Metric, Target, Workload

LEVERET = "Leveret"
RABBITMQ = "RabbitMQ"

_LABELS = {
    Metric.DELIVERIES: ("deliveries a second", ""),
    Metric.CONFIRMS: ("confirms a second", ""),
    Metric.OPERATIONS: ("operations a second", ""),
    Metric.LATENCY: ("p99 latency", " µs"),
    Metric.PAUSE: ("longest pause in confirms", " ms"),
    Metric.DELIVERY_PAUSE: ("longest pause in deliveries", " ms"),
    Metric.MEMORY: ("memory", " MB"),
    Metric.IDLE_CPU: ("idle CPU", "%"),
    Metric.NODE_MEMORY: ("a node's memory at rest", " MB"),
    Metric.NODE_IDLE_CPU: ("a node's idle CPU", "%"),
    Metric.PEAK_MEMORY: ("a node's peak memory", " MB"),
    Metric.PEAK_DISK: ("a node's peak disk", " MB"),
    Metric.ELECTIONS: ("until all have a new leader", " ms"),
    Metric.RESTART: ("restart after a clean stop", " ms"),
    Metric.RESTART_AFTER_KILL: ("restart after `kill -9`", " ms"),
    Metric.IMPORT: ("importing 10,000 queues", " ms"),
    Metric.PAGE: ("a page of 100 of them", " ms"),
    Metric.LIST: ("listing them all", " ms"),
    Metric.COMMAND: ("`list_users`", " ms"),
    Metric.POLLING: ("rate lost to polling", "%"),
    Metric.SEEK_BY_OFFSET: ("slowest seek by offset", " ms"),
    Metric.SEEK_BY_TIME: ("slowest seek by time", " ms"),
    Metric.COMPACTION: ("compaction", " MB/s"),
    Metric.LINES: ("lines a second", ""),
    Metric.RSYSLOG_LINES: ("rsyslog's lines a second, from file to file", ""),
    Metric.THROUGHPUT: ("throughput", " MB/s"),
    Metric.MESSAGES: ("messages a second", ""),
    Metric.LINE_DELAY: ("a new line's delay", " ms"),
    Metric.REMOVAL: ("removing 10 million", " ms"),
    Metric.ONE_CORE: ("deliveries a second, with the node on one core", ""),
    Metric.WORST_ROUTE: ("the worst route", " ms"),
    Metric.WORST_COMMAND: ("the worst command", " ms"),
    Metric.WORST_GROWTH: ("the worst growth beyond the job's", "x"),
    Metric.ROWS: ("rows a second", ""),
    Metric.DOWNLOAD: ("from the server", " MB/s"),
    Metric.UPLOAD: ("to the server", " MB/s"),
    Metric.DOWNLOAD_SHARE: ("from the server, beside its own client", "%"),
    Metric.UPLOAD_SHARE: ("to the server, beside its own client", "%"),
    Metric.MEMORY_GROWTH: ("the second half's peak above the first's", " MB"),
}


@dataclass(frozen=True)
class Result:
    workload: Workload
    #: By broker; one that was not run is absent.
    series: dict[str, Series]

    def figure(self, broker: str, target: Target) -> float | None:
        return self.series[broker].median(target.metric) if broker in self.series else None

    def ratio(self, target: Target) -> float | None:
        """How many times better Leveret is."""
        ours, theirs = self.figure(LEVERET, target), self.figure(RABBITMQ, target)
        if ours is None or theirs is None or min(ours, theirs) <= 0:
            return None
        return theirs / ours if target.metric.lower_is_better else ours / theirs

    def parts(self, target: Target) -> list[tuple[str, "Result"]]:
        """Those that Leveret has, the worst first: by their ratios where there are any, and else the highest."""
        runs = self.series[LEVERET].runs if LEVERET in self.series else []
        parts = {
            name: Result(
                self.workload, {broker: each.part(target.metric, name) for broker, each in self.series.items()}
            )
            for run in runs
            for name in run.parts.get(target.metric, {})
        }
        return sorted(parts.items(), key=lambda it: (it[1].ratio(target) or inf, -(it[1].figure(LEVERET, target) or 0)))

    def worst(self, target: Target) -> tuple[str | None, "Result"]:
        return next(iter(self.parts(target)), (None, self))

    @property
    def leveret_failed(self) -> bool:
        return LEVERET in self.series and bool(self.series[LEVERET].failures)

    def met(self, target: Target) -> bool | None:
        """None when a figure that the verdict needs was not measured."""
        if self.leveret_failed:
            return False
        ours, ratio = self.figure(LEVERET, target), self.ratio(target)
        if target.times is not None:
            return None if ratio is None else ratio >= target.times
        if ours is None:
            return None
        if target.at_least is not None:
            return ours >= target.at_least
        return target.at_most is None or ours <= target.at_most


def as_json(results: Sequence[Result]) -> str:
    return json.dumps([_json_result(result) for result in results], indent=2)


def _json_result(result: Result) -> dict[str, object]:
    targets = [
        {
            "metric": target.metric.value,
            "worst_part": name,
            "medians": {broker: worst.figure(broker, target) for broker in result.series},
            "ratio": worst.ratio(target),
            "target_ratio": target.times,
            "target_at_most": target.at_most,
            "target_at_least": target.at_least,
            "met": worst.met(target),
        }
        for target in result.workload.targets
        for name, worst in [result.worst(target)]
    ]
    runs = {
        broker: [
            {metric.value: figure for metric, figure in run.figures.items()}
            | {metric.value: parts for metric, parts in run.parts.items()}
            | {"seconds": run.seconds, "cpu_seconds": run.cpu_seconds}
            for run in series.runs
        ]
        for broker, series in result.series.items()
    }
    failures = {broker: series.failures for broker, series in result.series.items()}
    return {"workload": result.workload.name, "targets": targets, "runs": runs, "failures": failures}


def as_markdown(results: Sequence[Result], with_cpu: bool) -> str:
    header = ["Workload", "Figure", RABBITMQ, LEVERET, "Ratio", "Target", "Met"]
    worst = [(target, *result.worst(target)) for result in results for target in result.workload.targets]
    rows = [_row(result, target, part) for target, part, result in worst]
    parts = [_table(header, rows, numeric=range(2, 6))]
    if any(result.workload.mirrored and RABBITMQ in result.series for result in results):
        parts.append("RabbitMQ is 3.13.7 in the mirrored workloads, and 4.2.5 elsewhere.")
    offenders = [
        _row(part, target, name)
        for result in results
        for target in result.workload.targets
        for name, part in result.parts(target)
        if part.met(target) is False and not result.leveret_failed
    ]
    if offenders:
        parts += ["All that miss their target:", _table(header, offenders, numeric=range(2, 6))]
    if with_cpu:
        rows = [
            [result.workload.name, broker, describe_cpu(series)]
            for result in results
            for broker, series in result.series.items()
        ]
        parts.append(_table(["Workload", "Broker", "CPU seconds"], rows, numeric=range(0)))
    failures = [
        f"- {result.workload.name} on {broker}: {failure}"
        for result in results
        for broker, series in result.series.items()
        for failure in series.failures
    ]
    parts.append("\n".join(["Failures:", "", *failures]) if failures else "Every run passed its checks.")
    return "\n\n".join(parts)


def describe(workload: Workload, series: Series) -> str:
    """One line on a series that has just ended."""
    figures = [
        f"{_LABELS[target.metric][0]} {_amount(target.metric, series.median(target.metric))}"
        for target in workload.targets
        if not any(target.metric in run.parts for run in series.runs)
    ]
    parts = [*figures, f"CPU seconds: {describe_cpu(series)}"] if series.runs else []
    return "; ".join([*parts, *(f"FAILED: {failure}" for failure in series.failures)])


def describe_cpu(series: Series) -> str:
    if not any(run.cpu_seconds for run in series.runs):
        return "-"
    spent: dict[str, list[float]] = {}
    for run in series.runs:
        for process, seconds in run.cpu_seconds.items():
            spent.setdefault(process, []).append(seconds)
    each = ", ".join(f"{process} {statistics.median(seconds):.2f}" for process, seconds in spent.items())
    return f"{each} in {statistics.median(run.seconds for run in series.runs):.1f} s"


def _row(result: Result, target: Target, part: str | None) -> list[str]:
    lower = " lower" if target.metric.lower_is_better else ""
    if target.times is not None:
        goal = f"{target.times:g}x{lower}"
    elif target.at_most is not None:
        goal = _amount(target.metric, target.at_most)
    elif target.at_least is not None:
        goal = _amount(target.metric, target.at_least)
    else:
        goal = "nothing lost"
    ratio = result.ratio(target)
    return [
        result.workload.name,
        _LABELS[target.metric][0] + (f": `{part}`" if part else ""),
        _amount(target.metric, result.figure(RABBITMQ, target)),
        _amount(target.metric, result.figure(LEVERET, target)),
        "-" if ratio is None else f"{ratio:.1f}x{lower}",
        goal,
        "FAILED" if result.leveret_failed else {True: "yes", False: "no", None: "-"}[result.met(target)],
    ]


def _amount(metric: Metric, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.{1 if value < 20 else 0}f}{_LABELS[metric][1]}"


def _table(header: list[str], rows: list[list[str]], numeric: range) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Iterable[str]) -> str:
        padded = (cell.rjust(widths[i]) if i in numeric else cell.ljust(widths[i]) for i, cell in enumerate(cells))
        return f"| {' | '.join(padded)} |"

    rule = ("-" * (width - 1) + (":" if i in numeric else "-") for i, width in enumerate(widths))
    return "\n".join(map(line, [header, rule, *rows]))
