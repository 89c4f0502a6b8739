"""The script that calls the routes. It deletes all that it adds, which is named `extra`."""

import shlex
from http import HTTPStatus

from bench import system
from bench.calls import population
from bench.calls.population import EVERYTHING, POLICY, SHOVEL, TOPICS
from bench.calls.stopwatch import Stopwatch

_READS = shlex.split("""
    version auth feature-flags deprecated-features deprecated-features/used extensions whoami cluster-name
    auth/hash_password/secret users users/user-0 permissions permissions/%2f/user-0 users/user-0/permissions
    vhosts/%2f/permissions topic-permissions topic-permissions/%2f/user-0 users/user-0/topic-permissions
    vhosts/%2f/topic-permissions vhost-limits vhost-limits/vhost-0 user-limits user-limits/user-0
    global-parameters global-parameters/parameter-0 parameters parameters/shovel parameters/shovel/%2f
    parameters/shovel/%2f/shovel-0 shovels shovels/%2f shovels/vhost/%2f/shovel-0
    policies policies/%2f policies/%2f/policy-0 operator-policies operator-policies/%2f
    definitions definitions/%2f all-configuration vhosts nodes nodes/{node}
    exchanges exchanges/%2f exchanges/%2f/exchange-0 exchanges/%2f/exchange-0/bindings/source
    exchanges/%2f/exchange-0/bindings/destination bindings bindings/%2f bindings/%2f/e/exchange-0/q/queue-0
    bindings/%2f/e/exchange-0/q/queue-0/key-0 queues queues/detailed queues/%2f queues/%2f/queue-0
    queues/%2f/queue-0/bindings connections vhosts/%2f/connections connections/{connection}
    connections/username/guest connections/{connection}/channels channels vhosts/%2f/channels channels/{channel}
    consumers consumers/%2f aliveness-test/%2f healthchecks/node healthchecks/node/{node}
""")
_SWEEPS = shlex.split("""
    overview vhosts/%2f users/without-permissions queues?page=1 queues?page=1&sort=messages queues?page=1&name=queue-99
    exchanges?page=1 connections?page=1 channels?page=1
""")
_CHECKS = shlex.split("""
    alarms local-alarms virtual-hosts metadata-store/initialized metadata-store/initialized/with-data is-in-service
    below-node-connection-limit ready-to-serve-clients reached-target-cluster-size port-listener/{port}
    protocol-listener/amqp certificate-expiration/1/days
""")
_LEADER_CHECKS = ("all-vhosts", "all-vhosts/pattern/quorum", "vhost/%2f", "vhost/%2f/pattern/quorum")
_OWN_READS = shlex.split("""
    openapi.json node-summary node-totals login history streams streams/%2f streams/%2f/stream-0
    streams/%2f/stream-0/records?from=5000 streams/%2f/stream-0/latest?key=key-5000
    queues/%2f/{backlog}/messages?offset=5000 flow-components flow-endpoint-types flow-bulletins flow-templates/%2f
    flow-endpoints/%2f flow-endpoints/%2f/endpoint-0 flows flows/%2f flows/%2f/flow-0 flows/%2f/flow-0/history
    flows/%2f/flow-0/status flows/%2f/flow-0/messages?from=make.success&to=store flows/%2f/flow-0/events
    flows/%2f/flow-0/events/{event} flows/%2f/flow-0/lineage/{message}
""")
_OWN_SWEEPS = shlex.split("""
    cluster-status concerns concerns/%2f search?text=queue-99 nodes/{node}/sole-copies
    health/checks/failure-tolerance/0 health/checks/node-is-mirror-sync-critical
""")

_MESSAGE = {"routing_key": "key-0", "properties": {"delivery_mode": 2}, "payload": "Hi", "payload_encoding": "string"}
#: Of each kind that an import adds, at the usual size.
IMPORTED = 20
DEAD_LETTERS = 100


def call_all(watch: Stopwatch) -> None:
    _read(watch)
    watch.route("PUT vhosts/extra", {})
    watch.route("PUT users/extra", {"password": "secret", "tags": ""})
    _change_access(watch)
    _close_connections(watch)
    _change_topology(watch)
    _change_parameters(watch)
    if watch.is_leveret:
        _call_own(watch)
    watch.route("DELETE users/extra")
    watch.route("DELETE vhosts/extra")
    _import(watch)


