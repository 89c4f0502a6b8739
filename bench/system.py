"""Readings of processes from Linux's /proc, and small helpers for commands and ports."""

import os
import resource
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from bench import BenchError

PATIENCE_SECONDS = 120


def cpu_seconds(pid: int) -> float | None:
    """User and system time of a process's threads and of its past children, or None once it is gone."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return None
    # The command's name comes first and may contain spaces.
    return sum(map(int, stat.rpartition(")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")


def anonymous_rss_mb(pid: int) -> float:
    """Resident memory that no file backs. A process that has ended holds none."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon:")) / 1024


def disk_use_mb(folder: Path) -> float:
    """The blocks of all files below it, which may come and go meanwhile."""
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                blocks += os.stat(os.path.join(parent, name)).st_blocks
    return blocks / 2048


class Peak:
    """The highest of the readings that a thread takes, 50 times a second, while the context lasts."""

    def __init__(self, read: Callable[[], float]) -> None:
        self.value = read()
        self._read = read
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def _watch(self) -> None:
        while not self._done.wait(0.02):
            self.value = max(self.value, self._read())

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()


def wait_until(condition: Callable[[], bool], what: str) -> None:
    """Asks at most half of the time, as an answer may be costly to the broker that is being waited for."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (asked := time.monotonic()) < deadline:
        if condition():
            return
        time.sleep(max(0.01, time.monotonic() - asked))
    raise BenchError(f"waited {PATIENCE_SECONDS} s for {what}")


def raise_open_file_limit() -> None:
    """For the brokers and the generator, which inherit it."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def require_free(port: int) -> None:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise BenchError(f"cannot use port {port} ({error.strerror}): choose another --base-port") from error


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None, stdin: IO[str] | None = None) -> str:
    """Runs a command to its end and returns what it printed."""
    source = stdin or subprocess.DEVNULL
    done = subprocess.run(command, env=env, stdin=source, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"`{' '.join(map(str, command))}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
