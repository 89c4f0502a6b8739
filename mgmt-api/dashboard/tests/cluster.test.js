// An operator's way from one node to three, through a failover, and back. Each test goes on from the one before.

import assert from "node:assert/strict";
import { test } from "node:test";

import { hashOf } from "./support/browser.js";
import { until } from "./support/nodes.js";
import { suite } from "./support/suite.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const SILENCE = /net::ERR_/;
let nodes, tab;

const { open } = suite(async ({ home, open }) => {
  nodes = [await home.start(), await home.start(), await home.start()];
  tab = await (await open(nodes[0])).logIn();
});

const nodeCard = ({ name }) => tab.page.getByRole("article", { name });
const replicaOn = ({ name }) => tab.row(name, tab.card("Replicas"));

test("a node is added from the cluster's page, and another joins from its own", async () => {
  await tab.see("Nothing needs attention");
  await tab.link("Cluster").click();
  await tab.act("Add a node", { Node: "node2" });
  await tab.see("Running", nodeCard(nodes[1]));

  await nodes[2].declare("old");
  tab.expectFailures(/400.*api\/nodes/);
  await tab.button("Add a node").click();
  await tab.fill({ Node: "node3" });
  await tab.submit();
  await tab.see("node3@mq3 is not a new node", tab.dialog);
  await tab.button("Cancel").click();

  const own = await (await open(nodes[2])).logIn();
  own.expectFailures(/401|503/);
  await own.link("Cluster").click();
  await own.act("Join a cluster", { says: "loses all its users", "Any member of the cluster": "node1" });
  await own.see("Log in to Leveret");
  await own.page.close();
  await tab.see("The cluster can take the failure of one more node");
});

test("a policy is previewed, and its queues are seen to be replicated", async () => {
  await tab.link("Queues").click();
  await tab.act("Add a queue", { Name: "ha.orders", "First node": nodes[1].name });
  await tab.see("Only copy");
  await Promise.all([`ha.${MARKUP}`, MARKUP].map((name) => nodes[1].declare(name)));
  await nodes[0].publish("ha.orders", ["before the policy"]);

  await tab.link("Policies").click();
  await tab.link("Add a policy").click();
  await tab.fill({ Name: "ha-all", Pattern: "^ha\\." }, tab.page);
  await tab.see("It will apply to 2 queues.");
  await tab.button("Replicate").click();
  await tab.see("1 → 3", tab.row("ha.orders"));
  assert.equal(await tab.row(MARKUP).count(), 0);
  await tab.act("Save the policy", { says: "2 queues will be copied to more nodes" });

  await tab.see("It replicates 2 queues, and every replica is in sync");
  const marks = tab.row(`ha.${MARKUP}`).locator(".copy");
  await until("the picture", async () => (await marks.allInnerTexts()).join() === "In sync,Leader,In sync");
});

test("what was published is still there under the new leader, after the old one is killed", async () => {
  await tab.link("ha.orders").click();
  await tab.act("Publish", { Body: '{"order":7}' });
  await tab.see("Leader", replicaOn(nodes[1]));
  await nodes[1].kill();

  await tab.see("Offline", replicaOn(nodes[1]));
  const leader = await until("a new leader", async () => (await nodes[0].queue("ha.orders")).leader);
  assert.notEqual(leader, nodes[1].name);
  await tab.see("Leader", replicaOn({ name: leader }));
  await tab.page.getByRole("link", { name: "Messages" }).click();
  await tab.see("before the policy", tab.card("Body"));
  await tab.see('{"order":7}');
});

test("the overview names the node that is down, and leads to the queues that suffer", async () => {
  await tab.page.getByRole("link", { name: "Overview" }).first().click();
  await tab.see("node2@mq2 is down");
  await tab.see("2 queues are missing a replica");
  await tab.see("1 queue is unavailable");
  await tab.link(MARKUP, tab.card("Needs attention")).click();
  await tab.page.getByRole("heading", { name: MARKUP, exact: true }).waitFor();
  await tab.see("No copy of this queue is on a running node");
  assert.equal(await tab.page.locator('img[src="x"]').count(), 0);
});

test("a lost majority is said so, and clears when the nodes are back", async () => {
  await tab.visit("#/");
  await nodes[2].kill();
  await tab.see("The cluster has no majority");
  await tab.see("2 queues have no majority or no leader");
  await Promise.all([nodes[1].start(), nodes[2].start()]);
  await until("health", async () => (await tab.page.locator(".attention > .bad").count()) === 0);
});

test("the page shows that its own node has gone, and goes on without a new login", async () => {
  tab.expectFailures(new RegExp(`${SILENCE.source}|503`));
  await tab.visit(hashOf("queues"));
  await tab.page.reload();
  await tab.see("node1@mq1", tab.page.locator(".sidebar"));
  await nodes[0].kill();
  await tab.see("node1@mq1 does not answer");
  assert.equal(await tab.link("node2@mq2").getAttribute("href"), `${nodes[1].url}/#/queues`);

  await nodes[1].declare("meanwhile");
  await nodes[0].start();
  await tab.row("meanwhile").waitFor();
  await tab.page.getByRole("alert").waitFor({ state: "detached" });
});

test("a node is drained and revived, and the leaders are rebalanced", async () => {
  await tab.link("Cluster").click();
  await Promise.all([1, 2, 3, 4].map((number) => nodes[0].declare(`ha.${number}`)));
  await tab.act("Drain", { within: nodeCard(nodes[0]), says: "exclusive queues are deleted" });
  await tab.see("Drained", nodeCard(nodes[0]));
  await tab.see("6 in sync", nodeCard(nodes[0]));

  await tab.act("Revive", { within: nodeCard(nodes[0]) });
  await tab.see("Running", nodeCard(nodes[0]));
  await tab.act("Rebalance");
  await tab.see("2 leading", nodeCard(nodes[0]));
});

test("a running node is removed without losing its messages, and can be added again", async () => {
  await nodes[0].publish(MARKUP, ["only on node2"]);
  await tab.act("Remove", { within: nodeCard(nodes[1]), says: "survives no failure" });
  await nodeCard(nodes[1]).waitFor({ state: "detached" });
  const [message] = await nodes[0].api("GET", ["queues", "/", MARKUP, "messages"]);
  assert.equal(message.payload, "only on node2");

  await tab.act("Add a node", { Node: "node2" });
  // The rebalancing of the test before goes on for ten seconds, and may give it leaders.
  await until("six replicas that lead or are in sync", async () => {
    const text = (await nodeCard(nodes[1]).allInnerTexts()).join();
    const counts = [...text.matchAll(/(\d+) (?:leading|in sync)/g)].map(([, count]) => Number(count));
    return counts.reduce((sum, count) => sum + count, 0) === 6;
  });
});

test("before a dead node is removed, the queues that go with it are named", async () => {
  await nodes[1].declare("doomed");
  await nodes[1].kill();
  await tab.see("Down", nodeCard(nodes[1]));
  await tab.act("Remove", { within: nodeCard(nodes[1]), says: "doomed" });
  await tab.see("node2@mq2 has been removed, with 1 queue");
  await nodeCard(nodes[1]).waitFor({ state: "detached" });
});
