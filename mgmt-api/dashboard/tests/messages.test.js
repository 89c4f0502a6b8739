import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import amqp from "amqplib";

import { hashOf } from "./support/browser.js";
import { until } from "./support/nodes.js";
import { suite } from "./support/suite.js";

const MARKUP = "<img src=x onerror=alert(1)>";
let node, tab;

suite(async ({ home, open }) => {
  node = await home.start();
  tab = await (await open(node)).logIn();
});

const browse = (queue) => tab.visit(`${hashOf("queues", "/", queue)}?tab=messages`);
const peek = (queue) => node.api("GET", `queues/%2F/${encodeURIComponent(queue)}/messages?count=100`);
const bodies = async (queue) => (await peek(queue)).map((message) => message.payload);
const body = () => tab.card("Body").innerText();
const tick = (position) => tab.page.getByLabel(`Choose message ${position}`, { exact: true }).check();
const inBrowser = () => tab.page.locator(".browser");

test("bodies show as JSON, text or hex, exactly and as text, and none is consumed", async () => {
  const json = `{"id":9007199254740993,"2":[],"1":{"html":"${MARKUP}"},"id":1.10}`;
  await node.declare(MARKUP);
  await node.publish(MARKUP, [json, `<script>alert(2)</script>\n  größer`], {
    properties: { headers: { [MARKUP]: MARKUP } },
  });
  await node.publish(MARKUP, ["AAH+QQ=="], { encoding: "base64" });
  await browse(MARKUP);
  assert.equal(
    await body(),
    `{\n  "id": 9007199254740993,\n  "2": [],\n  "1": {\n    "html": "${MARKUP}"\n  },\n  "id": 1.10\n}`,
  );
  await tab.see(`${MARKUP}: ${MARKUP}`);

  await tab.row("2").getByRole("link").click();
  await tab.see("größer", tab.card("Body"));
  assert.equal(await body(), "<script>alert(2)</script>\n  größer");

  await tab.row("3").getByRole("link").click();
  await tab.see(/^000000 +00 01 fe 41 +\.\.\.A$/, tab.card("Body"));
  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.button("Download").click()]);
  assert.deepEqual([...(await readFile(await download.path()))], [0, 1, 254, 65]);

  assert.equal(await tab.page.locator('img[src="x"], main script').count(), 0);
  assert.deepEqual(
    (await peek(MARKUP)).map((it) => [it.state, it.redelivered]),
    Array.from({ length: 3 }, () => ["ready", false]),
  );
});

test("a published header keeps all 64 bits", async () => {
  await node.declare("exact");
  await browse("exact");
  await tab.see("There are no messages");
  await tab.button("Publish").click();
  await tab.button("Add", tab.dialog).click();
  await tab.fill({ Body: "hello", Key: "trace", "Value of trace": "9007199254740993", "Type of trace": "Number" });
  await tab.submit();
  await tab.see("trace: 9007199254740993");
  await tab.see("2 (persistent)");
});

test("chosen messages are moved and deleted, and a far page is reached at once", async () => {
  await Promise.all(["work", "parked"].map((name) => node.declare(name)));
  await node.publish(
    "work",
    Array.from({ length: 1000 }, (_, index) => `job ${index}`),
  );
  await browse("work");
  await tick(2);
  await tick(4);
  await tab.act("Move", { "To the queue": "parked" });
  assert.deepEqual(await bodies("parked"), ["job 1", "job 3"]);

  await tab.row("job 3").waitFor({ state: "detached" });
  await tick(1);
  await tab.act("Delete", { within: inBrowser(), says: "Delete 1 message?" });
  assert.deepEqual((await bodies("work")).slice(0, 2), ["job 2", "job 4"]);

  await tab.page.getByLabel("From").fill("900");
  await tab.page.keyboard.press("Enter");
  await tab.see("job 902", tab.card("Body"));
  await tab.page.getByLabel("Choose all on this page").check();
  await tab.button("Choose all 997").click();
  await tab.act("Move", { says: "Move all 997 messages", "To the queue": "parked" });
  assert.equal((await node.queue("parked")).messages, 999);
});