def _read(watch: Stopwatch) -> None:
    for path in (*_READS, *(f"health/checks/{check}" for check in _CHECKS)):
        watch.route(f"GET {path}")
    for path in (*_SWEEPS, *(f"health/checks/quorum-queues-without-elected-leaders/{of}" for of in _LEADER_CHECKS)):
        watch.route(f"GET {path}", sweeping=True)
    watch.route("GET health/checks/node-is-quorum-critical", sweeping=True, also=HTTPStatus.SERVICE_UNAVAILABLE)


def _change_access(watch: Stopwatch) -> None:
    for path, body in (
        ("permissions/extra/extra", EVERYTHING),
        ("topic-permissions/extra/extra", TOPICS),
        ("vhost-limits/extra/max-queues", {"value": 100}),
        ("user-limits/extra/max-channels", {"value": 100}),
    ):
        watch.route(f"PUT {path}", body)
        watch.route(f"DELETE {path}")
    watch.cluster.request("PUT", "topic-permissions/extra/extra", TOPICS)
    watch.route("DELETE topic-permissions/extra/extra/amq.topic")
    watch.route("POST vhosts/extra/deletion/protection", {})
    watch.route("DELETE vhosts/extra/deletion/protection")
    watch.route("POST vhosts/extra/start/{node}", {})
    watch.cluster.request("PUT", "users/another", {"password": "secret", "tags": ""})
    watch.route("POST users/bulk-delete", {"users": ["another"]})
    watch.route("PUT cluster-name", {"name": "bench"})


def _close_connections(watch: Stopwatch) -> None:
    watch.cluster.request("PUT", "permissions/extra/extra", EVERYTHING)
    for path in ("connections/{visitor}", "connections/username/extra"):
        with population.visitor(watch.cluster, watch.perf) as watch.names["visitor"]:
            watch.route(f"DELETE {path}")


def _change_topology(watch: Stopwatch) -> None:
    watch.route("PUT exchanges/%2f/extra", {"type": "topic", "durable": True})
    watch.route("PUT queues/%2f/extra", {"durable": True})
    watch.route("POST bindings/%2f/e/extra/q/extra", {"routing_key": "key-0"})
    watch.route("POST exchanges/%2f/extra/publish", _MESSAGE)
    watch.route("POST queues/%2f/{backlog}/get", {"count": 10, "ackmode": "ack_requeue_true", "encoding": "auto"})
    watch.route("DELETE queues/%2f/extra/contents")
    watch.route("DELETE bindings/%2f/e/extra/q/extra/key-0")
    watch.route("DELETE queues/%2f/extra")
    watch.route("DELETE exchanges/%2f/extra")
    watch.route("PUT stream/super-streams/%2f/extra", {"partitions": 3})
    if watch.is_leveret:
        watch.route("DELETE stream/super-streams/%2f/extra")
    else:
        for path in (*(f"queues/%2f/extra-{n}" for n in range(3)), "exchanges/%2f/extra"):
            watch.cluster.request("DELETE", path)
    watch.route("POST rebalance/queues", {}, sweeping=True)


def _change_parameters(watch: Stopwatch) -> None:
    for kind in ("policies", "operator-policies"):
        watch.route(f"PUT {kind}/%2f/extra", POLICY | {"pattern": "^queue-1"}, sweeping=True)
        watch.route(f"GET {kind}/%2f/extra")
        if watch.is_leveret:
            watch.route(f"POST {kind}/%2f/extra/preview", POLICY, sweeping=True)
            watch.route(f"GET {kind}/%2f/extra/preview-clearing", sweeping=True)
        watch.route(f"DELETE {kind}/%2f/extra", sweeping=True)
    watch.route("PUT global-parameters/extra", {"value": {"n": 1}})
    watch.route("DELETE global-parameters/extra")
    watch.route("PUT parameters/shovel/%2f/extra", {"value": SHOVEL})
    await_shovel(watch, "extra")
    watch.route("DELETE parameters/shovel/%2f/extra")
    watch.cluster.request("PUT", "parameters/shovel/%2f/another", {"value": SHOVEL})
    await_shovel(watch, "another")
    watch.route("DELETE shovels/vhost/%2f/another")
    watch.route("DELETE shovels/vhost/%2f/shovel-1/restart")


def await_shovel(watch: Stopwatch, name: str) -> None:
    def states() -> dict[str, str]:
        return {shovel["name"]: shovel["state"] for shovel in watch.cluster.api("GET", "shovels")}

    system.wait_until(lambda: states().get(name) == "running", f"the shovel {name}")


