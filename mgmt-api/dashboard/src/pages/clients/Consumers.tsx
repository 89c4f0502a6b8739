import { usePageIn } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { count, duration } from "../../lib/format";
import { to } from "../../lib/links";
import { Badge, Pairs, Status } from "../../ui/figures";
import { List, TextFilter, useListing, VhostFilter } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Notice } from "../../ui/states";
import { actions, type Columns, numeric, Table } from "../../ui/Table";
import { QueueLink } from "../queues/parts";
import { CloseConnection } from "./closing";

type Consumer = Schemas["Consumer"];

const MOST_SHOWN = 200;

const ACTIVITIES = {
  up: <Status tone="good">Active</Status>,
  single_active: <Status tone="good">The active one</Status>,
  waiting: <Status tone="info">Standing by</Status>,
  unknown: <Status tone="warn">Unknown</Status>,
};

export const prefetchText = (prefetch: number): string => (prefetch === 0 ? "No limit" : count(prefetch));

/** By its client's address alone. */
export function ChannelLink({ name, number }: { name: string; number: number }) {
  return (
    <a href={to.channel(name)}>
      {name.split(" ")[0]} ({number})
    </a>
  );
}

const keyOf = (it: Consumer) => [it.channel_details.node, it.channel_details.name, it.consumer_tag];

/** Without the one that the view is about. */
function columnsOf(of?: "queue" | "channel"): Columns<Consumer> {
  return [
    {
      header: "Consumer",
      kind: "main",
      sort: "consumer_tag",
      cell: (it) => (
        <div className="with-badges">
          <span className="name">{it.consumer_tag}</span>
          {it.exclusive && <Badge>exclusive</Badge>}
          {!it.ack_required && <Badge title="A message counts as done once it is sent">auto-ack</Badge>}
          {Object.keys(it.arguments).length > 0 && <Pairs table={it.arguments} />}
        </div>
      ),
    },
    of !== "queue" && { header: "Queue", kind: "main", sort: "queue.name", cell: (it) => <QueueLink {...it.queue} /> },
    of !== "channel" && {
      header: "Channel",
      sort: "channel_details.name",
      cell: (it) => <ChannelLink {...it.channel_details} />,
      minor: true,
    },
    of !== "channel" && {
      header: "User",
      sort: "channel_details.user",
      cell: (it) => it.channel_details.user,
      minor: true,
    },
    { header: "State", sort: "activity_status", cell: (it) => ACTIVITIES[it.activity_status], minor: true },
    numeric("Prefetch", (it) => prefetchText(it.prefetch_count), "prefetch_count", true),
    numeric(
      "Timeout",
      (it) => (it.consumer_timeout > 0 ? duration(it.consumer_timeout) : "None"),
      "consumer_timeout",
      true,
    ),
    of !== "channel" &&
      actions(({ channel_details: it }) => <CloseConnection name={it.connection_name} user={it.user} look="quiet" />),
  ];
}

export function ConsumerTable({ consumers, of }: { consumers: Consumer[]; of: "queue" | "channel" }) {
  if (consumers.length === 0)
    return <Empty title="No client consumes here">Shovels and consumers over HTTP are not listed.</Empty>;
  return (
    <>
      <Table label="Consumers" rows={consumers.slice(0, MOST_SHOWN)} columns={columnsOf(of)} keyOf={keyOf} />
      {consumers.length > MOST_SHOWN && (
        <Notice tone="info">
          These are the first {MOST_SHOWN} of {count(consumers.length)}. The page of consumers has them all.
        </Notice>
      )}
    </>
  );
}

export function Consumers() {
  const listing = useListing({ by: "search" });
  const consumers = usePageIn("/api/consumers", listing.get("vhost"), listing.query);
  return (
    <Page title="Consumers" badges={consumers.data && <Badge>{count(consumers.data.filtered_count)}</Badge>}>
      <Card>
        <List
          label="Consumers"
          listing={listing}
          query={consumers}
          keyOf={keyOf}
          columns={columnsOf()}
          empty={<Empty title="No client consumes" />}
          filters={
            <>
              <TextFilter listing={listing} label="Filter by tag, queue or user" />
              <VhostFilter listing={listing} />
            </>
          }
        />
      </Card>
    </Page>
  );
}
