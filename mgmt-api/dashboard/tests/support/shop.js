// The cluster of a web shop, with something of everything for the dashboard to show.

import amqp from "amqplib";

import { hashOf } from "./browser.js";
import { until } from "./nodes.js";

const QUORUM = { "x-queue-type": "quorum" };
const DEAD_LETTERS = { "x-dead-letter-exchange": "dead-letters" };

const QUEUES = {
  "ha.orders": { "x-message-ttl": 86_400_000, ...DEAD_LETTERS },
  "ha.payments": { "x-delivery-limit": 5, "x-max-length": 2_000_000, ...DEAD_LETTERS },
  "ha.refunds": {},
  "ha.dead-letters": {},
  invoices: QUORUM,
  "shipping.eu": QUORUM,
  "shipping.us": QUORUM,
  "stock.updates": { ...QUORUM, "x-single-active-consumer": true },
  sorting: QUORUM,
  emails: { "x-max-priority": 5 },
  "search.index": {},
  audit: {},
  "audit.archive": {},
  unrouted: { "x-max-length": 10_000 },
};

const STREAMS = {
  "order.history": { arguments: { "x-max-age": "30D", "x-stream-compression": "zstd" } },
  prices: {
    partitions: 3,
    arguments: { "x-stream-cleanup-policy": "compact", "x-stream-segment-ms": 5000, "x-stream-compression": "lz4" },
  },
};

const BINDINGS = [
  ["events", "order.#", "ha.orders"],
  ["events", "order.#", "sorting"],
  ["events", "payment.*", "ha.payments"],
  ["events", "payment.refunded", "ha.refunds"],
  ["events", "order.*.paid", "invoices"],
  ["events", "stock.#", "stock.updates"],
  ["events", "order.eu.*", "fulfilment", "exchange"],
  ["events", "order.us.*", "fulfilment", "exchange"],
  ["fulfilment", "*.eu.paid", "shipping.eu"],
  ["fulfilment", "*.us.paid", "shipping.us"],
  ["fulfilment", "#", "emails"],
  ["unmatched", "", "unrouted"],
  ["dead-letters", "", "ha.dead-letters"],
];

/** Its orders come faster than `pace` lets them through, so that one connection has a backlog. */
const FLOW = {
  description: "Sorts the shop's orders for wrapping, picking and the archive.",
  groups: { intake: { color: "blue" } },
  components: {
    orders: { type: "queue-in", queue: "sorting", group: "intake", position: [0, 0] },
    fields: {
      type: "extract",
      json: { gift: "$.gift", quantity: "$.lines[0].quantity" },
      terminate: ["unmatched"],
      group: "intake",
      position: [470, 0],
    },
    sort: { type: "route", conditions: { gifts: "gift == 'true'", bulk: "quantity >= 3" }, position: [470, 210] },
    wrapping: { type: "queue-out", queue: "wrapping", color: "pink", position: [0, 210] },
    pace: { type: "throttle", messages: 20, per: "1s", color: "orange", position: [470, 400] },
    picking: { type: "queue-out", queue: "picking", color: "orange", position: [470, 590] },
    stamp: { type: "set", headers: { day: "${date('%Y-%m-%d')}" }, position: [0, 400] },
    archive: { type: "queue-out", stream: "order.archive", color: "purple", position: [0, 590] },
  },
  connections: [
    { from: "orders", to: "fields" },
    { from: "fields.matched", to: "sort" },
    { from: "sort.gifts", to: "wrapping" },
    { from: "sort.bulk", to: "pace", max_messages: 20_000, priority: true },
    { from: "sort.unmatched", to: "stamp", name: "the rest" },
    { from: "pace", to: "picking" },
    { from: "stamp", to: "archive" },
    { from: "picking.failure", to: "picking", name: "retry", delay: "5s" },
  ],
};

const ALL = { configure: ".*", write: ".*", read: ".*" };

