"""The metrics, as Prometheus's own client library parses them."""

import base64
import json
import os
import unittest
import urllib.request
from collections import Counter
from urllib.parse import quote

from prometheus_client.parser import text_string_to_metric_families

NAMES = [
    'quote" and \\ backslash\\',
    'x"} 1\nforged_metric{a="b',
    "literal \\n",
    "# HELP {},= \t\r end",
    "zażółć 兎 🐇",
]
FAMILIES = "queue_coarse_metrics queue_metrics exchange_metrics exchange_bindings node_persister_metrics".split()


def call(method, path, body=None):
    headers = {"Authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://127.0.0.1:{os.environ['HTTP_PORT']}{path}", data, headers, method=method)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read().decode()


class Metrics(unittest.TestCase):
    def setUp(self):
        for name in NAMES:
            vhost = quote(name, safe="")
            call("PUT", f"/api/vhosts/{vhost}", {})
            self.addCleanup(call, "DELETE", f"/api/vhosts/{vhost}")
            call("PUT", f"/api/permissions/{vhost}/guest", {"configure": ".*", "write": ".*", "read": ".*"})
            call("PUT", f"/api/queues/{vhost}/{vhost}", {})

    def samples(self, path):
        families = list(text_string_to_metric_families(call("GET", path)))
        self.assertEqual([family.name for family in families if family.type == "unknown"], [])
        samples = [sample for family in families for sample in family.samples]
        series = Counter((sample.name, tuple(sorted(sample.labels.items()))) for sample in samples)
        self.assertEqual([key for key, count in series.items() if count > 1], [])
        return samples

    def test_any_name_comes_back_as_it_is(self):
        detailed = "/metrics/detailed?" + "&".join(f"family={family}" for family in FAMILIES)
        for path, metric in [
            ("/metrics/per-object", "rabbitmq_queue_messages"),
            (detailed, "rabbitmq_detailed_queue_messages"),
        ]:
            labels = [sample.labels for sample in self.samples(path) if sample.name == metric]
            for name in NAMES:
                self.assertIn({"vhost": name, "queue": name}, labels)

    def test_the_sums_name_no_object(self):
        labels = {label for sample in self.samples("/metrics") for label in sample.labels}
        self.assertEqual(
            {label for label in labels if not label.startswith("rabbitmq_")}, {"le", "product_name", "protocol"}
        )
