"""The workloads that time flows: from a file through a stream into files, a chain of transforms, and idle files."""

import hashlib
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

from bench import BenchError, system
from bench.brokers import DATA_ROOT, Cluster
from bench.load import Run
from bench.scale import idle_cpu_percent
from bench.workloads import Metric

#: By the size of a line, with its newline.
LINES = {100: 5_000_000, 1024: 1_000_000}
ROLLED_FILES = 10
CHAIN_MESSAGES = 1_000_000
IDLE_FILES = 1000
NEW_LINES = 21

#: With larger batches and a larger buffer than its defaults. It neither syncs nor confirms.
_RSYSLOG = """
global(workDirectory="{folder}")
main_queue(queue.size="100000" queue.dequeueBatchSize="4096")
module(load="imfile")
template(name="raw" type="string" string="%rawmsg%\\n")
input(type="imfile" file="{source}" tag="bench")
if $inputname == "imfile" then action(type="omfile" file="{target}" template="raw" ioBufferSize="256k")
"""

Component = dict[str, object]


def tail(cluster: Cluster, _perf: Sequence[str], line_bytes: int, provenance: bool) -> Run:
    """The time runs from the start of both flows until the last line is in a finished file."""
    count = LINES[line_bytes]
    with scratch_folder() as folder:
        source, archive = folder / "shop.log", folder / "archive"
        _write_log(source, count, line_bytes)
        write: Component = {"type": "file-out", "directory": str(archive), "path": "all.log"}
        write |= {"roll_count": count // ROLLED_FILES, "roll_size": "1GB"}
        define(cluster, "collect", provenance, read=_tail(source), store={"type": "queue-out", "stream": "logs"})
        define(cluster, "archive", provenance, read={"type": "queue-in", "stream": "logs"}, write=write)
        with system.Peak(lambda: max(cluster.memory_mb())) as memory:
            began, [cpu_before] = time.perf_counter(), cluster.cpu_seconds()
            start(cluster, "collect", "archive")
            system.wait_until(lambda: _size(archive.glob("all-*")) >= count * line_bytes, "the last line")
            seconds, [cpu_after] = time.perf_counter() - began, cluster.cpu_seconds()
        if digest_of(sorted(archive.glob("all-*"))) != digest_of([source]):
            raise BenchError("the rolled files do not hold each line once and in order")
        figures = {
            Metric.LINES: count / seconds,
            Metric.THROUGHPUT: count * line_bytes / 1e6 / seconds,
            Metric.PEAK_MEMORY: memory.value,
        }
        if not provenance and (rsyslog_seconds := _time_rsyslog(folder, source)) is not None:
            figures[Metric.RSYSLOG_LINES] = count / rsyslog_seconds
    return Run(figures, {"node1": cpu_after - cpu_before}, seconds)


def chain(cluster: Cluster, _perf: Sequence[str], provenance: bool) -> Run:
    """The first queue is filled beforehand. The time runs until all its messages are in the second."""
    with scratch_folder() as folder:
        _write_log(folder / "shop.log", CHAIN_MESSAGES, 100)
        define(cluster, "fill", False, read=_tail(folder / "shop.log"), store={"type": "queue-out", "queue": "raw"})
        start(cluster, "fill")
        await_length(cluster, "raw", CHAIN_MESSAGES)
        cluster.api("POST", "flows/%2f/fill/stop", {})
    define(
        cluster,
        "chain",
        provenance,
        ("success", "matched", "served", "success"),
        read={"type": "queue-in", "queue": "raw"},
        extract={"type": "extract", "groups": r"(?<level>[A-Z]+) (?<status>\d+)", "terminate": ["unmatched"]},
        route={"type": "route", "conditions": {"served": "status < 500"}, "terminate": ["unmatched"]},
        replace={"type": "replace", "regex": r"user=\d+", "with": "user=hidden"},
        store={"type": "queue-out", "queue": "clean"},
    )
    began, [cpu_before] = time.perf_counter(), cluster.cpu_seconds()
    start(cluster, "chain")
    await_length(cluster, "clean", CHAIN_MESSAGES)
    seconds, [cpu_after] = time.perf_counter() - began, cluster.cpu_seconds()
    one = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
    [first] = cluster.api("POST", "queues/%2f/clean/get", one)
    if "user=hidden" not in first["payload"] or first["properties"]["headers"].get("level") != "INFO":
        raise BenchError(f"the chain gave {first}")
    return Run({Metric.MESSAGES: CHAIN_MESSAGES / seconds}, {"node1": cpu_after - cpu_before}, seconds)


def idle_files(cluster: Cluster, _perf: Sequence[str]) -> Run:
    """Ten files in each directory. A new line's delay ends when it is in the rolling file."""
    with scratch_folder() as folder:
        files = [folder / f"host-{n // 100}" / f"service-{n // 10}" / f"{n}.log" for n in range(IDLE_FILES)]
        for file in files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("started\n")
        archive = folder / "archive"
        write: Component = {"type": "file-out", "directory": str(archive), "path": "all", "roll_age": "1h"}
        define(cluster, "idle", True, read=_tail(folder / "*/*/*.log"), write=write)
        start(cluster, "idle")
        system.wait_until(lambda: _size(archive.glob("*")) == _size(files), "the first lines")
        [cpu] = idle_cpu_percent(cluster)
        [output], delays = archive.iterdir(), []
        for _ in range(NEW_LINES):
            began, size = time.perf_counter(), _size([output])
            with random.choice(files).open("a") as log:
                log.write("awake\n")
            while _size([output]) == size:
                if time.perf_counter() - began > system.PATIENCE_SECONDS:
                    raise BenchError("a new line did not arrive")
                time.sleep(0.0005)
            delays.append(1000 * (time.perf_counter() - began))
    return Run({Metric.NODE_IDLE_CPU: cpu, Metric.LINE_DELAY: statistics.median(delays)})


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="files-", dir=DATA_ROOT) as folder:
        yield Path(folder)