function definitions() {
  const exchange = (name, type, args = {}) => ({ vhost: "/", name, type, arguments: args });
  const policy = (name, pattern, definition) => ({ vhost: "/", name, pattern, "apply-to": "queues", definition });
  const shovel = { "src-uri": "amqp://", "src-queue": "audit", "dest-uri": "amqp://", "dest-queue": "audit.archive" };
  return {
    global_parameters: [{ name: "cluster_name", value: "shop-production" }],
    vhosts: [{ name: "staging", description: "The next release", tags: ["test"], limits: { "max-queues": 500 } }],
    users: [
      { name: "shop", password: "shop", tags: [], limits: { "max-connections": 200 } },
      { name: "grafana", password: "grafana", tags: ["monitoring"] },
      { name: "support", password: "support", tags: ["management"] },
    ],
    permissions: [
      { user: "guest", vhost: "staging", ...ALL },
      { user: "shop", vhost: "/", ...ALL },
      { user: "support", vhost: "staging", configure: "", write: "", read: "^ha\\." },
    ],
    topic_permissions: [{ user: "support", vhost: "staging", exchange: "amq.topic", write: "", read: "^order\\." }],
    policies: [
      policy("ha-all", "^ha\\.", { "ha-mode": "all", "max-length": 1_000_000 }),
      policy("short-lived", "^tmp\\.", { expires: 600_000 }),
    ],
    parameters: [{ vhost: "/", component: "shovel", name: "archive-audit", value: shovel }],
    exchanges: [
      exchange("events", "topic", { "alternate-exchange": "unmatched" }),
      exchange("fulfilment", "topic"),
      exchange("unmatched", "fanout"),
      exchange("dead-letters", "fanout"),
    ],
    queues: [
      ...Object.entries(QUEUES).map(([name, args]) => ({ vhost: "/", name, arguments: args })),
      { vhost: "staging", name: "ha.orders" },
    ],
    bindings: BINDINGS.map(([source, routing_key, destination, destination_type = "queue"]) => ({
      vhost: "/",
      source,
      routing_key,
      destination,
      destination_type,
    })),
  };
}

function order(number) {
  const lines = [{ sku: `BK-${1000 + (number % 700)}`, quantity: 1 + (number % 3), price: 12.5 }];
  return Buffer.from(JSON.stringify({ order: 480_000 + number, currency: "EUR", gift: number % 7 === 0, lines }));
}

/** An empty value takes an article off the list. */
function prices(first, amount) {
  return Array.from({ length: amount }, (_, index) => {
    const number = first + index;
    return `BK-${1000 + (number % 700)},${number % 11 === 5 ? "" : JSON.stringify({ price: 9.5 + (number % 30), currency: "EUR" })}`;
  });
}

async function openStreams(node) {
  for (const [name, body] of Object.entries(STREAMS)) await node.api("PUT", ["streams", "/", name], body);
  await node.api("POST", "bindings/%2F/e/events/q/order.history", { routing_key: "order.#" });
  await node.api("PUT", "streams/%2F/prices/positions/catalogue", { to: "first" });
  await node.api("PUT", "streams/%2F/order.history/positions/accounting", { to: "first" });
}

export class Shop {
  #connections = [];
  #sent = 0;

