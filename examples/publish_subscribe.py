"""Publish and subscribe: a topic exchange gives each subscriber a copy of the events that match its pattern."""

import os
import warnings

import pika
from pika.adapters.blocking_connection import BlockingChannel
from pika.exchange_type import ExchangeType

warnings.filterwarnings("ignore", "BlockingConnection is deprecated")

BROKER = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672"))
EXCHANGE = "example.events"


def subscribe(channel: BlockingChannel, name: str, pattern: str) -> None:
    def show(_channel: object, delivery: pika.spec.Basic.Deliver, _properties: object, body: bytes) -> None:
        print(f"{name} got {delivery.routing_key!s}: {body.decode()}")

    # An exclusive queue goes with its connection. A durable one would collect events while its subscriber is away.
    queue = f"example.{name}"
    channel.queue_declare(queue, exclusive=True)
    channel.queue_bind(queue, EXCHANGE, pattern)
    channel.basic_consume(queue, show, auto_ack=True)


if __name__ == "__main__":
    with pika.BlockingConnection(BROKER) as connection:
        channel = connection.channel()
        channel.exchange_declare(EXCHANGE, ExchangeType.topic, auto_delete=True)
        # In a pattern, `*` is one word, and `#` any number of them.
        subscribe(channel, "billing", "order.*")
        subscribe(channel, "audit", "#")

        channel.basic_publish(EXCHANGE, "order.placed", "2 apples")
        channel.basic_publish(EXCHANGE, "user.joined", "Ann")
        connection.sleep(1)  # It calls the subscribers meanwhile.
