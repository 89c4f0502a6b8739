"""A throw-away server, with a folder, a port and a certificate of its own."""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from bench import BenchError, system

HOST = "127.0.0.1"
USER = "shop"
PASSWORD = "s3cr&t w/+rd"

Settings = dict[str, object]


def free_port() -> int:
    """Below those that the system gives to clients, so that it is still free after a restart. So is a node's
    cluster port, which is 20000 above."""
    while True:
        port = random.SystemRandom().randrange(10_000, 12_700)
        with suppress(OSError), socket.create_server((HOST, port)), socket.socket(socket.AF_UNIX) as claim:
            # Until this process ends, so that nobody picks it again before its server has started.
            claim.bind(f"\0leveret-port-{port}")
            claim.detach()
            return port


def program(name: str, *folders: Path) -> Path:
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if found is None:
        raise BenchError(f"{name} is not installed; `.ci/run connectors` installs it")
    return Path(found)


def descendants(pid: int) -> list[int]:
    """With itself. Servers give their children process groups of their own."""
    children: list[str] = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += listing.read_text().split()
    return [pid, *(other for child in children for other in descendants(int(child)))]


def certify(folder: Path, user: int | None = None) -> None:
    """Writes ca.pem, and cert.pem and key.pem for loopback."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = f"-addext subjectAltName=DNS:localhost,IP:{HOST} -addext basicConstraints=CA:FALSE"
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=localhost {names} -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem",
    ):
        subprocess.run(command.split(), user=user, cwd=folder, check=True, capture_output=True)


class Server:
    #: Databases refuse to run as root.
    shuns_root = False

    def __init__(self) -> None:
        # On a disk, and within any user's reach.
        self.folder = Path(tempfile.mkdtemp(prefix="leveret-server-", dir="/var/tmp"))
        self.port = free_port()
        self.authority, self.certificate, self.key = (self.folder / name for name in ("ca.pem", "cert.pem", "key.pem"))
        self._user = pwd.getpwnam("nobody").pw_uid if self.shuns_root and os.geteuid() == 0 else None
        self._process: subprocess.Popen[bytes] | None = None

    def prepare(self) -> None:
        """Before its first start."""

    def command(self) -> Sequence[str | Path]:
        raise NotImplementedError

    def endpoint(self, port: int | None = None) -> Settings:
        """How a flow reaches it, perhaps by way of another port."""
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        return {}

    def is_ready(self) -> bool:
        return system.is_listening(self.port)

    def run(self, *command: str | Path) -> None:
        """As the server's user."""
        subprocess.run(command, user=self._user, cwd=self.folder, check=True, capture_output=True)

    def start(self) -> None:
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self._process = process = subprocess.Popen(
                self.command(),
                env=os.environ | self.environment(),
                user=self._user,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        system.wait_until(lambda: process.poll() is not None or self.is_ready(), type(self).__name__)
        if process.poll() is not None:
            raise BenchError(f"{type(self).__name__} ended: {log.read_text(errors='replace')[-1000:]}")

    def kill(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        process.send_signal(signal.SIGSTOP)
        pids = descendants(process.pid)
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()
        system.wait_until(lambda: not any(map(system.anonymous_rss_mb, pids)), "the server's children to end")

    def __enter__(self) -> Self:
        try:
            os.chown(self.folder, self._user or -1, -1)
            certify(self.folder, self._user)
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder)
