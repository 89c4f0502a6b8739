"""Celery, unchanged, with a real worker process on a classic queue and on a quorum queue."""

import os
import subprocess
import sys
import tempfile
import time
import unittest
import uuid
from datetime import UTC, datetime, timedelta

import celery_app

PATIENCE = 30


class Scenarios:
    queue_type: str

    @classmethod
    def setUpClass(cls):
        cls.queue = f"{cls.queue_type}-{uuid.uuid4().hex[:8]}"
        cls.worker_name = f"{cls.queue}@test"
        cls.app = celery_app.make_app(cls.queue, cls.queue_type)
        cls.addClassCleanup(cls.app.close)
        cls.log = cls.enterClassContext(tempfile.NamedTemporaryFile("r"))
        environment = os.environ | {"QUEUE": cls.queue, "QUEUE_TYPE": cls.queue_type}
        with open(cls.log.name, "a") as log:
            cls.worker = subprocess.Popen(
                [sys.executable, celery_app.__file__], env=environment, stdout=log, stderr=log
            )
        cls.addClassCleanup(cls.worker.wait)
        cls.addClassCleanup(cls.worker.kill)
        deadline = time.monotonic() + PATIENCE
        while f"{cls.worker_name} ready" not in cls.worker_log():
            assert cls.worker.poll() is None and time.monotonic() < deadline, cls.worker_log()
            time.sleep(0.05)

    @classmethod
    def tearDownClass(cls):
        cls.app.control.shutdown(destination=[cls.worker_name])
        assert cls.worker.wait(PATIENCE) == 0, cls.worker_log()
        assert "amqp.exceptions" not in cls.worker_log(), cls.worker_log()

    @classmethod
    def worker_log(cls):
        cls.log.seek(0)
        return cls.log.read()

    def send(self, task, *args, **options):
        return self.app.tasks[task].apply_async(args, **options)

    def ask(self, question):
        inspect = self.app.control.inspect([self.worker_name], timeout=PATIENCE, limit=1)
        return getattr(inspect, question)()[self.worker_name]

    def test_tasks_give_their_results(self):
        results = [self.send("add", n, n) for n in range(50)]
        self.assertEqual([result.get(PATIENCE) for result in results], list(range(0, 100, 2)))

    def test_a_task_is_retried_until_it_succeeds_or_runs_out(self):
        self.assertEqual(self.send("flaky", 1, 1).get(PATIENCE), 1)
        with self.assertRaisesRegex(ValueError, "not yet"):
            self.send("flaky", 5, 0).get(PATIENCE)

    def test_remote_control_asks_and_commands(self):
        self.assertEqual(self.ask("ping"), {"ok": "pong"})
        self.assertEqual([queue["name"] for queue in self.ask("active_queues")], [self.queue])
        task = str(uuid.uuid4())
        self.app.control.revoke(task, destination=[self.worker_name], reply=True, timeout=PATIENCE)
        self.assertIn(task, self.ask("revoked"))


class Classic(Scenarios, unittest.TestCase):
    queue_type = "classic"

    def test_tasks_that_wait_for_their_eta_do_not_use_up_the_prefetch(self):
        now = datetime.now(UTC)
        for _ in range(5):
            self.send("clock", eta=now + timedelta(hours=1))
        eta = now + timedelta(seconds=1)
        self.assertGreaterEqual(self.send("clock", eta=eta).get(PATIENCE), eta.timestamp() - 0.1)
        self.assertEqual(len(self.ask("scheduled")), 5)


class Quorum(Scenarios, unittest.TestCase):
    queue_type = "quorum"

    def test_a_countdown_waits_in_the_broker(self):
        start = time.time()
        # Three seconds take two of the delay queues, one after the other.
        late, early = self.send("clock", countdown=3), self.send("clock", countdown=1)
        self.assertGreaterEqual(early.get(PATIENCE), start + 0.9)
        self.assertEqual(self.ask("scheduled"), [])
        self.assertGreaterEqual(late.get(PATIENCE), start + 2.9)
