import { isMissing } from "../../api/client";
import { useGet, usePage } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { count, rate } from "../../lib/format";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import { RatesChart } from "../../ui/chart/common";
import { CLIENT_AGE, RangePicker, useHistory } from "../../ui/chart/range";
import { Badge, Facts, Stats } from "../../ui/figures";
import { List, TextFilter, useListing, useVhostColumn, VhostFilter } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/states";
import { actions, type Column, numeric } from "../../ui/Table";
import { NodeLink } from "../cluster/nodes";
import { CloseConnection } from "./closing";
import { ChannelLink, ConsumerTable, prefetchText } from "./Consumers";

type Channel = Schemas["Channel"];

const keyOf = (it: Channel) => [it.node, it.name];

function Modes({ confirm, transactional }: Channel) {
  return (confirm || transactional) && <Badge>{confirm ? "confirms" : "transactions"}</Badge>;
}

function rateColumn(header: string, counter: "publish" | "deliver_get" | "ack" | "drop_unroutable"): Column<Channel> {
  const field = `${counter}_details` as const;
  return numeric(header, (it) => rate(it.message_stats?.[field].rate ?? 0), `message_stats.${field}.rate`, true);
}

const NAME: Column<Channel> = {
  header: "Channel",
  kind: "main",
  sort: "name",
  cell: (it) => (
    <div className="with-badges">
      <ChannelLink {...it} />
      <Modes {...it} />
    </div>
  ),
};

const COUNTS: Column<Channel>[] = [
  numeric("Consumers", (it) => count(it.consumer_count), "consumer_count", true),
  numeric("Prefetch", (it) => prefetchText(it.prefetch_count), "prefetch_count", true),
  numeric("Unacked", (it) => count(it.messages_unacknowledged), "messages_unacknowledged"),
  numeric("Unconfirmed", (it) => count(it.messages_unconfirmed), "messages_unconfirmed", true),
  rateColumn("Published", "publish"),
  rateColumn("Dropped", "drop_unroutable"),
  rateColumn("Delivered", "deliver_get"),
];

export function Channels() {
  const listing = useListing({ by: "search" });
  const vhost = listing.get("vhost");
  const channels = usePage(vhost ? "/api/vhosts/{vhost}/channels" : "/api/channels", {
    path: { vhost: vhost! },
    query: listing.query,
  });
  return (
    <Page title="Channels" badges={channels.data && <Badge>{count(channels.data.filtered_count)}</Badge>}>
      <Card>
        <List<Channel>
          label="Channels"
          listing={listing}
          query={channels}
          keyOf={keyOf}
          empty={<Empty title="No channel is open" />}
          filters={
            <>
              <TextFilter listing={listing} label="Filter by user or address" />
              <VhostFilter listing={listing} />
            </>
          }
          columns={[
            NAME,
            useVhostColumn((it: Channel) => it.vhost),
            { header: "User", sort: "user", cell: (it) => it.user, minor: true },
            ...COUNTS,
            actions((it) => <CloseConnection name={it.connection_details.name} user={it.user} look="quiet" />),
          ]}
        />
      </Card>
    </Page>
  );
}

export function ChannelsOf({ connection: name }: { connection: string }) {
  const listing = useListing({ pageSize: 20 });
  const channels = usePage("/api/connections/{name}/channels", { path: { name }, query: listing.query });
  return (
    <Card title="Channels">
      <List
        label="Channels"
        listing={listing}
        query={channels}
        keyOf={keyOf}
        columns={[NAME, ...COUNTS]}
        empty={<Empty title="It has no channels" />}
      />
    </Card>
  );
}

export function ChannelPage({ name }: { name: string }) {
  const query = useGet("/api/channels/{name}", { path: { name }, query: useHistory(CLIENT_AGE) }, { keep: true });
  const known = isMissing(query.error) ? undefined : query.data;
  return (
    <Page
      title={name}
      badges={known && <Modes {...known} />}
      actions={
        known && (
          <CloseConnection
            name={known.connection_details.name}
            user={known.user}
            label="Close its connection"
            next={href(["channels"])}
          />
        )
      }
    >
      <Loaded query={query} missing="This channel has closed">
        {(it) => (
          <>
            <Stats
              stats={[
                { label: "Unacknowledged", value: count(it.messages_unacknowledged) },
                { label: "Unconfirmed", value: count(it.messages_unconfirmed) },
                { label: "Prefetch", value: prefetchText(it.prefetch_count) },
                { label: "Global prefetch", value: prefetchText(it.global_prefetch_count) },
              ]}
            />
            <RangePicker maxAge={CLIENT_AGE} />
            <div className="columns">
              <RatesChart stats={it.message_stats} />
              <Card title="Details">
                <Facts
                  facts={[
                    [
                      "Connection",
                      <a key="connection" href={to.connection(it.connection_details.name)}>
                        {it.connection_details.name}
                      </a>,
                    ],
                    ["User", it.user],
                    ["Virtual host", it.vhost],
                    ["Node", <NodeLink key="node" name={it.node} />],
                  ]}
                />
              </Card>
            </div>
            <Card title="Consumers">
              <ConsumerTable consumers={it.consumer_details} of="channel" />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
