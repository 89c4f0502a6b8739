// The picture of where each queue's copies are: a row for a queue, and a column for a node.

import { Check, Crown, HardDrive, Hourglass, LogOut, type LucideIcon, RefreshCw, X } from "lucide-react";
import type { ReactNode } from "react";

import { usePageIn } from "../../api/queries";
import { useNodeNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count, plural, shortNodeName } from "../../lib/format";
import { Bar } from "../../ui/figures";
import { List, type Listing } from "../../ui/listing";
import { type Column, numeric } from "../../ui/Table";
import { QueueLink } from "../queues/parts";

type Queue = Pick<Schemas["Queue"], "replicas" | "members" | "online" | "messages">;

export interface Copy extends Omit<Schemas["Replica"], "state"> {
  state: Schemas["ReplicaState"] | "local";
}

const LOOKS: Record<Copy["state"], [LucideIcon, string]> = {
  leader: [Crown, "Leader"],
  in_sync: [Check, "In sync"],
  syncing: [RefreshCw, "Syncing"],
  leaving: [LogOut, "Leaving"],
  offline: [X, "Offline"],
  waiting: [Hourglass, "No leader"],
  local: [HardDrive, "Only copy"],
};

export function copiesOf({ replicas, members, online }: Queue): Copy[] {
  if (replicas && replicas.length > 1) return replicas;
  return members.map((node) => ({ node, state: online.includes(node) ? "local" : "offline" }));
}

export function CopyMark({ copy: { state, lag, messages_to_copy: left }, of }: { copy: Copy; of: Queue }) {
  const [Icon, label] = LOOKS[state];
  const share = left != null && of.messages ? Math.max(0, 1 - left / of.messages) : undefined;
  const behind = lag ? `${plural(lag, "log entry", "log entries")} behind` : undefined;
  return (
    <span className={`copy ${state}`} title={left != null ? `${plural(left, "message")} to copy` : behind}>
      <Icon />
      <span className="text">{label}</span>
      {share !== undefined && <Bar share={share} tone="warn" />}
      {share !== undefined ? (
        <small>{Math.floor(100 * share)}%</small>
      ) : (
        !!lag && state !== "in_sync" && <small>lag {count(lag)}</small>
      )}
    </span>
  );
}

export function copyColumns<Row extends Queue>(nodes: string[]): Column<Row>[] {
  return nodes.map((node) => ({
    header: shortNodeName(node, nodes),
    kind: "picture",
    cell(queue) {
      const copy = copiesOf(queue).find((it) => it.node === node);
      return copy && <CopyMark copy={copy} of={queue} />;
    },
  }));
}

interface ReplicasProps {
  listing: Listing;
  vhost?: string;
  choice: { replicated?: boolean; policy?: string; operator_policy?: string; concern?: Schemas["ConcernKind"] };
  filters?: ReactNode;
  empty: ReactNode;
}

export function Replicas({ listing, vhost, choice, filters, empty }: ReplicasProps) {
  const columns = "name,vhost,messages,members,online,replicas";
  const query = { ...listing.query, ...choice, columns, disable_stats: true };
  const queues = usePageIn("/api/queues", vhost, query);
  // Without the tag monitoring, the queues alone tell of the nodes.
  const holders = queues.data?.items.flatMap(copiesOf).map((copy) => copy.node) ?? [];
  const nodes = [...new Set([...useNodeNames(), ...holders])].sort();
  return (
    <List<Schemas["Queue"]>
      label="Replicas"
      listing={listing}
      query={queues}
      keyOf={(queue) => [queue.vhost, queue.name]}
      filters={filters}
      empty={empty}
      isFiltered={choice.concern !== undefined}
      columns={[
        { header: "Queue", kind: "main", sort: "name", cell: (queue) => <QueueLink {...queue} tellsVhost={!vhost} /> },
        numeric("Messages", (queue) => count(queue.messages), "messages", true),
        ...copyColumns<Schemas["Queue"]>(nodes),
      ]}
    />
  );
}
