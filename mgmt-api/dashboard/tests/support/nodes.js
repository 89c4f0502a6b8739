// Real nodes, as processes with a home of their own.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const BINARIES = process.env.LEVERET_BINARIES ?? fileURLToPath(new URL("../../../../target/debug", import.meta.url));
export const PATIENCE = 30_000;

/** Returns the first true answer. */
export async function until(what, ask) {
  for (const deadline = Date.now() + PATIENCE; Date.now() < deadline; await sleep(50)) {
    const answer = await ask();
    if (answer) return answer;
  }
  assert.fail(`waited in vain for ${what}`);
}

function isFree(port) {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(false));
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });
}

/** With the two that go with it, all below those that the system hands out. */
function freePort() {
  return until("a free port", async () => {
    const port = randomInt(8000, 30_000);
    return (await Promise.all([port, port + 10_000, port + 20_000].map(isFree))).every(Boolean) && port;
  });
}

export class Node {
  log = "";

  constructor(home, number, port, config) {
    Object.assign(this, { home, port, short: `node${number}`, name: `node${number}@mq${number}` });
    this.url = `http://localhost:${port + 10_000}`;
    this.amqp = `amqp://127.0.0.1:${port}`;
    this.config = join(home, `${this.short}.conf`);
    writeFileSync(this.config, config);
  }

  async start() {
    const flags = ["--node", this.name, "--port", this.port, "--config", this.config];
    this.process = spawn(join(BINARIES, "leveret"), flags, { env: { ...process.env, LEVERET_HOME: this.home } });
    this.process.stderr.on("data", (text) => (this.log += text));
    await until(`${this.name} to serve`, () => {
      assert.equal(this.process.exitCode, null, this.log);
      return this.api("GET", "whoami").catch(() => false);
    });
    return this;
  }

  async kill() {
    if (this.process.kill("SIGKILL")) await once(this.process, "exit");
  }

  /** A path is a text, or a list of segments. A body is sent as JSON, unless it is a text. */
  async api(method, path, body) {
    const rest = Array.isArray(path) ? path.map(encodeURIComponent).join("/") : path;
    const headers = { authorization: `Basic ${btoa("guest:guest")}`, "content-type": "application/json" };
    const content = typeof body === "object" ? JSON.stringify(body) : body;
    const response = await fetch(`${this.url}/api/${rest}`, { method, headers, body: content });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${rest}: ${response.status} ${text}`);
    return text ? JSON.parse(text) : true;
  }

  queue(name, vhost = "/") {
    return this.api("GET", ["queues", vhost, name]);
  }

  declare(name, args = {}, vhost = "/") {
    return this.api("PUT", ["queues", vhost, name], { durable: true, arguments: args });
  }

  /** Each line is a key, a comma and a value. */
  produce(stream, lines) {
    return this.api("POST", `streams/%2F/${encodeURIComponent(stream)}/lines?separator=,&tombstone=`, lines.join("\n"));
  }

  publish(key, payloads, { exchange = "amq.default", vhost = "/", properties = {}, encoding = "string" } = {}) {
    const shared = { routing_key: key, properties: { delivery_mode: 2, ...properties }, payload_encoding: encoding };
    const messages = payloads.map((payload) => ({ ...shared, payload }));
    return this.api("POST", ["exchanges", vhost, exchange, "publish-many"], { messages });
  }
}

/** Nodes that share a cookie, and have yet to join. */
export class Home {
  path = mkdtempSync(join(tmpdir(), "leveret-dashboard-"));
  nodes = [];

  async start(config = "") {
    const node = new Node(this.path, this.nodes.length + 1, await freePort(), config);
    this.nodes.push(node);
    return node.start();
  }

  async cluster(size) {
    const first = await this.start();
    while (this.nodes.length < size) await first.api("POST", "nodes", { node: (await this.start()).short });
    return this.nodes;
  }

  async remove() {
    await Promise.all(this.nodes.map((node) => node.kill()));
    rmSync(this.path, { recursive: true, force: true, maxRetries: 5 });
    for (const node of this.nodes) assert.doesNotMatch(node.log, /panicked/);
  }
}
