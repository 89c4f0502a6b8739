import { Plus, Send, SlidersHorizontal } from "lucide-react";
import { useState } from "react";

import { api } from "../../api/client";
import { useNodeNames } from "../../api/shared";
import type { Table } from "../../api/types";
import { useCan } from "../../app/session";
import { bytes, plural } from "../../lib/format";
import { plain } from "../../lib/json";
import { to } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Check, Field, type Form, Options, VhostField } from "../../ui/fields";
import { STREAM_KEYS } from "../../ui/pairs/known";
import { Notice } from "../../ui/states";
import { MessageFields, publish } from "../messages/Publish";
import type { Queue } from "../queues/QueuePage";
import { compacts, isCounted, type Partition, pathOf, replicasText, type Stream, usePartition } from "./parts";
import { consumersOf } from "./Positions";
import { SettingsFields, settingsIn } from "./SettingsFields";

export function AddStream() {
  return (
    <Action
      label="Add a stream"
      icon={Plus}
      look="primary"
      title="Add a stream"
      confirm="Add the stream"
      wide
      run={async (form) => {
        const [vhost, name] = [form.text("vhost"), form.text("name")];
        const [partitions, replicas] = [Number(form.text("partitions")), Number(form.text("replicas"))];
        const body = {
          partitions: partitions > 1 ? partitions : undefined,
          arguments: { ...(replicas > 0 && { "x-initial-cluster-size": replicas }), ...settingsIn(form, "x-") },
        };
        await api.put("/api/streams/{vhost}/{name}", { path: { vhost, name }, body });
        return { text: `The stream ${name} is ready.`, next: to.stream(vhost, name) };
      }}
    >
      <div className="fields">
        <Field label="Name">
          <input name="name" autoCapitalize="none" autoComplete="off" required />
        </Field>
        <VhostField />
        <Field label="Partitions" hint="Order holds within each. Their number is fixed.">
          <input name="partitions" type="number" min={1} defaultValue={1} required />
        </Field>
        <ReplicasField unchanged="One on every node" />
      </div>
      <SettingsFields prefix="x-" />
    </Action>
  );
}

function ReplicasField({ unchanged }: { unchanged: string }) {
  return (
    <Field label="Replicas" hint="Three survive the loss of a node.">
      <input name="replicas" type="number" min={1} max={useNodeNames().length || undefined} placeholder={unchanged} />
    </Field>
  );
}

/** What its arguments and its policy give a partition, by the keys of a policy. */
function givenTo({ settings }: Queue): Table {
  const own = settings.filter(({ name }) => STREAM_KEYS.some(({ key }) => key === name));
  const holding = own.filter(({ standing }) => standing !== "overridden");
  return Object.fromEntries(holding.map(({ name, value }) => [name, value]));
}

function changesIn(form: Form) {
  const before = JSON.parse(form.text("before")) as Table;
  const after = settingsIn(form, "", before);
  const unset = Object.keys(before).filter((key) => !(key in after));
  const set = Object.entries(after).filter(([key, value]) => plain(value) !== plain(before[key]));
  return { set: Object.fromEntries(set), unset, replicas: Number(form.text("replicas")) || undefined };
}

/** `queue` is one of its partitions. */
export function AlterStream({ stream, queue }: { stream: Stream; queue: Queue }) {
  return (
    <Action
      label="Alter"
      icon={SlidersHorizontal}
      title={`Alter ${stream.name}`}
      confirm="Apply it now"
      wide
      run={async (form) => {
        const body = changesIn(form);
        if (Object.keys(body.set).length + body.unset.length === 0 && !body.replicas) return "Nothing was changed.";
        await api.patch("/api/streams/{vhost}/{name}", { path: pathOf(stream), body });
        const restored = body.unset.filter((key) => `x-${key}` in queue.arguments).join(" and ");
        if (!restored) return `${stream.name} has been altered.`;
        return {
          text: `${stream.name} has been altered, and has the ${restored} that it was made with.`,
          tone: "warn",
        };
      }}
    >
      <AlterFields stream={stream} queue={queue} />
    </Action>
  );
}

