import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import amqp from "amqplib";

import { hashOf } from "./support/browser.js";
import { until } from "./support/nodes.js";
import { suite } from "./support/suite.js";

let node, tab;

const { open } = suite(async ({ home, open }) => {
  node = await home.start();
  tab = await (await open(node)).logIn();
});

test("a login is a cookie that scripts cannot read, and no password is kept", async () => {
  await node.api("PUT", "users/ada", { password: "correct horse", tags: ["management"] });
  const own = await open(node);
  own.expectFailures(/401.*api\/login/);
  await own.visit(hashOf("queues"));
  await own.fill({ "User name": "ada", Password: "wrong" }, own.page);
  await own.button("Log in").click();
  await own.see("The user name or the password is wrong");
  await own.logIn("ada", "correct horse");
  await own.page.reload();
  await own.page.getByRole("heading", { name: "Queues" }).waitFor();

  const { cookies, origins } = await own.page.context().storageState({ indexedDB: true });
  assert.deepEqual(
    cookies.map(({ httpOnly, sameSite }) => [httpOnly, sameSite]),
    [[true, "Strict"]],
  );
  assert.doesNotMatch(atob(cookies[0].value.replaceAll("-", "+").replaceAll("_", "/")), /horse/);
  assert.deepEqual([origins, await own.page.evaluate(() => [document.cookie, sessionStorage.length])], [[], ["", 0]]);

  await own.button("Log out ada").click();
  await own.see("Log in to Leveret");
  assert.deepEqual(await own.page.context().cookies(), []);
  await own.page.close();
});

test("a virtual host, a user, permissions and limits are made and changed", async () => {
  await tab.link("Virtual hosts").click();
  await tab.act("Add a virtual host", { Name: "shop/eu", Description: "Europe" });
  await tab.act("Set a limit", { Limit: "max-queues", Value: "7" });
  await tab.see("7", tab.row("max-queues"));

  await tab.link("Users").click();
  await tab.act("Add a user", {
    Name: "app",
    Password: "secret",
    "Password again": "secret",
    "Full access to": "shop/eu",
  });
  await tab.act("Edit", { within: tab.row("shop/eu"), Configure: "^app\\." });
  await tab.act("Set topic permissions", { "Virtual host": "shop/eu", Write: "^order" });
  await tab.act("Edit", { monitoring: true });
  const { users, permissions, topic_permissions } = await node.api("GET", "definitions");
  assert.deepEqual(users.find((user) => user.name === "app").tags, ["monitoring"]);
  assert.equal(permissions.find((it) => it.user === "app").configure, "^app\\.");
  assert.deepEqual(topic_permissions, [
    { user: "app", vhost: "shop/eu", exchange: "amq.topic", write: "^order", read: ".*" },
  ]);
  assert.equal(await node.api("POST", "control/users/app/authenticate", { password: "secret" }), true);

  await tab.link("History").click();
  await tab.page.getByLabel("All kinds").selectOption("Topic permission");
  await tab.see("write: ^order");
});

test("a connection is found by its client's name, and closed with a reason", async () => {
  const connection = await amqp.connect(node.amqp, { clientProperties: { connection_name: "<b>billing</b>" } });
  const channel = await connection.createChannel();
  await channel.assertQueue("bills");
  await channel.consume("bills", () => {}, { consumerTag: "bill-reader" });
  await tab.link("Consumers").click();
  await tab.link("bills", tab.row("bill-reader")).waitFor();
  await tab.link("Connections").click();
  // By its label, since the view that is being left has a filter too.
  const filter = tab.page.getByRole("searchbox", { name: "Filter by name, user or address" });
  await filter.fill("nobody");
  await tab.see("Nothing matches");
  await filter.fill("BILLING");

  const closed = once(connection, "close");
  await tab.act("Close", { within: tab.row("<b>billing</b>"), Reason: "Wartung läuft" });
  assert.match((await closed)[0].message, /320.*Wartung läuft/);
});

test("a shovel is added, edited without losing a key, and deleted", async () => {
  await node.publish("bills", ["one", "two"]);
  await tab.link("Shovels").click();
  await tab.button("Add a shovel").click();
  await tab.fill({ Name: "archive" });
  await tab.fill({ Queue: "bills" }, tab.dialog.getByRole("group", { name: "From" }));
  await tab.fill({ Queue: "archived" }, tab.dialog.getByRole("group", { name: "To", exact: true }));
  await tab.button("Prefetch").click();
  await tab.fill({ "Value of src-prefetch-count": "5" });
  await tab.submit();
  await tab.see("Running", tab.row("archive"));
  await until("the messages", async () => (await node.queue("archived")).messages === 2);

  const value = {
    "src-uri": ["amqp://"],
    "src-queue": "bills",
    "dest-uri": "amqp://",
    "dest-exchange-key": "archived",
    "reconnect-delay": 3,
  };
  await node.api("PUT", "parameters/shovel/%2F/archive", { value });
  const stored = () => node.api("GET", "parameters/shovel/%2F/archive");

  await tab.act("Edit", { says: "Other keys" });
  assert.deepEqual((await stored()).value, value);
  await tab.act("Delete");
  await tab.see("There are no shovels");
});

test("a policy that exists is not overwritten by a new one, and a bad one says why", async () => {
  await node.api("PUT", "policies/%2F/caps", { pattern: "^bills", priority: 5, definition: { "max-length": 10 } });
  await tab.visit(hashOf("policies", "new"));
  await tab.fill({ Name: "other", Pattern: "(" }, tab.page);
  await tab.see(/regular expression|pattern/i, tab.card("Preview").locator(".empty"));
  await tab.fill({ Pattern: "^(?!arch)" }, tab.page);
  await tab.see("caps wins", tab.row("bills"));
  await tab.button("Max length").click();
  await tab.fill({ Name: "caps", "Value of max-length": "-1" }, tab.page);
  await tab.see("-1 is not a valid max-length value");
  await tab.fill({ "Value of max-length": "1" }, tab.page);
  await tab.button("Save the policy").click();
  await tab.see("messages can be dropped");
  await tab.submit();
  await tab.see("There is already a policy named caps");
  await tab.button("Cancel").click();

  await tab.visit(hashOf("policies", "/", "caps"));
  await tab.act("Delete", { says: "loses it" });
  await tab.see("There are no policies");
});

test("definitions are exported, and bring back a deleted virtual host from a file saved on Windows", async () => {
  await node.declare("kept", {}, "shop/eu");
  await tab.link("Definitions").click();
  const [download] = await Promise.all([tab.page.waitForEvent("download"), tab.button("Download").click()]);
  const exported = await readFile(await download.path(), "utf8");

  await tab.visit(hashOf("vhosts", "shop/eu"));
  await tab.act("Delete", { says: "This deletes 1 queue", "Type its name to confirm": "shop/eu" });
  await assert.rejects(node.queue("kept", "shop/eu"), /404/);

  await tab.link("Definitions").click();
  const buffer = Buffer.from(`\ufeff${exported}\r\n`, "utf16le");
  await tab.page.getByLabel("File").setInputFiles({ name: "saved.json", mimeType: "application/json", buffer });
  await tab.act("Import", { says: "It overwrites" });
  assert.equal((await node.queue("kept", "shop/eu")).durable, true);
});

test("a login ends at once with its password", async () => {
  const own = await (await open(node)).logIn("ada", "correct horse");
  own.expectFailures(/401/);
  await node.api("PUT", "users/ada", { password: "another", tags: ["management"] });
  await own.see("Log in to Leveret");
  await own.page.close();
});
