import { useGet } from "../../api/queries";
import { useAbout, useConcerns, useNodes } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { useCan } from "../../app/session";
import { count, duration, plural } from "../../lib/format";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import { Badge } from "../../ui/figures";
import { ChoiceFilter, TextFilter, useListing } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Empty, Loaded, Notice } from "../../ui/states";
import { concernIn, CONCERNS } from "../queues/parts";
import { ClusterActions, NodeActions } from "./actions";
import { Gauges, type Node, NodeLink, NodeStatus } from "./nodes";
import { Replicas } from "./Replicas";

type Share = Schemas["NodeShare"];

const PARTS = [
  ["leader", "leading"],
  ["in_sync", "in sync"],
  ["syncing", "syncing"],
  ["unavailable", "unavailable"],
  ["local", "not replicated"],
] as const;

const totalOf = (share: Share) => PARTS.reduce((sum, [part]) => sum + share[part], 0);

export function Cluster() {
  const [nodes, spread, listing] = [useNodes(), useConcerns().data?.spread ?? [], useListing({ pageSize: 25 })];
  const tolerance = useGet("/api/cluster-status").data?.tolerance;
  const most = Math.max(1, ...spread.map(totalOf));
  return (
    <Page
      title="Cluster"
      lead={tolerance && `${tolerance}.`}
      actions={nodes.data && <ClusterActions size={nodes.data.length} />}
    >
      {!useCan("administrator") && (
        <Notice tone="info">Only the queues of the virtual hosts in which you have permissions are shown.</Notice>
      )}
      <Loaded query={nodes}>
        {(members) => (
          <div className="nodes">
            {members.map((node) => (
              <NodeCard key={node.name} node={node} share={spread.find((it) => it.node === node.name)} most={most} />
            ))}
          </div>
        )}
      </Loaded>
      <Card title="Leaders and replicas">
        <Replicas
          listing={listing}
          choice={{ replicated: true, concern: concernIn(listing) }}
          filters={
            <>
              <TextFilter listing={listing} label="Filter by name" />
              <ChoiceFilter listing={listing} name="concern" all="Any condition" choices={CONCERNS} />
            </>
          }
          empty={
            <Empty title="No queue is replicated">
              With several nodes, quorum queues and streams are, and so is every queue under a{" "}
              <a href={href(["policies"])}>policy</a> with ha-mode.
            </Empty>
          }
        />
      </Card>
    </Page>
  );
}

function NodeCard({ node, share, most }: { node: Node; share?: Share; most: number }) {
  const isOwn = useAbout().data?.node === node.name;
  return (
    <article className="card node" aria-label={node.name} data-down={!node.running || undefined}>
      <header>
        <h2>
          <NodeLink name={node.name} /> {isOwn && <Badge title="It serves this page">You are here</Badge>}
        </h2>
        <NodeStatus node={node} />
      </header>
      <Gauges node={node} />
      {share ? <Spread share={share} most={most} /> : <p className="spread faint">It stores no queues.</p>}
      <footer>
        <small>{node.uptime !== undefined && `Up for ${duration(node.uptime)}`}</small>
        <div className="actions">
          <NodeActions node={node} />
        </div>
      </footer>
    </article>
  );
}

/** The bars of all nodes have one scale. */
function Spread({ share, most }: { share: Share; most: number }) {
  const parts = PARTS.filter(([part]) => share[part] > 0);
  return (
    <div className="spread">
      <a href={to.queues({ on_node: share.node })}>{plural(totalOf(share), "queue")}</a>
      <div className="stack">
        {parts.map(([part]) => (
          <i key={part} className={part} style={{ width: `${(100 * share[part]) / most}%` }} />
        ))}
      </div>
      <p className="inline-list">
        {parts.map(([part, label]) => (
          <small key={part}>
            <i className={part} /> {count(share[part])} {label}
          </small>
        ))}
        {share.messages_to_copy > 0 && <small>{plural(share.messages_to_copy, "message")} to copy</small>}
        {share.lag > 0 && share.syncing + share.unavailable > 0 && (
          <small>lag up to {plural(share.lag, "entry", "entries")}</small>
        )}
      </p>
    </div>
  );
}
