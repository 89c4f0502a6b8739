"""The OpenAPI document is valid, has every method of its routes, and real answers fit its schemas."""

import re
from urllib.parse import quote

from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from management import AMQP_PORT, FAILING_FLOW, ManagementCase, api, call, wait_for

MESSAGE = {"routing_key": "jobs", "properties": {"headers": {"a": [1]}}, "payload": "m", "payload_encoding": "string"}
HISTORY = "?page=1&" + "&".join(f"{kind}_age=10&{kind}_incr=5" for kind in ("lengths", "msg_rates", "data_rates"))
# By the last segment of a path.
QUERIES = {"search": ("?text=jo",), "latest": ("?key=%22k",), "records": ("?key=%22k", "?partition=log-1&from=1h")}
# By the whole path.
QUERIES["/api/flows/{vhost}/{name}/messages"] = ("?from=parse.failure", "?from=make&to=parse")
QUERIES["/api/flows/{vhost}/{name}/events"] = ("", "?count=1")


class Document(ManagementCase):
    @classmethod
    def setUpClass(cls):
        cls.document = api("GET", "openapi.json")

    def test_it_is_valid(self):
        validate(self.document)
        self.assertEqual([name for name in self.document["components"]["schemas"] if name[-1].isdigit()], [])

    def test_it_has_every_method_of_its_routes(self):
        for template, operations in self.document["paths"].items():
            allowed = call("OPTIONS", re.sub("{.*?}", "x", template)).headers["Allow"].lower().split(",")
            self.assertEqual(set(allowed) - {"head"}, set(operations), template)

    def test_answers_fit_their_schemas(self):
        values, bodies = self.furnish()
        for template, operations in self.document["paths"].items():
            here = values | values.get(template.split("/")[2], {})
            for method, operation in operations.items():
                if "200" not in operation["responses"]:
                    continue
                path = template.format_map({name: quote(str(value), safe="") for name, value in here.items()})
                api("POST", "exchanges", self.vhost, "amq.default", "publish", body=MESSAGE)
                queries = QUERIES.get(template) or QUERIES.get(template.rsplit("/")[-1], ("", HISTORY))
                for query in queries if method == "get" else ("",):
                    with self.subTest(f"{method} {template}{query}"):
                        body = None if method in ("get", "delete") else bodies[path.rsplit("/")[-1]]
                        response = call(method, path + query, body)
                        self.assertEqual(response.status_code, self.status_of(method, template), response.text)
                        self.assert_fits(response, operation)

    def test_failures_fit_their_schemas(self):
        for template, path, status in (
            ("/api/health/checks/port-listener/{port}", "/api/health/checks/port-listener/1", 503),
            ("/api/vhosts/{vhost}", f"/api/vhosts/{self.other}", 404),
            ("/api/vhosts", "/api/vhosts?page=0", 400),
        ):
            response = call("GET", path)
            self.assertEqual(response.status_code, status)
            self.assert_fits(response, self.document["paths"][template]["get"])

    @staticmethod
    def status_of(method, template):
        """Only the cookie opens the node's own controls, and a running node cannot be forgotten."""
        if (method, template) == ("delete", "/api/nodes/{name}"):
            return 400
        return 401 if re.match("/api/control/(?!users)", template) else 200

    def assert_fits(self, response, operation):
        answers = operation["responses"]
        schema = answers.get(str(response.status_code), answers["default"])["content"]["application/json"]["schema"]
        Draft202012Validator(schema | {"components": self.document["components"]}).validate(response.json())

    def furnish(self):
        """Makes one of everything. Returns the parameters of paths, and bodies by the last segment of theirs."""
        vhost, user = self.vhost, self.user
        policy = {"pattern": "", "apply-to": "queues", "definition": {"max-length": 1000}}
        shovel = {"src-uri": self.uri, "src-queue": "from", "dest-uri": self.uri, "dest-queue": "to"}
        _, connection = self.connect()
        api("PUT", "queues", vhost, "jobs", body={"durable": True, "arguments": {"x-queue-type": "quorum"}})
        api("POST", "bindings", vhost, "e", "amq.topic", "q", "jobs", body={"routing_key": "jobs"})
        api("PUT", "streams", vhost, "log", body={"partitions": 2})
        api("PUT", "streams", vhost, "log", "positions", "reader", body={"to": "first"})
        # As JSON the line is in quotes, so its key is `"k`.
        call("POST", f"/api/streams/{vhost}/log/lines?separator=,", "k,v").raise_for_status()
        api("PUT", "policies", vhost, "jobs", body=policy)
        api("PUT", "operator-policies", vhost, "jobs", body=policy)
        api("PUT", "parameters", "shovel", vhost, "jobs", body={"value": shovel})
        api("PUT", "topic-permissions", vhost, user, body={"exchange": "amq.topic", "write": "", "read": ""})
        api("PUT", "vhost-limits", vhost, "max-queues", body={"value": 99})
        api("PUT", "user-limits", user, "max-channels", body={"value": 99})
        wait_for(lambda: [it for it in api("GET", "shovels", vhost) if it["state"] == "running"])
        event = self.run_failing_flow("jobs")
        api("PUT", "flow-templates", vhost, "jobs", body=FAILING_FLOW)
        endpoint = {"type": "postgres", "host": "127.0.0.1", "port": AMQP_PORT, "database": "shop", "user": "app"}
        api("PUT", "flow-endpoints", vhost, "jobs", body=endpoint)
        values = {
            "vhost": vhost, "user": user, "node": self.node, "name": "jobs", "password": "p", "component": "shovel",
            "source": "amq.topic", "kind": "q", "destination": "jobs", "properties_key": "jobs", "pattern": "jo",
            "port": str(AMQP_PORT), "protocols": "amqp", "within": "1", "unit": "days", "count": "0",
            "exchanges": {"name": "amq.topic"}, "nodes": {"name": self.node}, "connections": {"name": connection},
            "channels": {"name": f"{connection} (1)"}, "global-parameters": {"name": "cluster_name"},
            "streams": {"name": "log"}, "event": event["event"], "id": event["id"],
        }  # fmt: skip
        bodies = {
            "jobs": FAILING_FLOW,
            "authenticate": {"password": "p"},
            "publish": MESSAGE,
            "publish-many": {"messages": [MESSAGE]},
            "get": {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"},
            "consume": {"count": 1},
            "lines": "a line",
            "route": {"routing_key": "jobs"},
            "preview": policy,
            "move": {"count": 1, "to": "watched"},
            "grow": {"strategy": "all"},
            "recovery": {"lost_nodes": []},
            "restore": {},
            "test": {},
            "copy": {"count": 1, "to": "watched"},
            "replay": {"count": 1},
            "delete": {"count": 1},
            "definitions": {"definitions": {"queues": [{"name": "q", "vhost": self.other}]}, "dry_run": True},
            "messages": {"uri": self.uri, "queues": [], "dry_run": True},
        }
        return values, bodies
