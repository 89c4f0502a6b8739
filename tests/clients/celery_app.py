"""A Celery application as its users would write it, for a broker on 127.0.0.1 at AMQP_PORT."""

import os
import time

from celery import Celery, Task


def make_app(queue: str, queue_type: str) -> Celery:
    url = f"amqp://guest:guest@127.0.0.1:{os.environ.get('AMQP_PORT', '5672')}//"
    app = Celery(queue, broker=url, backend="rpc://")
    app.conf.update(
        broker_transport_options={"confirm_publish": True},
        task_acks_late=True,
        task_default_queue=queue,
        task_default_queue_type=queue_type,
        # Celery can delay a task in the broker only on the way to a topic exchange.
        task_default_exchange_type="topic" if queue_type == "quorum" else "direct",
        worker_concurrency=1,
        worker_prefetch_multiplier=1,
    )

    @app.task(name="add", shared=False)
    def add(a: int, b: int) -> int:
        return a + b

    @app.task(name="clock", shared=False)
    def clock() -> float:
        return time.time()

    @app.task(name="flaky", shared=False, bind=True, max_retries=2)
    def flaky(task: Task, failures: int, pause: int) -> int:
        if task.request.retries < failures:
            raise task.retry(exc=ValueError("not yet"), countdown=pause)
        return task.request.retries

    return app


if __name__ == "__main__":
    name = os.environ["QUEUE"]
    make_app(name, os.environ["QUEUE_TYPE"]).worker_main(["worker", "--hostname", f"{name}@test", "--loglevel", "info"])
