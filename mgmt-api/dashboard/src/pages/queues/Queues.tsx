import { Plus } from "lucide-react";
import { useState } from "react";

import { api } from "../../api/client";
import { usePageIn } from "../../api/queries";
import { useNodeNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count } from "../../lib/format";
import { ALL_BUT_STREAMS, to } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Check, Field, Options, VhostField } from "../../ui/fields";
import { Amount, Badge } from "../../ui/figures";
import { Chip, ChoiceFilter, List, NameFilters, useListing, useVhostColumn, VhostNote } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { QUEUE_ARGUMENTS } from "../../ui/pairs/known";
import { PairsField, pairsIn } from "../../ui/pairs/PairsEditor";
import { Empty } from "../../ui/states";
import { type Column, numeric } from "../../ui/Table";
import { NodeLink } from "../cluster/nodes";
import { SettingsFields, settingsIn } from "../streams/SettingsFields";
import { concernIn, CONCERNS, PolicyLink, QueueLink, QueueStatus, rateOf, Traits, typeOf } from "./parts";

type Queue = Schemas["Queue"];

const FIELDS = [
  "name,vhost,type,durable,auto_delete,exclusive,arguments,policy,effective_policy_definition,state,node,replicas",
  "stream.records,messages_ready,messages_unacknowledged,consumers,message_stats.publish_details,message_stats.deliver_get_details",
].join();

function rateColumn(header: string, field: "publish_details" | "deliver_get_details"): Column<Queue> {
  return numeric(header, (queue) => rateOf(queue, field), `message_stats.${field}.rate`, true);
}

/** A stream's records wait for nobody. */
function Ready({ queue }: { queue: Queue }) {
  if (queue.type !== "stream") return <Amount>{count(queue.messages_ready)}</Amount>;
  return <span className="faint">{count(queue.stream?.records)} kept</span>;
}

export function Queues() {
  const [listing, hasNodes] = [useListing(), useNodeNames().length !== 1];
  const vhost = listing.get("vhost");
  const choice = { type: listing.get("type"), on_node: listing.get("on_node"), concern: concernIn(listing) };
  const query = { ...listing.query, ...choice, columns: FIELDS };
  const queues = usePageIn("/api/queues", vhost, query);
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
              <NameFilters listing={listing} />
              <ChoiceFilter
                listing={listing}
                name="type"
                all="All types"
                choices={["classic", "quorum", "stream", [ALL_BUT_STREAMS, "all but streams"]]}
              />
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
                  <QueueLink {...queue} tellsVhost={false} /> <VhostNote vhost={queue.vhost} />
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
            { header: "Ready", kind: "number", sort: "messages_ready", cell: (queue) => <Ready queue={queue} /> },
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
  ["stream", "Stream: a replicated log, which reading does not empty"],
] as const;

const isAlwaysDurable = (type: string) => type === "quorum" || type === "stream";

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
          durable: form.flag("durable") || isAlwaysDurable(type),
          auto_delete: form.flag("auto_delete"),
          node: form.text("node"),
          arguments: {
            ...(type && { "x-queue-type": type }),
            ...(type === "stream" ? settingsIn(form, "x-") : pairsIn(form, "arguments")),
          },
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
      {!isAlwaysDurable(type) && (
        <div className="fields">
          <Check name="durable" label="Durable" hint="It survives a restart." checked />
          <Check name="auto_delete" label="Auto-delete" hint="It goes with its last consumer." />
        </div>
      )}
      {type === "stream" ? (
        <SettingsFields prefix="x-" />
      ) : (
        <PairsField name="arguments" label="Arguments" known={QUEUE_ARGUMENTS} />
      )}
    </>
  );
}
