"""The scripts that run the commands. They delete all that they add, which is named `extra`."""

import json
import shlex

from bench import system
from bench.calls import population, routes
from bench.calls.stopwatch import Stopwatch

_READS = (
    *shlex.split("status environment cluster_status ping version await_startup shovel_status list_queues"),
    *shlex.split("list_exchanges list_bindings list_connections list_channels list_consumers list_vhosts list_users"),
    *shlex.split("list_permissions list_topic_permissions list_vhost_limits list_policies list_operator_policies"),
    *shlex.split("list_parameters list_global_parameters"),
    "wait --pid {pid}",
    "await_online_nodes 1",
    "hash_password secret",
    "list_user_permissions user-0",
    "list_user_topic_permissions user-0",
    "list_user_limits --user user-0",
)
_DIAGNOSTICS = (
    *shlex.split("server_version log_location check_running is_running check_virtual_hosts listeners"),
    *shlex.split("alarms check_alarms check_local_alarms"),
    "check_port_listener {port}",
    "check_protocol_listener amqp",
    "check_port_connectivity --address 127.0.0.1",
)
_OWN_READS = (
    "history",
    "completions bash",
    "peek {backlog} --offset 5000",
    "stream list",
    "stream describe stream-0",
    "stream consume stream-0",
    "stream get stream-0 key-5000",
    "flow list",
    "flow components",
    "flow bulletins",
    "flow status flow-0",
    "flow history flow-0",
    "flow events flow-0",
    "flow peek flow-0 make.success store",
    "flow endpoint list",
    "flow endpoint types",
)


def call_all(watch: Stopwatch) -> None:
    for call in _READS:
        watch.command(call)
    for call in _DIAGNOSTICS:
        watch.command(call, tool="diagnostics")
    watch.command("list_unresponsive_queues", sweeping=True)
    watch.command("export_definitions {folder}/export.json", sweeping=True)
    for call in ("set_vm_memory_high_watermark 0.6", "set_log_level info", "set_cluster_name bench"):
        watch.command(call)
    _change_access(watch)
    _change_parameters(watch)
    _tend_queues(watch)
    if watch.is_leveret:
        _call_own(watch)


def interrupt_service(watch: Stopwatch) -> None:
    """The calls that close every connection."""
    if watch.is_leveret:
        watch.command("backup {folder}/backup", sweeping=True)
        watch.command("restore {folder}/backup --force", sweeping=True)
        (watch.folder / "backup").unlink(missing_ok=True)
        for order in ("drain", "revive"):
            watch.route(f"POST nodes/{{node}}/{order}", {}, sweeping=True)
    for call, tool in (("drain", "upgrade"), ("revive", "upgrade"), ("stop_app", ""), ("start_app", "")):
        watch.command(call, tool=tool, sweeping=True)


def _change_access(watch: Stopwatch) -> None:
    for call in (
        "add_vhost extra",
        "update_vhost_metadata extra --description spare",
        "enable_vhost_deletion_protection extra",
        "disable_vhost_deletion_protection extra",
        "add_user extra first",
        "clear_password extra",
        "change_password extra secret",
        "authenticate_user extra secret",
        "set_user_tags extra monitoring",
        "set_permissions extra .* .* .*",
        "clear_permissions extra",
        "set_topic_permissions extra amq.topic .* .*",
        "clear_topic_permissions extra",
    ):
        watch.command(call)
    watch.command("set_vhost_limits -p extra", {"max-queues": 100})
    watch.command("clear_vhost_limits -p extra")
    watch.command("set_user_limits extra", {"max-channels": 100})
    watch.command("clear_user_limits extra all")
    watch.command("set_permissions_globally extra .* .* .*", sweeping=True)
    _close_connections(watch)
    watch.command("delete_user extra", sweeping=True)
    watch.command("delete_vhost extra")


def _close_connections(watch: Stopwatch) -> None:
    with population.visitor(watch.cluster, watch.perf):
        listing = system.run([*watch.cluster.ctl, "list_connections", "-s", "user", "pid"], watch.cluster.env)
        watch.names["visitor"] = dict(line.split("\t") for line in listing.splitlines())["extra"]
        watch.command("close_connection {visitor} done")
    for call in ("close_all_connections -p extra done", "close_all_user_connections extra done"):
        with population.visitor(watch.cluster, watch.perf):
            watch.command(call)


