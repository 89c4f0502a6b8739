"""Each file server, as third-party clients see it."""

import asyncio
import sys

import asyncssh
import boto3
import hdfs
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import TLS_FTPHandler
from pyftpdlib.servers import FTPServer

from bench.servers import stores
from bench.servers.process import HOST, PASSWORD, USER


class OnDisk:
    def write(self, path, content):
        (self.files / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / "written").write_bytes(content)
        (self.folder / "written").replace(self.files / path)

    def read(self, path):
        return (self.files / path).read_bytes()

    def paths(self, directory):
        """With those that are hidden."""
        top = self.files / directory
        return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.is_file())


class OpenSsh(OnDisk, stores.OpenSsh):
    pass


class Vsftpd(OnDisk, stores.Vsftpd):
    pass


class WebHdfs(OnDisk, stores.WebHdfs):
    def client(self):
        return hdfs.InsecureClient(f"http://{HOST}:{self.port}", USER)

    def read(self, path):
        with self.client().read(f"/{path}") as reader:
            return reader.read()


class Minio(stores.Minio):
    def prepare(self):
        super().prepare()
        keys = {"aws_access_key_id": USER, "aws_secret_access_key": PASSWORD, "region_name": "us-east-1"}
        self.client = boto3.client("s3", endpoint_url=f"http://{HOST}:{self.port}", **keys)

    def write(self, path, content):
        self.client.put_object(Bucket=self.bucket, Key=path, Body=content)

    def read(self, path):
        return self.client.get_object(Bucket=self.bucket, Key=path)["Body"].read()

    def paths(self, directory):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=f"{directory}/")
        return sorted(it["Key"].removeprefix(f"{directory}/") for page in pages for it in page.get("Contents", []))


class InPython(OnDisk, stores.FileServer):
    """It wants a password, and keeps its user within the folder."""

    def command(self):
        return [sys.executable, __file__, type(self).__name__, str(self.port)]

    def environment(self):
        return {"PYTHONPATH": str(stores.ROOT)}

    def directory(self, name):
        return name


class Pyftpdlib(InPython):
    """Unlike vsftpd, it has MLSD."""

    def endpoint(self, port=None):
        login = {"user": USER, "password": PASSWORD, "ca_certificate": self.authority.read_text()}
        return {"type": "ftp", "host": HOST, "port": port or self.port, **login}

    @staticmethod
    def serve(port):
        handler = TLS_FTPHandler
        handler.authorizer, handler.certfile, handler.keyfile = DummyAuthorizer(), "cert.pem", "key.pem"
        handler.tls_control_required, handler.tls_data_required, handler.auth_failed_timeout = True, True, 0.01
        handler.authorizer.add_user(USER, PASSWORD, "files", perm="elradfmw")
        FTPServer((HOST, port), handler).serve_forever()


class AsyncSsh(InPython):
    def prepare(self):
        self.host_key = asyncssh.generate_private_key("ssh-rsa")
        self.host_key.write_private_key(self.folder / "host")

    def endpoint(self, port=None):
        login = {"user": USER, "password": PASSWORD, "host_keys": [self.host_key.get_fingerprint()]}
        return {"type": "sftp", "host": HOST, "port": port or self.port, **login}

    @staticmethod
    def serve(port):
        class Door(asyncssh.SSHServer):
            def password_auth_supported(self):
                return True

            def validate_password(self, user, password):
                return (user, password) == (USER, PASSWORD)

        async def listen():
            options = {"server_host_keys": ["host"], "sftp_factory": lambda it: asyncssh.SFTPServer(it, "files")}
            await (await asyncssh.create_server(Door, HOST, port, **options)).wait_closed()

        asyncio.run(listen())


if __name__ == "__main__":
    globals()[sys.argv[1]].serve(int(sys.argv[2]))
