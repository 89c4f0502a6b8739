"""Servers of files, each with its own command-line client."""

import getpass
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import BenchError, system
from bench.servers.process import HOST, PASSWORD, USER, Server, Settings, program

ROOT = Path(__file__).parents[2]
_MINIO = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "ci-minio/bin"


class FileServer(Server):
    def __init__(self) -> None:
        super().__init__()
        self.files = self.folder / "files"
        self.files.mkdir()

    def directory(self, name: str) -> str:
        """As a flow names it."""
        return f"{self.files}/{name}"

    def upload(self, source: Path, path: str) -> None:
        raise NotImplementedError

    def download(self, path: str, target: Path) -> None:
        raise NotImplementedError


class Minio(FileServer):
    bucket = "shop"

    def prepare(self) -> None:
        (self.files / self.bucket).mkdir()

    def environment(self) -> dict[str, str]:
        quiet = {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "MINIO_CI_CD": "1"}
        return {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD} | quiet

    def command(self) -> Sequence[str | Path]:
        return [
            program("minio", _MINIO),
            "server",
            "--certs-dir",
            "none",
            "--address",
            f"{HOST}:{self.port}",
            self.files,
        ]

    def is_ready(self) -> bool:
        try:
            system.run(["curl", "-sf", "--noproxy", "*", f"http://{HOST}:{self.port}/minio/health/cluster"])
        except BenchError:
            return False
        return True

    def endpoint(self, port: int | None = None) -> Settings:
        return {
            "type": "s3",
            "url": f"http://{HOST}:{port or self.port}",
            "bucket": self.bucket,
            "access_key": USER,
            "secret_key": PASSWORD,
        }

    def directory(self, name: str) -> str:
        return name

    def _copy(self, source: str | Path, target: str | Path) -> None:
        alias = {"MC_HOST_own": f"http://{USER}:{PASSWORD}@{HOST}:{self.port}", "MC_UPDATE": "off"}
        system.run(
            [program("mc", _MINIO), "--config-dir", self.folder / "mc", "-q", "cp", source, target], os.environ | alias
        )

    def upload(self, source: Path, path: str) -> None:
        self._copy(source, f"own/{self.bucket}/{path}")

    def download(self, path: str, target: Path) -> None:
        self._copy(f"own/{self.bucket}/{path}", target)


class OpenSsh(FileServer):
    """It lets in the user who runs it, with a key, for SFTP alone."""

    def prepare(self) -> None:
        for name, kind in (("host-ed25519", "ed25519"), ("host-ecdsa", "ecdsa"), ("user", "ed25519")):
            self.run("ssh-keygen", "-q", "-t", kind, "-N", "", "-f", name)
        (self.folder / "known_hosts").write_text(f"[{HOST}]:{self.port} {self.host_key('ed25519')}")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)

    def host_key(self, kind: str) -> str:
        return (self.folder / f"host-{kind}.pub").read_text()

    def command(self) -> Sequence[str | Path]:
        options = [f"ListenAddress {HOST}:{self.port}", "PidFile none", "StrictModes no", "PasswordAuthentication no"]
        options += [f"HostKey {self.folder}/host-{kind}" for kind in ("ed25519", "ecdsa")]
        options += [f"AuthorizedKeysFile {self.folder}/user.pub", "DisableForwarding yes"]
        options += ["Subsystem sftp internal-sftp", "ForceCommand internal-sftp"]
        return [program("sshd"), "-D", "-e", "-f", "/dev/null", *(f"-o{option}" for option in options)]

    def endpoint(self, port: int | None = None) -> Settings:
        login = {"user": getpass.getuser(), "private_key": (self.folder / "user").read_text()}
        return {
            "type": "sftp",
            "host": HOST,
            "port": port or self.port,
            "host_keys": [self.host_key("ed25519")],
            **login,
        }

    def _sftp(self, line: str) -> None:
        (self.folder / "batch").write_text(line)
        login = ("-F", "/dev/null", "-i", self.folder / "user", f"-oUserKnownHostsFile={self.folder}/known_hosts")
        system.run([program("sftp"), "-b", self.folder / "batch", *login, "-P", str(self.port), HOST])

    def upload(self, source: Path, path: str) -> None:
        (self.files / path).parent.mkdir(parents=True, exist_ok=True)
        self._sftp(f'put "{source}" "{self.files / path}"')

    def download(self, path: str, target: Path) -> None:
        self._sftp(f'get "{self.files / path}" "{target}"')


class Vsftpd(FileServer):
    """It lets anyone in, as the user who runs it. A transfer must resume the TLS session of its connection."""

    def __init__(self, security: str = "starttls") -> None:
        super().__init__()
        self.security = security

    def command(self) -> Sequence[str | Path]:
        on = "listen run_as_launching_user anonymous_enable write_enable anon_upload_enable anon_mkdir_write_enable"
        on += " anon_other_write_enable ssl_enable allow_anon_ssl require_ssl_reuse"
        options = [f"{name}=YES" for name in on.split() + ["implicit_ssl"] * (self.security == "tls")]
        options += [
            f"{name}=NO" for name in ("seccomp_sandbox", "isolate", "isolate_network", "anon_world_readable_only")
        ]
        options += [f"listen_address={HOST}", f"listen_port={self.port}", f"anon_root={self.files}"]
        options += [f"rsa_cert_file={self.certificate}", f"rsa_private_key_file={self.key}", "ssl_ciphers=HIGH"]
        (self.folder / "vsftpd.conf").write_text("\n".join(options))
        return [program("vsftpd"), self.folder / "vsftpd.conf"]

    def endpoint(self, port: int | None = None) -> Settings:
        trust = {} if self.security == "none" else {"ca_certificate": self.authority.read_text()}
        return {
            "type": "ftp",
            "host": HOST,
            "port": port or self.port,
            "security": self.security,
            "password": PASSWORD,
            **trust,
        }

    def directory(self, name: str) -> str:
        return name

    def _curl(self, path: str, *options: str | Path) -> None:
        tls = ("--ssl-reqd", "--cacert", self.authority)
        system.run(["curl", "-sS", "--noproxy", "*", *tls, *options, f"ftp://{HOST}:{self.port}/{path}"])

    def upload(self, source: Path, path: str) -> None:
        self._curl(path, "--ftp-create-dirs", "-T", source)

    def download(self, path: str, target: Path) -> None:
        self._curl(path, "-o", target)


class WebHdfs(FileServer):
    """A stub, since no registry has Hadoop."""

    def __init__(self, *flags: str) -> None:
        super().__init__()
        self.flags = flags

    def command(self) -> Sequence[str | Path]:
        return [sys.executable, "-I", Path(__file__).with_name("webhdfs.py"), str(self.port), self.files, *self.flags]

    def endpoint(self, port: int | None = None) -> Settings:
        return {"type": "webhdfs", "urls": [f"http://{HOST}:{port or self.port}"], "user": USER}

    def directory(self, name: str) -> str:
        return f"/{name}"

    def _curl(self, query: str, *options: str | Path) -> None:
        system.run(
            [
                "curl",
                "-sSfL",
                "--noproxy",
                "*",
                *options,
                f"http://{HOST}:{self.port}/webhdfs/v1/{query}&user.name={USER}",
            ]
        )

    def upload(self, source: Path, path: str) -> None:
        self._curl(f"{path}?op=CREATE", "-T", source)

    def download(self, path: str, target: Path) -> None:
        self._curl(f"{path}?op=OPEN", "-o", target)
