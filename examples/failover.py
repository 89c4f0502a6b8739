"""A failover: a publisher's node, which also leads the queue, is killed, and no confirmed message is lost."""

import os
import signal
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exceptions import AMQPConnectionError

warnings.filterwarnings("ignore", "BlockingConnection is deprecated")

QUEUE = "example.orders"
COUNT = 100


class Node(NamedTuple):
    name: str
    url: str
    pid: int


@contextmanager
def three_nodes() -> Iterator[list[Node]]:
    """Runs a cluster whose data is thrown away afterwards."""
    with tempfile.TemporaryDirectory() as home:
        command = ["leveret", "--nodes", "3", "--log-level", "error"]
        environment = os.environ | {"LEVERET_HOME": home}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as cluster:
            try:
                assert cluster.stdout
                # Such as `node1  amqp://127.0.0.1:5672  http://127.0.0.1:15672  pid 4242`.
                rows = [cluster.stdout.readline().split() for _ in range(3)]
                if not all(rows):
                    raise SystemExit("The cluster did not start.")
                yield [Node(row[0], row[1], int(row[-1])) for row in rows]
            finally:
                cluster.terminate()


def connect(nodes: list[Node]) -> BlockingChannel:
    # Given several addresses, pika takes the first that answers.
    channel = pika.BlockingConnection([pika.URLParameters(node.url) for node in nodes]).channel()
    channel.confirm_delivery()
    # It is replicated to all three nodes, and the one that declares it first leads it.
    channel.queue_declare(QUEUE, durable=True, arguments={"x-queue-type": "quorum"})
    return channel


def publish(nodes: list[Node]) -> None:
    channel = connect(nodes)
    for number in range(1, COUNT + 1):
        while True:
            try:
                channel.basic_publish("", QUEUE, str(number))
                break
            except AMQPConnectionError:
                # Without a confirm it may or may not be stored, so it is sent again, and may then arrive twice.
                print(f"The connection is lost. Sending message {number} again through another node.")
                channel = connect(nodes)
        if number == COUNT // 2:
            print(f"{number} messages are confirmed. Killing {nodes[0].name}.")
            os.kill(nodes[0].pid, signal.SIGKILL)
    channel.connection.close()


def receive(nodes: list[Node]) -> set[int]:
    channel, numbers = connect(nodes), set()
    while body := channel.basic_get(QUEUE, auto_ack=True)[2]:
        numbers.add(int(body))
    channel.connection.close()
    return numbers


if __name__ == "__main__":
    with three_nodes() as nodes:
        publish(nodes)
        print(f"{len(receive(nodes))} of {COUNT} messages have arrived.")
