import { useGet, usePage } from "../../api/queries";
import { useAbout, useNodes } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { bytes, count, duration, plural, UNKNOWN } from "../../lib/format";
import { ALL_BUT_STREAMS, to } from "../../lib/links";
import { href } from "../../lib/location";
import { BacklogChart, RatesChart } from "../../ui/chart/common";
import { RangePicker, useHistory } from "../../ui/chart/range";
import { Stats } from "../../ui/figures";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { numeric, Table } from "../../ui/Table";
import { NodeLink, NodeStatus } from "../cluster/nodes";
import { QueueLink, rateOf } from "../queues/parts";
import { Attention } from "./Attention";

export function Overview() {
  const columns = "object_totals,queue_totals,message_stats,uncounted_queues";
  const overview = useGet("/api/overview", { query: { ...useHistory(), columns } }, { keep: true });
  return (
    <Page title="Overview">
      <Attention />
      <Loaded query={overview}>{(data) => <Activity {...data} />}</Loaded>
      <div className="columns">
        <LongestQueues />
        <Nodes />
      </div>
    </Page>
  );
}

function Activity({ object_totals: objects, queue_totals, message_stats, uncounted_queues }: Schemas["Overview"]) {
  return (
    <>
      <Stats
        stats={[
          {
            label: "Messages",
            value: count(queue_totals.messages),
            target: to.queues({ type: ALL_BUT_STREAMS, sort: "messages", reverse: "true" }),
          },
          { label: "Queues", value: count(objects.queues), target: to.queues() },
          { label: "Exchanges", value: count(objects.exchanges), target: href(["exchanges"]) },
          { label: "Connections", value: count(objects.connections), target: href(["connections"]) },
          { label: "Channels", value: count(objects.channels), target: href(["channels"]) },
          { label: "Consumers", value: count(objects.consumers), target: href(["consumers"]) },
        ]}
      />
      {uncounted_queues && (
        <Notice tone="info">The totals leave out {plural(uncounted_queues, "queue")} that did not answer.</Notice>
      )}
      <RangePicker />
      <div className="columns">
        <RatesChart stats={message_stats} />
        <BacklogChart of={queue_totals} />
      </div>
    </>
  );
}

function LongestQueues() {
  const columns = "name,vhost,state,messages,consumers,message_stats.publish_details";
  const query = usePage("/api/queues", {
    query: { page: 1, page_size: 5, sort: "messages", sort_reverse: true, type: ALL_BUT_STREAMS, columns },
  });
  const amqp = useAbout().data?.listeners?.find((listener) => listener.protocol === "amqp");
  return (
    <Card title="Longest queues">
      <Loaded query={query}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty title="There are no queues yet">
              Connect a client{amqp && ` to port ${amqp.port}`}, or <a href={to.queues()}>add one</a>.
            </Empty>
          ) : (
            <Table<Schemas["Queue"]>
              label="Longest queues"
              rows={items}
              keyOf={(queue) => [queue.vhost, queue.name]}
              columns={[
                { header: "Queue", kind: "main", cell: (queue) => <QueueLink {...queue} /> },
                numeric("Messages", (queue) => count(queue.messages)),
                numeric("Consumers", (queue) => count(queue.consumers), undefined, true),
                numeric("Incoming", (queue) => rateOf(queue, "publish_details")),
              ]}
            />
          )
        }
      </Loaded>
    </Card>
  );
}

function Nodes() {
  const nodes = useNodes().data;
  return (
    nodes && (
      <Card title="Nodes">
        <Table<Schemas["ClusterNode"]>
          label="Nodes"
          rows={nodes}
          keyOf={(node) => [node.name]}
          columns={[
            { header: "Node", kind: "main", cell: (node) => <NodeLink name={node.name} /> },
            { header: "State", cell: (node) => <NodeStatus node={node} /> },
            numeric("Memory", (node) => bytes(node.mem_used)),
            numeric("Free disk", (node) => bytes(node.disk_free), undefined, true),
            numeric("Up for", (node) => (node.uptime === undefined ? UNKNOWN : duration(node.uptime)), undefined, true),
          ]}
        />
      </Card>
    )
  );
}
