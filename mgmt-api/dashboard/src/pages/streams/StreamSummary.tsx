import { bytes, count } from "../../lib/format";
import { to } from "../../lib/links";
import { hrefHere } from "../../lib/location";
import { RatesChart } from "../../ui/chart/common";
import { RangePicker } from "../../ui/chart/range";
import { Facts, Stats } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { numeric, Table } from "../../ui/Table";
import { copyColumns } from "../cluster/Replicas";
import { PolicyLink } from "../queues/parts";
import type { Queue } from "../queues/QueuePage";
import { Copies, lossesOf } from "../queues/QueueSummary";
import {
  Cleaning,
  compacts,
  type Counts,
  isCounted,
  offsetsText,
  type Partition,
  ratioText,
  sizeStats,
  type Stream,
  usePartition,
} from "./parts";
import { consumersOf } from "./Positions";

export function StreamStats({ stream }: { stream: Stream }) {
  const tab = (tab: string) => to.stream(stream.vhost, stream.name, { tab });
  const lags = consumersOf(stream).map(({ lag }) => lag);
  const lag = {
    label: "Largest lag",
    value: count(isCounted(stream) && lags.length > 0 ? Math.max(...lags) : null),
    target: tab("positions"),
  };
  return <Stats stats={[...sizeStats(stream, tab("records")), lag]} />;
}

export function Partitions({ stream }: { stream: Stream }) {
  const [{ partitions }, chosen] = [stream, usePartition(stream)];
  const nodes = [...new Set(partitions.flatMap(({ members }) => members))].sort();
  return (
    <Card title="Partitions">
      <Table<Partition>
        label="Partitions"
        // The progress of a copy is a share of these.
        rows={partitions.map((it) => ({ ...it, messages: it.records }))}
        keyOf={({ name }) => [name]}
        columns={[
          {
            header: "Partition",
            kind: "main",
            cell: ({ name }) => (
              <a className="name" href={hrefHere({ partition: name })} aria-current={name === chosen.name || undefined}>
                {name}
              </a>
            ),
          },
          numeric("Records", ({ records }) => count(records)),
          numeric("Stored", ({ stored_bytes }) => bytes(stored_bytes), undefined, true),
          numeric<Partition>("Compression", ratioText, undefined, true),
          partitions.some(compacts) && { header: "Last cleaned", minor: true, cell: (it) => <Cleaning of={it} /> },
          ...copyColumns<Partition>(nodes),
        ]}
      />
    </Card>
  );
}

/** For the page that a stream has as a queue. */
export function StreamQueueSummary({ queue }: { queue: Queue }) {
  return (
    <>
      <Stats stats={sizeStats(queue.stream ?? {}, to.stream(queue.vhost, queue.name, { tab: "records" }))} />
      <PartitionSummary queue={queue} />
    </>
  );
}

/** A plain stream, or one partition of a super stream. */
export function PartitionSummary({ queue, title }: { queue: Queue; title?: string }) {
  return (
    <>
      <RangePicker title={title} />
      <div className="columns">
        <RatesChart stats={queue.message_stats} />
        <Storage queue={queue} />
        <Copies queue={queue} />
        <Details queue={queue} />
      </div>
    </>
  );
}

function Storage({ queue }: { queue: Queue }) {
  const counts: Counts = queue.stream ?? {};
  const isCompacted = queue.settings.some(
    ({ name, value, standing }) =>
      name === "stream-cleanup-policy" && standing === "in_force" && String(value).includes("compact"),
  );
  return (
    <Card title="Storage">
      <Facts
        facts={[
          ["Offsets", offsetsText(counts)],
          ["Records", count(counts.records)],
          ["Stored", bytes(counts.stored_bytes)],
          ["Uncompressed", bytes(counts.raw_bytes)],
          ["Segments", count(counts.segments)],
          ["Last cleaned", isCompacted && <Cleaning of={counts} />],
          ["Clean below", isCompacted && !!counts.cleaned_below && `Offset ${counts.cleaned_below}`],
          ["Left to clean", isCompacted && bytes(counts.dirty_bytes)],
        ]}
      />
    </Card>
  );
}

function Details({ queue }: { queue: Queue }) {
  const { vhost, name, policy, operator_policy } = queue;
  const link = (tab: string, text: string) => <a href={to.queue(vhost, name, { tab })}>{text}</a>;
  return (
    <Card title="Details">
      <Facts
        facts={[
          ["Consumers", link("consumers", count(queue.consumers))],
          ["Fed by", link("bindings", "Its bindings")],
          ["Policy", policy ? <PolicyLink vhost={vhost} name={policy} /> : "None"],
          ["Operator policy", operator_policy && <PolicyLink vhost={vhost} name={operator_policy} isOperators />],
          ["Dropped or refused", lossesOf(queue)],
          ["Raft term", queue.term],
        ]}
      />
    </Card>
  );
}
