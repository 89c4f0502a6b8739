"""PostgreSQL and MariaDB, with TLS and a password."""

import os
from collections.abc import Sequence
from pathlib import Path

from bench import BenchError, system
from bench.servers.process import HOST, PASSWORD, USER, Server, Settings, program


class Database(Server):
    shuns_root = True
    type: str
    name: str

    def endpoint(self, port: int | None = None) -> Settings:
        place = {"type": self.type, "host": HOST, "port": port or self.port, "database": self.name}
        return place | {"user": USER, "password": PASSWORD, "ca_certificate": self.authority.read_text()}


def _postgres(name: str) -> Path:
    return program(name, *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))


class Postgres(Database):
    type, name = "postgres", "postgres"

    def prepare(self) -> None:
        (self.folder / "password").write_text(PASSWORD)
        login = ("-U", USER, "-A", "scram-sha-256", "--pwfile=password")
        self.run(_postgres("initdb"), "-D", "data", *login, "-E", "UTF8", "--no-locale", "--no-sync")

    def command(self) -> Sequence[str | Path]:
        # A killed server leaves it, and its process may not have been reaped.
        (self.folder / "data/postmaster.pid").unlink(missing_ok=True)
        tls = ("-l", f"--ssl_cert_file={self.certificate}", f"--ssl_key_file={self.key}")
        memory = "--dynamic_shared_memory_type=mmap"
        return [
            _postgres("postgres"),
            "-D",
            "data",
            "-h",
            HOST,
            "-p",
            str(self.port),
            "-k",
            "",
            *tls,
            memory,
            "--timezone=Asia/Tokyo",
        ]

    def is_ready(self) -> bool:
        try:
            return bool(system.run([_postgres("pg_isready"), "-h", HOST, "-p", str(self.port)]))
        except BenchError:
            return False

    def ask(self, sql: str) -> str:
        place = ("-h", HOST, "-p", str(self.port), "-U", USER, self.name)
        return system.run([_postgres("psql"), "-XAt", "-c", sql, *place], os.environ | {"PGPASSWORD": PASSWORD}).strip()


class MariaDb(Database):
    type, name = "mysql", "shop"

    def _options(self) -> list[str]:
        return [
            "--no-defaults",
            f"--datadir={self.folder}/data",
            f"--tmpdir={self.folder}",
            "--innodb-log-file-size=32M",
        ]

    def prepare(self) -> None:
        self.run(program("mariadb-install-db"), *self._options(), "--skip-test-db")
        (self.folder / "start.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS {self.name} CHARACTER SET utf8mb4;\n"
            f"GRANT ALL ON *.* TO {USER}@'%' IDENTIFIED BY '{PASSWORD}';\n"
        )

    def command(self) -> Sequence[str | Path]:
        place = (
            f"--bind-address={HOST}",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--skip-name-resolve",
        )
        tls = (f"--ssl-cert={self.certificate}", f"--ssl-key={self.key}")
        # Neither its zone nor its laxness may show in what a flow reads and writes.
        manners = ("--default-time-zone=+09:00", "--sql-mode=", f"--init-file={self.folder}/start.sql")
        return [program("mariadbd"), *self._options(), *place, *tls, *manners]
