"""Runs the pages' commands as they are written, with these substitutes:

- The programs are the debug builds in `LEVERET_BINARIES`, by default `target/debug`.
- `LEVERET_HOME` is an empty folder, and `LEVERET_PORT` and `AMQP_URL` move the nodes from 5672 to free ports.

Each test names any others that it makes.
"""

import os
import socket
import sys
from pathlib import Path

import pytest

from pages import ROOT
from terminal import Terminal

FIRST_PORT, PORTS_PER_WORKER, NODES = 6200, 15, 3


def is_free(port):
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


@pytest.fixture
def port():
    """The first of three AMQP ports. A node also takes the ports 10000 and 20000 above its own."""
    first = FIRST_PORT + PORTS_PER_WORKER * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    for port in range(first, first + PORTS_PER_WORKER, NODES):
        if all(is_free(port + node + above) for node in range(NODES) for above in (0, 10000, 20000)):
            return port
    pytest.fail(f"no free ports from {first} on")


@pytest.fixture
def binaries():
    return Path(os.environ.get("LEVERET_BINARIES", ROOT / "target/debug")).resolve()


@pytest.fixture
def folder(tmp_path):
    """Where each terminal opens."""
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def open_terminal(tmp_path, folder, port, binaries):
    terminals = []
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LEVERET_", "RABBITMQ_"))}

    def open_terminal(programs=binaries):
        # Debian has logrotate in /usr/sbin.
        path = [programs, Path(sys.executable).parent, inherited["PATH"], "/usr/sbin"]
        environment = inherited | {
            "PATH": os.pathsep.join(map(str, path)),
            "LEVERET_HOME": str(tmp_path / "home"),
            "LEVERET_PORT": str(port),
            "AMQP_URL": f"amqp://guest:guest@127.0.0.1:{port}",
        }
        terminals.append(Terminal(folder, tmp_path / f"terminal-{len(terminals)}", environment))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()
