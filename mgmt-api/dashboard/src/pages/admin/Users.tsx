import { Pencil, Plus } from "lucide-react";

import { api, isMissing } from "../../api/client";
import { useGet, useList, usePage } from "../../api/queries";
import { useVhostNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { useUser } from "../../app/session";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import { Action } from "../../ui/Action";
import { Check, Field, type Form, Options } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { List, TextFilter, useListing } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { ClosingFields, reasonIn } from "../clients/closing";
import { LimitsOf } from "./Limits";
import { FULL_ACCESS, Grants } from "./Permissions";

type User = Schemas["User"];

const TAGS = {
  management: "This dashboard and the API, within the user’s virtual hosts.",
  policymaker: "That, and their policies and shovels.",
  monitoring: "That, and a view of all nodes and connections.",
  flows: "The dashboard, and editing, starting and stopping flows.",
  "flow-content": "The dashboard, and the bodies and headers of the messages in flows.",
  administrator: "Everything, users and nodes included.",
  impersonator: "Publishing in another user’s name.",
};

const Tags = ({ tags }: User) => tags.map((tag) => <Badge key={tag}>{tag}</Badge>);

function passwordIn(form: Form): string {
  if (form.text("password") !== form.text("again")) throw new Error("The two passwords differ.");
  return form.text("password");
}

function PasswordFields({ hint }: { hint: string }) {
  return (
    <div className="fields">
      <Field label="Password" hint={hint}>
        <input name="password" type="password" autoComplete="new-password" />
      </Field>
      <Field label="Password again">
        <input name="again" type="password" autoComplete="new-password" />
      </Field>
    </div>
  );
}

function TagFields({ tags }: { tags: string[] }) {
  const hints = new Map(Object.entries(TAGS));
  return (
    <fieldset>
      <legend>Tags</legend>
      {[...new Set([...hints.keys(), ...tags])].map((tag) => (
        <Check key={tag} name="tags" value={tag} label={tag} hint={hints.get(tag)} checked={tags.includes(tag)} />
      ))}
    </fieldset>
  );
}

export function Users() {
  const listing = useListing();
  const users = usePage("/api/users", { query: listing.query });
  const grants = useList("/api/permissions", { query: { columns: "user,vhost" } }).data;
  const vhostsOf = ({ name }: User) => grants?.flatMap((it) => (it.user === name ? [it.vhost] : [])).join(", ");
  return (
    <Page title="Users" actions={<AddUser />}>
      <Card>
        <List
          label="Users"
          listing={listing}
          query={users}
          keyOf={(it) => [it.name]}
          empty={<Empty title="There are no users" />}
          filters={<TextFilter listing={listing} label="Filter by name" />}
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (it) => (
                <a className="name" href={to.user(it.name)}>
                  {it.name}
                </a>
              ),
            },
            {
              header: "Tags",
              kind: "main",
              cell: (it) => (
                <div className="with-badges">
                  <Tags {...it} />
                </div>
              ),
            },
            {
              header: "Virtual hosts",
              kind: "main",
              cell: (it) => grants && (vhostsOf(it) || <Badge tone="warn">no access</Badge>),
            },
            { header: "Logs in by", cell: (it) => (it.password_hash ? "Password" : "Certificate only"), minor: true },
          ]}
        />
      </Card>
    </Page>
  );
}

function AddUser() {
  const vhosts = useVhostNames();
  return (
    <Action
      label="Add a user"
      icon={Plus}
      look="primary"
      title="Add a user"
      confirm="Add the user"
      wide
      run={async (form) => {
        const [user, vhost] = [form.text("name"), form.text("vhost")];
        await api.post("/api/control/users/{user}", {
          path: { user },
          body: { password: passwordIn(form), tags: form.texts("tags") },
        });
        const added = { text: `The user ${user} has been added.`, next: to.user(user) };
        if (!vhost) return added;
        return api.put("/api/permissions/{vhost}/{user}", { path: { vhost, user }, body: FULL_ACCESS }).then(
          () => added,
          (error: Error) => ({ ...added, tone: "warn", text: `${added.text} It has no access yet: ${error.message}` }),
        );
      }}
    >
      <div className="fields">
        <Field label="Name">
          <input name="name" autoCapitalize="none" autoComplete="off" required />
        </Field>
        <Field label="Full access to">
          <select name="vhost">
            <Options of={[["", "No virtual host yet"], ...vhosts]} />
          </select>
        </Field>
      </div>
      <PasswordFields hint="Without one, only a client certificate will do." />
      <TagFields tags={[]} />
    </Action>
  );
}

export function UserPage({ name }: { name: string }) {
  const query = useGet("/api/users/{user}", { path: { user: name } });
  const known = isMissing(query.error) ? undefined : query.data;
  return (
    <Page
      title={name}
      badges={known && <Tags {...known} />}
      lead={known && <a href={href(["connections"], { search: name })}>Find its connections</a>}
      actions={known && <UserActions user={known} />}
    >
      <Loaded query={query} missing="There is no such user">
        {() => (
          <>
            <Grants user={name} />
            <LimitsOf kind="user" name={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function UserActions({ user: { name, tags } }: { user: User }) {
  const [path, isOwn] = [{ user: name }, useUser().name === name];
  return (
    <>
      <Action
        label="Close its connections"
        title={`Close every connection of ${name}?`}
        confirm="Close the connections"
        danger
        run={async (form) => {
          await api.delete("/api/connections/username/{user}", { path, headers: reasonIn(form) });
          return `The connections of ${name} have been closed.`;
        }}
      >
        <ClosingFields />
      </Action>
      <Action
        label="Delete"
        title={`Delete the user ${name}?`}
        confirm="Delete the user"
        danger
        run={async () => {
          await api.delete("/api/users/{user}", { path });
          return { text: `The user ${name} has been deleted.`, next: href(["users"]) };
        }}
      >
        <Notice tone="warn">
          Its permissions and limits go with it, its connections are closed, and the shovels that it has set stop.
          {isOwn && <strong> This is you: you will be logged out for good.</strong>}
        </Notice>
      </Action>
      <Action
        label="Edit"
        icon={Pencil}
        look="primary"
        title={`Edit ${name}`}
        confirm="Save"
        wide
        run={async (form) => {
          const password = form.flag("none") ? "" : passwordIn(form) || undefined;
          await api.patch("/api/control/users/{user}", { path, body: { password, tags: form.texts("tags") } });
          return `The user ${name} has been changed.`;
        }}
      >
        {isOwn && (
          <Notice tone="info">
            This is you. A new password logs you out, and without the tag administrator you cannot undo a change.
          </Notice>
        )}
        <PasswordFields hint="Leave it empty to keep the present one." />
        <Check name="none" label="Remove the password" hint="Only a client certificate will do then." />
        <TagFields tags={tags} />
      </Action>
    </>
  );
}