  static async open(nodes) {
    const shop = new Shop();
    await nodes[0].api("POST", "definitions", definitions());
    await nodes[0].api("PUT", "operator-policies/%2F/bounds", {
      pattern: "^ha\\.payments",
      definition: { "max-length": 500_000 },
    });
    await openStreams(nodes[0]);
    await nodes[0].api("PUT", "flows/%2F/order-sorting", FLOW);
    await nodes[0].api("POST", "flows/%2F/order-sorting/start", {});
    await nodes[0].api("POST", "rebalance/queues");
    const services = {
      checkout: ["ha.orders"],
      billing: ["ha.payments", "ha.refunds"],
      warehouse: ["shipping.eu", "shipping.us", "stock.updates"],
      mailer: ["emails"],
    };
    for (const [index, [service, queues]] of Object.entries(services).entries()) {
      const channel = await shop.#channel(nodes[index % nodes.length], service);
      await channel.prefetch(100);
      for (const queue of queues)
        await channel.consume(queue, (message) => shop.#settle(channel, message), {
          consumerTag: `${service}-${queue}`,
        });
    }
    const analytics = await shop.#channel(nodes[0], "analytics");
    await analytics.prefetch(100);
    await analytics.consume("order.history", (message) => shop.#settle(analytics, message), {
      arguments: { "x-stream-group": "analytics" },
    });
    shop.node = nodes[0];
    shop.publisher = await shop.#channel(nodes[0], "storefront");
    return shop;
  }

  async #channel(node, name) {
    const connection = await amqp.connect(node.amqp.replace("//", "//shop:shop@"), {
      clientProperties: { connection_name: name },
    });
    this.#connections.push(connection.on("error", () => {}));
    return (await connection.createConfirmChannel()).on("error", () => {});
  }

  /** Some payments fail, and are dead-lettered. */
  #settle(channel, message) {
    if (message && !this.isClosing)
      channel[message.fields.routingKey === "payment.failed" ? "reject" : "ack"](message, false);
  }

  /** Sends about this many messages. */
  async sell(count) {
    const keys = [
      "order.eu.placed",
      "order.eu.paid",
      "payment.captured",
      "order.us.placed",
      "stock.low",
      "order.us.paid",
      "payment.refunded",
    ];
    for (const end = this.#sent + count; this.#sent < end; this.#sent += 1) {
      const key = this.#sent < 400 && this.#sent % 10 === 0 ? "payment.failed" : keys[this.#sent % keys.length];
      const properties = {
        persistent: true,
        contentType: "application/json",
        messageId: `evt-${this.#sent}`,
        headers: { source: "storefront" },
      };
      this.publisher.publish("events", key, order(this.#sent), properties);
      if (this.#sent % 20 === 0) this.publisher.sendToQueue("audit", order(this.#sent));
    }
    await Promise.all([this.publisher.waitForConfirms(), this.node.produce("prices", prices(this.#sent, count))]);
  }

  async close() {
    this.isClosing = true;
    await Promise.allSettled(this.#connections.map((connection) => connection.close()));
  }

  /** The fragment of every kind of view, by a name. */
  static async views(node) {
    const [{ name: channel, connection_details: connection }] = await node.api("GET", "channels");
    const [flow, events] = [hashOf("flows", "/", "order-sorting"), "flows/%2F/order-sorting/events?component=stamp"];
    const { event, id } = await until("an event", async () => (await node.api("GET", events)).events[0]);
    const sections =
      "cluster queues streams exchanges flows connections channels consumers policies operator-policies shovels users permissions vhosts limits definitions history";
    return {
      overview: hashOf(""),
      ...Object.fromEntries(sections.split(" ").map((section) => [section, hashOf(section)])),
      node: hashOf("nodes", node.name),
      queue: hashOf("queues", "/", "ha.payments"),
      ...Object.fromEntries(
        ["consumers", "bindings", "settings"].map((tab) => [
          `queue-${tab}`,
          `${hashOf("queues", "/", "ha.payments")}?tab=${tab}`,
        ]),
      ),
      "queue-messages": `${hashOf("queues", "/", "ha.dead-letters")}?tab=messages`,
      "queue-stream": hashOf("queues", "/", "order.history"),
      stream: hashOf("streams", "/", "prices"),
      ...Object.fromEntries(
        ["records", "positions", "settings"].map((tab) => [
          `stream-${tab}`,
          `${hashOf("streams", "/", "prices")}?tab=${tab}`,
        ]),
      ),
      exchange: `${hashOf("exchanges", "/", "events")}?key=order.eu.paid`,
      flow: `${flow}?component=sort`,
      "flow-provenance": `${flow}?${new URLSearchParams({ tab: "provenance", event, lineage: id })}`,
      connection: hashOf("connections", connection.name),
      channel: hashOf("channels", channel),
      policy: hashOf("policies", "/", "ha-all"),
      "policy-editor": `${hashOf("policies", "/", "ha-all")}?edit=true`,
      user: hashOf("users", "support"),
      vhost: hashOf("vhosts", "staging"),
    };
  }
}
