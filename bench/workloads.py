"""What is measured and the target for each figure. The load itself is defined by `leveretctl perf --list`."""

import signal
from dataclasses import dataclass
from enum import Enum, auto


class Metric(Enum):
    """A figure of a run. The value is its key in the JSON output."""

    DELIVERIES = "deliveries_per_second"
    CONFIRMS = "confirms_per_second"
    OPERATIONS = "operations_per_second"
    LATENCY = "p99_latency_us"
    PAUSE = "longest_confirm_pause_ms"
    DELIVERY_PAUSE = "longest_delivery_pause_ms"
    MEMORY = "anonymous_rss_mb"
    IDLE_CPU = "idle_cpu_percent"
    NODE_MEMORY = "node_anonymous_rss_mb"
    NODE_IDLE_CPU = "node_idle_cpu_percent"
    PEAK_MEMORY = "node_peak_anonymous_rss_mb"
    PEAK_DISK = "node_peak_disk_mb"
    ELECTIONS = "elections_ms"
    RESTART = "restart_ms"
    RESTART_AFTER_KILL = "restart_after_kill_ms"
    IMPORT = "import_ms"
    PAGE = "page_ms"
    LIST = "whole_list_ms"
    COMMAND = "command_ms"
    POLLING = "polling_cost_percent"
    SEEK_BY_OFFSET = "slowest_seek_by_offset_ms"
    SEEK_BY_TIME = "slowest_seek_by_time_ms"
    COMPACTION = "compacted_mb_per_second"
    LINES = "lines_per_second"
    RSYSLOG_LINES = "rsyslog_lines_per_second"
    THROUGHPUT = "mb_per_second"
    MESSAGES = "messages_per_second"
    LINE_DELAY = "new_line_delay_ms"
    REMOVAL = "removal_ms"
    ONE_CORE = "one_core_deliveries_per_second"
    WORST_ROUTE = "route_ms"
    WORST_COMMAND = "any_command_ms"
    WORST_GROWTH = "growth_beyond_the_job"
    ROWS = "rows_per_second"
    DOWNLOAD = "download_mb_per_second"
    UPLOAD = "upload_mb_per_second"
    DOWNLOAD_SHARE = "download_percent_of_client"
    UPLOAD_SHARE = "upload_percent_of_client"
    MEMORY_GROWTH = "second_half_peak_growth_mb"

    @property
    def lower_is_better(self) -> bool:
        return not self.value.endswith(("_per_second", "_of_client"))


class Procedure(Enum):
    """How a workload is measured, where one run of the generator is not all."""

    MANAGEMENT = auto()
    CALLS = auto()
    PIKA = auto()
    AMQPLIB = auto()
    JAVA = auto()
    CONNECTIONS = auto()
    DECLARATIONS = auto()
    IDLE_QUEUES = auto()
    DEEP_BACKLOG = auto()
    PEAK_DISK = auto()
    ROLLING_RESTART = auto()
    SEEKS = auto()
    COMPACTION = auto()
    CONSOLE_PRODUCER = auto()
    TAIL = auto()
    TAIL_TRACED = auto()
    TAIL_LARGE = auto()
    TAIL_LARGE_TRACED = auto()
    CHAIN = auto()
    CHAIN_TRACED = auto()
    IDLE_FILES = auto()
    INSERTS = auto()
    LONG_QUERY = auto()
    LONG_TRANSFER = auto()
    S3 = auto()
    SFTP = auto()
    FTP = auto()
    WEBHDFS = auto()
    TLS = auto()
    PURGE = auto()
    DELETE = auto()
    CORES = auto()


@dataclass(frozen=True)
class Target:
    """Leveret must beat RabbitMQ `times` over, or keep to `at_most` or `at_least`. Else the checks alone decide."""

    metric: Metric
    times: float | None = None
    at_most: float | None = None
    at_least: float | None = None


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
    procedure: Procedure | None = None
    leveret_only: bool = False
    #: Lines for the config file of both brokers.
    settings: str = ""

    @property
    def spoils_broker(self) -> bool:
        """Whether a second run needs a new broker."""
        reads_memory = any(target.metric is Metric.MEMORY for target in self.targets)
        return self.fault is not None or self.procedure is not None or reads_memory


def _rate(times: float) -> tuple[Target, ...]:
    return (Target(Metric.DELIVERIES, times),)


