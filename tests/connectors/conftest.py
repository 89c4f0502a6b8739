"""Flows against real servers. `.ci/run connectors` installs those, and runs it."""

import itertools
import json

import pytest

from bench.servers.process import PASSWORD
from support import Node, Relay, Vhost

numbers = itertools.count()


@pytest.fixture(scope="session")
def node():
    with Node() as node:
        yield node


@pytest.fixture
def vhost(node):
    """Whatever a test does, the password shows nowhere."""
    vhost = Vhost(node, f"test-{next(numbers)}")
    yield vhost
    shown = [node.api("GET", path) for path in ("definitions", "flow-bulletins", f"flow-endpoints/{vhost.name}")]
    shown += [flow.api("GET", "/events?count=1000") for flow in vhost.flows]
    node.api("DELETE", f"vhosts/{vhost.name}")
    text = json.dumps(shown) + node.log()
    assert PASSWORD not in text and "PRIVATE KEY" not in text and "panicked" not in text


@pytest.fixture
def place():
    """A name for a directory, a table or a topic."""
    return f"place{next(numbers)}"


@pytest.fixture
def relay():
    relays = []

    def make(port):
        relays.append(Relay(port))
        return relays[-1]

    yield make
    for each in relays:
        each.close()
