import { Pencil, Plus } from "lucide-react";

import { api } from "../../api/client";
import { useGet } from "../../api/queries";
import { useAbout, useNodes } from "../../api/shared";
import { useCan } from "../../app/session";
import { count, plural } from "../../lib/format";
import { href } from "../../lib/location";
import { Action } from "../../ui/Action";
import { Check, Field } from "../../ui/fields";
import { Loaded, Notice } from "../../ui/states";
import { QueueLink } from "../queues/parts";
import type { Node } from "./nodes";

const NAME_HINT = "NAME on this machine, or else NAME@host or NAME@host:cluster-port.";
const MOST_NAMED = 10;

export function ClusterActions({ size }: { size: number }) {
  const name = useAbout().data?.cluster_name;
  if (!useCan("administrator")) return null;
  return (
    <>
      <Action
        label="Rename"
        icon={Pencil}
        title="Rename the cluster"
        confirm="Rename"
        run={async (form) => {
          await api.put("/api/cluster-name", { body: { name: form.text("name") } });
          return "The cluster has its new name.";
        }}
      >
        <Field label="Name">
          <input name="name" defaultValue={name} required />
        </Field>
      </Action>
      {size === 1 ? <JoinCluster /> : <Rebalance />}
      <Action
        label="Add a node"
        icon={Plus}
        look="primary"
        title="Add a node"
        confirm="Add the node"
        run={async (form) => {
          const node = form.text("node").trim();
          await api.post("/api/nodes", { body: { node } });
          return `${node} has joined the cluster.`;
        }}
      >
        <p>
          Start a new node with this cluster’s cookie, and name it here. Queues that are replicated to all nodes begin
          to copy to it at once.
        </p>
        <Field label="Node" hint={NAME_HINT}>
          <input name="node" placeholder="node2" autoCapitalize="none" required />
        </Field>
      </Action>
    </>
  );
}

function JoinCluster() {
  return (
    <Action
      label="Join a cluster"
      title="Join another cluster"
      confirm="Delete the definitions and join"
      danger
      run={async (form) => {
        await api.post("/api/cluster/join", { body: { seed: form.text("seed").trim(), force: form.flag("force") } });
        return "This node has joined. Log in as a user of that cluster.";
      }}
    >
      <Notice tone="warn">
        This node loses all its users, virtual hosts, queues, exchanges and policies, and takes those of the cluster.
        Its clients are disconnected.
      </Notice>
      <Field label="Any member of the cluster" hint={NAME_HINT}>
        <input name="seed" autoCapitalize="none" required />
      </Field>
      <Check
        name="force"
        label="Delete its messages too"
        hint="Without this, a node that holds messages stays as it is."
      />
    </Action>
  );
}

function Rebalance() {
  return (
    <Action
      label="Rebalance"
      title="Rebalance the leaders"
      confirm="Rebalance"
      run={async () => {
        await api.post("/api/rebalance/queues");
        return "The leaders are being spread.";
      }}
    >
      <p>
        Each node will lead about as many replicated queues as the others. Clients stay connected, and nothing is lost.
      </p>
    </Action>
  );
}

export function NodeActions({ node }: { node: Node }) {
  const isAlone = useNodes().data?.length === 1;
  if (!useCan("administrator")) return null;
  if (!node.running) return <Forget name={node.name} />;
  return (
    <>
      {node.being_drained ? <Revive name={node.name} /> : <Drain name={node.name} />}
      {!isAlone && <Leave name={node.name} />}
    </>
  );
}

function Drain({ name }: { name: string }) {
  return (
    <Action
      label="Drain"
      title={`Drain ${name}?`}
      confirm="Drain the node"
      danger
      run={async () => {
        await api.post("/api/nodes/{name}/drain", { path: { name } });
        return `${name} is drained.`;
      }}
    >
      <p>It passes its leaders on, and takes no clients until it is revived or restarted. Its replicas go on voting.</p>
      <Notice tone="warn">
        Its connections are closed. Their exclusive queues are deleted with their messages, and so are auto-delete
        queues that lose their last consumer.
      </Notice>
    </Action>
  );
}

function Revive({ name }: { name: string }) {
  return (
    <Action
      label="Revive"
      title={`Revive ${name}?`}
      confirm="Revive the node"
      run={async () => {
        await api.post("/api/nodes/{name}/revive", { path: { name } });
        return `${name} takes clients again.`;
      }}
    >
      <p>It opens its AMQP ports, and may lead queues again.</p>
    </Action>
  );
}

function Leave({ name }: { name: string }) {
  const [isOwn, left] = [useAbout().data?.node === name, (useNodes().data?.length ?? 1) - 1];
  return (
    <Action
      label="Remove"
      title={`Remove ${name}?`}
      confirm="Remove the node"
      danger
      run={async () => {
        await api.post("/api/nodes/{name}/leave", { path: { name } });
        return { text: `${name} has left the cluster.`, next: href(["cluster"]) };
      }}
    >
      <p>
        Its queues move to the other nodes with their messages, which takes as long as the copying does. Then it deletes
        its data and stays stopped.
      </p>
      <Notice tone="warn">
        Its connections are closed, and it loses what a restart would: exclusive and non-durable queues, and transient
        messages in queues that are not replicated.
        {left < 3 && ` A cluster of ${plural(left, "node")} survives no failure.`}
        {isOwn && " This node serves the page, so go on at another one afterwards."}
      </Notice>
    </Action>
  );
}

function Forget({ name }: { name: string }) {
  return (
    <Action
      label="Remove"
      title={`Remove ${name} for good?`}
      confirm="Remove the node for good"
      danger
      run={async (form) => {
        const query = { max_deleted_queues: Number(form.text("losses")) };
        const { deleted_queues: lost } = await api.delete("/api/nodes/{name}", { path: { name }, query });
        const losses = lost.length > 0 ? `, with ${plural(lost.length, "queue")}` : "";
        return { text: `${name} has been removed${losses}.`, next: href(["cluster"]) };
      }}
    >
      <p>
        Do this only if it will not come back. Its replicas are made anew on other nodes. A queue that loses its
        majority by this may lack its last confirmed messages.
      </p>
      <SoleCopies name={name} />
    </Action>
  );
}

function SoleCopies({ name }: { name: string }) {
  return (
    <Loaded query={useGet("/api/nodes/{name}/sole-copies", { path: { name } }, { once: true })}>
      {(queues) =>
        queues.length === 0 ? (
          <Notice tone="good">No queue is stored only on this node.</Notice>
        ) : (
          <Notice tone="warn">
            <input type="hidden" name="losses" value={queues.length} />
            It has the only copy of {plural(queues.length, "queue")}, which will be deleted with all messages:
            <p className="inline-list">
              {queues.slice(0, MOST_NAMED).map((queue) => (
                <QueueLink key={`${queue.vhost}/${queue.name}`} {...queue} />
              ))}
              {queues.length > MOST_NAMED && `and ${count(queues.length - MOST_NAMED)} more`}
            </p>
          </Notice>
        )
      }
    </Loaded>
  );
}
