import { Plus, X } from "lucide-react";

import { api } from "../../api/client";
import { useNodeNames } from "../../api/shared";
import { plural } from "../../lib/format";
import { to } from "../../lib/links";
import { Action } from "../../ui/Action";
import { Check, Field, Options } from "../../ui/fields";
import { Notice } from "../../ui/states";
import { copiesOf } from "../cluster/Replicas";
import type { Queue } from "./QueuePage";

export function Purge({
  queue: { vhost, name, messages_ready: ready, messages_delayed: delayed = 0 },
}: {
  queue: Queue;
}) {
  return (
    <Action
      label="Purge"
      title={`Purge ${name}?`}
      confirm="Purge the queue"
      danger
      disabled={ready === undefined}
      run={async () => {
        await api.delete("/api/queues/{vhost}/{name}/contents", { path: { vhost, name } });
        return `${name} has been purged.`;
      }}
    >
      <Notice tone="warn">
        This deletes {plural((ready ?? 0) + delayed, "message")} for good, and any that arrive before you confirm. They
        are not dead-lettered.
      </Notice>
      <p>Messages that consumers hold stay with them.</p>
    </Action>
  );
}

export function DeleteQueue({ queue: { vhost, name, messages, consumers } }: { queue: Queue }) {
  return (
    <Action
      label="Delete"
      title={`Delete ${name}?`}
      confirm="Delete the queue"
      danger
      run={async (form) => {
        // Alone, if-empty would delete the messages that consumers hold.
        const query = { "if-empty": form.flag("if-idle"), "if-unused": form.flag("if-idle") };
        await api.delete("/api/queues/{vhost}/{name}", { path: { vhost, name }, query });
        return { text: `The queue ${name} has been deleted.`, next: to.queues() };
      }}
    >
      <Notice tone="warn">
        This deletes the queue and its bindings for good, with{" "}
        {messages === undefined ? "all its messages, which cannot be counted now" : plural(messages, "message")}.
        {!!consumers && ` It cancels ${plural(consumers, "consumer")}.`}
      </Notice>
      <Check name="if-idle" label="Only if it has no consumers, and no message waits" />
    </Action>
  );
}

export function AddReplica({ queue }: { queue: Queue }) {
  const spare = useNodeNames().filter((node) => !copiesOf(queue).some((copy) => copy.node === node));
  const { vhost, name } = queue;
  return (
    spare.length > 0 && (
      <Action
        label="Add a replica"
        icon={Plus}
        title={`Add a replica of ${name}`}
        confirm="Add the replica"
        run={async (form) => {
          const body = { node: form.text("node") };
          await api.post("/api/queues/quorum/{vhost}/{name}/replicas/add", { path: { vhost, name }, body });
          return `${body.node} is getting a copy.`;
        }}
      >
        <Field label="Node" hint="It gets all the messages, while clients go on.">
          <select name="node">
            <Options of={spare} />
          </select>
        </Field>
      </Action>
    )
  );
}

export function RemoveReplica({ queue, node }: { queue: Queue; node: string }) {
  const [{ vhost, name }, left] = [queue, copiesOf(queue).length - 1];
  return (
    <Action
      label={`Remove the replica on ${node}`}
      icon={X}
      look="icon"
      title={`Remove the replica on ${node}?`}
      confirm="Remove the replica"
      danger
      run={async () => {
        await api.delete("/api/queues/quorum/{vhost}/{name}/replicas/delete", {
          path: { vhost, name },
          body: { node },
        });
        return `The replica on ${node} is being removed.`;
      }}
    >
      <Notice tone="warn">
        That copy is deleted. The messages stay on {plural(left, "node")}
        {left < 3 && ", and the queue then survives no failure"}.
      </Notice>
    </Action>
  );
}
