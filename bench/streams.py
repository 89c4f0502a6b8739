"""The workloads that time a stream's seeks, its compaction and the console producer."""

import random
import tempfile
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from bench import BenchError, system
from bench.brokers import DATA_ROOT, Cluster
from bench.load import Run, generate
from bench.workloads import Metric

SEEKS = 100
KEYS = 10_000_000
#: How often each key is written before the compaction.
ROUNDS = 2
VALUE_BYTES = 100
LINES = 5_000_000
STREAM = "measured"


def seeks(cluster: Cluster, perf: Sequence[str]) -> Run:
    """The slowest of each kind, to random places. Each is an HTTP request on a new connection, for one record."""
    failures = generate(cluster, perf).failures
    [stream] = cluster.api("GET", "streams")

    def seek(start: int | str) -> tuple[float, Any]:
        began = time.perf_counter()
        answer = cluster.api("GET", f"streams/%2f/{stream['name']}/records?{urlencode({'from': start, 'count': 1})}")
        return 1000 * (time.perf_counter() - began), answer["records"][0]

    def by_offset(offset: int) -> float:
        elapsed, record = seek(offset)
        if record["offset"] != offset:
            raise BenchError(f"a seek to offset {offset} found {record['offset']}")
        return elapsed

    def by_time(milliseconds: int) -> float:
        elapsed, record = seek(datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds"))
        if abs(record["timestamp"] - milliseconds) > 1000:
            raise BenchError(f"a seek to the time {milliseconds} found {record['timestamp']}")
        return elapsed

    first, last = (seek(offset)[1]["timestamp"] for offset in (0, stream["records"] - 1))
    figures = {
        Metric.SEEK_BY_OFFSET: max(by_offset(random.randrange(stream["records"])) for _ in range(SEEKS)),
        Metric.SEEK_BY_TIME: max(by_time(random.randint(first, last)) for _ in range(SEEKS)),
    }
    return Run(figures, failures=failures)


def compaction(cluster: Cluster, _perf: Sequence[str]) -> Run:
    """Fills a stream and only then makes it compact. The time runs from that order until each key is left once."""
    _stream(cluster, "create")
    _produce(cluster, (f"key-{key},{key:0{VALUE_BYTES}}\n" for _ in range(ROUNDS) for key in range(KEYS)))
    filled = _expect_records(cluster, ROUNDS * KEYS)
    with system.Peak(lambda: max(cluster.memory_mb())) as memory:
        began = time.perf_counter()
        _stream(cluster, "alter", "--config", "cleanup.policy=compact", "--config", "max.compaction.lag.ms=1")
        system.wait_until(lambda: bool(_status(cluster)["records"] <= KEYS), "the compaction")
        seconds = time.perf_counter() - began
    _expect_records(cluster, KEYS)
    return Run({Metric.COMPACTION: filled["raw_bytes"] / 1e6 / seconds, Metric.PEAK_MEMORY: memory.value})


def console_producer(cluster: Cluster, _perf: Sequence[str]) -> Run:
    _stream(cluster, "create", "--partitions", "3")
    seconds = _produce(cluster, (f"key-{line % 100_000},message {line}\n" for line in range(LINES)))
    _expect_records(cluster, LINES)
    return Run({Metric.LINES: LINES / seconds})


def _stream(cluster: Cluster, command: str, *flags: str) -> None:
    system.run([*cluster.ctl, "stream", command, STREAM, *flags], cluster.env)


def _produce(cluster: Cluster, lines: Iterable[str]) -> float:
    """Returns the seconds from the producer's start to its end. It reads a file, so Python does not hold it back."""
    with tempfile.TemporaryFile("w+", dir=DATA_ROOT) as file:
        file.writelines(lines)
        file.seek(0)
        began = time.perf_counter()
        system.run([*cluster.ctl, "stream", "produce", STREAM, "--separator", ","], cluster.env, file)
        return time.perf_counter() - began


def _status(cluster: Cluster) -> Any:
    return cluster.api("GET", f"streams/%2f/{STREAM}")


def _expect_records(cluster: Cluster, count: int) -> Any:
    status = _status(cluster)
    if status["records"] != count:
        raise BenchError(f"the stream holds {status['records']} records, and not {count}")
    return status
