import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { hashOf } from "./support/browser.js";
import { Canvas, centreOf } from "./support/canvas.js";
import { until } from "./support/nodes.js";
import { suite } from "./support/suite.js";

const LAPTOP = { viewport: { width: 1200, height: 700 } };

let node, tab, firstFlow;

const { open } = suite(async ({ home, open }) => {
  node = await home.start("flow.allow.hosts.1 = localhost");
  tab = await (await open(node, LAPTOP)).logIn();
  // It mostly waits for the clock, so it runs beside the others, and the last test awaits it.
  firstFlow = open(node, LAPTOP).then(followTutorial);
  firstFlow.catch(() => {});
});

/** The steps of docs/tutorial-first-flow.md. */
async function followTutorial(tab) {
  await tab.logIn();
  await tab.link("Flows").click();
  await tab.act("Add a flow", { Name: "hello" });
  const canvas = new Canvas(tab, "hello");
  await tab.see("This flow is empty");

  await canvas.add("generate", { x: 300, y: 100 });
  await canvas.add("log", { x: 300, y: 320 });
  await canvas.shows("generate", "Invalid");
  await canvas.shows("log", "Invalid");

  await canvas.link("generate", "log");
  assert.ok(await tab.dialog.getByLabel("success").isChecked());
  await canvas.apply();
  await canvas.shows("generate", "Stopped");
  await canvas.shows("log", "Invalid");
  await canvas.shows("log", /success.* leads nowhere/);

  await canvas.menu(canvas.component("generate"), "Configure");
  await tab.fill({ text: "Hello World!" });
  await tab.button("Scheduling").click();
  await canvas.apply({ Every: "5 s" });
  await canvas.component("log").dblclick();
  await tab.fill({ payload: true });
  await tab.button("Settings").click();
  await canvas.apply({ success: true });
  await canvas.shows("generate", "every 5s");
  await canvas.shows("generate", "Stopped");
  await canvas.shows("log", "Stopped");

  await canvas.component("generate").click({ modifiers: ["Shift"] });
  await tab.see("2 items");
  await canvas.command("Start");
  await canvas.shows("generate", "Running");
  await canvas.shows("log", "Running");
  const logged = () => node.log.split("\n").filter((line) => line.includes("Hello World!")).length;
  await until("two messages in the log", () => logged() >= 2);
  await canvas.command("Stop");
  await canvas.shows("generate", "Stopped");
  await canvas.shows("log", "Stopped");
  await canvas.view("Bulletins");
  await tab.see("Hello World!");
  const amount = logged();
  await sleep(5500);
  assert.equal(logged(), amount);

  const times = (await canvas.api("GET", "/events?type=CREATE")).events.map(({ at }) => at);
  assert.equal(times.length, amount);
  times.slice(1).forEach((at, index) => assert.ok(Math.abs(times[index] - at - 5000) < 2000, `${times}`));

  await canvas.view("Provenance");
  await tab.row("DROP").first().waitFor();
  const idsOf = (type) => tab.row(type).locator("code").allInnerTexts();
  assert.equal(new Set(await idsOf("CREATE")).size, amount);
  assert.deepEqual(await idsOf("DROP"), await idsOf("CREATE"));
  await tab.row("DROP").first().getByRole("link").click();
  await tab.button("Content").click();
  assert.equal(await tab.card("Body").textContent(), "Hello World!");
  await tab.page.close();
}

const pair = (more = {}) => ({
  components: { make: { type: "generate", text: "one", ...more }, note: { type: "log", terminate: ["success"] } },
  connections: [{ from: "make", to: "note" }],
});
const namesIn = (document) => Object.keys(document.components).toSorted();

