// What needs attention, in plain words.

import type { Schemas } from "../../api/types";
import { bytes, count, plural } from "../../lib/format";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import type { Tone } from "../../ui/states";

export interface Cause {
  label: string;
  target: string;
  note?: string;
}

export interface Item {
  tone: Exclude<Tone, "good">;
  headline: string;
  /** What follows from it, or what to do. */
  advice: string;
  causes: Cause[];
}

/** Of a limit, from which on it is worth a warning. */
const NEARLY = 0.85;

export const isNearly = (used?: number, limit?: number): boolean => !!used && !!limit && used / limit >= NEARLY;
/** The alarm comes when free space falls to the limit. */
export const isDiskLow = ({ disk_free, disk_free_limit }: Schemas["ClusterNode"]): boolean =>
  disk_free !== undefined && disk_free < 2 * (disk_free_limit ?? 0);

const BLOCKED = "Publishers are blocked on every node until";

export function ofNode(node: Schemas["ClusterNode"]): Item[] {
  const { name, mem_used, mem_limit, fd_used, fd_total } = node;
  const items: Item[] = [];
  const add = (tone: Item["tone"], headline: string, advice: string) =>
    items.push({ tone, headline: `${name} ${headline}`, advice, causes: [{ label: name, target: to.node(name) }] });
  const [memory, disk] = [`${bytes(mem_used)} of ${bytes(mem_limit)}`, `${bytes(node.disk_free)} is free`];

  if (!node.running) add("bad", "is down", "Start it again, or remove it if it is gone for good.");
  else if (node.uptime === undefined) add("warn", "does not answer", "It may be frozen, overloaded or starting.");
  else if (node.being_drained) add("info", "is drained, or leaving", "It takes no clients meanwhile.");

  if (node.mem_alarm) add("bad", "has a memory alarm", `It uses ${memory}. ${BLOCKED} that falls.`);
  else if (isNearly(mem_used, mem_limit)) add("warn", "is close to its memory limit", `It uses ${memory}.`);

  if (node.disk_free_alarm) add("bad", "has a disk alarm", `Only ${disk}. ${BLOCKED} there is room.`);
  else if (isDiskLow(node))
    add("warn", "is running out of disk", `${disk}, and the alarm is at ${bytes(node.disk_free_limit)}.`);

  if (isNearly(fd_used, fd_total)) {
    add("warn", "is running out of file descriptors", `It uses ${count(fd_used)} of ${count(fd_total)}.`);
  }
  return items;
}

export function ofCluster({ has_majority, running_nodes, disk_nodes }: Schemas["ClusterStatus"]): Item[] {
  if (has_majority) return [];
  const reached = `This node reaches ${running_nodes.length} of ${plural(disk_nodes.length, "member")}`;
  return [
    {
      tone: "bad",
      headline: "The cluster has no majority",
      advice: `${reached}. Replicated queues confirm nothing, and no definition can change, until more are back.`,
      causes: [{ label: "Cluster", target: href(["cluster"]) }],
    },
  ];
}

/** For a user who may not see the nodes, and whose only sign of an alarm is this. */
export function ofBlocked(blocked: number): Item[] {
  if (blocked === 0) return [];
  return [
    {
      tone: "bad",
      headline: "A memory or disk alarm blocks publishers",
      advice: `It holds for ${plural(blocked, "connection")} of yours, until an operator has made room.`,
      causes: [{ label: "Connections", target: href(["connections"]) }],
    },
  ];
}

export const DROP_REASONS: Record<string, string> = {
  expired: "expired",
  maxlen: "over the length limit",
  rejected: "rejected",
  delivery_limit: "over the delivery limit",
  purged: "purged or deleted",
  duplicate: "duplicates",
  dead_letter_unroutable: "dead letters with nowhere to go",
  unreadable: "damaged on disk",
};

interface Wording {
  tone: Item["tone"];
  /** For one queue, and for several. */
  verbs: [string, string];
  advice: string;
  note?: (queue: Schemas["ConcernedQueue"]) => string;
}

