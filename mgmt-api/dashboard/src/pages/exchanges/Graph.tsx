import {
  BaseEdge,
  type Edge,
  type EdgeProps,
  getBezierPath,
  Handle,
  type Node,
  type NodeProps,
  Position,
} from "@xyflow/react";
import { Layers, Shuffle } from "lucide-react";

import { plural } from "../../lib/format";
import { to } from "../../lib/links";
import { Diagram } from "../../ui/Diagram";
import { exchangeLabel } from "./parts";
import { exchangeId, layOut, merged, type Stop, targetId, type Wire, wireId } from "./wiring";

type StopNode = Node<{ stop: Stop; vhost: string; isRoot: boolean }>;
/** `lane` is how far from the middle of its target it arrives. */
type WireEdge = Edge<{ labels: string[]; lane: number }>;

const [WIDTH, HEIGHT, COLUMN, ROW] = [180, 36, 440, 54];
/** The straight end of a wire, which carries its keys. */
const RUN = 160;
const LINE = 14;
const LABEL_LETTERS = 20;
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

function WireView({ sourceX, sourceY, targetX, targetY, data }: EdgeProps<WireEdge>) {
  const { labels, lane } = data!;
  const [x, y] = [targetX - RUN, targetY + lane];
  const ends = {
    sourceX,
    sourceY,
    sourcePosition: Position.Right,
    targetX: x,
    targetY: y,
    targetPosition: Position.Left,
  };
  return (
    <>
      <BaseEdge path={`${getBezierPath(ends)[0]} H ${targetX}`} />
      {linesOf(labels).map((text, index, lines) => (
        <text key={index} x={targetX - 8} y={y - 5 - LINE * (lines.length - 1 - index)}>
          {text}
          <title>{labels.join("\n")}</title>
        </text>
      ))}
    </>
  );
}

const [NODE_TYPES, EDGE_TYPES] = [{ stop: StopView }, { wire: WireView }];

function linesOf(labels: string[]): string[] {
  const lines = labels.length > 2 ? [labels[0]!, `and ${labels.length - 1} more`] : labels;
  return lines.map((line) => (line.length > LABEL_LETTERS ? `${line.slice(0, LABEL_LETTERS - 1)}…` : line));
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
  const arrivals = Map.groupBy(wires, targetId);
  const laneOf = (wire: Wire) => {
    const alike = arrivals.get(targetId(wire))!;
    return (HEIGHT / alike.length) * (alike.indexOf(wire) - (alike.length - 1) / 2);
  };
  const edges = wires.map((wire): WireEdge => ({
    id: wireId(wire),
    source: exchangeId(wire.source),
    target: targetId(wire),
    type: "wire",
    data: { labels: wire.labels, lane: laneOf(wire) },
    ariaLabel: `From ${exchangeLabel(wire.source)} to ${wire.destination}`,
    className: lookOf(wireId(wire)),
  }));
  const rows = 1 + Math.max(...stops.map((stop) => stop.row)) - Math.min(...stops.map((stop) => stop.row));
  return (
    <Diagram
      aria-label="The bindings around this exchange"
      height={Math.min(760, Math.max(200, rows * ROW + 60))}
      nodes={nodes}
      edges={edges}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
    />
  );
}
