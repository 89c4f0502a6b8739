import { Pencil, Plus } from "lucide-react";

import { api, isMissing, refuseIfTaken } from "../../api/client";
import { getList, useGet, usePage } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { count, plural, rate } from "../../lib/format";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import { Action } from "../../ui/Action";
import { BacklogChart, RatesChart, TrafficChart } from "../../ui/chart/common";
import { RangePicker, useHistory } from "../../ui/chart/range";
import { Check, Field, type Form, Options } from "../../ui/fields";
import { Badge, Facts } from "../../ui/figures";
import { List, TextFilter, useListing } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { numeric } from "../../ui/Table";
import { LimitsOf } from "./Limits";
import { Grants } from "./Permissions";

type Vhost = Schemas["Vhost"];

function Marks({ tags, protected_from_deletion }: Vhost) {
  return (
    <>
      {protected_from_deletion && <Badge tone="info">protected</Badge>}
      {tags.map((tag) => (
        <Badge key={tag}>{tag}</Badge>
      ))}
    </>
  );
}

function save(vhost: string, form: Form) {
  const body = {
    description: form.text("description"),
    tags: form.text("tags"),
    default_queue_type: form.text("type"),
    protected_from_deletion: form.flag("protected"),
  };
  return api.put("/api/vhosts/{vhost}", { path: { vhost }, body });
}

function VhostFields({ vhost }: { vhost?: Vhost }) {
  return (
    <>
      <Field label="Description">
        <input name="description" defaultValue={vhost?.description} />
      </Field>
      <div className="fields">
        <Field label="Tags" hint="With commas between them.">
          <input name="tags" defaultValue={vhost?.tags.join(", ")} />
        </Field>
        <Field label="Default queue type">
          <select name="type" defaultValue={vhost?.default_queue_type}>
            <Options of={["classic", "quorum", "stream"]} />
          </select>
        </Field>
      </div>
      <Check name="protected" label="Protect it from deletion" checked={vhost?.protected_from_deletion} />
    </>
  );
}

export function Vhosts() {
  const listing = useListing();
  const vhosts = usePage("/api/vhosts", { query: listing.query });
  return (
    <Page title="Virtual hosts" actions={<AddVhost />}>
      <Card>
        <List<Vhost>
          label="Virtual hosts"
          listing={listing}
          query={vhosts}
          keyOf={(it) => [it.name]}
          empty={<Empty title="There are no virtual hosts">Clients need one to connect to.</Empty>}
          filters={<TextFilter listing={listing} label="Filter by name" />}
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (it) => (
                <div className="with-badges">
                  <a className="name" href={to.vhost(it.name)}>
                    {it.name}
                  </a>
                  <Marks {...it} />
                </div>
              ),
            },
            { header: "Description", kind: "main", cell: (it) => it.description, minor: true },
            { header: "Default type", cell: (it) => it.default_queue_type, minor: true },
            numeric("Ready", (it) => count(it.messages_ready), "messages_ready"),
            numeric("Unacked", (it) => count(it.messages_unacknowledged), "messages_unacknowledged", true),
            numeric(
              "In",
              (it) => rate(it.message_stats?.publish_details.rate ?? 0),
              "message_stats.publish_details.rate",
            ),
            numeric(
              "Out",
              (it) => rate(it.message_stats?.deliver_get_details.rate ?? 0),
              "message_stats.deliver_get_details.rate",
              true,
            ),
          ]}
        />
      </Card>
    </Page>
  );
}

function AddVhost() {
  return (
    <Action
      label="Add a virtual host"
      icon={Plus}
      look="primary"
      title="Add a virtual host"
      confirm="Add the virtual host"
      run={async (form) => {
        const name = form.text("name");
        await refuseIfTaken("a virtual host", getList("/api/vhosts", { query: { name, columns: "name" } }), name);
        await save(name, form);
        return { text: `The virtual host ${name} has been added.`, next: to.vhost(name) };
      }}
    >
      <Field label="Name" hint="You get full permissions in it.">
        <input name="name" autoCapitalize="none" autoComplete="off" required />
      </Field>
      <VhostFields />
    </Action>
  );
}

export function VhostPage({ name }: { name: string }) {
  const query = useGet("/api/vhosts/{vhost}", { path: { vhost: name }, query: useHistory() }, { keep: true });
  const known = isMissing(query.error) ? undefined : query.data;
  const within = (section: string) => (
    <a key={section} href={href([section], { vhost: name })}>
      {section}
    </a>
  );
  return (
    <Page
      title={name}
      badges={known && <Marks {...known} />}
      lead={known?.description}
      actions={known && <VhostActions vhost={known} />}
    >
      <Loaded query={query} missing="There is no such virtual host">
        {(vhost) => (
          <>
            <RangePicker />
            <div className="columns">
              <RatesChart stats={vhost.message_stats} />
              <BacklogChart of={vhost} />
              <TrafficChart of={vhost} />
              <Card title="Details">
                <Facts
                  facts={[
                    ["Default queue type", vhost.default_queue_type],
                    [
                      "Its contents",
                      <p key="contents" className="inline-list">
                        {["queues", "exchanges", "connections", "policies"].map(within)}
                      </p>,
                    ],
                  ]}
                />
              </Card>
            </div>
            <Grants vhost={name} />
            <LimitsOf kind="vhost" name={name} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function VhostActions({ vhost }: { vhost: Vhost }) {
  const { name } = vhost;
  return (
    <>
      <Action
        label="Delete"
        title={`Delete the virtual host ${name}?`}
        confirm="Delete it with all that is in it"
        danger
        disabled={vhost.protected_from_deletion}
        run={async (form) => {
          if (form.text("name") !== name) throw new Error("That is not its name, so nothing was deleted.");
          await api.delete("/api/vhosts/{vhost}", { path: { vhost: name } });
          return { text: `The virtual host ${name} has been deleted.`, next: href(["vhosts"]) };
        }}
      >
        <Losses vhost={vhost} />
        <Field label="Type its name to confirm">
          <input name="name" autoCapitalize="none" autoComplete="off" required />
        </Field>
      </Action>
      <Action
        label="Edit"
        icon={Pencil}
        look="primary"
        title={`Edit ${name}`}
        confirm="Save"
        run={async (form) => {
          await save(name, form);
          return `The virtual host ${name} has been changed.`;
        }}
      >
        <VhostFields vhost={vhost} />
      </Action>
    </>
  );
}

function Losses({ vhost: { name, messages } }: { vhost: Vhost }) {
  const queues = usePage(
    "/api/queues/{vhost}",
    { path: { vhost: name }, query: { page: 1, page_size: 1 } },
    { live: false },
  ).data;
  return (
    <Notice tone="warn">
      This deletes {queues ? plural(queues.total_count, "queue") : "its queues"} with all their messages
      {messages ? ` (at least ${count(messages)})` : ""}, and its exchanges, policies, shovels and permissions. Its
      connections are closed. It cannot be undone.
    </Notice>
  );
}
