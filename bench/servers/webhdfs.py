"""A stub of Hadoop's WebHDFS REST API over a folder: `webhdfs.py PORT FOLDER [--standby] [--data-node HOST:PORT]`.

It has the manners that trip clients up: redirects to a data node, a rename that answers `false`, listings in pages,
and a lease that outlives its writer.
"""

import argparse
import json
import os
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

PAGE = 1000
METHODS = {"CREATE": "PUT", "MKDIRS": "PUT", "RENAME": "PUT", "APPEND": "POST", "DELETE": "DELETE"}
TRANSFERS = ("CREATE", "APPEND", "OPEN")


class Thrown(Exception):
    def __init__(self, status: int, name: str, message: str) -> None:
        self.status = status
        self.body = {"RemoteException": {"exception": name, "javaClassName": f"stub.{name}", "message": message}}


def status_of(path: Path, suffix: str = "") -> dict[str, object]:
    stat, is_file = path.stat(), path.is_file()
    kind = {"type": "FILE" if is_file else "DIRECTORY", "length": stat.st_size * is_file, "pathSuffix": suffix}
    return kind | {"modificationTime": stat.st_mtime_ns // 10**6, "fileId": stat.st_ino}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    options: argparse.Namespace

    def handle_expect_100(self) -> bool:
        """A name node redirects without asking for the body."""
        return super().handle_expect_100() if "datanode=true" in self.path else True

    def serve(self) -> None:
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        operation, self.file = self.query.get("op", ""), self.place(unquote(url.path).removeprefix("/webhdfs/v1"))
        try:
            if self.options.standby:
                raise Thrown(403, "StandbyException", "Operation category READ is not supported in state standby")
            if "user.name" not in self.query:
                raise Thrown(401, "SecurityException", f"Failed to obtain user group information: {self.path}")
            if self.command != METHODS.get(operation, "GET") or not hasattr(self, operation.lower()):
                raise Thrown(400, "IllegalArgumentException", 'Invalid value for webhdfs parameter "op"')
            if operation in TRANSFERS and "datanode" not in self.query:
                self.redirect()
            else:
                getattr(self, operation.lower())()
        except FileNotFoundError:
            self.refuse(Thrown(404, "FileNotFoundException", f"File does not exist: {url.path}"))
        except (NotADirectoryError, FileExistsError):
            self.refuse(Thrown(403, "ParentNotDirectoryException", f"A parent of {url.path} is not a directory"))
        except Thrown as thrown:
            self.refuse(thrown)

    do_GET = do_PUT = do_POST = do_DELETE = serve

    def place(self, path: str) -> Path:
        return Path(self.options.folder, os.path.normpath("/" + path).lstrip("/"))

    def lease(self) -> Path:
        return Path(self.options.folder).with_name(f"lease-{self.file.stat().st_ino}")

    def answer(self, body: object, status: int = 200, **headers: str) -> None:
        text = b"" if body is None else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Type": "application/json", "Content-Length": str(len(text))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    def refuse(self, thrown: Thrown) -> None:
        self.answer(thrown.body, thrown.status, Connection="close")

    def redirect(self) -> None:
        location = f"http://{self.options.data_node or self.headers['Host']}{self.path}&datanode=true"
        has_body = self.headers.get("Content-Length", "0") != "0"
        self.answer(None, 307, Location=location, Connection="close" if has_body else "keep-alive")

    def getfilestatus(self) -> None:
        self.answer({"FileStatus": status_of(self.file)})

    def statuses(self, names: list[str]) -> dict[str, object]:
        return {"FileStatuses": {"FileStatus": [status_of(self.file / name, name) for name in names]}}

    def liststatus(self) -> None:
        self.answer(self.statuses(sorted(os.listdir(self.file))))

    def liststatus_batch(self) -> None:
        names = sorted(name for name in os.listdir(self.file) if name > self.query.get("startAfter", ""))
        self.answer(
            {"DirectoryListing": {"partialListing": self.statuses(names[:PAGE]), "remainingEntries": len(names[PAGE:])}}
        )

    def open(self) -> None:
        offset = int(self.query.get("offset", 0))
        with self.file.open("rb") as file:
            left = self.file.stat().st_size - offset
            if left < 0 or (left == 0 and offset > 0):
                raise Thrown(403, "IOException", f"Offset={offset} out of the range")
            length = min(left, int(self.query.get("length", left)))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            if length:
                self.connection.sendfile(file, offset, length)

    def create(self) -> None:
        if self.file.exists() and self.query.get("overwrite", "").lower() != "true":
            raise Thrown(403, "FileAlreadyExistsException", "It already exists")
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_bytes(b"")
        self.receive(201)

    def append(self) -> None:
        if self.lease().exists():
            raise Thrown(403, "AlreadyBeingCreatedException", "This file lease is currently owned by another client")
        self.receive(200)

    def receive(self, status: int) -> None:
        self.lease().touch()
        left = int(self.headers["Content-Length"])
        with self.file.open("ab", buffering=0) as file:
            while left and (block := self.rfile.read(min(left, 1 << 20))):
                left -= file.write(block)
        if not left:
            self.lease().unlink()
            self.answer(None, status)

    def mkdirs(self) -> None:
        self.file.mkdir(parents=True, exist_ok=True)
        self.answer({"boolean": True})

    def rename(self) -> None:
        target = self.place(self.query["destination"])
        if self.query.get("renameoptions") == "OVERWRITE" and not self.options.httpfs:
            self.file.replace(target)
            self.answer(None)
            return
        target = target / self.file.name if target.is_dir() else target
        is_possible = self.file.exists() and target.parent.is_dir() and not target.exists()
        if is_possible:
            self.file.rename(target)
        self.answer({"boolean": is_possible})

    def delete(self) -> None:
        was_there = self.file.exists()
        if self.file.is_dir() and self.query.get("recursive", "").lower() == "true":
            shutil.rmtree(self.file)
        else:
            self.file.unlink(missing_ok=True)
        self.answer({"boolean": was_there})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("port", type=int)
    parser.add_argument("folder")
    parser.add_argument("--standby", action="store_true")
    parser.add_argument("--data-node")
    parser.add_argument("--httpfs", action="store_true", help="ignore renameoptions")
    Handler.options = parser.parse_args()
    ThreadingHTTPServer.request_queue_size = 128
    ThreadingHTTPServer(("127.0.0.1", Handler.options.port), Handler).serve_forever()