_MANAGEMENT = (
    Target(Metric.IMPORT, at_most=2000),
    Target(Metric.PAGE, at_most=50),
    Target(Metric.LIST, at_most=500),
    Target(Metric.COMMAND, at_most=50),
    Target(Metric.POLLING, at_most=5),
)
_CALLS = (Target(Metric.WORST_ROUTE, 1), Target(Metric.WORST_COMMAND, 1), Target(Metric.WORST_GROWTH, at_most=2))
_SHORT_PAUSES = (Target(Metric.PAUSE, at_most=60), Target(Metric.DELIVERY_PAUSE, at_most=60))
_IDLE_QUEUES = (
    Target(Metric.NODE_IDLE_CPU, at_most=2),
    Target(Metric.NODE_MEMORY, at_most=200),
    Target(Metric.ELECTIONS, at_most=3000),
)
_DEEP_BACKLOG = (
    Target(Metric.PEAK_MEMORY, at_most=100),
    Target(Metric.NODE_MEMORY, at_most=100),
    Target(Metric.RESTART, at_most=2000),
    Target(Metric.RESTART_AFTER_KILL, at_most=2000),
)
_SMALL_DISK = (Target(Metric.PEAK_DISK, at_most=500),)
_SEEKS = (Target(Metric.SEEK_BY_OFFSET, at_most=10), Target(Metric.SEEK_BY_TIME, at_most=10))
_COMPACTION = (Target(Metric.COMPACTION, at_least=100), Target(Metric.PEAK_MEMORY, at_most=256))
_LINES = (Target(Metric.LINES, at_least=500_000),)
_SMALL_NODE = Target(Metric.PEAK_MEMORY, at_most=100)
_TAIL = (*_LINES, _SMALL_NODE, Target(Metric.RSYSLOG_LINES))
_TAIL_LARGE = (Target(Metric.THROUGHPUT, at_least=100), Target(Metric.LINES), _SMALL_NODE, Target(Metric.RSYSLOG_LINES))
_TAIL_TRACED = (Target(Metric.LINES), Target(Metric.PEAK_MEMORY))
_IDLE_FILES = (Target(Metric.NODE_IDLE_CPU, at_most=2), Target(Metric.LINE_DELAY))
_FLAT = (Target(Metric.PEAK_MEMORY), Target(Metric.MEMORY_GROWTH))
_STORE = (
    Target(Metric.DOWNLOAD),
    Target(Metric.DOWNLOAD_SHARE, at_least=70),
    Target(Metric.UPLOAD),
    Target(Metric.UPLOAD_SHARE, at_least=70),
)
_TEN_MILLION = ("--count", "10000000", "--consumers", "0", "--persistent", "--confirm", "5000")
_HUNDRED_QUEUES = "failover --queues 100 --rate 10000"


def _alone(
    name: str,
    targets: tuple[Target, ...],
    nodes: int,
    flags: str = "",
    procedure: Procedure | None = None,
    fault: signal.Signals | None = None,
) -> Workload:
    """A workload for Leveret only."""
    arguments = tuple(flags.split())
    return Workload(name, targets, nodes, fault=fault, perf_arguments=arguments, procedure=procedure, leveret_only=True)


