import { usePage } from "../../api/queries";
import { useUserNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { moment, words } from "../../lib/format";
import { to } from "../../lib/links";
import { Badge, Pairs } from "../../ui/figures";
import { ChoiceFilter, List, NameFilters, useListing, useVhostColumn } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, type Tone } from "../../ui/states";

type Entry = Schemas["HistoryEntry"];

const KINDS = [
  "queue",
  "exchange",
  "binding",
  "policy",
  "operator_policy",
  "parameter",
  "user",
  "permission",
  "topic_permission",
  "vhost",
  "limit",
  "node",
  "import",
];
const TONES: Record<string, Tone> = { created: "good", changed: "info", deleted: "bad" };
/** The name under which `leveretctl` acts. */
const COMMAND_LINE = "rmq-cli";

function targetOf({ action, kind, vhost, name }: Entry): string | undefined {
  if (action === "deleted") return undefined;
  if (kind === "user" || kind === "vhost" || kind === "node") return to[kind](name);
  if (kind === "queue" || kind === "exchange" || kind === "policy") return to[kind](vhost ?? "", name);
  return kind === "operator_policy" ? to.operatorPolicy(vhost ?? "", name) : undefined;
}

export function History() {
  const [listing, users] = [useListing(), useUserNames()];
  const choice = { vhost: listing.get("vhost"), user: listing.get("user"), kind: listing.get("kind") };
  const entries = usePage("/api/history", { query: { ...listing.query, ...choice } });
  return (
    <Page title="History" lead="Who changed which definition when, whether here, over AMQP or on the command line.">
      <Card>
        <List
          label="History"
          listing={listing}
          query={entries}
          keyOf={(it) => [it.number]}
          isFiltered={Object.values(choice).some(Boolean)}
          empty={<Empty title="Nothing has been changed yet" />}
          filters={
            <>
              <NameFilters listing={listing} />
              <ChoiceFilter
                listing={listing}
                name="kind"
                all="All kinds"
                choices={KINDS.map((kind) => [kind, words(kind)] as const)}
              />
              <ChoiceFilter
                listing={listing}
                name="user"
                all="All users"
                choices={[...users, [COMMAND_LINE, "leveretctl"]]}
              />
            </>
          }
          columns={[
            { header: "When", cell: (it) => moment(it.timestamp) },
            { header: "Who", cell: (it) => (it.user === COMMAND_LINE ? <code>leveretctl</code> : it.user) },
            { header: "Change", cell: (it) => <Badge tone={TONES[it.action]}>{it.action}</Badge> },
            { header: "Kind", cell: (it) => words(it.kind), minor: true },
            {
              header: "Name",
              cell: (it) =>
                targetOf(it) ? (
                  <a className="name" href={targetOf(it)}>
                    {it.name}
                  </a>
                ) : (
                  it.name
                ),
            },
            useVhostColumn((it: Entry) => it.vhost ?? ""),
            { header: "Details", kind: "main", cell: (it) => <Pairs table={it.details} />, minor: true },
          ]}
        />
      </Card>
    </Page>
  );
}
