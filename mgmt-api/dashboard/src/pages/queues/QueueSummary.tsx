import { useCan } from "../../app/session";
import { bytes, count, yesNo } from "../../lib/format";
import { to } from "../../lib/links";
import { BacklogChart, RatesChart } from "../../ui/chart/common";
import { RangePicker } from "../../ui/chart/range";
import { Facts, Stats } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { actions, numeric, Table } from "../../ui/Table";
import { NodeLink } from "../cluster/nodes";
import { copiesOf, type Copy, CopyMark } from "../cluster/Replicas";
import { DROP_REASONS } from "../overview/attention";
import { AddReplica, RemoveReplica } from "./actions";
import { PolicyLink } from "./parts";
import type { Queue } from "./QueuePage";

export function QueueSummary({ queue }: { queue: Queue }) {
  const messages = (state: string) => to.queue(queue.vhost, queue.name, { tab: "messages", state });
  return (
    <>
      <Stats
        stats={[
          { label: "Ready", value: count(queue.messages_ready), target: messages("ready") },
          { label: "Unacknowledged", value: count(queue.messages_unacknowledged), target: messages("unacknowledged") },
          { label: "Delayed", value: count(queue.messages_delayed), target: messages("delayed") },
          { label: "Size", value: bytes(queue.message_bytes) },
        ]}
      />
      <RangePicker />
      <div className="columns">
        <RatesChart stats={queue.message_stats} />
        <BacklogChart of={queue} />
        <Copies queue={queue} />
        <Details queue={queue} />
      </div>
    </>
  );
}

export function Copies({ queue }: { queue: Queue }) {
  const [copies, isResizable] = [copiesOf(queue), useCan("administrator") && queue.type !== "classic"];
  const note = queue.type === "classic" && !queue.exclusive ? "They follow the ha-mode of its policy." : undefined;
  return (
    <Card title="Replicas" note={note} actions={isResizable && <AddReplica queue={queue} />}>
      <Table<Copy>
        label="Replicas"
        rows={copies}
        keyOf={(copy) => [copy.node]}
        columns={[
          { header: "Node", kind: "main", cell: (copy) => <NodeLink name={copy.node} /> },
          { header: "State", cell: (copy) => <CopyMark copy={{ ...copy, lag: undefined }} of={queue} /> },
          copies.length > 1 && numeric("Entries behind", (copy) => count(copy.lag)),
          isResizable && copies.length > 1 && actions((copy) => <RemoveReplica queue={queue} node={copy.node} />),
        ]}
      />
    </Card>
  );
}

export function lossesOf(queue: Queue): string | undefined {
  const dropped = Object.entries(queue.messages_dropped ?? {}).filter(([, amount]) => amount > 0);
  const losses = dropped.map(([reason, amount]) => `${count(amount)} ${DROP_REASONS[reason] ?? reason}`).join(", ");
  return queue.messages_dropped ? losses || "None" : undefined;
}

function Details({ queue }: { queue: Queue }) {
  const { vhost, policy, operator_policy, owner_pid_details: owner } = queue;
  return (
    <Card title="Details">
      <Facts
        facts={[
          ["Durable", yesNo(queue.durable)],
          ["Policy", policy ? <PolicyLink vhost={vhost} name={policy} /> : "None"],
          ["Operator policy", operator_policy && <PolicyLink vhost={vhost} name={operator_policy} isOperators />],
          ["Exclusive to", owner && <a href={to.connection(owner.name)}>{owner.name}</a>],
          ["Active consumer", queue.single_active_consumer_tag ?? queue.exclusive_consumer_tag],
          ["Dropped or dead-lettered", lossesOf(queue)],
          ["Dead letters under way", queue.messages_dlx ? count(queue.messages_dlx) : undefined],
          ["Raft term", queue.term],
        ]}
      />
    </Card>
  );
}
