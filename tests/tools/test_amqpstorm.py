"""AMQPStorm's management client, unchanged."""

from amqpstorm.management import ApiError, ManagementApi

from management import HOST, HTTP_PORT, PASSWORD, ManagementCase, wait_for


def names(items):
    return [item["name"] for item in items]


class Management(ManagementCase):
    def setUp(self):
        super().setUp()
        self.api = self.enterContext(ManagementApi(f"http://{HOST}:{HTTP_PORT}", self.user, PASSWORD))

    def assert_refused(self, status, action, *arguments, **options):
        with self.assertRaises(ApiError) as refusal:
            action(*arguments, **options)
        self.assertEqual(refusal.exception.error_code, status)

    def test_queues_exchanges_and_messages(self):
        api, here = self.api, {"virtual_host": self.vhost}
        api.exchange.declare("events", "topic", durable=True, **here)
        for number in range(5):
            api.queue.declare(f"job {number}", durable=True, **here)
        api.queue.bind("job 1", "events", "job.#", **here)
        api.exchange.bind("events", "amq.topic", "all", **here)
        self.assertEqual(len(api.queue.list(page_size=2, **here)), 5)
        self.assertEqual(names(api.queue.list(name="[34]$", use_regex=True, **here)), ["job 3", "job 4"])
        self.assertEqual(names(api.exchange.list(name="vent", **here)), ["events"])
        self.assertEqual(api.exchange.get("events", **here)["type"], "topic")
        self.assertEqual(len(api.queue.bindings("job 1", **here)), 2)
        self.assertEqual(len(api.exchange.bindings("events", **here)), 1)

        self.assertEqual(
            api.basic.publish("hello", "job.1", "events", properties={"priority": 2}, **here), {"routed": True}
        )
        [message] = api.basic.get("job 1", requeue=True, **here)
        self.assertEqual((message.body, message.priority), ("hello", 2))
        wait_for(lambda: api.queue.get("job 1", **here).get("messages") == 1)
        api.queue.purge("job 1", **here)
        self.assertEqual(api.basic.get("job 1", **here), [])

        api.queue.unbind("job 1", "events", "job.#", properties_key="job.%2523", **here)
        api.exchange.unbind("events", "amq.topic", "all", **here)
        api.exchange.delete("events", **here)
        api.queue.delete("job 1", **here)
        self.assert_refused(404, api.queue.declare, "job 1", passive=True, **here)

    def test_access(self):
        api, other = self.api, self.other
        api.virtual_host.create(other)
        api.user.create(other, "word", tags="monitoring")
        api.user.set_permission(other, other, configure_regex="^own")
        self.assertIn(other, names(api.virtual_host.list()))
        self.assertIn(other, names(api.user.list()))
        self.assertEqual(api.virtual_host.get(other)["name"], other)
        self.assertEqual(api.user.get(other)["tags"], ["monitoring"])
        self.assertEqual(api.user.get_permissions(other), [api.user.get_permission(other, other)])
        self.assertEqual({it["user"] for it in api.virtual_host.get_permissions(other)}, {self.user, other})
        api.user.delete_permission(other, other)
        api.user.delete([other])
        api.virtual_host.delete(other)
        self.assert_refused(404, api.user.get, other)
        self.assert_refused(404, api.virtual_host.get, other)

    def test_clients_and_nodes(self):
        api = self.api
        connection, name = self.connect()
        self.assertEqual(api.whoami()["name"], self.user)
        self.assertEqual(api.overview()["cluster_name"], api.cluster_name()["name"])
        self.assertEqual(names(api.nodes()), [api.node(self.node)["name"]])
        self.assertEqual([api.aliveness_test(self.vhost), api.healthchecks.get(self.node)], [{"status": "ok"}] * 2)
        self.assertIn(name, names(api.connection.list()))
        self.assertIn(f"{name} (1)", names(api.channel.list()))
        self.assertEqual(api.connection.get(name)["user"], self.user)
        self.assertEqual(api.channel.get(f"{name} (1)")["consumer_count"], 1)
        api.connection.close(name)
        wait_for(lambda: not connection.is_open)
