"""What the tests of management tools share: a vhost and an administrator of their own, and a client to look at."""

import os
import time
import unittest
import uuid
from urllib.parse import quote

import amqpstorm
import requests

HOST = "127.0.0.1"
AMQP_PORT = int(os.environ["AMQP_PORT"])
HTTP_PORT = int(os.environ["HTTP_PORT"])
PASSWORD = "s3cret"
PATIENCE = 30
FAILING_FLOW = {
    "components": {
        "make": {"type": "generate", "text": "no JSON", "limit": 1},
        "parse": {"type": "extract", "json": {"id": "$.id"}, "terminate": ["matched", "unmatched"]},
    },
    "connections": [{"from": "make", "to": "parse"}],
}

os.environ["no_proxy"] = HOST


def call(method, path, body=None):
    url = f"http://{HOST}:{HTTP_PORT}{path}"
    return requests.request(method, url, json=body, auth=("guest", "guest"), timeout=PATIENCE)


def api(method, *segments, body=None):
    response = call(method, "/api/" + "/".join(quote(segment, safe="") for segment in segments), body)
    assert response.ok, f"{method} {segments}: {response.status_code} {response.text}"
    return response.json() if response.content else None


def wait_for(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


class ManagementCase(unittest.TestCase):
    def setUp(self):
        self.vhost = self.user = f"tools-{uuid.uuid4().hex[:8]}"
        self.other = f"{self.vhost}-other"
        api("PUT", "vhosts", self.vhost)
        api("PUT", "users", self.user, body={"password": PASSWORD, "tags": "administrator"})
        api("PUT", "permissions", self.vhost, self.user, body={"configure": ".*", "write": ".*", "read": ".*"})
        for name in (self.vhost, self.other):
            self.addCleanup(call, "DELETE", f"/api/vhosts/{name}")
            self.addCleanup(call, "DELETE", f"/api/users/{name}")
        self.node = api("GET", "overview")["node"]
        self.uri = f"amqp://{self.user}:{PASSWORD}@{HOST}:{AMQP_PORT}/{self.vhost}"

    def connect(self):
        """A connection with a consumer on the queue `watched`, and its name."""
        api("PUT", "queues", self.vhost, "watched", body={"durable": True})
        connection = amqpstorm.UriConnection(self.uri)
        self.addCleanup(connection.close)
        connection.channel().basic.consume(queue="watched", consumer_tag="watcher")
        consumers = wait_for(lambda: [it for it in api("GET", "consumers", self.vhost) if it["channel_details"]])
        return connection, consumers[0]["channel_details"]["connection_name"]

    def run_failing_flow(self, name: str) -> dict[str, str]:
        """Returns the event of its one message's failure."""
        api("PUT", "flows", self.vhost, name, body=FAILING_FLOW)
        api("POST", "flows", self.vhost, name, "start")
        wait_for(lambda: api("GET", "flows", self.vhost, name, "status")["components"]["parse"]["failed"])
        event: dict[str, str] = api("GET", "flows", self.vhost, name, "events")["events"][0]
        return event

    def names(self, collection):
        return [item["name"] for item in api("GET", collection, self.vhost)]
