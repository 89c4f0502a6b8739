"""What is measured and the target for each figure. The load itself is defined by `leveretctl perf --list`."""

import signal
from dataclasses import dataclass
from enum import Enum


class Metric(Enum):
    """A figure of a run. The value is its key in the JSON output."""

    DELIVERIES = "deliveries_per_second"
    CONFIRMS = "confirms_per_second"
    LATENCY = "p99_latency_us"
    PAUSE = "longest_confirm_pause_ms"
    MEMORY = "anonymous_rss_mb"
    IMPORT = "import_ms"
    PAGE = "page_ms"
    LIST = "whole_list_ms"
    COMMAND = "command_ms"
    POLLING = "polling_cost_percent"

    @property
    def lower_is_better(self) -> bool:
        return self not in (Metric.DELIVERIES, Metric.CONFIRMS)


@dataclass(frozen=True)
class Target:
    """Leveret must beat RabbitMQ `times` over, or stay under `at_most`. With neither, the checks alone decide."""

    metric: Metric
    times: float | None = None
    at_most: float | None = None


@dataclass(frozen=True)
class Workload:
    name: str
    targets: tuple[Target, ...]
    nodes: int = 1
    #: Needs an `ha-mode` policy, and so the last RabbitMQ that has mirrored queues.
    mirrored: bool = False
    #: Sent to the queue's leader in the middle of the run.
    fault: signal.Signals | None = None
    #: The arguments of `leveretctl perf`, where they are not just the name.
    perf_arguments: tuple[str, ...] = ()
    #: How long the broker is left alone before its memory is read.
    rest_seconds: float = 0
    #: Times the HTTP API and the command line.
    is_management: bool = False

    @property
    def spoils_broker(self) -> bool:
        """Whether a second run needs a new broker."""
        reads_memory = any(target.metric is Metric.MEMORY for target in self.targets)
        return self.fault is not None or self.is_management or reads_memory


def _rate(times: float) -> tuple[Target, ...]:
    return (Target(Metric.DELIVERIES, times),)


_MANAGEMENT = (
    Target(Metric.IMPORT, at_most=2000),
    Target(Metric.PAGE, at_most=50),
    Target(Metric.LIST, at_most=500),
    Target(Metric.COMMAND, at_most=50),
    Target(Metric.POLLING, at_most=5),
)

WORKLOADS = (
    Workload("transient", _rate(35)),
    Workload("acked", _rate(25)),
    Workload("durable", _rate(15)),
    Workload("one-confirm", _rate(4)),
    Workload("prefetch-one", _rate(6)),
    Workload("large", _rate(1.6)),
    Workload("fanout", _rate(60)),
    Workload("topic", _rate(40)),
    Workload("many-queues", _rate(20)),
    Workload("latency", (Target(Metric.LATENCY, 3),)),
    Workload("replicated", _rate(15), nodes=3),
    Workload("replicated-small", _rate(50), nodes=3),
    Workload("mirrored", _rate(25), nodes=3, mirrored=True),
    Workload("replicated-many", _rate(10), nodes=3),
    Workload("replicated-one-confirm", _rate(4), nodes=3),
    Workload("replicated-latency", (Target(Metric.LATENCY, 10),), nodes=3),
    Workload("failover", (Target(Metric.PAUSE, at_most=60),), nodes=3, fault=signal.SIGKILL),
    Workload("frozen-leader", (Target(Metric.PAUSE, at_most=2000),), nodes=3, fault=signal.SIGSTOP),
    Workload(
        "mirrored-failover",
        (Target(Metric.DELIVERIES), Target(Metric.PAUSE, at_most=60)),
        nodes=3,
        mirrored=True,
        fault=signal.SIGKILL,
    ),
    Workload("idle", (Target(Metric.MEMORY, 10),), perf_arguments=("--count", "1"), rest_seconds=2),
    Workload("backlog", (Target(Metric.CONFIRMS, 35), Target(Metric.MEMORY, 20))),
    Workload("drain", _rate(60)),
    Workload("management", _MANAGEMENT, is_management=True),
)