function AlterFields({ stream, queue }: { stream: Stream; queue: Queue }) {
  // Only what is changed in the form is sent, so that what someone else changes meanwhile stays.
  const [before] = useState(() => givenTo(queue));
  return (
    <>
      <input type="hidden" name="before" value={JSON.stringify(before)} />
      <SettingsFields prefix="" initial={before} />
      {useCan("administrator") && <ReplicasField unchanged={`${replicasText(stream)}, as now`} />}
      <Notice tone="warn">
        Compaction and lower limits delete records for good, also those that are there now
        {stream.partitions.length > 1 && ", in every partition"}.
      </Notice>
    </>
  );
}

export function DeleteStream({ stream }: { stream: Stream }) {
  const [{ name, partitions, records }, consumers] = [stream, consumersOf(stream).length];
  return (
    <Action
      label="Delete"
      title={`Delete ${name}?`}
      confirm="Delete the stream"
      danger
      run={async () => {
        await api.delete("/api/streams/{vhost}/{name}", { path: pathOf(stream) });
        return { text: `The stream ${name} has been deleted.`, next: to.streams() };
      }}
    >
      <Notice tone="warn">
        This deletes the stream from every node for good, with{" "}
        {isCounted(stream)
          ? `${plural(records!, "record")} (${bytes(stream.stored_bytes)})`
          : "all its records, which cannot be counted now"}
        {consumers > 0 && ` and the stored positions of ${plural(consumers, "consumer")}`}.
      </Notice>
      <p>
        {stream.is_super_stream
          ? `Its exchange, its ${plural(partitions.length, "partition")} and their bindings go too.`
          : "Its bindings go too."}{" "}
        Consumers that read it are cancelled.
      </p>
    </Action>
  );
}

/** The node names a key's partition, so that the page needs no partitioner of its own. */
async function partitionOf(stream: Stream, key: string, chosen: string): Promise<Partition> {
  const ask = () =>
    api.get("/api/streams/{vhost}/{name}/records", { path: pathOf(stream), query: { key, from: "next", count: 1 } });
  const name = key && stream.partitions.length > 1 ? (await ask()).partition : chosen;
  return stream.partitions.find((partition) => partition.name === name) ?? stream.partitions[0]!;
}

export function PublishRecord({ stream }: { stream: Stream }) {
  return (
    <Action
      label="Publish"
      icon={Send}
      look="primary"
      title={`Publish to ${stream.name}`}
      confirm="Publish"
      wide
      run={async (form) => {
        const key = form.text("key");
        const { name, binding_key } = await partitionOf(stream, key, form.text("partition"));
        const headers = {
          ...(key && { "x-stream-key": key }),
          ...(form.flag("tombstone") && { "x-stream-tombstone": true }),
        };
        const route = stream.is_super_stream ? { exchange: stream.name, key: binding_key ?? "" } : { key: name };
        await publish(form, { vhost: stream.vhost, ...route, headers });
        return `The record is stored in ${name}.`;
      }}
    >
      <KeyFields stream={stream} />
      <MessageFields />
    </Action>
  );
}

function KeyFields({ stream }: { stream: Stream }) {
  const [[key, setKey], partition, names] = [
    useState(""),
    usePartition(stream),
    stream.partitions.map((it) => it.name),
  ];
  const needsKey = compacts(partition);
  if (partition.settings["stream-key-source"] === "routing-key") {
    return (
      <Notice tone="info">
        This stream takes its keys from routing keys, so this record’s is{" "}
        {stream.partitions[0]!.binding_key ?? stream.name}. For another, publish through an exchange that is bound to
        it.
      </Notice>
    );
  }
  return (
    <>
      <div className="fields">
        <Field label="Record key" hint={names.length > 1 && "It picks the partition."}>
          <input
            name="key"
            autoCapitalize="none"
            autoComplete="off"
            required={needsKey}
            onChange={(event) => setKey(event.target.value)}
          />
        </Field>
        {names.length > 1 && !needsKey && (
          <Field label="Partition" hint="For a record without a key.">
            <select name="partition" defaultValue={partition.name} disabled={key !== ""}>
              <Options of={names} />
            </select>
          </Field>
        )}
      </div>
      {needsKey && <Check name="tombstone" label="Tombstone" hint="It deletes the key’s value." />}
    </>
  );
}
