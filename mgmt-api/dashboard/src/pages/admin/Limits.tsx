import { Plus } from "lucide-react";

import { api } from "../../api/client";
import { type Query, useGet } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { useCan, useUser } from "../../app/session";
import { count } from "../../lib/format";
import { Action } from "../../ui/Action";
import { Field, Options, VhostField } from "../../ui/fields";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/states";
import { actions, numeric, Table } from "../../ui/Table";
import { UserField } from "./Permissions";

type Kind = keyof typeof KINDS;

interface Limit {
  owner: string;
  limit: string;
  value: number;
}

const KINDS = {
  vhost: { title: "Limits of virtual hosts", owner: "Virtual host", limits: ["max-connections", "max-queues"] },
  user: { title: "Limits of users", owner: "User", limits: ["max-connections", "max-channels"] },
};

const NOTE = "Connections and channels are counted on each node, and queues in the whole cluster.";

const pathOf = ({ owner, limit }: Omit<Limit, "value">) => ({ vhost: owner, user: owner, limit });

export function Limits() {
  const [seesAll, { name }] = [useCan("monitoring"), useUser()];
  return (
    <Page title="Limits">
      <LimitsOf kind="vhost" />
      <LimitsOf kind="user" name={seesAll ? undefined : name} />
    </Page>
  );
}

/** Of the one with that name, or else of all. */
export function LimitsOf({ kind, name }: { kind: Kind; name?: string }) {
  const route =
    name === undefined
      ? (`/api/${kind}-limits` as const)
      : kind === "user"
        ? "/api/user-limits/{user}"
        : "/api/vhost-limits/{vhost}";
  const query: Query<(Schemas["VhostLimits"] | Schemas["UserLimits"])[]> = useGet(route, {
    path: { vhost: name!, user: name! },
  });
  const [mayEdit, title] = [useCan("administrator"), name === undefined ? KINDS[kind].title : `Limits of ${name}`];
  return (
    <Card title={title} note={NOTE} actions={mayEdit && <SetLimit kind={kind} owner={name} />}>
      <Loaded query={query}>
        {(owners) => {
          const rows = owners.flatMap((it) =>
            Object.entries(it.value).map(([limit, value]): Limit => ({
              owner: "user" in it ? it.user : it.vhost,
              limit,
              value,
            })),
          );
          return rows.length === 0 ? (
            <Empty title="There are none" />
          ) : (
            <Table<Limit>
              label={title}
              rows={rows}
              keyOf={(it) => [it.owner, it.limit]}
              columns={[
                name === undefined && { header: KINDS[kind].owner, kind: "main", cell: (it) => it.owner },
                { header: "Limit", kind: "main", cell: (it) => it.limit },
                numeric("Value", (it) => (it.value < 0 ? "No limit" : count(it.value))),
                mayEdit &&
                  actions((it) => (
                    <>
                      <SetLimit kind={kind} {...it} />
                      <ClearLimit kind={kind} {...it} />
                    </>
                  )),
              ]}
            />
          );
        }}
      </Loaded>
    </Card>
  );
}

const routeOf = (kind: Kind) =>
  kind === "user" ? "/api/user-limits/{user}/{limit}" : "/api/vhost-limits/{vhost}/{limit}";

function SetLimit({ kind, owner, limit, value }: { kind: Kind } & Partial<Limit>) {
  const look = limit ? ({ label: "Edit", look: "quiet" } as const) : { label: "Set a limit", icon: Plus };
  return (
    <Action
      {...look}
      title={`Set ${limit ?? "a limit"}${owner ? ` for ${owner}` : ""}`}
      confirm="Set"
      run={async (form) => {
        const path = pathOf({ owner: owner ?? form.text(kind), limit: limit ?? form.text("limit") });
        await api.put(routeOf(kind), { path, body: { value: Number(form.text("value")) } });
        return "The limit is set.";
      }}
    >
      {owner === undefined && (kind === "user" ? <UserField /> : <VhostField />)}
      {!limit && (
        <Field label="Limit">
          <select name="limit">
            <Options of={KINDS[kind].limits} />
          </select>
        </Field>
      )}
      <Field label="Value" hint="Lowering a limit closes and deletes nothing. With 0, every new one is refused.">
        <input name="value" type="number" min={0} defaultValue={value} required />
      </Field>
    </Action>
  );
}

function ClearLimit({ kind, ...it }: { kind: Kind } & Limit) {
  return (
    <Action
      label="Clear"
      look="quiet"
      title={`Clear ${it.limit} for ${it.owner}?`}
      confirm="Clear"
      danger
      run={async () => {
        await api.delete(routeOf(kind), { path: pathOf(it) });
        return "The limit has been cleared.";
      }}
    >
      <p>It is {count(it.value)} now. Afterwards there is no limit.</p>
    </Action>
  );
}