test("a dead letter is replayed to where it died", async () => {
  await node.declare("dead");
  await node.declare("fragile", { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" });
  await node.publish("fragile", ["first", "second"]);
  await node.api("POST", "queues/%2F/fragile/get", { count: 2, ackmode: "reject_requeue_false", encoding: "auto" });
  await until("the dead letters", async () => (await bodies("dead")).length === 2);
  await browse("dead");
  await tab.see("fragile (rejected)");
  await tick(2);
  await tab.act("Replay");
  assert.deepEqual([await bodies("fragile"), await bodies("dead")], [["second"], ["first"]]);
});

test("purging and deleting say what is lost, and a stray Enter does neither", async () => {
  await node.declare("full");
  await node.publish("full", ["a", "b", "c"]);
  await tab.visit(hashOf("queues", "/", "full"));
  await tab.button("Purge").click();
  await tab.see("This deletes 3 messages for good");
  await tab.page.keyboard.press("Enter");
  await tab.dialog.waitFor({ state: "detached" });
  assert.equal((await node.queue("full")).messages, 3);

  await tab.act("Purge");
  assert.equal((await node.queue("full")).messages, 0);
  await tab.act("Delete", { says: "with 0 messages" });
  await tab.row("work").waitFor();
  await assert.rejects(node.queue("full"), /404/);
});

test("a name that a browser would drop from a path touches no other queue", async () => {
  await tab.visit(hashOf("queues", "/", "."));
  await tab.see("A browser cannot address the name");
  assert.equal(await tab.button("Purge").count(), 0);
});

test("the router says where a key goes, through bindings made on the page", async () => {
  await tab.link("Exchanges").click();
  await tab.act("Add an exchange", { Name: "events", Type: "topic" });
  await tab.act("Add a binding", {
    within: tab.card("Bindings from it"),
    To: "amq.headers",
    "Which is": "An exchange",
    "Binding key": "#",
  });
  await tab.act("Add a binding", { within: tab.card("Bindings from it"), To: MARKUP, "Binding key": "order.*" });
  await node.api("POST", "bindings/%2F/e/amq.headers/q/work", { arguments: { urgent: true } });

  const [key, verdict] = [tab.page.getByLabel("Where would this key go?"), tab.page.locator(".verdict")];
  const lit = async () => (await tab.page.locator(".taken .stop").allInnerTexts()).sort().join();
  await key.fill("order.paid.late");
  await tab.see("It would reach no queue", verdict);
  await key.fill("order.paid");
  await tab.link(MARKUP, verdict).waitFor();
  await tab.button("Add", tab.card("Routing")).click();
  await tab.fill({ Key: "urgent", "Value of urgent": "true", "Type of urgent": "Boolean" }, tab.card("Routing"));
  await tab.see("It would reach 2 queues", verdict);
  await tab.page.reload();
  await until("the lit way", async () => (await lit()) === `${MARKUP},amq.headers,events,work`);
  assert.equal((await node.queue("work")).messages, 0);

  await tab.act("Unbind", { within: tab.row(MARKUP), says: "order.*" });
  await tab.see("It would reach 1 queue", verdict);
});

test("the overview points at drops, at keys that go nowhere, and at a queue that nobody reads", async () => {
  await node.declare("tight", { "x-max-length": 1 });
  await node.publish("tight", ["a", "b", "c"]);
  const connection = await amqp.connect(node.amqp);
  const channel = await connection.createConfirmChannel();
  channel.publish("amq.direct", "nowhere", Buffer.from("lost"));
  await channel.waitForConfirms().finally(() => connection.close());
  await tab.visit("#/");
  const item = (text) => tab.page.locator(".attention > li").filter({ hasText: text });
  await tab.see("2 over the length limit", item("dropping messages"));
  await tab.link("parked", item("growing with no consumer")).waitFor();
  await tab.link("amq.direct", item("reach no queue")).click();
  await tab.see("Nothing is bound to receive from it");
});

test("a setting shows where it comes from, and what it overrides", async () => {
  await node.declare("capped", { "x-max-length": 500 });
  await node.api("PUT", "policies/%2F/caps", {
    pattern: "^capped$",
    definition: { "max-length": 100, "message-ttl": 90_000 },
  });
  await tab.visit(`${hashOf("queues", "/", "capped")}?tab=settings`);
  await tab.row("100").waitFor();
  const rows = await tab.page.locator("tbody tr").allInnerTexts();
  assert.deepEqual(
    rows.map((row) => row.replace(/\s+/g, " ").trim()),
    [
      "max-length 100 Policy caps In force",
      "max-length 500 The queue’s argument Overridden",
      "message-ttl 90000 1 min 30 s Policy caps In force",
    ],
  );
});
