import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import amqp from "amqplib";

import { hashOf } from "./support/browser.js";
import { until } from "./support/nodes.js";
import { suite } from "./support/suite.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const COMPACTED = { "x-stream-cleanup-policy": "compact" };
let node, tab;

const { home } = suite(async ({ home, open }) => {
  [node] = await home.cluster(3);
  tab = await (await open(node, { timezoneId: "Asia/Kolkata" })).logIn();
});

const range = (from, to) => Array.from({ length: to - from }, (_, index) => from + index);
const create = (name, body) => node.api("PUT", ["streams", "/", name], body);
const describe = (name) => node.api("GET", ["streams", "/", name]);
const visit = (name, params = {}) => tab.visit(`${hashOf("streams", "/", name)}?${new URLSearchParams(params)}`);
const rounds = (keys, amount) => range(0, amount).flatMap((round) => range(0, keys).map((key) => `k${key},v${round}`));
const seeker = () => tab.page.getByRole("form", { name: "Find records" });

/** A tab that comes into view asks at once, which spares the wait for its next turn. */
async function seeSoon(text, within) {
  await until(String(text), async () => {
    await tab.page.evaluate(() => dispatchEvent(new Event("visibilitychange")));
    return within.getByText(text).first().isVisible();
  });
}

async function seeOffsets(expected) {
  const cells = tab.page.getByRole("table", { name: "Records" }).locator("td:first-child");
  await until(`the offsets ${expected}`, async () => String(await cells.allInnerTexts()) === String(expected));
}

async function find(values, button = "Show") {
  await tab.fill(values, seeker());
  await tab.button(button).click();
}

async function addSetting(offer, key, value) {
  await tab.button(offer, tab.dialog).click();
  await tab.fill({ [`Value of ${key}`]: value });
}

test("a compacted stream shows its 100 records, and the 105 that cleaning leaves of 1,005", async () => {
  await tab.visit(hashOf("streams"));
  await tab.button("Add a stream").click();
  await tab.fill({ Name: "prices", Replicas: "3", Cleanup: "compact" });
  await addSetting("Segment age", "x-stream-segment-ms", "1000");
  await addSetting("Dirty ratio", "x-stream-min-dirty-ratio", "0.001");
  await tab.submit();
  await until("three replicas", async () => (await tab.card("Replicas").locator("tbody tr").count()) === 3);

  await node.produce("prices", rounds(100, 1));
  await visit("prices", { tab: "records" });
  for (const first of [0, 25, 50, 75]) {
    if (first > 0) await tab.button("Next page").click();
    await seeOffsets(range(first, first + 25));
    await tab.see(`k${first + 24}`, tab.row(String(first + 24)));
  }
  assert.ok(await tab.button("Next page").isDisabled());

  await node.produce("prices", rounds(100, 9));
  const [last] = (await node.api("GET", "streams/%2F/prices/records?from=999")).records;
  await until("the segment to be old", () => Date.now() > last.timestamp + 1100);
  await node.produce("prices", rounds(5, 1));
  await visit("prices");
  await seeSoon(/^105$/, tab.card("Storage"));
  await until("this node's copy to be cleaned", async () => {
    return (await node.api("GET", "streams/%2F/prices/records?count=1")).records[0].offset === 900;
  });

  await visit("prices", { tab: "records", from: "910" });
  await seeOffsets(range(910, 935));
  await tab.button("Previous page").click();
  await seeOffsets(range(900, 925));
  await tab.button("Newest records").click();
  await seeOffsets(range(980, 1005));
  await find({ From: "first", Key: "k3" });
  await seeOffsets([903, 1003]);
  await visit("prices", { tab: "records", record: "7" });
  await tab.see("There is no record at offset 7");
});

test("a stream and a key that are markup stay text, from publishing to the tombstone and deleting", async () => {
  await create(MARKUP, { partitions: 3, arguments: COMPACTED });
  await tab.visit(hashOf("streams"));
  await tab.link(MARKUP).click();
  for (const Body of ["old", `{"html":"${MARKUP}"}`]) await tab.act("Publish", { "Record key": MARKUP, Body });

  await tab.page.getByRole("navigation", { name: "Views" }).getByText("Records").click();
  await find({ Key: MARKUP }, "Latest value");
  await seeOffsets([0, 1]);
  await tab.see(`"${MARKUP}"`, tab.card("Latest value"));
  assert.equal(await tab.page.getByTitle("All records with this key").innerText(), MARKUP);
  await tab.button("Hex").click();
  await tab.see(/^000000 +7b 22/, tab.card("Body"));
  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.button("Download").click()]);
  assert.equal(await readFile(await download.path(), "utf8"), `{"html":"${MARKUP}"}`);

  tab.expectFailures(/404/);
  await tab.act("Publish", { "Record key": MARKUP, Tombstone: true });
  await tab.see("This key has no value");
  await tab.see("tombstone", tab.row("2"));
  assert.equal(await tab.page.locator('img[src="x"]').count(), 0);

  await until("the count", async () => (await describe(MARKUP)).records === 3);
  await tab.act("Delete", { says: /with 3 records/ });
  await tab.link("prices").waitFor();
  assert.deepEqual(await node.api("GET", "queues?name=img"), []);
});