def _on_all(nodes: int) -> tuple[Workload, ...]:
    size = f"--queue-arguments x-quorum-initial-group-size={nodes}"
    return (
        _alone(f"replicated-{nodes}", (Target(Metric.DELIVERIES),), nodes, f"replicated {size}"),
        _alone(f"failover-{nodes}", _SHORT_PAUSES, nodes, f"failover {size}", fault=signal.SIGKILL),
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
    Workload("connections", (Target(Metric.MEMORY, 8),), procedure=Procedure.CONNECTIONS),
    Workload("churn", (Target(Metric.OPERATIONS, 12),)),
    Workload(
        "thousand-replicated",
        (Target(Metric.OPERATIONS, 10), Target(Metric.MEMORY, 5), Target(Metric.IDLE_CPU, 10)),
        nodes=3,
        procedure=Procedure.DECLARATIONS,
    ),
    Workload("stream", _rate(20), nodes=3),
    Workload("stream-replay", _rate(45)),
    Workload("management", _MANAGEMENT, perf_arguments=("acked", "--duration", "3"), procedure=Procedure.MANAGEMENT),
    Workload("every-call", _CALLS, procedure=Procedure.CALLS, settings="log.file = node.log"),
    Workload("pika", (Target(Metric.MESSAGES, 1),), procedure=Procedure.PIKA),
    Workload("amqplib", (Target(Metric.MESSAGES, 1),), procedure=Procedure.AMQPLIB),
    Workload("java", (Target(Metric.MESSAGES, 1),), procedure=Procedure.JAVA),
    *(Workload(name, _rate(1)) for name in ("medium", "single-writes", "many-publishers", "many-consumers", "headers")),
    Workload("huge", _rate(1), settings="max_message_size = 134217728"),
    Workload("tls", _rate(1), perf_arguments=("acked",), procedure=Procedure.TLS),
    *(
        Workload(name, (Target(Metric.OPERATIONS, 1),))
        for name in ("empty-bodies", "many-channels", "transactions", "basic-get", "nack-storm", "rpc")
    ),
    Workload("purge", (Target(Metric.REMOVAL, 1),), perf_arguments=_TEN_MILLION, procedure=Procedure.PURGE),
    Workload("delete", (Target(Metric.REMOVAL, 1),), perf_arguments=_TEN_MILLION, procedure=Procedure.DELETE),
    Workload(
        "cores",
        (Target(Metric.ONE_CORE), Target(Metric.DELIVERIES)),
        perf_arguments=("headers", "--publishers", "4"),
        procedure=Procedure.CORES,
        leveret_only=True,
        settings="workers = 2",
    ),
    _alone("idle-queues", _IDLE_QUEUES, 3, procedure=Procedure.IDLE_QUEUES),
    _alone("deep-backlog", _DEEP_BACKLOG, 1, "backlog --count 20000000 --queue-type classic", Procedure.DEEP_BACKLOG),
    _alone("deep-backlog-replicated", _DEEP_BACKLOG, 3, "backlog --count 20000000", Procedure.DEEP_BACKLOG),
    _alone("one-unacked", _SMALL_DISK, 1, procedure=Procedure.PEAK_DISK),
    _alone("one-unacked-replicated", _SMALL_DISK, 3, "one-unacked --queue-type quorum", Procedure.PEAK_DISK),
    _alone("rolling-restart", _SHORT_PAUSES, 3, "failover", Procedure.ROLLING_RESTART),
    _alone("rolling-restart-many", _SHORT_PAUSES, 3, _HUNDRED_QUEUES, Procedure.ROLLING_RESTART),
    _alone("failover-many", _SHORT_PAUSES, 3, _HUNDRED_QUEUES, fault=signal.SIGKILL),
    _alone("stream-seek", _SEEKS, 1, "stream-backlog", Procedure.SEEKS),
    _alone("stream-compaction", _COMPACTION, 1, procedure=Procedure.COMPACTION),
    _alone("stream-produce", _LINES, 1, procedure=Procedure.CONSOLE_PRODUCER),
    _alone("stream-produce-replicated", _LINES, 3, procedure=Procedure.CONSOLE_PRODUCER),
    _alone("flow-tail", _TAIL, 1, procedure=Procedure.TAIL),
    _alone("flow-tail-provenance", _TAIL_TRACED, 1, procedure=Procedure.TAIL_TRACED),
    _alone("flow-tail-large", _TAIL_LARGE, 1, procedure=Procedure.TAIL_LARGE),
    _alone("flow-tail-large-provenance", _TAIL_TRACED, 1, procedure=Procedure.TAIL_LARGE_TRACED),
    _alone("flow-chain", (Target(Metric.MESSAGES, at_least=100_000),), 1, procedure=Procedure.CHAIN),
    _alone("flow-chain-provenance", (Target(Metric.MESSAGES, at_least=30_000),), 1, procedure=Procedure.CHAIN_TRACED),
    _alone("flow-idle-files", _IDLE_FILES, 1, procedure=Procedure.IDLE_FILES),
    _alone("flow-postgres", (Target(Metric.ROWS, at_least=50_000),), 1, procedure=Procedure.INSERTS),
    _alone("flow-long-query", (Target(Metric.ROWS), *_FLAT), 1, procedure=Procedure.LONG_QUERY),
    _alone("flow-long-transfer", (Target(Metric.THROUGHPUT), *_FLAT), 1, procedure=Procedure.LONG_TRANSFER),
    _alone("flow-s3", _STORE, 1, procedure=Procedure.S3),
    _alone("flow-sftp", _STORE, 1, procedure=Procedure.SFTP),
    _alone("flow-ftp", _STORE, 1, procedure=Procedure.FTP),
    _alone("flow-webhdfs", _STORE, 1, procedure=Procedure.WEBHDFS),
    *_on_all(5),
    *_on_all(7),
)
