"""Policies, and importing and exporting definitions."""

import pytest

from support import (
    STATS_DEADLINE,
    depth,
    drain,
    eventually,
    has,
    publish,
    read,
    status,
    take,
    texts,
    write,
    x_args,
)


def capacity(ch, queue):
    """How many of six messages the queue keeps."""
    ch.queue_purge(queue)
    publish(ch, queue, *"123456")
    return depth(ch, queue)


def test_a_policy_applies_to_a_live_queue_and_can_be_withdrawn(broker, ch, kind):
    queue, dead = broker.queue(kind), broker.queue()
    publish(ch, queue, *"1234")
    policy = broker.policy(queue, {"max-length": 2, "dead-letter-exchange": "", "dead-letter-routing-key": dead})
    assert sorted(texts(drain(ch, dead, 2))) == ["1", "2"]
    write("DELETE", "policies", "/", policy)
    eventually(lambda: capacity(ch, queue), 6)


def test_only_the_highest_priority_policy_applies(broker, ch):
    queue = broker.queue_name()
    broker.policy(queue, {"max-length": 1}, priority=1)
    winner = broker.policy(queue, {"message-ttl": 600000}, priority=2)
    broker.policy(queue, {"max-length": 2}, priority=3, apply_to="exchanges")
    broker.queue(name=queue)
    assert capacity(ch, queue) == 6  # definitions are not merged
    write("DELETE", "policies", "/", winner)
    eventually(lambda: capacity(ch, queue), 1)


def test_the_lowest_of_argument_policy_and_operator_policy_wins(broker, ch):
    for argument, policy, operator in [(2, 3, 4), (4, 2, 3), (4, 3, 2)]:
        queue = broker.queue_name()
        broker.policy(queue, {"max-length": policy})
        broker.policy(queue, {"max-length": operator}, apply_to="queues", collection="operator-policies")
        broker.queue(name=queue, max_length=argument)
        assert capacity(ch, queue) == 2


def test_invalid_policies_are_400(broker):
    name = broker.delete_later("policies", "/", broker.name("policy"))
    good = {"pattern": f"^{name}$", "definition": {"max-length": 1}}
    for change in (
        {"definition": {"max-lenght": 1}},
        {"definition": {"max-length": "1"}},
        {"definition": {"message-ttl": -1}},
        {"definition": {}},
        {"pattern": "("},
        {"apply-to": "everything"},
    ):
        assert status("PUT", "policies", "/", name, json={**good, **change}) == 400, change
    assert status("PUT", "policies", "/", name, json=good) == 201
    assert read("policies", "/", name) == {**good, "name": name, "vhost": "/", "apply-to": "all", "priority": 0}


@pytest.mark.rabbitmq3
def test_ha_mode_policies_are_accepted_and_the_queue_stays_classic(broker, ch):
    queue = broker.queue(max_priority=5)
    publish(ch, queue, "before", priority=1)
    definition = {"ha-mode": "exactly", "ha-params": 2, "ha-sync-mode": "automatic"}
    policy = broker.policy(queue, definition, apply_to="queues")
    publish(ch, queue, "after", priority=5)
    eventually(lambda: read("queues", "/", queue).get("policy"), policy, STATS_DEADLINE)
    has(read("queues", "/", queue), {"type": "classic", "effective_policy_definition": definition})
    ch.queue_declare(queue, durable=True, arguments=x_args(max_priority=5))
    assert texts(drain(ch, queue)) == ["after", "before"]


@pytest.mark.rabbitmq3
def test_ha_mode_policies_are_validated(broker):
    name = broker.delete_later("policies", "/", broker.name("policy"))

    def put(definition):
        return status("PUT", "policies", "/", name, json={"pattern": f"^{name}$", "definition": definition})

    assert put({"ha-mode": "most"}) == 400
    assert put({"ha-mode": "exactly"}) == 400
    assert put({"ha-mode": "exactly", "ha-params": 0}) == 400
    assert put({"ha-mode": "all", "ha-sync-mode": "sometimes"}) == 400
    assert put({"ha-mode": "all", "ha-promote-on-shutdown": "always", "ha-sync-batch-size": 100}) == 201
    assert put({"ha-mode": "nodes", "ha-params": ["rabbit@a", "rabbit@b"]}) == 204


def test_definitions_import_builds_a_working_topology_and_export_returns_it(broker):
    vhost = broker.delete_later("vhosts", broker.name("vhost"))
    user = broker.delete_later("users", broker.name("user"))
    flags = {"vhost": vhost, "durable": True, "auto_delete": False}
    exported = {
        "permissions": [{"user": user, "vhost": vhost, "configure": "", "write": ".*", "read": ".*"}],
        "policies": [
            {
                "vhost": vhost,
                "name": "p",
                "pattern": "^jobs$",
                "apply-to": "queues",
                "priority": 1,
                "definition": {"max-length": 10},
            },
        ],
        "queues": [{"name": "jobs", **flags, "arguments": {"x-queue-type": "quorum", "x-message-ttl": 600000}}],
        "exchanges": [{"name": "events", "type": "topic", **flags, "internal": False, "arguments": {}}],
        "bindings": [
            {
                "source": "events",
                "vhost": vhost,
                "destination": "jobs",
                "destination_type": "queue",
                "routing_key": "job.#",
                "arguments": {},
            },
        ],
    }
    definitions = {
        "rabbit_version": "3.13.7",
        "vhosts": [{"name": vhost}],
        "users": [{"name": user, "password": "s3cret", "tags": []}],
        **exported,
    }
    write("POST", "definitions", body=definitions)
    ch = broker.channel(confirm=True, user=user, vhost=vhost)
    publish(ch, "job.new", "survives a second import", exchange="events")
    write("POST", "definitions", body=definitions)
    assert take(ch, "jobs").text == "survives a second import"

    export = read("definitions")
    for section, (expected,) in exported.items():
        (found,) = [item for item in export[section] if item["vhost"] == vhost and item.get("user") != "guest"]
        has(found, expected)
    (account,) = [item for item in export["users"] if item["name"] == user]
    assert account["password_hash"] and "password" not in account
