"""Request and reply: the client names where the answer is to go, and knows it by its correlation id."""

import os
import threading
import uuid
import warnings

import pika

warnings.filterwarnings("ignore", "BlockingConnection is deprecated")

BROKER = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@127.0.0.1:5672"))
REQUESTS = "example.square"
# No queue is needed for the answers: this name leads straight back to the channel that asked.
REPLIES = "amq.rabbitmq.reply-to"


def serve() -> None:
    with pika.BlockingConnection(BROKER) as connection:
        channel = connection.channel()
        for _, request, body in channel.consume(REQUESTS, auto_ack=True):
            assert request and body
            answer = pika.BasicProperties(correlation_id=request.correlation_id)
            channel.basic_publish("", str(request.reply_to), str(int(body) ** 2), answer)


class Client:
    def __init__(self, connection: pika.BlockingConnection) -> None:
        self.connection = connection
        self.channel = connection.channel()
        self.answers: dict[str, bytes] = {}
        # It must listen before it asks.
        self.channel.basic_consume(REPLIES, self.keep, auto_ack=True)

    def keep(self, _channel: object, _delivery: object, answer: pika.BasicProperties, body: bytes) -> None:
        self.answers[str(answer.correlation_id)] = body

    def square(self, number: int) -> int:
        call = str(uuid.uuid4())
        self.channel.basic_publish(
            "", REQUESTS, str(number), pika.BasicProperties(reply_to=REPLIES, correlation_id=call)
        )
        while call not in self.answers:
            self.connection.process_data_events(time_limit=None)
        return int(self.answers.pop(call))


if __name__ == "__main__":
    with pika.BlockingConnection(BROKER) as connection:
        connection.channel().queue_declare(REQUESTS, auto_delete=True)
        threading.Thread(target=serve, daemon=True).start()
        client = Client(connection)
        for number in (3, 12):
            print(f"{number} squared is {client.square(number)}")
