"""Takes a URI and a count. Publishes with confirms, consumes with acks, and prints the seconds that it took."""

import sys
import time

import pika  # type: ignore[import-not-found]

uri, count = sys.argv[1], int(sys.argv[2])
with pika.BlockingConnection(pika.URLParameters(uri)) as connection:
    channel = connection.channel()
    channel.queue_declare("jobs", durable=True)
    channel.confirm_delivery()
    channel.basic_qos(prefetch_count=100)
    began = time.perf_counter()
    # A blocking channel waits for each confirm, and raises on a nack.
    for number in range(count):
        channel.basic_publish("", "jobs", str(number).ljust(1024), pika.BasicProperties(delivery_mode=2))
    for number, (delivery, _, body) in zip(range(count), channel.consume("jobs", inactivity_timeout=30), strict=False):
        if body is None or int(body) != number:
            sys.exit(f"message {number} did not come in its turn")
        channel.basic_ack(delivery.delivery_tag)
    channel.cancel()
    if left := channel.queue_declare("jobs", passive=True).method.message_count:
        sys.exit(f"{left} messages too many")
    print(time.perf_counter() - began)