test("a flow is built by keyboard, with a loop and two connections side by side, and each step is undone", async () => {
  const canvas = await Canvas.open(tab, "keys", {});
  const { keyboard } = tab.page;
  async function press(key, typed) {
    await keyboard.press(key);
    await tab.dialog.waitFor();
    if (typed) await keyboard.type(typed);
  }
  async function enter() {
    await keyboard.press("Enter");
    await tab.dialog.waitFor({ state: "detached" });
  }
  await press("a", "log").then(enter);
  await press("a", "split").then(enter);
  await press("c");
  await canvas.apply({ failure: true, Expiry: "90 s", Order: "priority", "Back pressure at messages": "7" });
  await canvas.link("split", "split");
  await canvas.apply({ Name: "again" });
  const { connections } = await canvas.saved((it) => it.connections.length === 3);
  assert.deepEqual(connections, [
    { from: "split.success", to: "log", max_messages: 7, expiry: "1m 30s", priority: true },
    { from: "split.failure", to: "log", max_messages: 7, expiry: "1m 30s", priority: true },
    { from: "split.failure", to: "split", name: "again" },
  ]);

  const boxes = await Promise.all(
    (await tab.page.locator(".wire-label, .component").all()).map((it) => it.boundingBox()),
  );
  const covers = (one, other) => one.x < other.x + other.width && one.y < other.y + other.height;
  assert.equal(boxes.length, 5);
  assert.ok(boxes.every((one) => boxes.every((other) => one === other || !covers(one, other) || !covers(other, one))));

  for (let step = 0; step < 4; step += 1) await keyboard.press("Control+z");
  await tab.see("This flow is empty");
  for (let step = 0; step < 4; step += 1) await keyboard.press("Control+Shift+z");
  assert.deepEqual((await canvas.saved((it) => it.connections.length === 3)).connections, connections);
});

test("a selection is grouped, moved, coloured, disabled, pasted elsewhere, and made a template", async () => {
  const description = "<img src=x onerror=alert(1)>";
  const canvas = await Canvas.open(tab, "source", pair({ description }));
  const [make, note] = await Promise.all(["make", "note"].map((name) => canvas.component(name).boundingBox()));
  assert.ok(note.y > make.y + make.height, "a document without positions is laid out");
  await tab.page.keyboard.down("Shift");
  await canvas.drag({ x: make.x - 30, y: make.y - 30 }, { x: note.x + note.width + 30, y: note.y + note.height + 30 });
  await tab.page.keyboard.up("Shift");
  await canvas.command("Group");
  await canvas.apply({ Name: "both", Blue: true });
  const before = await canvas.saved((it) => it.groups?.both.color === "blue" && it.components.note.group === "both");
  const title = await centreOf(tab.page.locator(".frame header"));
  await canvas.drag(title, { x: title.x + 200, y: title.y });
  await canvas.saved(({ components }) =>
    ["make", "note"].every((it) => components[it].position[0] > before.components[it].position[0]),
  );
  await canvas.command("Disable");
  await canvas.shows("note", "Disabled");
  await canvas.command("Enable");
  await canvas.shows("note", "Stopped");
  await canvas.command("Copy");
  await canvas.command("Make template");
  await canvas.apply({ Name: "duo" });
  await canvas.command("Ungroup");
  await canvas.saved((it) => !it.groups && !it.components.make.group);

  const other = await Canvas.open(tab, "target", pair());
  await other.command("Paste");
  await other.shows("note-2", "Stopped");
  await tab.button("Template").click();
  await tab.page.getByRole("option", { name: /^duo/ }).dblclick();
  const { connections, groups } = await other.saved((it) => namesIn(it).length === 6);
  assert.deepEqual(
    connections.map(({ from, to }) => `${from} ${to}`),
    ["make.success note", "make-2.success note-2", "make-3.success note-3"],
  );
  assert.deepEqual(Object.keys(groups), ["both", "both-2"]);
  await tab.dialog.waitFor({ state: "detached" });
  await tab.page.getByLabel("Find in this flow").fill("onerror");
  await tab.page.keyboard.press("Enter");
  await tab.see(description, tab.card("Details"));
});

