import { type Edge, Handle, type Node, type NodeProps, Position } from "@xyflow/react";
import { X } from "lucide-react";

import { useGet } from "../../../api/queries";
import type { Answer } from "../../../api/types";
import { moment } from "../../../lib/format";
import { go, hrefHere } from "../../../lib/location";
import { Diagram } from "../../../ui/Diagram";
import { Card } from "../../../ui/Page";
import { Empty, Loaded, Notice } from "../../../ui/states";
import { useFlow } from "../context";
import { around } from "../model/geometry";
import { inRows, type Link } from "../model/layout";
import { EventBadge } from "../parts";
import type { FlowEvent } from "./EventView";

const ROUTE = "/api/flows/{vhost}/{name}/lineage/{id}";
type EventNode = Node<{ event: FlowEvent; isOpened: boolean }>;

const SIZE = { width: 172, height: 54 };
/** Rows become columns here, so the two are swapped. */
const [TURNED, GAP] = [
  { width: SIZE.height, height: SIZE.width },
  { width: 12, height: 32 },
];

function EventStop({ data: { event, isOpened } }: NodeProps<EventNode>) {
  return (
    <>
      <Handle type="target" position={Position.Left} isConnectable={false} />
      <a
        className="stop event nopan"
        href={hrefHere({ event: event.event })}
        title={`${moment(event.at)}\n${event.id}`}
        aria-current={isOpened || undefined}
      >
        <EventBadge {...event} />
        <span className="clipped">
          {event.component} {event.output && <small>{event.output}</small>}
        </span>
      </a>
      <Handle type="source" position={Position.Right} isConnectable={false} />
    </>
  );
}

const NODE_TYPES = { event: EventStop };

function Tree({ lineage: { events, edges }, opened }: { lineage: Answer<"get", typeof ROUTE>; opened?: string }) {
  const links = edges.map(({ from, to }): Link => [from, to]);
  const rects = inRows(new Map(events.map(({ event }) => [event, TURNED])), links, GAP);
  const nodes = events.map((event): EventNode => {
    const { x, y } = rects.get(event.event)!;
    return {
      id: event.event,
      type: "event",
      position: { x: y, y: x },
      ...SIZE,
      data: { event, isOpened: event.event === opened },
    };
  });
  return (
    <Diagram
      aria-label="The events of this message, its ancestors and its descendants"
      height={Math.min(420, Math.max(150, around([...rects.values()]).width + 50))}
      nodes={nodes}
      edges={links.map(([source, target]): Edge => ({ id: `${source} ${target}`, source, target }))}
      nodeTypes={NODE_TYPES}
    />
  );
}

export function Lineage({ id, opened }: { id: string; opened?: string }) {
  const found = useGet(ROUTE, { path: { ...useFlow().path, id } }, { live: false });
  const close = (
    <button className="icon" aria-label="Close the lineage" onClick={() => go(hrefHere({ lineage: undefined }))}>
      <X />
    </button>
  );
  return (
    <Card title="Lineage" note={<code>{id}</code>} actions={close}>
      <Loaded query={found}>
        {(lineage) => (
          <>
            {lineage.is_cut && (
              <Notice tone="info">It has more events than these. Open the lineage of one branch to see those.</Notice>
            )}
            {lineage.events.length > 0 ? (
              <Tree lineage={lineage} opened={opened} />
            ) : (
              <Empty title="No event of this message is kept" />
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}