const WORDINGS: Record<Schemas["ConcernKind"], Wording> = {
  down: {
    tone: "bad",
    verbs: ["is unavailable", "are unavailable"],
    advice: "No copy is on a running node. The messages stay on disk, and publishes fail until the node is back.",
  },
  leaderless: {
    tone: "bad",
    verbs: ["has no majority or no leader", "have no majority or no leader"],
    advice: "Nothing is confirmed or delivered until more than half of the replicas are up and in touch.",
  },
  dropping: {
    tone: "warn",
    verbs: ["is dropping messages", "are dropping messages"],
    advice: "These were dropped or refused in the last minute, and no dead-letter queue has them.",
    note: ({ reasons }) =>
      Object.entries(reasons ?? {})
        .map(([reason, amount]) => `${count(amount)} ${DROP_REASONS[reason] ?? reason}`)
        .join(", "),
  },
  unread: {
    tone: "warn",
    verbs: ["is growing with no consumer", "are growing with no consumer"],
    advice: "The application that reads there may be down.",
    note: ({ amount }) => `+${count(amount)} in the last minute`,
  },
  degraded: {
    tone: "warn",
    verbs: ["is missing a replica", "are missing a replica"],
    advice: "Work goes on with the other replicas, which can now take fewer failures.",
  },
  syncing: {
    tone: "info",
    verbs: ["has a replica that is catching up", "have a replica that is catching up"],
    advice: "Work goes on. The replica counts as a copy once it has the whole backlog.",
  },
};

export function ofQueues({ kind, queue_count, queues }: Schemas["Concern"]): Item {
  const { tone, verbs, advice, note } = WORDINGS[kind];
  const causes = queues.map((it): Cause => ({ label: it.name, target: to.queue(it.vhost, it.name), note: note?.(it) }));
  if (queue_count > queues.length)
    causes.push({ label: `All ${count(queue_count)}`, target: to.queues({ concern: kind }) });
  return { tone, headline: `${plural(queue_count, "queue")} ${verbs[queue_count === 1 ? 0 : 1]}`, advice, causes };
}

/** How much a total has grown since its oldest sample. */
export function growth(value?: number, details?: Schemas["Details"]): number {
  return Math.max(0, (value ?? 0) - (details?.samples?.at(-1)?.sample ?? value ?? 0));
}

export function ofUnroutable(dropped: number, exchanges: Schemas["Exchange"][]): Item[] {
  if (dropped === 0) return [];
  const causes = exchanges.flatMap(({ vhost, name, message_stats: stats }): Cause[] => {
    const amount = growth(stats?.unroutable, stats?.unroutable_details);
    return amount > 0 ? [{ label: name || "(default)", target: to.exchange(vhost, name), note: count(amount) }] : [];
  });
  return [
    {
      tone: "warn",
      headline: "Messages reach no queue, and are dropped",
      advice: `${plural(dropped, "message")} matched no binding in the last minute, and no publisher was told.`,
      causes: causes.length > 0 ? causes : [{ label: "Exchanges", target: href(["exchanges"]) }],
    },
  ];
}

export function ofShovel({ vhost, name, state, blocked_status, reason }: Schemas["Shovel"]): Item[] {
  if (state !== "terminated" && blocked_status !== "blocked") return [];
  const headline = `The shovel ${name} ${state === "terminated" ? "has stopped" : "is blocked"}`;
  return [{ tone: "warn", headline, advice: reason ?? "", causes: [{ label: name, target: to.shovel(vhost, name) }] }];
}

const FLOW_WORDINGS: Record<Schemas["FlowConcernKind"], Pick<Wording, "verbs" | "advice">> = {
  obstructed: {
    verbs: ["component of a flow is held up", "components of flows are held up"],
    advice: "Messages wait meanwhile, and the work is tried again and again.",
  },
  holding_failures: {
    verbs: ["component of a flow keeps failed messages", "components of flows keep failed messages"],
    advice: "They wait until the output failure is connected, or its queue is emptied.",
  },
};

export function ofFlows({ kind, component_count, components }: Schemas["FlowConcern"]): Item {
  const { verbs, advice } = FLOW_WORDINGS[kind];
  const causes = components.map(({ vhost, flow, component, obstacle, held_failures }): Cause => ({
    label: `${flow}: ${component}`,
    target: to.flow(vhost, flow, { component }),
    note: kind === "obstructed" ? (obstacle ?? undefined) : plural(held_failures, "message"),
  }));
  if (component_count > components.length) causes.push({ label: "All flows", target: to.flows() });
  return { tone: "warn", headline: plural(component_count, ...verbs), advice, causes };
}

export function gravestFirst(items: Item[]): Item[] {
  return (["bad", "warn", "info"] as const).flatMap((tone) => items.filter((item) => item.tone === tone));
}