test("a full connection shows its messages, and nothing discards them without asking", async () => {
  const document = pair({ every: "10ms", text: "<b>waiting</b>", limit: 3 });
  document.connections[0].max_messages = 3;
  const canvas = await Canvas.open(tab, "full", document);
  await canvas.menu(canvas.component("make"), "Start");
  await tab.page.locator(".wire-label.full").waitFor();
  await tab.see("3 queued", tab.card("Status"));

  tab.expectFailures(/412/);
  await canvas.menu(canvas.label("success"), "Delete");
  await tab.see(/make: its output "success" leads nowhere/, tab.dialog);
  await tab.button("Save and stop them").click();
  await tab.see("Discard the waiting messages?");
  await tab.button("Cancel").click();
  await canvas.menu(canvas.label("success"), "Look inside");
  assert.equal(await tab.card("Body").textContent(), "<b>waiting</b>");
  await tab.button("Done").click();
  await canvas.menu(canvas.component("make"), "Stop");
  await canvas.shows("make", "Stopped");
  await canvas.menu(canvas.component("note"), "Delete");
  await canvas.apply();
  await canvas.saved((it) => namesIn(it).length === 1 && it.connections.length === 0);
});

test("edits of others are kept, and one that clashes is asked about", async () => {
  const canvas = await Canvas.open(tab, "shared", pair());
  const changeBehindItsBack = async (fields) => {
    const { document } = await canvas.api("GET");
    Object.assign(document.components.make, fields);
    await canvas.store(document);
  };
  tab.expectFailures(/409/);
  await canvas.component("make").dblclick();
  await changeBehindItsBack({ every: "1h" });
  await canvas.apply({ text: "mine" });
  await canvas.saved(({ components: { make } }) => make.text === "mine" && make.every === "1h");

  await canvas.component("make").dblclick();
  await changeBehindItsBack({ text: "theirs" });
  await tab.fill({ text: "mine again" });
  await tab.submit();
  const question = tab.page.getByRole("dialog", { name: "Someone else has changed this too" });
  await tab.see("Someone has changed text of make", question);
  await tab.button("Cancel", question).click();
  await question.waitFor({ state: "detached" });
  assert.equal(await tab.dialog.getByLabel("text", { exact: true }).inputValue(), "mine again");
  await canvas.saved((it) => it.components.make.text === "theirs");
  await tab.button("Apply").click();
  await tab.button("Overwrite with mine").click();
  await canvas.saved((it) => it.components.make.text === "mine again");
  await tab.button("Apply").waitFor({ state: "detached" });
});

test("an uploaded flow keeps its secrets and the order of its rules through edits and downloads", async () => {
  const toml = `
    components.seal = { type = "codec", action = "encrypt", key = "${Buffer.alloc(32, "key").toString("base64")}" }
    components.sort = { type = "route", conditions = { 500 = "status >= 500", 400 = "status >= 400" } }`;
  await tab.visit(hashOf("flows"));
  await tab.button("Add a flow").click();
  await tab.button("From a file").click();
  await tab.dialog
    .getByLabel("File")
    .setInputFiles({ name: "rules.toml", mimeType: "text/plain", buffer: Buffer.from(toml) });
  const canvas = new Canvas(tab, "rules");
  await canvas.apply();

  await canvas.component("sort").dblclick();
  await tab.button("Add below conditions 2").click();
  await canvas.apply({ "Name in conditions 3": "300", "conditions 3": "status >= 300" });
  await canvas.component("seal").dblclick();
  await tab.see("It is secret, and never shown");
  await tab.button("Settings").click();
  await canvas.apply({ success: true });
  const { components } = await canvas.api("GET", "/status");
  assert.deepEqual(components.sort.outputs, ["500", "400", "300", "unmatched", "failure"]);
  assert.doesNotMatch(components.seal.problems.join(), /key/);

  await canvas.deselect();
  const [download] = await Promise.all([tab.page.waitForEvent("download"), canvas.command("Download")]);
  assert.match(readFileSync(await download.path(), "utf8"), /"key": "\*{8}".*"500".*"400".*"300"/s);
});

test("provenance shows headers before and after and the lineage, and replays; failures can be seen and emptied", async () => {
  const canvas = await Canvas.open(tab, "traced", {
    components: {
      make: { type: "generate", text: "a\nb", limit: 1 },
      lines: { type: "split" },
      tag: { type: "set", headers: { shade: "teal" } },
      parse: { type: "extract", json: { id: "$.id" }, terminate: ["matched", "unmatched"] },
    },
    connections: [
      { from: "make", to: "lines" },
      { from: "lines", to: "tag" },
      { from: "tag", to: "parse" },
    ],
  });
  await canvas.command("Start");
  await canvas.shows("parse", "2 failed");
  await canvas.menu(canvas.component("parse"), "Empty");
  await canvas.apply();

  await canvas.menu(canvas.component("tag"), "Provenance");
  await tab.row("ATTRIBUTES_MODIFIED").first().getByRole("link").click();
  await tab.button("Headers").click();
  await tab.see("added", tab.row("shade"));
  await tab.button("Lineage").click();
  await tab.see("CREATE", tab.card("Lineage"));
  await tab.act("Replay");
  await until(
    "the copy to fail too",
    async () => (await canvas.api("GET", "/status")).components.parse.held_failures === 1,
  );
  await tab.visit(hashOf(""));
  await tab.see("traced: parse");
});

