"""What of the flows' routes is not JSON: documents in TOML, and metrics."""

import requests

from management import HOST, HTTP_PORT, PATIENCE, ManagementCase, api, call

SORTING = """
name = "another"
[components.sort]
type = "route"
conditions = { 500 = "status >= 500", 404 = "status >= 404" }
"""


class Flows(ManagementCase):
    def put_toml(self, text: str) -> requests.Response:
        url = f"http://{HOST}:{HTTP_PORT}/api/flows/{self.vhost}/sorting?draft=true"
        headers = {"content-type": "application/toml"}
        return requests.put(url, data=text, headers=headers, auth=("guest", "guest"), timeout=PATIENCE)

    def test_a_document_may_be_toml(self) -> None:
        self.assertEqual(self.put_toml(SORTING).status_code, 201)
        document = api("GET", "flows", self.vhost, "sorting")["document"]
        self.assertEqual(
            (document["name"], [*document["components"]["sort"]["conditions"]]), ("sorting", ["500", "404"])
        )
        reason = self.put_toml(SORTING + 'token = "hunter2').json()["reason"]
        self.assertTrue(reason.startswith("line 6: ") and "hunter2" not in reason, reason)
        self.assertEqual(self.put_toml("a = " + "[" * 100_000).status_code, 400)

    def test_components_have_metrics(self) -> None:
        self.run_failing_flow("jobs")
        lines = call("GET", f"/metrics/detailed?family=flow_metrics&vhost={self.vhost}").text.splitlines()
        for name, component, value in (
            ("components_running", "parse", 1),
            ("messages_out_total", "make", 1),
            ("in_bytes_total", "parse", len("no JSON")),
            ("messages_failed_total", "make", 0),
            ("messages_failed_total", "parse", 1),
            ("held_failures", "parse", 1),
        ):
            labels = f'vhost="{self.vhost}",flow="jobs",component="{component}"'
            self.assertIn(f"leveret_detailed_flow_{name}{{{labels}}} {value}", lines)
        self.assertNotIn("jobs", call("GET", "/metrics").text)