def _import(watch: Stopwatch) -> None:
    count = IMPORTED * watch.scale
    for path in ("definitions", "definitions/imported", "all-configuration"):
        watch.cluster.request("PUT", "vhosts/imported", {})
        watch.route(f"POST {path}", population.topology("imported", count, count), sweeping=True)
        watch.route("DELETE vhosts/imported", sweeping=True)


def _call_own(watch: Stopwatch) -> None:
    """Those that RabbitMQ lacks."""
    [event] = watch.cluster.api("GET", "flows/%2f/flow-0/events?count=1&type=CREATE")["events"]
    watch.names |= {"event": event["event"], "message": event["id"]}
    for path in _OWN_READS:
        watch.route(f"GET {path}")
    for path in _OWN_SWEEPS:
        watch.route(f"GET {path}", sweeping=True)
    watch.route("POST login", {"username": "guest", "password": "guest"})
    watch.route("DELETE login")
    watch.route("POST exchanges/%2f/exchange-0/route", {"routing_key": "key-0"})
    watch.route("POST queues/%2f/quorum-0/actions", {"action": "sync"})
    definitions = watch.cluster.api("GET", "definitions")
    watch.route("POST migration/definitions", {"definitions": definitions, "dry_run": True}, sweeping=True)
    _rearrange_messages(watch)
    _change_streams(watch)
    _change_flows(watch)


def declare_dead_lettering(watch: Stopwatch) -> None:
    """The queue `extra`, whose dead letters go to the queue `dead`."""
    watch.cluster.request("PUT", "queues/%2f/dead", {"durable": True})
    arguments = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    watch.cluster.request("PUT", "queues/%2f/extra", {"durable": True, "arguments": arguments})


def reject_some(watch: Stopwatch) -> None:
    order = {"count": DEAD_LETTERS, "ackmode": "reject_requeue_false", "encoding": "auto"}
    watch.cluster.request("POST", "queues/%2f/extra/get", order)
    system.wait_until(lambda: watch.cluster.api("GET", "queues/%2f/dead")["messages"] == DEAD_LETTERS, "dead letters")


def _rearrange_messages(watch: Stopwatch) -> None:
    declare_dead_lettering(watch)
    messages = [_MESSAGE | {"routing_key": "extra"}] * 100
    watch.route("POST exchanges/%2f/amq.default/publish-many", {"messages": messages})
    watch.route("POST queues/%2f/{backlog}/messages/copy", {"to": "extra", "all": True}, sweeping=True)
    reject_some(watch)
    watch.route("POST queues/%2f/dead/messages/replay", {"all": True})
    watch.route("POST queues/%2f/extra/messages/move", {"to": "dead", "all": True}, sweeping=True)
    watch.route("POST queues/%2f/dead/consume", {"count": 10})
    watch.route("POST queues/%2f/dead/messages/delete", {"all": True}, sweeping=True)
    for queue in ("extra", "dead"):
        watch.cluster.request("DELETE", f"queues/%2f/{queue}")


def _change_streams(watch: Stopwatch) -> None:
    watch.route("PUT streams/%2f/extra", {"partitions": 3})
    watch.route("POST streams/%2f/extra/lines?separator=,", "apple,3\npear,4\n")
    # It sets a policy, whose pattern is tried on every queue.
    watch.route("PATCH streams/%2f/extra", {"set": {"max-age": "7D"}}, sweeping=True)
    watch.route("PUT streams/%2f/stream-0/positions/extra", {"to": "first"})
    watch.route("DELETE streams/%2f/stream-0/positions/extra")
    watch.route("DELETE streams/%2f/extra")


def _change_flows(watch: Stopwatch) -> None:
    watch.route("PUT flows/%2f/extra", population.flow(10))
    watch.route("POST flows/%2f/extra/start", {"components": ["make"]})
    system.wait_until(lambda: population.queued_in(watch.cluster, "extra") > 0, "the flow's messages")
    watch.route("POST flows/%2f/extra/stop", {})
    watch.route("DELETE flows/%2f/extra/messages?from=make.success&to=store")
    watch.route("DELETE flows/%2f/extra?discard=true")
    watch.route("POST flows/%2f/flow-0/events/{event}/replay", {})
    watch.route("PUT flow-templates/%2f/extra", population.flow(10))
    watch.route("DELETE flow-templates/%2f/extra")
    watch.route("PUT flow-endpoints/%2f/extra", watch.cluster.api("GET", "flow-endpoints/%2f/endpoint-0")["document"])
    watch.route("POST flow-endpoints/%2f/extra/test", {})
    watch.route("DELETE flow-endpoints/%2f/extra")