test("a flow is made from a template, its settings are changed, and it is deleted", async () => {
  await tab.visit(hashOf("flows"));
  await tab.button("Add a flow").click();
  await tab.button("From a template").click();
  const canvas = new Canvas(tab, "logs-to-stream");
  await canvas.apply({ Template: canvas.name });
  await tab.see("flow.allow.directories", tab.card("Details"));
  await canvas.view("Settings");
  await tab.act("Edit", { "Provenance, in % of the messages": "7" });
  await canvas.saved((it) => it.provenance?.sample === 0.07);
  await tab.act("Delete");
  await tab.see("has been deleted");
  assert.ok((await node.api("GET", "flows")).every(({ name }) => name !== canvas.name));
});

test("an endpoint is added from a component, tested, and its secret is never shown again", async (context) => {
  const server = createServer((socket) => {
    socket.on("error", () => {}).write("220 post ready\r\n");
    socket.on("data", (line) => {
      const isRight = String(line).includes(btoa("\0shop\0right"));
      const login = isRight ? "235 welcome" : "535 wrong password";
      socket.write(`${{ EHLO: "250-post\r\n250 AUTH PLAIN", AUTH: login }[String(line).slice(0, 4)] ?? "221 bye"}\r\n`);
    });
  }).listen(0, "127.0.0.1");
  context.after(() => server.close());
  await once(server, "listening");
  const send = { type: "email", endpoint: "mail", from: "a@shop.example", to: "b@shop.example", subject: "Hi" };
  const canvas = await Canvas.open(tab, "mails", {
    components: { make: { type: "generate" }, send },
    connections: [{ from: "make.success", to: "send" }],
  });
  await canvas.shows("send", "Invalid");
  await canvas.component("send").dblclick();
  await tab.button("Add an endpoint").click();
  const dialog = tab.page.getByRole("dialog", { name: "Add an endpoint" });
  const port = String(server.address().port);
  await tab.fill({ host: "127.0.0.1", port, security: "none", user: "shop", password: "wrong" }, dialog);
  await tab.button("Test connection", dialog).click();
  await tab.see("wrong password", dialog);
  await tab.fill({ password: "right" }, dialog);
  await tab.button("Save the endpoint").click();
  await dialog.waitFor({ state: "detached" });
  await tab.button("Test connection").click();
  await tab.see("It works from");
  await canvas.apply();
  await canvas.shows("send", "Stopped");

  await canvas.view("Endpoints");
  await tab.button("Edit", tab.row("smtp")).click();
  await tab.see("It is secret, and never shown.");
  await canvas.apply({ Description: "For orders" });
  await tab.see("For orders");
  await tab.button("Test connection").click();
  await tab.see("takes the login");
});

test("a user who may only watch gets no control that would be refused", async () => {
  await node.api("PUT", "users/watcher", { password: "watcher", tags: ["monitoring"] });
  await node.api("PUT", "permissions/%2F/watcher", { configure: ".*", write: ".*", read: ".*" });
  const watcher = await (await open(node, LAPTOP)).logIn("watcher", "watcher");
  const canvas = await Canvas.open(watcher, "watched", pair());
  await watcher.see("Read only");
  for (const label of ["Component", "Start", "Delete", "Look inside"])
    assert.equal(await watcher.button(label).count(), 0, label);
  await canvas.component("make").dblclick();
  assert.ok(await watcher.dialog.getByLabel("text", { exact: true }).isDisabled());
  await watcher.page.close();
});

test("the first flow of the tutorial logs a message every 5 s, and provenance has each", () => firstFlow);
