import { Plus } from "lucide-react";
import { useState } from "react";

import { api, refuseIfTaken } from "../../api/client";
import { getList, useGet, usePageIn } from "../../api/queries";
import { useVhostNames } from "../../api/shared";
import type { Schemas, Table } from "../../api/types";
import { useCan } from "../../app/session";
import { count } from "../../lib/format";
import { Action } from "../../ui/Action";
import { Field, type Form, Options, useLikelyVhost } from "../../ui/fields";
import { Status } from "../../ui/figures";
import { List, NameFilters, useListing, useVhostColumn } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { actions, numeric } from "../../ui/Table";
import { NodeLink } from "../cluster/nodes";
import { type End, valueIn } from "./definition";
import { ShovelFields } from "./ShovelFields";

type Shovel = Schemas["Shovel"];

function State({ state, blocked_status }: Shovel) {
  if (state === "running")
    return blocked_status === "blocked" ? <Status tone="warn">Blocked</Status> : <Status tone="good">Running</Status>;
  return state === "terminated" ? <Status tone="bad">Stopped</Status> : <Status tone="info">Starting</Status>;
}

function EndOf({ shovel, end }: { shovel: Shovel; end: End }) {
  const [queue, exchange, key] = [shovel[`${end}_queue`], shovel[`${end}_exchange`], shovel[`${end}_exchange_key`]];
  return (
    <div className="lines">
      <span className="name">
        {queue ?? (exchange != null && `exchange ${exchange || "(default)"}${key ? `, key ${key}` : ""}`)}
      </span>
      <small className="name">{shovel[`${end}_uri`]}</small>
    </div>
  );
}

export function Shovels() {
  const [listing, mayEdit] = [useListing(), useCan("policymaker")];
  const vhost = listing.get("vhost");
  const shovels = usePageIn("/api/shovels", vhost, listing.query);
  return (
    <Page
      title="Shovels"
      lead="A shovel moves messages to another queue or broker, and lets go of each only once it is confirmed there."
      actions={mayEdit && <AddShovel />}
    >
      <Card>
        <List<Shovel>
          label="Shovels"
          listing={listing}
          query={shovels}
          keyOf={(it) => [it.vhost, it.name]}
          empty={<Empty title="There are no shovels" />}
          filters={<NameFilters listing={listing} />}
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (it) => (
                <div className="lines">
                  <strong className="name">{it.name}</strong>
                  {it.reason && <small className="name">{it.reason}</small>}
                </div>
              ),
            },
            useVhostColumn((it: Shovel) => it.vhost),
            { header: "State", sort: "state", cell: State },
            { header: "From", cell: (it) => <EndOf shovel={it} end="src" />, minor: true },
            { header: "To", cell: (it) => <EndOf shovel={it} end="dest" />, minor: true },
            { header: "Node", sort: "node", cell: (it) => it.node && <NodeLink name={it.node} short />, minor: true },
            numeric("Moved", (it) => count(it.forwarded), "forwarded", true),
            numeric("Under way", (it) => count(it.pending), "pending", true),
            mayEdit && actions((it) => <ShovelActions shovel={it} />),
          ]}
        />
      </Card>
    </Page>
  );
}

function save(vhost: string, name: string, form: Form) {
  const path = { component: "shovel", vhost, name };
  return api.put("/api/parameters/{component}/{vhost}/{name}", { path, body: { value: valueIn(form) } });
}

function AddShovel() {
  return (
    <Action
      label="Add a shovel"
      icon={Plus}
      look="primary"
      title="Add a shovel"
      confirm="Start the shovel"
      wide
      run={async (form) => {
        const [vhost, name] = [form.text("vhost"), form.text("name")];
        await refuseIfTaken("a shovel", getList("/api/shovels/{vhost}", { path: { vhost } }), name);
        await save(vhost, name, form);
        return `The shovel ${name} is starting.`;
      }}
    >
      <NewShovelFields />
    </Action>
  );
}

function NewShovelFields() {
  const [vhosts, [vhost, setVhost]] = [useVhostNames(), useState(useLikelyVhost() ?? "/")];
  return (
    <>
      <div className="fields">
        <Field label="Name">
          <input name="name" autoComplete="off" required />
        </Field>
        <Field label="Virtual host">
          <select name="vhost" value={vhost} onChange={(event) => setVhost(event.target.value)}>
            <Options of={vhosts} />
          </select>
        </Field>
      </div>
      <ShovelFields vhost={vhost} />
    </>
  );
}

function ShovelActions({ shovel: { vhost, name, src_exchange } }: { shovel: Shovel }) {
  const path = { vhost, name };
  const loss =
    src_exchange == null ? (
      <p>Messages that it has not passed on stay in the source queue.</p>
    ) : (
      <Notice tone="warn">
        It reads from an exchange, so the messages that it holds and has not passed on are lost.
      </Notice>
    );
  return (
    <>
      <Action
        label="Edit"
        look="quiet"
        title={`Edit ${name}`}
        confirm="Save and restart"
        wide
        run={async (form) => {
          await save(vhost, name, form);
          return `The shovel ${name} is restarting.`;
        }}
      >
        <StoredFields {...path} />
        {src_exchange != null && loss}
      </Action>
      <Action
        label="Restart"
        look="quiet"
        title={`Restart ${name}?`}
        confirm="Restart"
        run={async () => {
          await api.delete("/api/shovels/vhost/{vhost}/{name}/restart", { path });
          return `The shovel ${name} is restarting.`;
        }}
      >
        {loss}
      </Action>
      <Action
        label="Delete"
        look="quiet"
        title={`Delete ${name}?`}
        confirm="Delete the shovel"
        danger
        run={async () => {
          await api.delete("/api/shovels/vhost/{vhost}/{name}", { path });
          return `The shovel ${name} has been deleted.`;
        }}
      >
        <p>It stops, and its definition is deleted.</p>
        {loss}
      </Action>
    </>
  );
}

function StoredFields({ vhost, name }: { vhost: string; name: string }) {
  const stored = useGet(
    "/api/parameters/{component}/{vhost}/{name}",
    { path: { component: "shovel", vhost, name } },
    { once: true },
  );

  return <Loaded query={stored}>{({ value }) => <ShovelFields vhost={vhost} value={value as Table} />}</Loaded>;
}
