"""Readings of processes from Linux's /proc, and small helpers for commands and ports."""

import os
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import BenchError


def cpu_seconds(pid: int) -> float | None:
    """User and system time of all of a process's threads, or None once it is gone."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return None
    # The command's name comes first and may contain spaces.
    user, system = stat.rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def anonymous_rss_mb(pid: int) -> float:
    """Resident memory that no file backs. A process that has ended holds none."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon:")) / 1024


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


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> str:
    """Runs a command to its end and returns what it printed."""
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise BenchError(f"`{' '.join(map(str, command))}` failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
