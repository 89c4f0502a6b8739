import { api, isMissing } from "../../api/client";
import { useGet, usePage } from "../../api/queries";
import { plural, yesNo } from "../../lib/format";
import { href } from "../../lib/location";
import { Action } from "../../ui/Action";
import { Chart } from "../../ui/chart/Chart";
import { line } from "../../ui/chart/common";
import { RangePicker, useHistory } from "../../ui/chart/range";
import { Badge, Facts, Pairs } from "../../ui/figures";
import { Card, Page } from "../../ui/Page";
import { Loaded, Notice } from "../../ui/states";
import { Publish } from "../messages/Publish";
import { PolicyLink } from "../queues/parts";
import { ExchangeBindings } from "./Bindings";
import { type Exchange, ExchangeLink, ExchangeTraits } from "./parts";
import { Routing } from "./Routing";

interface Path {
  vhost: string;
  name: string;
}

export function ExchangePage(path: Path) {
  const query = useGet("/api/exchanges/{vhost}/{name}", { path, query: useHistory() }, { keep: true });
  const known = isMissing(query.error) ? undefined : query.data;
  return (
    <Page
      title={path.name}
      lead={known?.name === "" && "The default exchange sends a message to the queue that its routing key names."}
      badges={
        known && (
          <>
            <Badge>{known.type}</Badge>
            <Badge>virtual host {known.vhost}</Badge>
            <ExchangeTraits exchange={known} />
          </>
        )
      }
      actions={
        known && (
          <>
            {!path.name.startsWith("amq.") && <DeleteExchange {...path} />}
            {!known.internal && <Publish vhost={path.vhost} exchange={known.name} />}
          </>
        )
      }
    >
      <Loaded query={query} missing="There is no such exchange">
        {(exchange) => (
          <>
            <Routing exchange={exchange} />
            <ExchangeBindings {...exchange} as="source" />
            {exchange.name && <ExchangeBindings {...exchange} as="destination" />}
            <RangePicker />
            <Activity exchange={exchange} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Activity({ exchange }: { exchange: Exchange }) {
  const { vhost, policy, alternate_exchange: alternate, message_stats: stats } = exchange;
  const lines = [
    line("In", stats, "publish_in"),
    line("Out", stats, "publish_out"),
    line("Unroutable", stats, "unroutable", true),
  ];
  return (
    <div className="columns">
      <Chart title="Message rates" unit="rate" lines={lines} idle="Nothing has been published straight to it yet." />
      <Card title="Details">
        <Facts
          facts={[
            ["Durable", yesNo(exchange.durable)],
            ["Policy", policy ? <PolicyLink vhost={vhost} name={policy} /> : "None"],
            ["Alternate exchange", alternate == null ? "None" : <ExchangeLink vhost={vhost} name={alternate} />],
            ["Arguments", <Pairs key="arguments" table={exchange.arguments} />],
          ]}
        />
      </Card>
    </div>
  );
}

function DeleteExchange(path: Path) {
  return (
    <Action
      label="Delete"
      title={`Delete ${path.name}?`}
      confirm="Delete the exchange"
      danger
      run={async () => {
        await api.delete("/api/exchanges/{vhost}/{name}", { path });
        return { text: `The exchange ${path.name} has been deleted.`, next: href(["exchanges"]) };
      }}
    >
      <Losses {...path} />
    </Action>
  );
}

function Losses(path: Path) {
  const input = { path, query: { page: 1, page_size: 1 } };
  const from = usePage("/api/exchanges/{vhost}/{name}/bindings/source", input, { live: false }).data?.total_count;
  const into = usePage("/api/exchanges/{vhost}/{name}/bindings/destination", input, { live: false }).data?.total_count;
  return (
    <Notice tone="warn">
      This deletes the exchange and{" "}
      {from === undefined || into === undefined ? "its bindings" : plural(from + into, "binding")}. Clients that publish
      to it get an error. Messages in queues stay where they are.
    </Notice>
  );
}
