import { isMissing } from "../../api/client";
import { useGet } from "../../api/queries";
import { useAbout } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count, duration } from "../../lib/format";
import { to } from "../../lib/links";
import { Chart } from "../../ui/chart/Chart";
import { line } from "../../ui/chart/common";
import { RangePicker, useHistory } from "../../ui/chart/range";
import { Facts } from "../../ui/figures";
import { Card, Page } from "../../ui/Page";
import { Loaded, Notice } from "../../ui/states";
import { numeric, Table } from "../../ui/Table";
import { ofNode } from "../overview/attention";
import { NodeActions } from "./actions";
import { Gauges, type Node, NodeStatus } from "./nodes";

export function NodePage({ name }: { name: string }) {
  const query = useGet("/api/nodes/{name}", { path: { name }, query: useHistory() }, { keep: true });
  const node = isMissing(query.error) ? undefined : query.data;
  return (
    <Page title={name} badges={node && <NodeStatus node={node} />} actions={node && <NodeActions node={node} />}>
      <Loaded query={query} missing="There is no such member">
        {(data) => (
          <>
            {ofNode(data).map(({ tone, headline, advice }) => (
              <Notice key={headline} tone={tone}>
                <strong>{headline}.</strong> {advice} <a href={to.queues({ on_node: name })}>See its queues.</a>
              </Notice>
            ))}
            {data.uptime !== undefined && <Details node={data} uptime={data.uptime} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Details({ node, uptime }: { node: Node; uptime: number }) {
  const listeners = useAbout().data?.listeners?.filter((listener) => listener.node === node.name) ?? [];
  const churn = [
    line("Connections opened", node, "connection_created"),
    line("Connections closed", node, "connection_closed"),
    line("Channels opened", node, "channel_created"),
    line("Channels closed", node, "channel_closed", true),
    line("Queues created", node, "queue_created", true),
    line("Queues deleted", node, "queue_deleted", true),
  ];
  return (
    <>
      <div className="columns">
        <Card title="Resources">
          <Gauges node={node} />
        </Card>
        <Card title="Ports">
          <Table<Schemas["Listener"]>
            label="Ports"
            rows={listeners}
            keyOf={(it) => [it.ip_address, it.port]}
            columns={[
              { header: "Protocol", kind: "main", cell: (it) => it.protocol },
              { header: "Address", cell: (it) => it.ip_address },
              numeric("Port", (it) => String(it.port)),
            ]}
          />
        </Card>
      </div>
      <RangePicker />
      <div className="columns">
        <Chart title="Memory" unit="bytes" lines={[line("Used", node, "mem_used")]} />
        <Chart title="Disk" unit="bytes" lines={[line("Free", node, "disk_free")]} />
        <Chart title="File descriptors" unit="count" lines={[line("Open", node, "fd_used")]} />
        <Chart title="Churn" unit="rate" lines={churn} />
      </div>
      <Card title="Process">
        <Facts
          facts={[
            ["Version", node.product_version],
            ["Up for", duration(uptime)],
            ["Process id", node.os_pid],
            ["Processors", count(node.processors)],
            ["Data", node.db_dir],
            ["Configuration", node.config_files?.join(", ") || "None"],
            ["Log", node.log_files?.join(", ") || "Standard error"],
            [
              "Queues",
              <a key="queues" href={to.queues({ on_node: node.name })}>
                Those with a copy here
              </a>,
            ],
          ]}
        />
      </Card>
    </>
  );
}
