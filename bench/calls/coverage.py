"""Compares what was timed with the routes of the OpenAPI document and the commands in `leveretctl help`."""

import re
from collections.abc import Iterable, Iterator

from bench import system
from bench.brokers import Cluster

#: By the reason why they are not timed.
UNTIMED = {
    "it ends the process or erases the node": (
        *("stop", "reset", "force_reset"),
        *("POST control/stop", "POST control/reset", "POST control/force-reset"),
    ),
    "it changes the members of a cluster or of a queue, and there is one node": (
        *("join_cluster", "forget_cluster_node", "recover_cluster"),
        *("add_member", "delete_member", "add_replica", "delete_replica", "grow", "shrink"),
        *("POST cluster/join", "POST control/join-cluster", "POST control/accept-invitation", "POST control/leave"),
        *("POST nodes", "DELETE nodes/{name}", "POST nodes/{name}/leave"),
        *("GET control/recovery", "POST control/recovery"),
        "POST queues/quorum/{vhost}/{name}/replicas/add",
        "DELETE queues/quorum/{vhost}/{name}/replicas/delete",
        "POST queues/quorum/replicas/on/{node}/grow",
        "DELETE queues/quorum/replicas/on/{node}/shrink",
    ),
    "it runs at the pace of another broker": ("migrate", "POST migration/messages", "perf"),
    "there are no feature flags": ("PUT feature-flags/{name}/enable",),
}
#: Routes that take the cluster's cookie, by the command that calls them.
BEHIND_COMMANDS = {
    "add_user": ("POST control/users/{user}",),
    "change_password": ("PATCH control/users/{user}",),
    "authenticate_user": ("POST control/users/{user}/authenticate",),
    "backup": ("GET control/backup",),
    "restore": ("GET control/restore", "POST control/restore"),
    "stop_app": ("POST control/stop-app",),
    "start_app": ("POST control/start-app",),
    "drain": ("POST control/drain",),
    "revive": ("POST control/revive",),
    "set_vm_memory_high_watermark": ("PUT control/memory-watermark",),
    "set_log_level": ("PUT control/log-level",),
    "rotate_logs": ("POST control/rotate-logs",),
    "status": ("GET control/process",),
    "environment": ("GET control/configuration",),
}


def omissions(cluster: Cluster, routes: Iterable[str], commands: Iterable[str]) -> list[str]:
    paths = cluster.api("GET", "openapi.json")["paths"]
    all_routes = [f"{method.upper()} {path.removeprefix('/api/')}" for path in paths for method in paths[path]]
    all_commands = list(_commands_below(cluster, []))
    covered = {name for call in commands for name in all_commands if f"{call} ".startswith(f"{name} ")}
    covered |= {route for name in covered for route in BEHIND_COMMANDS.get(name, ())}
    covered |= {template_of(call, all_routes) for call in routes}
    covered |= {name for names in UNTIMED.values() for name in names}
    return [f"`{name}` is not timed" for name in (*all_routes, *all_commands) if name not in covered]


def template_of(call: str, templates: Iterable[str]) -> str:
    """The one that serves it. As in the router, a fixed segment goes before a parameter."""
    path = call.partition("?")[0]
    fitting = [template for template in templates if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path)]
    return min(fitting, key=lambda template: [part.startswith("{") for part in template.split("/")], default=call)


def _commands_below(cluster: Cluster, words: list[str]) -> Iterator[str]:
    text = system.run([*cluster.ctl, "help", *words], cluster.env)
    section = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    if not section:
        yield " ".join(words)
    for name in re.findall(r"^  (\S+)", section, re.MULTILINE):
        if name != "help":
            yield from _commands_below(cluster, [*words, name])
