import { Plus } from "lucide-react";

import { api } from "../../api/client";
import { usePage } from "../../api/queries";
import { useUserNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { to } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Field, type Form, Options, VhostField } from "../../ui/fields";
import { List, TextFilter, useListing } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Notice } from "../../ui/states";
import { actions, type Column, type Columns } from "../../ui/Table";

/** Whose they are. Without either, all. */
interface Owner {
  user?: string;
  vhost?: string;
}

/** A topic permission has an exchange, and no `configure`. */
type Grant = Schemas["GrantedPermissions"] | Schemas["GrantedTopicPermissions"];
type Kind = keyof typeof KINDS;

export const FULL_ACCESS = { configure: ".*", write: ".*", read: ".*" };

const KINDS = {
  permissions: {
    title: "Permissions",
    note: "Patterns for the names of queues and exchanges. A user without any cannot connect to the virtual host.",
    rights: { configure: "Declare and delete.", write: "Publish and bind to.", read: "Consume and bind from." },
  },
  "topic-permissions": {
    title: "Topic permissions",
    note: "Patterns for the routing keys of a topic exchange. Without any, all keys are allowed.",
    rights: { write: "Publish with.", read: "Bind with." },
  },
} as const;

const patternOf = (grant: Grant, right: string) => (grant as Record<string, string>)[right];
const exchangeOf = (grant: Grant) => patternOf(grant, "exchange");
const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

export function Permissions() {
  return (
    <Page title="Permissions">
      <Grants />
    </Page>
  );
}

export function Grants(owner: Owner) {
  return (
    <>
      <GrantsOfKind kind="permissions" owner={owner} />
      <GrantsOfKind kind="topic-permissions" owner={owner} />
    </>
  );
}

function GrantsOfKind({ kind, owner }: { kind: Kind; owner: Owner }) {
  const [listing, { title, note, rights }] = [
    useListing({ by: "search", pageSize: 20, prefix: `${kind}_` }),
    KINDS[kind],
  ];
  const route = `/api/${owner.user ? "users/{user}/" : owner.vhost ? "vhosts/{vhost}/" : ""}${kind}` as const;
  const grants = usePage(route, { path: owner as Required<Owner>, query: listing.query });
  const ofRight = (right: string): Column<Grant> => ({
    header: capital(right),
    kind: "main",
    cell: (it) => (patternOf(it, right) ? <code>{patternOf(it, right)}</code> : <span className="faint">nothing</span>),
  });
  const columns: Columns<Grant> = [
    !owner.user && { header: "User", sort: "user", cell: (it) => <a href={to.user(it.user)}>{it.user}</a> },
    !owner.vhost && {
      header: "Virtual host",
      sort: "vhost",
      cell: (it) => <a href={to.vhost(it.vhost)}>{it.vhost}</a>,
    },
    kind === "topic-permissions" && { header: "Exchange", sort: "exchange", cell: exchangeOf },
    ...Object.keys(rights).map(ofRight),
    actions((it) => (
      <>
        <SetGrant kind={kind} owner={it} grant={it} />
        <ClearGrant grant={it} />
      </>
    )),
  ];
  return (
    <Card title={title} note={note} actions={<SetGrant kind={kind} owner={owner} />}>
      <List
        label={title}
        listing={listing}
        query={grants}
        keyOf={(it) => [it.vhost, it.user, exchangeOf(it)]}
        columns={columns}
        filters={
          (grants.data?.total_count ?? 0) > 5 && (
            <TextFilter listing={listing} label={`Filter the ${title.toLowerCase()}`} />
          )
        }
        empty={<Empty title="There are none" />}
      />
    </Card>
  );
}

function SetGrant({ kind, owner, grant }: { kind: Kind; owner: Owner; grant?: Grant }) {
  const { title, rights } = KINDS[kind];
  async function run(form: Form) {
    const path = { vhost: owner.vhost ?? form.text("vhost"), user: owner.user ?? form.text("user") };
    const [write, read] = [form.text("write"), form.text("read")];
    if (kind === "permissions") {
      await api.put("/api/permissions/{vhost}/{user}", {
        path,
        body: { configure: form.text("configure"), write, read },
      });
    } else {
      const exchange = (grant && exchangeOf(grant)) ?? form.text("exchange");
      await api.put("/api/topic-permissions/{vhost}/{user}", { path, body: { exchange, write, read } });
    }
    return `The ${title.toLowerCase()} of ${path.user} in ${path.vhost} are set.`;
  }
  const look = grant
    ? ({ label: "Edit", look: "quiet" } as const)
    : { label: `Set ${title.toLowerCase()}`, icon: Plus };
  return (
    <Action
      {...look}
      title={`${title}${owner.user ? ` of ${owner.user}` : ""}${owner.vhost ? ` in ${owner.vhost}` : ""}`}
      confirm="Set"
      run={run}
    >
      {!grant && (
        <div className="fields">
          {!owner.user && <UserField />}
          {!owner.vhost && <VhostField />}
          {kind === "topic-permissions" && (
            <Field label="Exchange">
              <input name="exchange" defaultValue="amq.topic" required />
            </Field>
          )}
        </div>
      )}
      {Object.entries(rights).map(([right, hint]) => (
        <Field key={right} label={capital(right)} hint={hint}>
          <input
            name={right}
            className="code"
            spellCheck={false}
            defaultValue={grant ? patternOf(grant, right) : ".*"}
          />
        </Field>
      ))}
      <p className="faint">
        Each is a regular expression, and an empty one allows nothing. They replace what is set now.
      </p>
    </Action>
  );
}

export function UserField() {
  return (
    <Field label="User">
      <select name="user" required>
        <Options of={useUserNames()} />
      </select>
    </Field>
  );
}

function ClearGrant({ grant }: { grant: Grant }) {
  const [{ user, vhost }, exchange] = [grant, exchangeOf(grant)];
  return (
    <Action
      label="Clear"
      look="quiet"
      title={`Clear these permissions of ${user}?`}
      confirm="Clear"
      danger
      run={async () => {
        if (exchange === undefined) await api.delete("/api/permissions/{vhost}/{user}", { path: { vhost, user } });
        else await api.delete("/api/topic-permissions/{vhost}/{user}/{exchange}", { path: { vhost, user, exchange } });
        return "The permissions have been cleared.";
      }}
    >
      <Notice tone="warn">
        {exchange === undefined
          ? `${user} can then no longer connect to ${vhost}, or publish there. Consumers that have started go on until their connections close.`
          : `${user} may then use every routing key on ${exchange}.`}
      </Notice>
    </Action>
  );
}