def _change_parameters(watch: Stopwatch) -> None:
    for kind in ("policy", "operator_policy"):
        watch.command(f"set_{kind} --priority 1 extra ^queue-1", population.POLICY["definition"], sweeping=True)
        watch.command(f"clear_{kind} extra", sweeping=True)
    watch.command("set_global_parameter extra", {"n": 1})
    watch.command("clear_global_parameter extra")
    watch.command("set_parameter shovel extra", population.SHOVEL)
    watch.command("clear_parameter shovel extra")
    watch.cluster.request("PUT", "parameters/shovel/%2f/another", {"value": population.SHOVEL})
    routes.await_shovel(watch, "another")
    watch.command("delete_shovel another")
    watch.command("restart_shovel shovel-1")


def _tend_queues(watch: Stopwatch) -> None:
    watch.cluster.request("PUT", "queues/%2f/extra", {"durable": True})
    if watch.cluster.leveret_nodes:
        watch.command("declare_queue extra")
    watch.command("purge_queue extra")
    watch.command("delete_queue extra")
    watch.command("quorum_status quorum-0", tool="queues")
    watch.command("rebalance all", tool="queues", sweeping=True)
    watch.command("check_if_node_is_quorum_critical", tool="queues", sweeping=True)
    watch.command("await_online_quorum_plus_one", tool="upgrade", sweeping=True)
    for call in ("add_super_stream extra", "delete_super_stream extra", "stream_status stream-0"):
        watch.command(call, tool="streams")
    count = routes.IMPORTED * watch.scale
    watch.cluster.request("PUT", "vhosts/imported", {})
    (watch.folder / "import.json").write_text(json.dumps(population.topology("imported", count, count)))
    watch.command("import_definitions {folder}/import.json", sweeping=True)
    # RabbitMQ's command returns before the import is done. Each queue has the default exchange's binding too.
    system.wait_until(lambda: len(watch.cluster.api("GET", "bindings/imported")) == 2 * count, "the import")
    watch.cluster.request("DELETE", "vhosts/imported")


def _call_own(watch: Stopwatch) -> None:
    """Those that RabbitMQ 4 lacks."""
    for call in (*_OWN_READS, "rotate_logs", "set_stream_retention_policy stream-1 7D"):
        watch.command(call)
    for call in ("top", "check_failure_tolerance 0"):
        watch.command(call, sweeping=True)
    _rearrange_messages(watch)
    watch.command("stream create extra --partitions 3")
    watch.command("stream alter extra --config max-age=7D", sweeping=True)
    watch.command("stream produce extra --separator ,", stdin="apple,3\npear,4\n")
    watch.command("stream reset_position stream-0 extra --to first")
    watch.command("stream forget_position stream-0 extra")
    watch.command("stream delete extra")
    _change_flows(watch)


def _rearrange_messages(watch: Stopwatch) -> None:
    routes.declare_dead_lettering(watch)
    watch.command("publish extra Hi")
    watch.command("copy {backlog} extra", sweeping=True)
    routes.reject_some(watch)
    watch.command("replay dead")
    watch.command("move extra dead", sweeping=True)
    watch.command("consume dead --count 100")
    watch.command("delete_messages dead --count 1000")
    for queue in ("extra", "dead"):
        watch.cluster.request("DELETE", f"queues/%2f/{queue}")


def _change_flows(watch: Stopwatch) -> None:
    for kind, original in (("flow", "flow-1"), ("flow endpoint", "endpoint-0")):
        watch.command(f"{kind} export {original} {{folder}}/{original}.json")
        file = watch.folder / f"{original}.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | {"name": "extra"}))
        watch.command(f"{kind} apply {{folder}}/{original}.json")
        file.unlink()
    for call in ("start extra make", "stop extra", "delete extra --discard", "replay flow-0 {event}"):
        watch.command(f"flow {call}")
    watch.command("flow endpoint test extra")
    watch.command("flow endpoint delete extra")
