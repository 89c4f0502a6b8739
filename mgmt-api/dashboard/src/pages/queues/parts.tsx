// How a queue shows wherever it does.

import { useId, useState } from "react";

import { usePage } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { rate } from "../../lib/format";
import { to } from "../../lib/links";
import { useSettled } from "../../lib/useSettled";
import { Field, Options } from "../../ui/fields";
import { Badge, Status } from "../../ui/figures";
import type { Listing } from "../../ui/listing";
import type { Tone } from "../../ui/states";

type Queue = Schemas["Queue"];

export const CONCERNS: [Schemas["ConcernKind"], string][] = [
  ["down", "Unavailable"],
  ["leaderless", "No majority or leader"],
  ["dropping", "Dropping messages"],
  ["unread", "Growing, no consumer"],
  ["degraded", "Missing a replica"],
  ["syncing", "Replica catching up"],
];

export const PLIGHTS = {
  down: "No copy of this queue is on a running node. Its messages stay on disk until the node is back.",
  minority: "Too few of its replicas can be reached. It confirms and delivers nothing until more than half are back.",
  unresponsive: "Enough of its replicas are up, but no leader has answered. That normally passes within seconds.",
};

export const concernIn = (listing: Listing) => CONCERNS.find(([kind]) => kind === listing.get("concern"))?.[0];

export function QueueLink({ vhost, name, tellsVhost = true }: { vhost: string; name: string; tellsVhost?: boolean }) {
  return (
    <span>
      <a className="name" href={to.queue(vhost, name)}>
        {name}
      </a>
      {tellsVhost && vhost !== "/" && <small className="name"> in {vhost}</small>}
    </span>
  );
}

export function PolicyLink({ vhost, name, isOperators }: { vhost: string; name: string; isOperators?: boolean }) {
  return (
    <a className="name" href={(isOperators ? to.operatorPolicy : to.policy)(vhost, name)}>
      {name}
    </a>
  );
}

export function stateOf({ state, replicas }: Pick<Queue, "state" | "replicas">): [Tone, string] {
  const has = (wanted: Schemas["ReplicaState"]) => replicas?.some((replica) => replica.state === wanted);
  if (state !== "running") return ["bad", { down: "Down", minority: "No majority", unresponsive: "No leader" }[state]];
  return has("offline") ? ["warn", "Degraded"] : has("syncing") ? ["info", "Syncing"] : ["good", "Running"];
}

export function QueueStatus({ queue }: { queue: Pick<Queue, "state" | "replicas"> }) {
  const [tone, text] = stateOf(queue);
  return <Status tone={tone}>{text}</Status>;
}

export function typeOf({ type, replicas }: Pick<Queue, "type" | "replicas">): string {
  const copies = replicas?.length ?? 1;
  const name = type === "classic" && copies > 1 ? "mirrored" : type;
  return copies > 1 ? `${name} ×${copies}` : name;
}

/** Only what is out of the ordinary. */
export function Traits({ queue }: { queue: Queue }) {
  const has = (key: string) => `x-${key}` in queue.arguments || key in queue.effective_policy_definition;
  const traits: [boolean, string, string][] = [
    [queue.exclusive, "exclusive", "It goes with its connection"],
    [!queue.durable && !queue.exclusive, "transient", "It goes when its node restarts"],
    [queue.auto_delete, "auto-delete", "It goes with its last consumer"],
    [has("expires"), "expires", "It goes when it has been unused for a time"],
    [has("message-ttl"), "TTL", "Its messages expire"],
    [has("max-length") || has("max-length-bytes") || has("max-age"), "limit", "Its length is limited"],
    [has("dead-letter-exchange"), "DLX", "It has a dead-letter exchange"],
    [has("max-priority"), "priority", "It delivers by priority"],
  ];
  return traits.map(
    ([applies, label, title]) =>
      applies && (
        <Badge key={label} title={title}>
          {label}
        </Badge>
      ),
  );
}

interface NameFieldProps {
  label: string;
  name: string;
  vhost: string;
  of: "queues" | "exchanges";
}

/** Suggests the names that hold what has been typed, however many there are. */
export function NameField({ label, name, vhost, of }: NameFieldProps) {
  const [[typed, setTyped], id] = [useState(""), useId()];
  const query = { name: useSettled(typed), page: 1, page_size: 20, columns: "name" };
  const found = usePage(`/api/${of}/{vhost}`, { path: { vhost }, query }, { live: false });
  return (
    <>
      <Field label={label}>
        <input name={name} list={id} autoComplete="off" required onChange={(event) => setTyped(event.target.value)} />
      </Field>
      <datalist id={id}>
        <Options of={found.data?.items.map((item) => item.name).filter(Boolean) ?? []} />
      </datalist>
    </>
  );
}

/** The API leaves the counts out until something has happened, and when it does not know them. */
export function rateOf(
  { state, message_stats: stats }: Queue,
  field: "publish_details" | "deliver_get_details",
): string {
  return rate(stats?.[field].rate ?? (state === "running" ? 0 : undefined));
}
