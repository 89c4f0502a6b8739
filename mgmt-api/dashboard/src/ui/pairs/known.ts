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

const ONLY_STREAMS: Known[] = [
  {
    key: "max-age",
    type: "text",
    offer: "Max age",
    hint: "A stream drops older segments. A number and one of s, m, h, D, M and Y, such as 7D.",
  },
  {
    key: "stream-cleanup-policy",
    type: "text",
    offer: "Compaction",
    choices: ["compact", "compact,delete", "delete"],
    hint: "With compact, a stream keeps each key’s newest record. With delete, its limits of age and size hold.",
  },
  {
    key: "stream-compression",
    type: "text",
    offer: "Compression",
    choices: ["zstd", "lz4", "snappy", "gzip", "none"],
    hint: "How a stream stores new records: zstd, lz4, snappy, gzip or none.",
  },
  {
    key: "stream-max-segment-size-bytes",
    type: "number",
    offer: "Segment size",
    hint: "A segment closes at this many bytes. Only closed ones are dropped or compacted.",
  },
  {
    key: "stream-segment-ms",
    type: "number",
    offer: "Segment age",
    hint: "A segment closes when a record arrives this many milliseconds after its first.",
  },
  {
    key: "stream-min-dirty-ratio",
    type: "number",
    offer: "Dirty ratio",
    hint: "Compaction starts when more than this share of the closed bytes is uncleaned. From 0 to 1; 0.5 by default.",
  },
  {
    key: "stream-tombstone-retention-ms",
    type: "number",
    offer: "Tombstones",
    hint: "For how many milliseconds a tombstone outlasts its first compaction. A day by default.",
  },
  {
    key: "stream-min-compaction-lag-ms",
    type: "number",
    hint: "No record is compacted before this many milliseconds.",
  },
  { key: "stream-max-compaction-lag-ms", type: "number", hint: "Compaction is forced after this many milliseconds." },
  {
    key: "stream-key-source",
    type: "text",
    choices: ["routing-key"],
    hint: "Takes a record’s key from its routing key, in place of the header x-stream-key.",
  },
];

export const STREAM_KEYS: Known[] = [
  { key: "max-length-bytes", type: "number", offer: "Max size", hint: "A stream drops old segments above this size." },
  ...ONLY_STREAMS,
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

export const POLICY_KEYS = [
  ...REPLICATION,
  ...BOUNDS,
  ...BEHAVIOUR,
  ALTERNATE,
  ...ONLY_STREAMS.map((it) => ({ ...it, offer: undefined })),
];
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
