// The keys that forms offer. The node checks them, and takes others too.

import type { Known } from "./entries";

const TRUE = { type: "boolean", choices: ["true"] } satisfies Partial<Known>;

/** An operator policy can set these too. */
const BOUNDS: Known[] = [
  { key: "message-ttl", type: "number", offer: "Message TTL", hint: "A message expires after this many milliseconds." },
  { key: "max-length", type: "number", offer: "Max length", hint: "The most ready messages that the queue holds." },
  { key: "max-length-bytes", type: "number", hint: "The most bytes of ready messages that the queue holds." },
  {
    key: "overflow",
    type: "text",
    offer: "Overflow",
    choices: ["reject-publish", "reject-publish-dlx", "drop-head"],
    hint: "At the length limit: reject-publish, reject-publish-dlx, or drop-head, which is the default.",
  },
  {
    key: "delivery-limit",
    type: "number",
    offer: "Delivery limit",
    hint: "A message dies when it comes back more often.",
  },
  {
    key: "expires",
    type: "number",
    hint: "The queue is deleted, with its messages, after this many unused milliseconds.",
  },
];

const BEHAVIOUR: Known[] = [
  {
    key: "dead-letter-exchange",
    type: "text",
    offer: "Dead letters",
    hint: "Gets the messages that expire, overflow or are rejected.",
  },
  { key: "dead-letter-routing-key", type: "text", hint: "Replaces the routing key of dead letters." },
  {
    key: "dead-letter-strategy",
    type: "text",
    choices: ["at-least-once", "at-most-once"],
    hint: "With at-least-once, a dead letter that matches no queue is kept.",
  },
  {
    key: "delayed-retry-type",
    type: "text",
    choices: ["all", "failed", "returned", "disabled"],
    hint: "Which messages wait before they are delivered again.",
  },
  { key: "delayed-retry-min", type: "number", hint: "The first wait, in milliseconds. Each retry adds as much." },
  { key: "delayed-retry-max", type: "number", hint: "The longest wait, in milliseconds." },
  { key: "consumer-timeout", type: "number", hint: "How many milliseconds a consumer may hold a message." },
  { key: "message-deduplication", ...TRUE, hint: "Drops a message whose key has been seen lately." },
  { key: "cache-size", type: "number", hint: "How many keys are remembered for deduplication." },
  { key: "cache-ttl", type: "number", hint: "For how many milliseconds a key is remembered." },
];

const REPLICATION: Known[] = [
  {
    key: "ha-mode",
    type: "text",
    offer: "Replicate",
    choices: ["all", "exactly", "nodes"],
    hint: "Copies classic queues to all nodes, to exactly ha-params nodes, or to the nodes that ha-params lists.",
  },
  { key: "ha-params", type: "json", hint: 'A number for exactly, or a list such as ["node1", "node2"] for nodes.' },
  { key: "target-group-size", type: "number", hint: "The least number of replicas of a quorum queue." },
];

const ONLY_ARGUMENTS: Known[] = [
  { key: "max-priority", type: "number", offer: "Priorities", hint: "The highest priority, up to 255." },
  {
    key: "single-active-consumer",
    ...TRUE,
    offer: "Single active consumer",
    hint: "One consumer gets all until it leaves.",
  },
  { key: "quorum-initial-group-size", type: "number", hint: "The number of replicas of a quorum queue." },
];

const ALTERNATE: Known = {
  key: "alternate-exchange",
  type: "text",
  offer: "Alternate exchange",
  hint: "Gets the messages that the exchange cannot route.",
};

export const POLICY_KEYS = [...REPLICATION, ...BOUNDS, ...BEHAVIOUR, ALTERNATE];
export const OPERATOR_POLICY_KEYS = [...REPLICATION, ...BOUNDS];
export const QUEUE_ARGUMENTS = [...BOUNDS, ...BEHAVIOUR, ...ONLY_ARGUMENTS].map((it) => ({
  ...it,
  key: `x-${it.key}`,
}));

export const EXCHANGE_ARGUMENTS: Known[] = [
  ALTERNATE,
  {
    key: "x-delayed-type",
    type: "text",
    offer: "Delayed type",
    choices: ["direct", "topic", "fanout", "headers"],
    hint: "How an x-delayed-message exchange routes.",
  },
  { key: "hash-header", type: "text", hint: "The header that a consistent-hash exchange hashes in place of the key." },
];

export const BINDING_ARGUMENTS: Known[] = [
  {
    key: "x-match",
    type: "text",
    choices: ["all", "any", "all-with-x", "any-with-x"],
    hint: "Whether a headers exchange wants all of the other arguments to match, or any.",
  },
];

export const MESSAGE_PROPERTIES: Known[] = [
  {
    key: "content_type",
    type: "text",
    offer: "Content type",
    choices: ["application/json", "text/plain"],
    hint: "A media type.",
  },
  { key: "message_id", type: "text", offer: "Message id", hint: "For the application." },
  { key: "correlation_id", type: "text", hint: "Ties a reply to its request." },
  { key: "reply_to", type: "text", hint: "The queue for a reply." },
  { key: "priority", type: "number", offer: "Priority", hint: "From 0 to 255." },
  { key: "expiration", type: "text", offer: "Expiration", hint: "In milliseconds." },
  { key: "timestamp", type: "number", hint: "In seconds since 1970." },
  ...["content_encoding", "type", "app_id"].map((key): Known => ({ key, type: "text", hint: "For the application." })),
];
