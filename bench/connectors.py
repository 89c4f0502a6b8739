"""The workloads that time flows against real servers: PostgreSQL, and each file store beside its own client."""

import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bench import BenchError, system
from bench.brokers import Cluster
from bench.flows import Component, await_length, define, digest_of, scratch_folder, start
from bench.load import Run
from bench.servers.databases import Postgres
from bench.servers.stores import FileServer, Minio, OpenSsh
from bench.workloads import Metric

INSERTED_ROWS = 1_000_000
QUERIED_ROWS = 10_000_000
FILE_MB = 1000
LONG_FILE_MB = 5000


def inserts(cluster: Cluster, _perf: Sequence[str]) -> Run:
    """The queue is filled beforehand, with one row in each message."""
    with Postgres() as database, scratch_folder() as folder:
        database.ask(
            "CREATE TABLE orders (id bigint PRIMARY KEY, customer text, total numeric, placed timestamptz, paid bool)"
        )
        with (folder / "orders").open("w") as orders:
            for number in range(INSERTED_ROWS):
                row = {"id": number, "customer": f"customer-{number % 9973}", "total": number % 997 / 4}
                print(json.dumps(row | {"placed": "2027-01-02T09:30:00Z", "paid": True}), file=orders)
        define(
            cluster,
            "fill",
            False,
            read={"type": "tail", "paths": [f"{folder}/orders"]},
            store={"type": "queue-out", "queue": "orders"},
        )
        start(cluster, "fill")
        await_length(cluster, "orders", INSERTED_ROWS)
        cluster.api("PUT", "flow-endpoints/%2f/database", database.endpoint())
        define(
            cluster,
            "insert",
            True,
            read={"type": "queue-in", "queue": "orders"},
            write={"type": "sql", "endpoint": "database", "table": "orders"},
        )
        seconds = _time(
            lambda: _run(cluster, "insert", lambda: _count(cluster, "insert", "write", "messages_out") >= INSERTED_ROWS)
        )
        if (found := database.ask("SELECT count(*) FROM orders")) != str(INSERTED_ROWS):
            raise BenchError(f"the table has {found} rows")
    return Run({Metric.ROWS: INSERTED_ROWS / seconds})


def long_query(cluster: Cluster, _perf: Sequence[str]) -> Run:
    """Each row becomes a message in a stream."""
    query = (
        f"SELECT n AS id, md5(n::text) AS code, n / 4.0 AS total FROM (SELECT generate_series(1, {QUERIED_ROWS}) n) s"
    )
    with Postgres() as database:
        cluster.api("PUT", "flow-endpoints/%2f/database", database.endpoint())
        read: Component = {"type": "sql", "endpoint": "database", "query": query, "every": "1h"}
        define(cluster, "query", False, read=read, store={"type": "queue-out", "stream": "rows"})
        seconds, memory = _watch(
            cluster, "query", lambda: _count(cluster, "query", "store", "messages_out") / QUERIED_ROWS
        )
        await_length(cluster, "rows", QUERIED_ROWS)
    return Run({Metric.ROWS: QUERIED_ROWS / seconds, **memory})


def long_transfer(cluster: Cluster, _perf: Sequence[str]) -> Run:
    """One file from SFTP to S3, as the template does it."""
    with OpenSsh() as source, Minio() as target, scratch_folder() as folder:
        (source.files / "in").mkdir()
        _write_file(original := source.files / "in/file", LONG_FILE_MB)
        _define_copy(cluster, source, target, "256MiB")
        seconds, memory = _watch(
            cluster, "copy", lambda: _count(cluster, "copy", "write", "bytes_out") / 1e6 / LONG_FILE_MB
        )
        _check_copy(target, original, folder)
    return Run({Metric.THROUGHPUT: LONG_FILE_MB / seconds, **memory})


def store(cluster: Cluster, _perf: Sequence[str], kind: Callable[[], FileServer]) -> Run:
    """One file goes from the server into a connection, and then from there back to the server."""
    with kind() as server, scratch_folder() as folder:
        _write_file(original := folder / "file", FILE_MB)
        client_up = _time_transfer(lambda: server.upload(original, "in/file"))
        client_down = _time_transfer(lambda: server.download("in/file", folder / "copy"))
        _define_copy(cluster, server, server, "10GB")

        def move(name: str) -> None:
            cluster.api("POST", "flows/%2f/copy/start", {"components": [name]})
            system.wait_until(lambda: _count(cluster, "copy", name, "bytes_out") >= FILE_MB * 10**6, "the file")

        down, up = _time_transfer(lambda: move("read")), _time_transfer(lambda: move("write"))
        _check_copy(server, original, folder)
    shares = {Metric.DOWNLOAD_SHARE: 100 * client_down / down, Metric.UPLOAD_SHARE: 100 * client_up / up}
    return Run({Metric.DOWNLOAD: FILE_MB / down, Metric.UPLOAD: FILE_MB / up, **shares})


def _define_copy(cluster: Cluster, source: FileServer, target: FileServer, max_bytes: str) -> None:
    cluster.api("PUT", "flow-endpoints/%2f/source", source.endpoint())
    cluster.api("PUT", "flow-endpoints/%2f/target", target.endpoint())
    read = {
        "type": "file-in",
        "endpoint": "source",
        "directory": source.directory("in"),
        "too_large": "split",
        "min_age": "0s",
    }
    write = {
        "type": "file-out",
        "endpoint": "target",
        "directory": target.directory("out"),
        "mode": "each",
        "path": "${filename}",
    }
    connection = {"from": "read.success", "to": "write", "max_bytes": max_bytes}
    cluster.api("PUT", "flows/%2f/copy", {"components": {"read": read, "write": write}, "connections": [connection]})


def _write_file(path: Path, megabytes: int) -> None:
    with path.open("wb") as file:
        file.writelines(os.urandom(10**6) for _ in range(megabytes))


def _check_copy(server: FileServer, original: Path, folder: Path) -> None:
    server.download("out/file", folder / "copy")
    if digest_of([folder / "copy"]) != digest_of([original]):
        raise BenchError("the copy differs from the file")


def _count(cluster: Cluster, flow: str, component: str, figure: str) -> int:
    status = cluster.api("GET", f"flows/%2f/{flow}/status")["components"][component]
    if status["failed"] or "obstacle" in status:
        raise BenchError(f"{component}: {status['bulletins']}")
    return int(status[figure])


def _run(cluster: Cluster, flow: str, is_done: Callable[[], bool]) -> None:
    start(cluster, flow)
    system.wait_until(is_done, f"the flow {flow}")


def _time(work: Callable[[], None]) -> float:
    """What is left to be written back does not compete with it."""
    os.sync()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _time_transfer(work: Callable[[], None]) -> float:
    """A virtual machine may hand free pages back to its host, and their next use then costs several times the transfer.

    So enough of them are touched just before, for the client and for Leveret alike.
    """
    os.sync()
    bytearray(b"x") * (3 * FILE_MB * 10**6)
    return _time(work)


def _watch(cluster: Cluster, flow: str, progress: Callable[[], float]) -> tuple[float, dict[Metric, float]]:
    """The seconds until the progress is 1, and the peaks of memory in both halves."""
    peaks = [0.0, 0.0]

    def is_done() -> bool:
        done = progress()
        peaks[done > 0.5] = max(peaks[done > 0.5], *cluster.memory_mb())
        return done >= 1

    seconds = _time(lambda: _run(cluster, flow, is_done))
    return seconds, {Metric.PEAK_MEMORY: max(peaks), Metric.MEMORY_GROWTH: peaks[1] - peaks[0]}