def _write_log(path: Path, count: int, line_bytes: int) -> None:
    """It is synced, so that writing it back does not compete with what is timed."""
    with path.open("w") as log:
        starts = (f"{number:09} INFO 200 user={number % 9973} GET /orders/" for number in range(count))
        log.writelines(start.ljust(line_bytes - 1, "x") + "\n" for start in starts)
    system.run(["sync", path])


def _tail(pattern: Path) -> Component:
    return {"type": "tail", "paths": [str(pattern)]}


def define(
    cluster: Cluster, name: str, provenance: bool, outputs: Sequence[str] = ("success",), **components: Component
) -> None:
    """Each component leads to the next, by one of `outputs`."""
    pairs = zip(pairwise(components), outputs, strict=True)
    connections = [{"from": f"{source}.{output}", "to": target} for (source, target), output in pairs]
    document = {"provenance": {"sample": float(provenance)}, "components": components, "connections": connections}
    cluster.api("PUT", f"flows/%2f/{name}", document)


def start(cluster: Cluster, *flows: str) -> None:
    for name in flows:
        cluster.api("POST", f"flows/%2f/{name}/start", {})


def await_length(cluster: Cluster, name: str, length: int) -> None:
    def found() -> int:
        return sum(queue.get("messages", 0) for queue in cluster.api("GET", "queues") if queue["name"] == name)

    system.wait_until(lambda: found() >= length, f"{length} messages in {name}")
    if found() != length:
        raise BenchError(f"{name} holds {found()} messages, and not {length}")


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def digest_of(files: Iterable[Path]) -> bytes:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.digest()


def _time_rsyslog(folder: Path, source: Path) -> float | None:
    """A process of its own copies the file's lines to another. It may reorder them, so only the size is checked."""
    program = shutil.which("rsyslogd") or shutil.which("rsyslogd", path="/usr/sbin")
    if program is None:
        print("(rsyslog is not installed) ", end="", file=sys.stderr)
        return None
    config, target, size = folder / "rsyslog.conf", folder / "rsyslog.out", _size([source])
    config.write_text(_RSYSLOG.format(folder=folder, source=source, target=target))
    target.touch()
    began = time.perf_counter()
    with subprocess.Popen([program, "-n", "-f", config, "-i", folder / "rsyslog.pid"]) as rsyslog:
        try:
            system.wait_until(lambda: rsyslog.poll() is not None or _size([target]) >= size, "rsyslog")
            seconds = time.perf_counter() - began
        finally:
            rsyslog.kill()
    if _size([target]) != size:
        raise BenchError(f"rsyslog wrote {_size([target])} of {size} bytes")
    return seconds
