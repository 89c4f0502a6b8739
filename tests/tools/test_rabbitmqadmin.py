"""Both versions of rabbitmqadmin, unchanged. RABBITMQADMIN_V1 and RABBITMQADMIN_V2 name the programs."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from management import AMQP_PORT, HOST, HTTP_PORT, PASSWORD, PATIENCE, ManagementCase, api, call, wait_for


class ToolCase(ManagementCase):
    program: tuple[str, ...]

    def setUp(self):
        super().setUp()
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def attempt(self, command):
        login = f"--host {HOST} --port {HTTP_PORT} --username {self.user} --password {PASSWORD} --vhost {self.vhost}"
        arguments = [*self.program, *shlex.split(f"{login} {command}")]
        environment = {"HOME": str(self.home), "no_proxy": HOST}
        return subprocess.run(
            arguments, cwd=self.home, env=environment, capture_output=True, text=True, timeout=PATIENCE
        )

    def do(self, command, *shown):
        finished = self.attempt(command)
        self.assertEqual(finished.returncode, 0, f"{command}: {finished.stdout}{finished.stderr}")
        for text in shown:
            self.assertIn(text, finished.stdout, command)
        return finished.stdout

    def fails(self, command, reason):
        finished = self.attempt(command)
        self.assertNotEqual(finished.returncode, 0, command)
        self.assertIn(reason, finished.stdout + finished.stderr, command)

    def assert_gone(self, *paths):
        for path in paths:
            self.assertEqual(call("GET", f"/api/{path}").status_code, 404, path)


class Version1(ToolCase):
    program = (sys.executable, os.environ["RABBITMQADMIN_V1"])

    def test_queues_exchanges_and_messages(self):
        self.do("declare exchange name=events type=topic")
        self.do("""declare queue name=jobs queue_type=quorum 'arguments={"x-max-length": 9}'""")
        self.do(f"declare queue name=plain node={self.node}")
        self.do("declare binding source=events destination=jobs routing_key=job.#")
        self.do(
            """publish exchange=events routing_key=job.1 payload=one 'properties={"priority": 3}'""",
            "Message published",
        )
        self.do("publish routing_key=jobs payload=two", "Message published")
        self.do("publish routing_key=nowhere payload=lost", "NOT routed")
        self.do("list exchanges", "events", "topic")
        self.do("list bindings", "job.#")
        wait_for(lambda: self.do("-f tsv -q list queues name type messages").startswith("jobs\tquorum\t2"))
        self.do("-f long -d 3 list queues", "arguments.x-max-length: 9")
        self.do("get queue=jobs ackmode=ack_requeue_false payload_file=payload")
        self.assertEqual((self.home / "payload").read_text(), "one")
        self.do("get queue=jobs", "two")
        self.fails("declare exchange name=events type=fanout", "inequivalent arg 'type'")
        self.do("purge queue name=jobs")
        self.do("get queue=jobs", "No items")
        self.do("delete binding source=events destination_type=queue destination=jobs properties_key=job.%23")
        self.do("delete queue name=jobs")
        self.do("delete exchange name=events")
        self.fails("delete queue name=jobs", "Not found")
        self.assertEqual(self.names("queues"), ["plain"])

    def test_access(self):
        other = self.other
        self.do(f"declare vhost name={other}")
        self.do(f"declare user name={other} password=word tags=monitoring")
        self.do(f"declare permission vhost={other} user={other} configure=^own write=.* read=.*")
        self.do(f"declare vhost_limit vhost={self.vhost} name=max-queues value=17")
        self.do("list vhosts name messages", other)
        self.do("list users", other, "monitoring")
        self.do("list permissions", "^own")
        self.do("-d 2 list vhost_limits", "17")
        self.do(f"delete vhost_limit vhost={self.vhost} name=max-queues")
        self.do(f"delete permission vhost={other} user={other}")
        self.do(f"delete user name={other}")
        self.do(f"delete vhost name={other}")
        self.assert_gone(f"users/{other}", f"vhosts/{other}")

    def test_policies_parameters_and_definitions(self):
        shovel = json.dumps({"src-uri": self.uri, "src-queue": "a", "dest-uri": self.uri, "dest-queue": "b"})
        for kind in ("policy", "operator_policy"):
            self.do(
                f"""declare {kind} name=cap pattern=^job apply-to=queues priority=2 'definition={{"max-length": 7}}'"""
            )
        self.do(f"declare parameter component=shovel name=mover 'value={shovel}'")
        self.do("list policies", "^job")
        self.do("list operator_policies", "^job")
        self.do("list parameters", "mover")
        self.do("export saved.json")
        for what in ("policy name=cap", "operator_policy name=cap", "parameter component=shovel name=mover"):
            self.do(f"delete {what}")
        self.assertEqual(self.names("policies") + self.names("operator-policies"), [])
        self.do("import saved.json")
        self.assertEqual(self.names("policies") + self.names("operator-policies"), ["cap", "cap"])

    def test_clients_and_nodes(self):
        connection, name = self.connect()
        self.do("show overview", api("GET", "cluster-name")["name"])
        self.do("list nodes", self.node)
        self.do("list connections", name)
        self.do("list channels", f"{name} (1)")
        self.do("list consumers", "watcher")
        self.do(f"close connection 'name={name}'")
        wait_for(lambda: not connection.is_open)


class Version2(ToolCase):
    program = (os.environ["RABBITMQADMIN_V2"], "--non-interactive")

    def test_queues_exchanges_and_messages(self):
        link = "--source events --destination-type queue --destination jobs --routing-key 'job.# 1'"
        self.do("exchanges declare --name events --type topic")
        self.do("""queues declare --name jobs --type quorum --arguments '{"x-max-length": 9}'""")
        self.do("queues declare --name plain --type classic")
        self.do(f"""bindings declare {link} --arguments '{{"a": 1}}'""")
        self.do("exchanges bind --source amq.topic --destination-type exchange --destination events --routing-key '#'")
        self.do("publish message --routing-key jobs --payload hello", "published and routed")
        self.do("exchanges list", "events", "topic")
        self.do("bindings list", "job.# 1")
        self.do("queues list", "jobs", "quorum", "plain")
        self.do("queues show --name jobs", "quorum")
        self.do("get messages --queue jobs --ack-mode ack_requeue_true", "hello")
        self.do("queues purge --name jobs")
        self.do(f"""bindings delete {link} --arguments '{{"a": 1}}'""")
        self.assertEqual(api("GET", "exchanges", self.vhost, "events", "bindings", "source"), [])
        self.do("exchanges delete --name events")
        self.do("queues delete --name jobs")
        self.fails("queues delete --name jobs", "Not Found")
        self.do("queues delete --name jobs --idempotently")
        self.do("queues delete_multiple --name-pattern ^pl")
        self.assertEqual(self.names("queues"), [])

    def test_access(self):
        other = self.other
        self.do(f"vhosts declare --name {other} --description Shop --default-queue-type quorum")
        self.do(f"users declare --name {other} --password word --tags monitoring")
        self.do(f"permissions declare --username {other} --configure ^own --read '' --write ''")
        self.do(f"user_limits declare --username {other} --name max-channels --value 13")
        self.do("vhost_limits declare --name max-queues --value 17")
        self.do("vhosts list", other, "Shop")
        self.do("users list", other, "monitoring")
        self.do("permissions list", "^own")
        self.do("user_limits list", "13")
        self.do("vhost_limits list", "17")
        self.do(f"vhosts enable_deletion_protection --name {other}")
        self.fails(f"vhosts delete --name {other}", "protected")
        self.do(f"vhosts disable_deletion_protection --name {other}")
        self.do("vhost_limits delete --name max-queues")
        self.do(f"user_limits delete --username {other} --name max-channels")
        self.do(f"permissions delete --username {other}")
        self.do(f"users delete --name {other}")
        self.do(f"vhosts delete --name {other}")
        self.assert_gone(f"users/{other}", f"vhosts/{other}")

    def test_policies(self):
        for group, path in (("policies", "policies"), ("operator_policies", "operator-policies")):
            self.do(
                f"""{group} declare --name cap --pattern ^job --apply-to queues --definition '{{"max-length": 7}}'"""
            )
            self.do(f"""{group} patch --name cap --definition '{{"message-ttl": 1000}}'""")
            self.do(f"{group} update_definition --name cap --definition-key expires --new-value 9000")
            self.do(f"{group} delete_definition_keys --name cap --definition-keys max-length")
            self.assertEqual(api("GET", path, self.vhost, "cap")["definition"], {"message-ttl": 1000, "expires": 9000})
            self.do(f"{group} list", "^job")
            self.do(f"{group} list_matching_object --name jobs --type queues", "cap")
            self.do(f"{group} delete --name cap")
            self.assertEqual(self.names(path), [])

    def test_parameters_shovels_and_definitions(self):
        self.do(f"""global_parameters set --name {self.other} --value '{{"region": "north"}}'""")
        self.do("global_parameters list", "north")
        self.do(f"global_parameters clear --name {self.other}")
        ends = f"--source-uri {self.uri} --destination-uri {self.uri} --source-queue a --destination-queue b"
        self.do(f"shovels declare_amqp091 --name mover {ends}")
        wait_for(lambda: "running" in self.do("shovels list").lower())
        self.do("shovels list_all", "mover")
        self.do("parameters list_in --component shovel", "mover")
        self.do("definitions export_from_vhost --file saved.json")
        self.do("definitions export --stdout --transformations exclude_users", "mover")
        self.do("shovels delete --name mover")
        self.assert_gone(f"parameters/shovel/{self.vhost}/mover")
        self.do("definitions import_into_vhost --file saved.json")
        self.do("parameters clear --component shovel --name mover")
        (self.home / "all.json").write_text(json.dumps({"vhosts": [{"name": self.other}]}))
        self.do("definitions import --file all.json")
        self.do("vhosts list", self.other)

    def test_clients_and_nodes(self):
        connection, name = self.connect()
        self.do("show overview", "3.13.7")
        self.do("show churn", "connections opened")
        self.do("nodes list", self.node)
        self.do("connections list", name)
        self.do(f"connections list_of_user --username {self.user}", name)
        self.do("channels list", f"{name} (1)")
        self.do("list consumers", "watcher")
        for command in (
            "feature_flags list",
            "feature_flags enable_all",
            "deprecated_features list_used",
            "plugins list_all",
        ):
            self.do(command)
        self.do(f"connections close_of_user --username {self.user}")
        wait_for(lambda: not connection.is_open)

    def test_health_checks(self):
        for check in ("local_alarms", "cluster_wide_alarms", "node_is_quorum_critical"):
            self.do(f"health_check {check}", "passed")
        self.do(f"health_check port_listener --port {AMQP_PORT}", "passed")
        self.do("health_check protocol_listener --protocol amqp", "passed")
        self.fails("health_check port_listener --port 1", "No active listener")
        self.fails("health_check protocol_listener --protocol mqtt", "No active listener")
