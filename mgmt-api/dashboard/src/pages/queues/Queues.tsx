import { Plus } from "lucide-react";
import { useState } from "react";

import { api } from "../../api/client";
import { usePage } from "../../api/queries";
import { useNodeNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count } from "../../lib/format";
import { to } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Check, Field, Options, VhostField } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { Chip, ChoiceFilter, List, TextFilter, useListing, useVhostColumn, VhostFilter } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { QUEUE_ARGUMENTS } from "../../ui/pairs/known";
import { PairsField, pairsIn } from "../../ui/pairs/PairsEditor";
import { Empty } from "../../ui/states";
import { type Column, numeric } from "../../ui/Table";
import { NodeLink } from "../cluster/nodes";
import { concernIn, CONCERNS, PolicyLink, QueueLink, QueueStatus, rateOf, Traits, typeOf } from "./parts";

type Queue = Schemas["Queue"];

const FIELDS = [
  "name,vhost,type,durable,auto_delete,exclusive,arguments,policy,effective_policy_definition,state,node,replicas",
  "messages_ready,messages_unacknowledged,consumers,message_stats.publish_details,message_stats.deliver_get_details",
].join();

function rateColumn(header: string, field: "publish_details" | "deliver_get_details"): Column<Queue> {
  return numeric(header, (queue) => rateOf(queue, field), `message_stats.${field}.rate`, true);
}

export function Queues() {
  const [listing, hasNodes] = [useListing(), useNodeNames().length !== 1];
  const vhost = listing.get("vhost");
  const choice = { type: listing.get("type"), on_node: listing.get("on_node"), concern: concernIn(listing) };
  const query = { ...listing.query, ...choice, columns: FIELDS };
  const queues = usePage(vhost ? "/api/queues/{vhost}" : "/api/queues", { path: { vhost: vhost! }, query });
  return (
    <Page
      title="Queues"
      badges={queues.data && <Badge>{count(queues.data.filtered_count)}</Badge>}
      actions={<AddQueue />}
    >
      <Card>
        <List<Queue>
          label="Queues"
          listing={listing}
          query={queues}
          keyOf={(queue) => [queue.vhost, queue.name]}
          isFiltered={Object.values(choice).some(Boolean)}
          empty={
            <Empty title="There are no queues yet">Applications declare their own, or you can add one here.</Empty>
          }
          filters={
            <>
              <TextFilter listing={listing} label="Filter by name" />
              <VhostFilter listing={listing} />
              <ChoiceFilter listing={listing} name="type" all="All types" choices={["classic", "quorum"]} />
              <ChoiceFilter listing={listing} name="concern" all="Any condition" choices={CONCERNS} />
              <Chip listing={listing} name="on_node" label="On node" />
            </>
          }
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (queue) => (
                <div className="with-badges">
                  <QueueLink {...queue} tellsVhost={false} />{" "}
                  {queue.vhost !== "/" && <small className="narrow-only name">in {queue.vhost}</small>}
                  <Traits queue={queue} />
                </div>
              ),
            },
            useVhostColumn((queue: Queue) => queue.vhost),
            { header: "State", sort: "state", cell: (queue) => <QueueStatus queue={queue} /> },
            { header: "Type", sort: "type", cell: typeOf, minor: true },
            hasNodes && {
              header: "Leader",
              sort: "node",
              minor: true,
              cell: ({ node }) => node && <NodeLink name={node} short />,
            },
            {
              header: "Policy",
              sort: "policy",
              minor: true,
              cell: (it) => it.policy && <PolicyLink {...it} name={it.policy} />,
            },
            numeric("Ready", (queue) => count(queue.messages_ready), "messages_ready"),
            numeric("Unacked", (queue) => count(queue.messages_unacknowledged), "messages_unacknowledged", true),
            numeric("Consumers", (queue) => count(queue.consumers), "consumers", true),
            rateColumn("In", "publish_details"),
            rateColumn("Out", "deliver_get_details"),
          ]}
        />
      </Card>
    </Page>
  );
}

const TYPES = [
  ["", "The virtual host’s default"],
  ["classic", "Classic: on one node, unless a policy replicates it"],
  ["quorum", "Quorum: always replicated"],
] as const;

function AddQueue() {
  return (
    <Action
      label="Add a queue"
      icon={Plus}
      look="primary"
      title="Add a queue"
      confirm="Add the queue"
      wide
      run={async (form) => {
        const [vhost, name, type] = [form.text("vhost"), form.text("name"), form.text("type")];
        const body = {
          durable: form.flag("durable") || type === "quorum",
          auto_delete: form.flag("auto_delete"),
          node: form.text("node"),
          arguments: { ...(type && { "x-queue-type": type }), ...pairsIn(form, "arguments") },
        };
        await api.put("/api/queues/{vhost}/{name}", { path: { vhost, name }, body });
        return { text: `The queue ${name} is ready.`, next: to.queue(vhost, name) };
      }}
    >
      <QueueFields />
    </Action>
  );
}

function QueueFields() {
  const [[type, setType], nodes] = [useState(""), useNodeNames()];
  return (
    <>
      <div className="fields">
        <Field label="Name">
          <input name="name" autoCapitalize="none" autoComplete="off" required />
        </Field>
        <VhostField />
        <Field label="Type">
          <select name="type" value={type} onChange={(event) => setType(event.target.value)}>
            <Options of={TYPES} />
          </select>
        </Field>
        {nodes.length > 1 && (
          <Field label="First node">
            <select name="node">
              <Options of={[["", "This node"], ...nodes]} />
            </select>
          </Field>
        )}
      </div>
      {type !== "quorum" && (
        <div className="fields">
          <Check name="durable" label="Durable" hint="It survives a restart." checked />
          <Check name="auto_delete" label="Auto-delete" hint="It goes with its last consumer." />
        </div>
      )}
      <PairsField name="arguments" label="Arguments" known={QUEUE_ARGUMENTS} />
    </>
  );
}
