import { Plus } from "lucide-react";
import { useState } from "react";

import { api } from "../../api/client";
import { usePage } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { exchangeInPath } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Field, Options } from "../../ui/fields";
import { Badge, Pairs } from "../../ui/figures";
import { List, TextFilter, useListing } from "../../ui/listing";
import { Card } from "../../ui/Page";
import { BINDING_ARGUMENTS } from "../../ui/pairs/known";
import { PairsField, pairsIn } from "../../ui/pairs/PairsEditor";
import { Empty, Notice } from "../../ui/states";
import { actions, type Column } from "../../ui/Table";
import { NameField, QueueLink } from "../queues/parts";
import { ExchangeLink } from "./parts";

type Binding = Schemas["Binding"];

interface Named {
  vhost: string;
  name: string;
}

const keyOf = (it: Binding) => [it.source, it.destination_type, it.destination, it.properties_key];

const SOURCE: Column<Binding> = {
  header: "From",
  kind: "main",
  sort: "source",
  cell: (it) => <ExchangeLink {...it} name={it.source} />,
};

const DESTINATION: Column<Binding> = {
  header: "To",
  kind: "main",
  sort: "destination",
  cell: ({ vhost, destination: name, destination_type: type }) => (
    <div className="with-badges">
      {type === "queue" ? (
        <QueueLink vhost={vhost} name={name} tellsVhost={false} />
      ) : (
        <ExchangeLink vhost={vhost} name={name} />
      )}
      {type === "exchange" && <Badge>exchange</Badge>}
    </div>
  ),
};

const TERMS: Column<Binding>[] = [
  { header: "Key", kind: "main", sort: "routing_key", cell: (it) => <code>{it.routing_key || '""'}</code> },
  { header: "Arguments", kind: "main", minor: true, cell: (it) => <Pairs table={it.arguments} /> },
  // Those of the default exchange come and go with their queues.
  actions((it) => it.source && <Unbind binding={it} />),
];

export function QueueBindings({ vhost, name }: Named) {
  const listing = useListing({ by: "search" });
  const query = usePage("/api/queues/{vhost}/{name}/bindings", { path: { vhost, name }, query: listing.query });
  return (
    <Card title="Bindings" actions={<Bind vhost={vhost} destination={name} kind="q" />}>
      <List
        label="Bindings"
        listing={listing}
        query={query}
        keyOf={keyOf}
        columns={[SOURCE, ...TERMS]}
        filters={<TextFilter listing={listing} label="Filter the bindings" />}
        empty={<Empty title="There are no bindings" />}
      />
    </Card>
  );
}

export function ExchangeBindings({ vhost, name, as }: Named & { as: "source" | "destination" }) {
  const listing = useListing({ by: "search", pageSize: 20, prefix: `${as}_` });
  const path = { vhost, name: exchangeInPath(name) };
  const query = usePage(`/api/exchanges/{vhost}/{name}/bindings/${as}`, { path, query: listing.query });
  const isSource = as === "source";
  const [title, ends] = isSource
    ? ["Bindings from it", { source: name }]
    : ["Bindings to it", { destination: name, kind: "e" }];
  return (
    <Card title={title} actions={name && <Bind vhost={vhost} {...ends} />}>
      <List
        label={title}
        listing={listing}
        query={query}
        keyOf={keyOf}
        columns={[isSource ? DESTINATION : SOURCE, ...TERMS]}
        filters={
          !!query.data?.total_count && <TextFilter listing={listing} label={`Filter the ${title.toLowerCase()}`} />
        }
        empty={<Empty title={isSource ? "Nothing is bound to receive from it" : "No other exchange sends to it"} />}
      />
    </Card>
  );
}

interface BindProps {
  vhost: string;
  /** The end that is left out is asked for. */
  source?: string;
  destination?: string;
  kind?: string;
}

function Bind({ vhost, source, destination, kind }: BindProps) {
  return (
    <Action
      label="Add a binding"
      icon={Plus}
      title={source ? `Add a binding from ${source}` : `Add a binding to ${destination}`}
      confirm="Add the binding"
      wide
      run={async (form) => {
        const path = {
          vhost,
          source: source ?? form.text("other"),
          kind: kind ?? form.text("kind"),
          destination: destination ?? form.text("other"),
        };
        const body = { routing_key: form.text("key"), arguments: pairsIn(form, "arguments") };
        await api.post("/api/bindings/{vhost}/e/{source}/{kind}/{destination}", { path, body });
        return `${path.destination} is bound to ${path.source}.`;
      }}
    >
      <div className="fields">
        {source ? (
          <Destination vhost={vhost} />
        ) : (
          <NameField label="From the exchange" name="other" vhost={vhost} of="exchanges" />
        )}
      </div>
      <Field label="Binding key" hint="On a topic exchange, * stands for one word and # for any number.">
        <input name="key" autoCapitalize="none" autoComplete="off" />
      </Field>
      <PairsField name="arguments" label="Arguments" known={BINDING_ARGUMENTS} />
    </Action>
  );
}

function Destination({ vhost }: { vhost: string }) {
  const [kind, setKind] = useState("q");
  return (
    <>
      <NameField label="To" name="other" vhost={vhost} of={kind === "q" ? "queues" : "exchanges"} />
      <Field label="Which is">
        <select name="kind" value={kind} onChange={(event) => setKind(event.target.value)}>
          <Options
            of={[
              ["q", "A queue"],
              ["e", "An exchange"],
            ]}
          />
        </select>
      </Field>
    </>
  );
}

function Unbind({ binding }: { binding: Binding }) {
  const { source, destination, routing_key: key } = binding;
  return (
    <Action
      label="Unbind"
      look="quiet"
      title={`Unbind ${destination} from ${source}?`}
      confirm="Unbind"
      danger
      run={async () => {
        const { vhost, properties_key, destination_type } = binding;
        const path = { vhost, source, kind: destination_type === "queue" ? "q" : "e", destination, properties_key };
        await api.delete("/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", { path });
        return "The binding has been removed.";
      }}
    >
      <Notice tone="warn">
        Messages for the key <code>{key || '""'}</code> no longer reach {destination} this way. Those that then match no
        binding are dropped, unless there is an alternate exchange.
      </Notice>
    </Action>
  );
}
