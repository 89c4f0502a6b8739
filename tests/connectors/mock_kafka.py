"""librdkafka's mock cluster, and a door with TLS and SASL in front of a broker, which the mock lacks."""

import ctypes
import socket
import socketserver
import ssl
import struct
import threading
from contextlib import suppress
from pathlib import Path

import confluent_kafka
import scramp

from bench.servers.process import HOST, PASSWORD, USER

PRODUCE, FETCH, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 0, 1, 17, 18, 36
UNSUPPORTED_VERSION, AUTHENTICATION_FAILED = 35, 58

library = ctypes.CDLL(next(Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")))
library.rd_kafka_new.restype = library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class Mock:
    def __init__(self, brokers):
        owner = ctypes.c_void_p(library.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512))
        self.handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(owner, brokers))
        self.brokers = self.call("cluster_bootstraps").decode()
        self.port = int(self.brokers.split(",")[0].split(":")[1])

    def call(self, name, *arguments):
        arguments = [it.encode() if isinstance(it, str) else it for it in arguments]
        return getattr(library, f"rd_kafka_mock_{name}")(self.handle, *arguments)

    def advertise(self, port):
        """For the first broker."""
        self.call("broker_set_host_port", 1, HOST, port)

    def for_kafka_python(self):
        """It cannot read how the mock refuses a version of the first request that is too new."""
        return {"bootstrap_servers": self.brokers.split(","), "api_version": (2, 3)}

    def endpoint(self, port=None):
        return {"type": "kafka", "brokers": [f"{HOST}:{port or self.port}"], "tls": False}


def read_frame(connection):
    def exactly(count):
        data = b""
        while len(data) < count:
            if not (more := connection.recv(count - len(data))):
                raise ConnectionResetError
            data += more
        return data

    return exactly(int.from_bytes(exactly(4)))


def sized(data, form):
    return struct.pack(form, len(data)) + data


class Visit(socketserver.BaseRequestHandler):
    def handle(self):
        self.is_in = False
        with suppress(OSError), socket.create_connection((HOST, self.server.target)) as self.broker:
            client = self.server.tls.wrap_socket(self.request, server_side=True)
            while True:
                client.sendall(sized(self.answer(read_frame(client)), ">i"))

    def relayed(self, frame):
        self.broker.sendall(sized(frame, ">i"))
        return read_frame(self.broker)

    def answer(self, frame):
        key, version, correlation, name_length = struct.unpack_from(">hh4sh", frame)
        body = frame[10 + name_length :]
        if key == API_VERSIONS and version > 0:
            return correlation + struct.pack(">hihhh", UNSUPPORTED_VERSION, 1, API_VERSIONS, 0, 0)
        if key == API_VERSIONS:
            known = [it for it in struct.iter_unpack(">hhh", self.relayed(frame)[10:]) if it[0] not in (17, 36)]
            known += [(SASL_HANDSHAKE, 0, 1), (SASL_AUTHENTICATE, 0, 1)]
            return correlation + struct.pack(">hi", 0, len(known)) + b"".join(struct.pack(">hhh", *it) for it in known)
        if key == SASL_HANDSHAKE:
            self.login = self.log_in(body[2:].decode())
            next(self.login)
            return correlation + struct.pack(">hi", 0, 1) + body
        if key == SASL_AUTHENTICATE:
            try:
                error, reply = 0, self.login.send(body[4:].decode())
            except (AssertionError, scramp.ScramException):
                error, reply = AUTHENTICATION_FAILED, ""
            return correlation + struct.pack(">hh", error, -1) + sized(reply.encode(), ">i") + bytes(8 * version)
        if not self.is_in:
            raise ConnectionAbortedError
        return self.relayed(frame)

    def log_in(self, name):
        if name == "PLAIN":
            assert (yield).split("\0")[1:] == [USER, PASSWORD]
            self.is_in = True
            yield ""
        mechanism = scramp.ScramMechanism(name)
        server = mechanism.make_server(lambda _: mechanism.make_auth_info(PASSWORD, 4096))
        server.set_client_first((yield))
        server.set_client_final((yield server.get_server_first()))
        self.is_in = True
        yield server.get_server_final()


class Door(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target, keys):
        super().__init__((HOST, 0), Visit)
        self.target, self.port, self.tls = target, self.server_address[1], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(keys.certificate, keys.key)
        threading.Thread(target=self.serve_forever, daemon=True).start()
