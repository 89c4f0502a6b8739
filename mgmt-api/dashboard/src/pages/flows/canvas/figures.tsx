// Components, groups and connections, as the canvas draws them.

import {
  BaseEdge,
  type Edge,
  EdgeLabelRenderer,
  type EdgeProps,
  Handle,
  type Node,
  type NodeProps,
  Position,
} from "@xyflow/react";
import { ArrowDown, ArrowUpNarrowWide, Group as GroupIcon, Hourglass, Pause, Pin, Timer } from "lucide-react";

import { bytes, compact, count, plural, rate } from "../../../lib/format";
import "../../../styles/figures.css";
import { Amount, Badge, Bar } from "../../../ui/figures";
import { TONE_ICONS } from "../../../ui/states";
import { type Component, type Connection, type Group, labelOf, sourceOf } from "../model/graph";
import { type Activity, type Backlog, fullness, isActive, recentBulletins } from "../model/status";
import type { Wire } from "../model/wires";
import { LEVEL_TONES, Prose, StateMark, tintOf, TypeIcon } from "../parts";

export type ComponentNode = Node<
  { name: string; component: Component; activity?: Activity; takesInput: boolean; connect: () => void },
  "component"
>;
export type FrameNode = Node<{ name: string; group: Group; members: (Activity | undefined)[] }, "frame">;
export type WireEdge = Edge<{ connection: Connection; wire: Wire; backlog?: Backlog }, "wire">;

/** From here on a connection looks nearly full. */
const NEARLY = 0.8;

function ComponentView({
  data: { name, component, activity, takesInput, connect },
  isConnectable,
}: NodeProps<ComponentNode>) {
  return (
    <div className="component" data-state={activity?.state} style={tintOf(component.color)}>
      <header>
        <TypeIcon type={component.type} />
        <span className="lines">
          <strong className="clipped">{name}</strong>
          <small className="clipped">
            {[component.type, component.every && `every ${component.every}`, component.cron]
              .filter(Boolean)
              .join(" · ")}
          </small>
        </span>
        {activity && <StateMark state={activity.state} />}
      </header>
      {activity &&
        (activity.state === "invalid" ? <Problems problems={activity.problems} /> : <Counts activity={activity} />)}
      {activity && <Signs activity={activity} />}
      <Handle
        type="target"
        position={Position.Top}
        isConnectable={isConnectable && takesInput}
        isConnectableStart={false}
      />
      <Handle
        type="source"
        position={Position.Bottom}
        isConnectable={isConnectable}
        isConnectableEnd={false}
        title="Drag it to another component"
      >
        {/* The keyboard has the palette for it. */}
        <ArrowDown onClick={connect} />
      </Handle>
    </div>
  );
}

function Problems({ problems }: { problems: string[] }) {
  return (
    <p className="problems" title={problems.join("\n")}>
      <Prose text={problems.join("; ")} />
    </p>
  );
}

function Counts({ activity }: { activity: Activity }) {
  const rows = [
    ["In", activity.messages_in, activity.bytes_in, activity.rateIn],
    ["Out", activity.messages_out, activity.bytes_out, activity.rateOut],
  ] as const;
  const isSource = !activity.takes_input;
  return (
    <dl className="counts">
      {rows.slice(isSource ? 1 : 0).map(([label, messages, size, speed]) => (
        <div key={label}>
          <dt>{label}</dt>
          <dd>
            <Amount>{messages < 1e7 ? count(messages) : compact(messages)}</Amount>
          </dd>
          <dd className="size faint">{bytes(size)}</dd>
          <dd>
            <Amount>{speed !== undefined && speed >= 1e4 ? `${compact(speed)}/s` : rate(speed)}</Amount>
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** They sit on its upper edge. */
function Signs({ activity }: { activity: Activity }) {
  const { obstacle, is_paused, is_pinned, node, held_failures } = activity;
  const bulletins = recentBulletins(activity);
  const gravest = (["error", "warning", "info"] as const).find((level) => bulletins.some((it) => it.level === level));
  const Icon = TONE_ICONS[LEVEL_TONES[gravest ?? "info"]];
  return (
    <div className="signs">
      {obstacle && (
        <Badge tone="bad" title={obstacle}>
          Held up
        </Badge>
      )}
      {is_paused && (
        <Badge tone="warn" title="A connection after it is full, or a node has an alarm">
          <Pause /> Paused
        </Badge>
      )}
      {!!held_failures && (
        <Badge tone="bad" title="They are kept in its failure queue">
          {compact(held_failures)} failed
        </Badge>
      )}
      {gravest && (
        <Badge
          tone={LEVEL_TONES[gravest]}
          title={bulletins
            .slice(0, 5)
            .map((it) => it.text)
            .join("\n")}
        >
          <Icon /> {bulletins.length} <span className="unseen">bulletins</span>
        </Badge>
      )}
      {is_pinned && (
        <Badge title={`Pinned to ${node ?? "a node"}`}>
          <Pin /> <span className="unseen">Pinned</span>
        </Badge>
      )}
    </div>
  );
}

function FrameView({ data: { name, group, members } }: NodeProps<FrameNode>) {
  return (
    <div className="frame" style={tintOf(group.color)}>
      <header title={group.description}>
        <GroupIcon />
        <strong className="clipped">{name}</strong>
        <small>
          {members.filter(isActive).length} of {members.length} running
        </small>
      </header>
    </div>
  );
}

export function Fullness({ backlog }: { backlog: Backlog }) {
  const share = fullness(backlog);
  return <Bar share={share} tone={backlog.is_full ? "bad" : share >= NEARLY ? "warn" : undefined} />;
}

function WireView({ data, selected }: EdgeProps<WireEdge>) {
  const { connection, wire, backlog } = data!;
  const isFailure = sourceOf(connection).output === "failure";
  const look = selected ? "selected" : backlog?.is_full ? "full" : isFailure ? "failure" : "plain";
  return (
    <>
      <BaseEdge path={wire.path} className={`wire ${look}`} markerEnd={`url(#arrow-${look})`} />
      <EdgeLabelRenderer>
        <div
          className={`wire-label nopan ${look}`}
          style={{ left: wire.label[0], top: wire.label[1] }}
          title={
            backlog &&
            `${sourceOf(connection).output}: ${plural(backlog.messages ?? 0, "message")}, ${bytes(backlog.bytes)}`
          }
          data-empty={!backlog?.messages || undefined}
        >
          <span className="clipped">{labelOf(connection)}</span>
          {connection.expiry && <Hourglass aria-label={`Expiry ${connection.expiry}`} />}
          {connection.delay && <Timer aria-label={`Delay ${connection.delay}`} />}
          {connection.priority && <ArrowUpNarrowWide aria-label="By priority" />}
          <strong>
            <Amount>{(backlog?.messages ?? 0) < 1e6 ? count(backlog?.messages) : compact(backlog!.messages!)}</Amount>
          </strong>
          {backlog && <Fullness backlog={backlog} />}
        </div>
      </EdgeLabelRenderer>
    </>
  );
}

export function Arrows() {
  return (
    <svg className="unseen" aria-hidden>
      {["plain", "failure", "full", "selected"].map((look) => (
        <marker
          key={look}
          id={`arrow-${look}`}
          className={`wire ${look}`}
          markerUnits="userSpaceOnUse"
          markerWidth={10}
          markerHeight={10}
          refX={9}
          refY={5}
          orient="auto"
        >
          <path d="M0 0.5 10 5 0 9.5z" />
        </marker>
      ))}
    </svg>
  );
}

export const NODE_TYPES = { component: ComponentView, frame: FrameView };
export const EDGE_TYPES = { wire: WireView };
