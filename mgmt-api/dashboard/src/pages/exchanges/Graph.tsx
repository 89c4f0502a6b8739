import { Controls, type Edge, Handle, type Node, type NodeProps, Position, ReactFlow } from "@xyflow/react";
import "@xyflow/react/base.css";
import { Layers, Shuffle } from "lucide-react";

import { theme } from "../../app/theme";
import { plural } from "../../lib/format";
import { to } from "../../lib/links";
import { useStore } from "../../lib/store";
import { exchangeLabel } from "./parts";
import { exchangeId, layOut, merged, type Stop, targetId, type Wire, wireId } from "./wiring";

type StopNode = Node<{ stop: Stop; vhost: string; isRoot: boolean }>;

const [WIDTH, HEIGHT, COLUMN, ROW] = [200, 36, 400, 54];
const LABEL_LETTERS = 24;
const MOST_STEPS = 40;

function StopView({ data: { stop, vhost, isRoot } }: NodeProps<StopNode>) {
  const { kind, name } = stop;
  return (
    <>
      <Handle type="target" position={Position.Left} isConnectable={false} />
      {kind === "more" ? (
        <span className="stop more">{plural(Number(name), "more binding")}</span>
      ) : (
        <a
          className={`stop nopan ${kind}`}
          href={to[kind](vhost, name)}
          title={`The ${kind} ${name}`}
          aria-current={isRoot || undefined}
        >
          {kind === "queue" ? <Layers /> : <Shuffle />}
          <span className="clipped name">{exchangeLabel(name)}</span>
        </a>
      )}
      <Handle type="source" position={Position.Right} isConnectable={false} />
    </>
  );
}

const NODE_TYPES = { stop: StopView };

function labelOf([first, ...others]: string[]): string | undefined {
  const cut = first && first.length > LABEL_LETTERS ? `${first.slice(0, LABEL_LETTERS - 1)}…` : first;
  return others.length > 0 ? `${cut} +${others.length}` : cut;
}

interface GraphProps {
  vhost: string;
  root: string;
  wires: Wire[];
  /** Those that the tested message takes, if one is being tested. */
  steps?: Omit<Wire, "labels">[];
}

export default function Graph({ vhost, root, wires: known, steps }: GraphProps) {
  const wires = merged([...known, ...(steps ?? []).slice(0, MOST_STEPS).map((step) => ({ ...step, labels: [] }))]);
  const taken = new Set([exchangeId(root), ...(steps ?? []).flatMap((step) => [wireId(step), targetId(step)])]);
  const lookOf = (id: string) => steps && (taken.has(id) ? "taken" : "passed");
  const stops = layOut(root, wires);
  const nodes = stops.map((stop): StopNode => ({
    id: stop.id,
    type: "stop",
    className: lookOf(stop.id),
    position: { x: stop.column * COLUMN, y: stop.row * ROW },
    width: WIDTH,
    height: HEIGHT,
    data: { stop, vhost, isRoot: stop.id === exchangeId(root) },
  }));
  const edges = wires.map((wire): Edge => ({
    id: wireId(wire),
    source: exchangeId(wire.source),
    target: targetId(wire),
    label: labelOf(wire.labels),
    ariaLabel: `From ${exchangeLabel(wire.source)} to ${wire.destination}`,
    className: lookOf(wireId(wire)),
  }));
  const rows = 1 + 2 * Math.max(...stops.map((stop) => stop.row));
  return (
    <div className="graph" style={{ height: Math.min(760, Math.max(200, rows * ROW + 60)) }}>
      <ReactFlow
        // It fits its content into view only when it is new.
        key={stops.map((stop) => stop.id).join()}
        aria-label="The bindings around this exchange"
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        forceColorMode={useStore(theme)}
        fitView
        fitViewOptions={{ maxZoom: 1, padding: 0.06 }}
        minZoom={0.2}
        nodesDraggable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        elementsSelectable={false}
        zoomOnScroll={false}
        preventScrolling={false}
      >
        <Controls showInteractive={false} />
      </ReactFlow>
    </div>
  );
}
