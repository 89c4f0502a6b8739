"""A work queue: each task goes to one worker, and stays in the queue until that has acknowledged it."""

import os
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pika

warnings.filterwarnings("ignore", "BlockingConnection is deprecated")

BROKER = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672"))
QUEUE = "example.tasks"


def submit(tasks: list[str]) -> None:
    with pika.BlockingConnection(BROKER) as connection:
        channel = connection.channel()
        channel.queue_declare(QUEUE, durable=True)
        # With confirms, the publish of a persistent message returns only once it is on disk.
        channel.confirm_delivery()
        persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
        for task in tasks:
            channel.basic_publish("", QUEUE, task, persistent)


def take_a_task_and_quit() -> None:
    with pika.BlockingConnection(BROKER) as connection:
        connection.channel().basic_get(QUEUE)


def work(name: str) -> None:
    # A connection of pika's must stay in one thread.
    with pika.BlockingConnection(BROKER) as connection:
        channel = connection.channel()
        # One task at a time, so the next goes to whoever is free.
        channel.basic_qos(prefetch_count=1)
        for delivery, _, body in channel.consume(QUEUE, inactivity_timeout=1):
            if delivery is None:
                return
            assert delivery.delivery_tag and body
            time.sleep(0.2)  # The work.
            remark = ", which another worker had left" if delivery.redelivered else ""
            sys.stdout.write(f"{name} did {body.decode()}{remark}\n")
            channel.basic_ack(delivery.delivery_tag)


if __name__ == "__main__":
    submit([f"task {number}" for number in range(1, 7)])
    take_a_task_and_quit()
    with ThreadPoolExecutor() as workers:
        list(workers.map(work, ["Ann", "Bob"]))