test("records are found by partition, offset and time, and the URL holds the search", async () => {
  await create("visits", { partitions: 2 });
  await node.publish("1", ["a", "b"], { exchange: "visits" });
  const nextSecond = Math.ceil((Date.now() + 1) / 1000) * 1000;
  await until("the next second", () => Date.now() > nextSecond);
  await node.publish("1", ["c"], { exchange: "visits" });

  await visit("visits-1", { tab: "records" });
  await seeOffsets([0, 1, 2]);
  assert.equal(await tab.page.locator("h1").innerText(), "visits");
  const inKolkata = new Date(nextSecond + 5.5 * 3_600_000).toISOString().slice(0, 19).replace(/:00$/, "");
  await find({ From: "time", "Time of arrival": inKolkata });
  await seeOffsets([2]);
  await tab.page.reload();
  await seeOffsets([2]);
  assert.equal(await seeker().getByLabel("Time of arrival").inputValue(), inKolkata);
  await find({ From: "offset", Offset: "1" });
  await seeOffsets([1, 2]);
  await find({ Partition: "visits-0" });
  await tab.see("There are no records from there on");
  await tab.page.goBack();
  await seeOffsets([1, 2]);

  await node.publish("1", ["d"], { exchange: "visits", properties: { headers: { "x-stream-key": "\u0001\n" } } });
  await visit("visits", { tab: "records", partition: "visits-1", record: "3" });
  await tab.link("01 0a", tab.card("Record")).click();
  await seeOffsets([3]);
});

test("a position shows its lag, is reset and forgotten, but not under its reader", async (context) => {
  await create("ledger", {});
  await node.produce("ledger", rounds(10, 1));
  await visit("ledger", { tab: "positions" });
  await tab.act("Add a position", { "Consumer tag or group": MARKUP });
  await tab.see(/^10$/, tab.row(MARKUP));
  await tab.act("Reset", { "Go on from": "offset", Offset: "7" });
  await tab.see(/^3$/, tab.row(MARKUP));

  const connection = await amqp.connect(node.amqp);
  context.after(() => connection.close());
  const [channel, offsets] = [await connection.createChannel(), []];
  await channel.prefetch(10);
  await channel.consume("ledger", (message) => offsets.push(message.properties.headers["x-stream-offset"]), {
    arguments: { "x-stream-group": MARKUP },
  });
  await seeSoon("Reading", tab.row(MARKUP));
  await until("the records", () => offsets.length >= 3);
  assert.deepEqual(offsets, [7, 8, 9]);
  assert.ok(await tab.button("Reset").isDisabled());
  await channel.close();
  await seeSoon("Away", tab.row(MARKUP));
  await tab.act("Forget");
  await tab.see("No position is stored");
});

test("altering reaches every partition, and a bad setting is refused with the reason", async () => {
  await create("metrics", { partitions: 2, arguments: { "x-max-age": "7D" } });
  await visit("metrics", { tab: "settings" });
  tab.expectFailures(/400/);
  await tab.button("Alter").click();
  assert.equal(await tab.dialog.getByLabel("Keep for").inputValue(), "7");
  await tab.fill({ Compression: "zstd", "Keep at most": "2", Replicas: "2" });
  await addSetting("Dirty ratio", "stream-min-dirty-ratio", "7");
  await tab.submit();
  await tab.see(/dirty-ratio/, tab.dialog.getByRole("alert"));
  await tab.button("Remove stream-min-dirty-ratio").click();
  await tab.submit();
  await tab.see("zstd", tab.row("stream-compression"));
  await until("two replicas", async () =>
    (await describe("metrics")).partitions.every((it) => it.members.length === 2),
  );
  for (const { settings } of (await describe("metrics")).partitions) {
    const values = ["max-age", "max-length-bytes", "stream-compression"].map((key) => settings[key]);
    assert.deepEqual(values, ["7D", 2 * 1024 ** 3, "zstd"]);
  }
  await tab.act("Alter", { "Keep at most": "" });
  await tab.row("max-length-bytes").waitFor({ state: "detached" });
});

test("among the queues a stream has no backlog, offers only what it allows, and changes its replicas", async () => {
  await tab.visit(hashOf("queues"));
  await tab.act("Add a queue", { Name: "journal", Type: "stream", Compression: "lz4" });
  await node.produce("journal", rounds(500, 1));
  await seeSoon(/^500$/, tab.card("Storage"));
  assert.doesNotMatch(await tab.page.locator("main").innerText(), /Purge|Backlog|Ready|Messages/);
  await tab.act("Remove the replica on node3@mq3");
  await seeSoon("Add a replica", tab.card("Replicas"));
  await tab.act("Add a replica", { Node: "node3@mq3" });
  await seeSoon("In sync", tab.row("node3@mq3"));
  await tab.link("Open the stream").click();
  await tab.see("lz4", tab.page.locator(".page-head"));

  await node.declare("jobs");
  await tab.visit(`${hashOf("queues")}?type=stream`);
  await tab.see("500 kept", tab.row("journal"));
  assert.equal(await tab.row("jobs").count(), 0);
  await tab.visit(hashOf(""));
  await tab.link("jobs", tab.card("Longest queues")).waitFor();
  assert.equal(await tab.row("journal").count(), 0);

  await tab.visit(hashOf("policies", "new"));
  await tab.fill({ Name: "week", Pattern: "^journal$", "Applies to": "streams" }, tab.page);
  await tab.button("Max age").click();
  await tab.fill({ "Value of max-age": "7D" }, tab.page);
  await tab.act("Save the policy", { says: "It will apply to 1 stream." });
  await tab.visit(hashOf("streams"));
  await tab.see("7 days", tab.row("journal"));
});

test("without a majority, positions are unknown rather than none", async () => {
  await visit("prices", { tab: "positions" });
  await tab.see("No position is stored");
  await Promise.all(home.nodes.slice(1).map((other) => other.kill()));
  await seeSoon("unknown while it has no leader", tab.card("Stored positions"));
  assert.equal(await tab.page.getByText("No position is stored").count(), 0);
});
