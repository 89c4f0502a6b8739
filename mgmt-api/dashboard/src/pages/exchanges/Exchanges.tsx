import { Plus } from "lucide-react";

import { api } from "../../api/client";
import { usePageIn } from "../../api/queries";
import { useAbout } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count, rate } from "../../lib/format";
import { to } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Check, Field, Options, VhostField } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { List, NameFilters, useListing, useVhostColumn, VhostNote } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { EXCHANGE_ARGUMENTS } from "../../ui/pairs/known";
import { PairsField, pairsIn } from "../../ui/pairs/PairsEditor";
import { Empty } from "../../ui/states";
import { type Column, numeric } from "../../ui/Table";
import { PolicyLink } from "../queues/parts";
import { type Exchange, ExchangeLink, ExchangeTraits } from "./parts";

function rateColumn(
  header: string,
  field: keyof Schemas["ExchangeStats"] & `${string}_details`,
  minor?: boolean,
): Column<Exchange> {
  return numeric(header, (it) => rate(it.message_stats?.[field].rate ?? 0), `message_stats.${field}.rate`, minor);
}

export function Exchanges() {
  const listing = useListing();
  const vhost = listing.get("vhost");
  const exchanges = usePageIn("/api/exchanges", vhost, listing.query);
  return (
    <Page
      title="Exchanges"
      badges={exchanges.data && <Badge>{count(exchanges.data.filtered_count)}</Badge>}
      actions={<AddExchange />}
    >
      <Card>
        <List
          label="Exchanges"
          listing={listing}
          query={exchanges}
          keyOf={(it) => [it.vhost, it.name]}
          empty={
            <Empty title="There are no exchanges to show">Your user has no permissions in any virtual host.</Empty>
          }
          filters={<NameFilters listing={listing} />}
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (it) => (
                <div className="with-badges">
                  <ExchangeLink {...it} /> <VhostNote vhost={it.vhost} />
                  <ExchangeTraits exchange={it} />
                </div>
              ),
            },
            useVhostColumn((it: Exchange) => it.vhost),
            { header: "Type", sort: "type", cell: (it) => it.type },
            {
              header: "Policy",
              sort: "policy",
              minor: true,
              cell: (it) => it.policy && <PolicyLink {...it} name={it.policy} />,
            },
            rateColumn("In", "publish_in_details"),
            rateColumn("Out", "publish_out_details", true),
            rateColumn("Unroutable", "unroutable_details", true),
          ]}
        />
      </Card>
    </Page>
  );
}

function AddExchange() {
  const types = useAbout().data?.exchange_types.map((type) => type.name) ?? [];
  return (
    <Action
      label="Add an exchange"
      icon={Plus}
      look="primary"
      title="Add an exchange"
      confirm="Add the exchange"
      wide
      run={async (form) => {
        const [vhost, name] = [form.text("vhost"), form.text("name")];
        const body = {
          type: form.text("type"),
          durable: form.flag("durable"),
          auto_delete: form.flag("auto_delete"),
          internal: form.flag("internal"),
          arguments: pairsIn(form, "arguments"),
        };
        await api.put("/api/exchanges/{vhost}/{name}", { path: { vhost, name }, body });
        return { text: `The exchange ${name} is ready.`, next: to.exchange(vhost, name) };
      }}
    >
      <div className="fields">
        <Field label="Name">
          <input name="name" autoCapitalize="none" autoComplete="off" required />
        </Field>
        <VhostField />
        <Field label="Type">
          <select name="type">
            <Options of={types} />
          </select>
        </Field>
      </div>
      <div className="fields">
        <Check name="durable" label="Durable" hint="It survives a restart." checked />
        <Check name="auto_delete" label="Auto-delete" hint="It goes with its last binding." />
        <Check name="internal" label="Internal" hint="Only other exchanges can send to it." />
      </div>
      <PairsField name="arguments" label="Arguments" known={EXCHANGE_ARGUMENTS} />
    </Action>
  );
}
