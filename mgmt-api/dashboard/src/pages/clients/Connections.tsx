import { isMissing } from "../../api/client";
import { useGet, usePage } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { byteRate, bytes, count, moment, words } from "../../lib/format";
import { plain } from "../../lib/json";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import { TrafficChart } from "../../ui/chart/common";
import { CLIENT_AGE, RangePicker, useHistory } from "../../ui/chart/range";
import { Badge, Facts, Pairs, Status } from "../../ui/figures";
import { List, TextFilter, useListing, useVhostColumn, VhostFilter } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { actions, numeric } from "../../ui/Table";
import { NodeLink } from "../cluster/nodes";
import { ChannelsOf } from "./Channels";
import { CloseConnection } from "./closing";

type Connection = Schemas["Connection"];

const TONES = { running: "good", blocking: "warn", blocked: "bad" } as const;

const peerOf = ({ name }: Connection) => name.split(" ")[0]!;

function State({ state }: Connection) {
  return <Status tone={TONES[state]}>{words(state)}</Status>;
}

export function Connections() {
  const listing = useListing({ by: "search" });
  const vhost = listing.get("vhost");
  const route = vhost ? "/api/vhosts/{vhost}/connections" : "/api/connections";
  const connections = usePage(route, { path: { vhost: vhost! }, query: listing.query });
  return (
    <Page title="Connections" badges={connections.data && <Badge>{count(connections.data.filtered_count)}</Badge>}>
      <Card>
        <List<Connection>
          label="Connections"
          listing={listing}
          query={connections}
          keyOf={(it) => [it.node, it.name]}
          empty={<Empty title="No client is connected">Without the tag monitoring, you see only your own.</Empty>}
          filters={
            <>
              <TextFilter listing={listing} label="Filter by name, user or address" />
              <VhostFilter listing={listing} />
            </>
          }
          columns={[
            {
              header: "Client",
              kind: "main",
              sort: "user_provided_name",
              cell: (it) => (
                <div className="with-badges">
                  <a className="name" href={to.connection(it.name)}>
                    {it.user_provided_name || peerOf(it)}
                  </a>
                  {it.user_provided_name && <small>{peerOf(it)}</small>}
                  {it.ssl && <Badge>TLS</Badge>}
                </div>
              ),
            },
            useVhostColumn((it: Connection) => it.vhost),
            { header: "User", sort: "user", cell: (it) => it.user, minor: true },
            { header: "State", sort: "state", cell: State },
            { header: "Node", sort: "node", cell: (it) => <NodeLink name={it.node} short />, minor: true },
            numeric("Channels", (it) => count(it.channels), "channels", true),
            numeric("From it", (it) => byteRate(it.recv_oct_details?.rate), "recv_oct_details.rate", true),
            numeric("To it", (it) => byteRate(it.send_oct_details?.rate), "send_oct_details.rate", true),
            { header: "Since", sort: "connected_at", cell: (it) => moment(it.connected_at), minor: true },
            actions((it) => <CloseConnection name={it.name} user={it.user} look="quiet" />),
          ]}
        />
      </Card>
    </Page>
  );
}

export function ConnectionPage({ name }: { name: string }) {
  const query = useGet("/api/connections/{name}", { path: { name }, query: useHistory(CLIENT_AGE) }, { keep: true });
  const known = isMissing(query.error) ? undefined : query.data;
  return (
    <Page
      title={known?.user_provided_name || name}
      badges={known && <State {...known} />}
      actions={known && <CloseConnection name={name} user={known.user} next={href(["connections"])} />}
    >
      <Loaded query={query} missing="This connection has closed">
        {(connection) => (
          <>
            {connection.state !== "running" && (
              <Notice tone="bad">A memory or disk alarm holds back what it publishes.</Notice>
            )}
            <RangePicker maxAge={CLIENT_AGE} />
            <div className="columns">
              <TrafficChart of={connection} />
              <Details connection={connection} />
            </div>
            <ChannelsOf connection={name} />
            <Card title="What the client says of itself">
              <ClientProperties {...connection} />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Details({ connection: it }: { connection: Connection }) {
  return (
    <Card title="Details">
      <Facts
        facts={[
          ["Addresses", it.name],
          ["User", `${it.user}, by ${it.auth_mechanism}`],
          ["Virtual host", it.vhost],
          ["Node", <NodeLink key="node" name={it.node} />],
          ["Since", moment(it.connected_at)],
          ["TLS", it.ssl ? `${it.ssl_protocol}, ${it.ssl_cipher}` : "No"],
          ["Certificate", it.peer_cert_subject],
          ["Heartbeat", it.timeout > 0 ? `${it.timeout} s` : "None"],
          ["Limits", `${count(it.channel_max)} channels, frames of ${bytes(it.frame_max)}`],
        ]}
      />
    </Card>
  );
}

function ClientProperties({ client_properties }: Connection) {
  const isTable = (value: unknown) => typeof value === "object" && value !== null;
  const entries = Object.entries(client_properties);
  if (entries.length === 0) return <Empty title="Nothing" />;
  return (
    <Facts
      facts={entries.map(([key, value]) => [
        key,
        isTable(value) ? <Pairs key={key} table={{ ...value }} /> : plain(value),
      ])}
    />
  );
}
