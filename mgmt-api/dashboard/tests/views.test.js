// Every view, for every kind of user and screen.

import assert from "node:assert/strict";
import { after, test } from "node:test";

import axe from "axe-core";

import { hashOf } from "./support/browser.js";
import { until } from "./support/nodes.js";
import { Shop } from "./support/shop.js";
import { suite } from "./support/suite.js";

let node, shop, views;

after(() => shop?.close());
const { open } = suite(async ({ home }) => {
  shop = await Shop.open(await home.cluster(3));
  await shop.sell(100);
  [node] = home.nodes;
  views = await Shop.views(node);
});

async function inEveryView(tab, check, hashes = Object.values(views)) {
  for (const hash of hashes) {
    await tab.visit(hash);
    await tab.settle();
    await check(hash);
  }
  await tab.page.close();
}

for (const colorScheme of ["light", "dark"]) {
  test(`no view breaks a rule of accessibility in the ${colorScheme} theme`, async () => {
    const tab = await (await open(node, { colorScheme })).logIn();
    await tab.page.evaluate(axe.source);
    // The themes differ only in their colours.
    const runOnly = colorScheme === "dark" ? ["color-contrast"] : ["wcag2a", "wcag2aa", "wcag21aa"];
    await inEveryView(tab, async (hash) => {
      const { violations } = await tab.page.evaluate((runOnly) => window.axe.run({ runOnly, preload: false }), runOnly);
      assert.deepEqual(
        violations.map(({ id, nodes }) => [hash, id, nodes[0].html, nodes[0].failureSummary]),
        [],
      );
    });
  });
}

test("no view is wider than a phone, and its menu opens", async () => {
  const tab = await (await open(node, { viewport: { width: 360, height: 740 } })).logIn();
  await tab.button("Menu").click();
  await tab.link("Queues").first().click();
  await tab.page.getByRole("navigation", { name: "Main" }).waitFor({ state: "hidden" });
  await inEveryView(tab, async (hash) =>
    assert.equal(await tab.page.evaluate(() => document.documentElement.scrollWidth), 360, hash),
  );
});

for (const [tag, hidden] of [
  ["management", ["Cluster", "Flows", "Shovels"]],
  ["policymaker", ["Cluster", "Flows"]],
  ["monitoring", []],
]) {
  test(`with the tag ${tag}, the menu has only what is allowed, and nothing is refused`, async () => {
    await node.api("PUT", `users/${tag}`, { password: tag, tags: [tag] });
    await node.api("PUT", `permissions/%2F/${tag}`, { configure: ".*", write: ".*", read: ".*" });
    const tab = await (await open(node)).logIn(tag, tag);
    const menu = await tab.page.locator(".sidebar > a:not(.brand)").allInnerTexts();
    const shared = [
      "Overview",
      "Cluster",
      "Queues",
      "Streams",
      "Exchanges",
      "Flows",
      "Connections",
      "Channels",
      "Consumers",
      "Policies",
      "Shovels",
      "Limits",
    ];
    assert.deepEqual(
      menu.map((text) => text.split("\n")[0]),
      shared.filter((label) => !hidden.includes(label)),
    );
    await tab.visit(views.users);
    await tab.see("It needs the tag administrator");
    await tab.visit(views.policy);
    await tab.see("Its queues");
    assert.equal(await tab.link("Edit").count(), tag === "policymaker" ? 1 : 0);

    // Those two are another user's.
    const own = Object.values(views).filter((hash) => hash !== views.connection && hash !== views.channel);
    await inEveryView(
      tab,
      async (hash) =>
        assert.doesNotMatch(
          await tab.page.locator("main").innerText(),
          tag === "monitoring" ? /could not/ : /could not|staging/,
          hash,
        ),
      own,
    );
  });
}

test("the search is reached and used by keyboard alone, and finds every kind", async () => {
  const tab = await (await open(node)).logIn();
  for (const [text, heading] of [
    ["ha.payments", "ha.payments"],
    ["prices", "prices"],
    ["FULFIL", "fulfilment"],
    ["short-lived", "short-lived"],
    ["grafana", "grafana"],
    ["storefront", "storefront"],
    ["node3", "node3@mq3"],
    ["payment.refunded", "events"],
    ["archive-audit", "Shovels"],
    ["order-sort", "order-sorting"],
    ["hist", "History"],
  ]) {
    await tab.page.keyboard.press("/");
    await tab.page.keyboard.type(text);
    await tab.page.keyboard.press("Enter");
    await tab.page.getByRole("heading", { name: heading, exact: true, level: 1 }).waitFor();
  }
  await tab.page.close();
});

test("an address that leads nowhere says so", async () => {
  const tab = await (await open(node)).logIn();
  tab.expectFailures(/404/);
  for (const [hash, text] of [
    ["#/queues/%2F/%E0%A4%A", "There is no such page"],
    [hashOf("queues", "/", "gone"), "There is no such queue"],
    [hashOf("constructor"), "There is no such page"],
  ]) {
    await tab.visit(hash);
    await tab.see(text);
  }
  await tab.page.close();
});

test("with 10,000 queues the first page is under 200 KB, and the table sorts, filters and pages by its URL", async () => {
  const queues = Array.from({ length: 10_000 }, (_, index) => ({
    vhost: "staging",
    name: `q${String(index).padStart(5, "0")}`,
  }));
  await node.api("DELETE", "vhost-limits/staging/max-queues");
  await node.api("POST", "definitions", { queues });
  await node.publish(
    "q07777",
    Array.from({ length: 5000 }, () => ""),
    { vhost: "staging" },
  );

  const tab = await (await open(node)).logIn();
  await tab.link("q07777", tab.card("Longest queues")).waitFor();
  const loaded = await tab.page.evaluate(() =>
    performance.getEntries().reduce((sum, it) => sum + (it.transferSize ?? 0), 0),
  );
  assert.ok(loaded > 50_000 && loaded < 200_000, `${loaded} bytes`);

  const first = (name) => until(name, async () => (await tab.page.locator("tbody a").first().innerText()) === name);
  await tab.visit(`${hashOf("queues")}?vhost=staging`);
  await tab.button("Ready").click();
  await first("q07777");
  await tab.button("Name").click();
  await tab.page.getByRole("searchbox").fill("q09");
  await tab.see("1–50 of 1,000");
  await tab.button("Next page").click();
  await tab.page.reload();
  await first("q09050");
});
