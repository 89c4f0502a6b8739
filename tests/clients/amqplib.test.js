// amqplib, unchanged, against a broker on 127.0.0.1 at AMQP_PORT.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { test } from "node:test";

import amqp from "amqplib";

const url = `amqp://guest:guest@127.0.0.1:${process.env.AMQP_PORT ?? 5672}`;

/** Runs `body` with a connection of its own, a confirm channel and an exclusive queue. */
function scenario(name, body, query = "") {
  test(name, { timeout: 60_000 }, async () => {
    const connection = await amqp.connect(url + query);
    try {
      const channel = await connection.createConfirmChannel();
      const { queue } = await channel.assertQueue("", { exclusive: true });
      await body({ connection, channel, queue });
    } finally {
      await connection.close();
    }
  });
}

/** Consumes and acknowledges `count` messages. */
function receive(channel, queue, count) {
  return new Promise((resolve, reject) => {
    const messages = [];
    const onMessage = (message) => {
      channel.ack(message);
      if (messages.push(message) === count) resolve(messages);
    };
    channel.consume(queue, onMessage).catch(reject);
  });
}

scenario("confirmed messages arrive in order under a prefetch", async ({ channel, queue }) => {
  const sent = Array.from({ length: 2000 }, (_, n) => String(n));
  for (const text of sent) channel.sendToQueue(queue, Buffer.from(text), { persistent: true });
  await channel.waitForConfirms();
  await channel.prefetch(10);
  const received = await receive(channel, queue, sent.length);
  assert.deepEqual(received.map(({ content }) => content.toString()), sent);
});

scenario("a topic exchange routes, and headers keep their values", async ({ channel, queue }) => {
  const headers = { count: 3, large: 2 ** 40, ratio: 0.5, list: ["a", true, null], nested: { raw: Buffer.from([0, 255]) } };
  await channel.bindQueue(queue, "amq.topic", "orders.*.eu");
  channel.publish("amq.topic", "orders.new.us", Buffer.from("elsewhere"));
  channel.publish("amq.topic", "orders.new.eu", Buffer.from("here"), { headers, correlationId: "c1" });
  const [{ fields, properties }] = await receive(channel, queue, 1);
  assert.deepEqual([fields.routingKey, properties.correlationId], ["orders.new.eu", "c1"]);
  assert.deepEqual(properties.headers, headers);
});

scenario(
  "a large message crosses small frames",
  async ({ channel, queue }) => {
    const body = randomBytes(3_000_000);
    channel.sendToQueue(queue, body);
    const [{ content }] = await receive(channel, queue, 1);
    assert.ok(content.equals(body));
  },
  "?frameMax=8192",
);

scenario("an unroutable mandatory message comes back", async ({ channel, queue }) => {
  channel.publish("amq.direct", queue, Buffer.from("back"), { mandatory: true });
  const [{ fields, content }] = await once(channel, "return");
  assert.deepEqual([fields.replyCode, fields.replyText, content.toString()], [312, "NO_ROUTE", "back"]);
});

scenario("a rejected message is redelivered", async ({ channel, queue }) => {
  channel.sendToQueue(queue, Buffer.from("again"));
  await channel.waitForConfirms();
  channel.nack(await channel.get(queue));
  const [{ fields }] = await receive(channel, queue, 1);
  assert.equal(fields.redelivered, true);
});

scenario("an error closes its channel and spares the others", async ({ connection, channel, queue }) => {
  const doomed = await connection.createChannel();
  const failure = once(doomed, "error");
  await assert.rejects(doomed.checkQueue("no such queue"));
  assert.equal((await failure)[0].code, 404);
  assert.equal((await channel.checkQueue(queue)).queue, queue);
});

scenario("deleting a queue cancels its consumer", async ({ channel, queue }) => {
  let onMessage;
  const last = new Promise((resolve) => (onMessage = resolve));
  await channel.consume(queue, onMessage);
  await channel.deleteQueue(queue);
  assert.equal(await last, null);
});
