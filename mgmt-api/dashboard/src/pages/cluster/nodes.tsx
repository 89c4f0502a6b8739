// How a node shows wherever it does.

import { useNodeNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { useCan } from "../../app/session";
import { bytes, count, shortNodeName } from "../../lib/format";
import { to } from "../../lib/links";
import { Bar, Status } from "../../ui/figures";
import type { Tone } from "../../ui/states";
import { isDiskLow, isNearly } from "../overview/attention";

export type Node = Schemas["ClusterNode"];

export function NodeLink({ name, short }: { name: string; short?: boolean }) {
  const [names, isOpen] = [useNodeNames(), useCan("monitoring")];
  if (!isOpen) return name;
  return (
    <a href={to.node(name)} title={name}>
      {short ? shortNodeName(name, names) : name}
    </a>
  );
}

function stateOf(node: Node): [Tone, string] {
  if (!node.running) return ["bad", "Down"];
  if (node.mem_alarm || node.disk_free_alarm) return ["bad", node.mem_alarm ? "Memory alarm" : "Disk alarm"];
  if (node.being_drained) return ["info", "Drained"];
  return node.uptime === undefined ? ["warn", "Silent"] : ["good", "Running"];
}

export function NodeStatus({ node }: { node: Node }) {
  const [tone, text] = stateOf(node);
  return <Status tone={tone}>{text}</Status>;
}

/** Each bar is full when its alarm comes. */
export function Gauges({ node }: { node: Node }) {
  const { mem_used = 0, mem_limit = 1, disk_free = 0, disk_free_limit = 0, fd_used = 0, fd_total = 1 } = node;
  if (node.uptime === undefined)
    return <p className="gauges faint">Its resources are unknown while it does not answer.</p>;
  const toneOf = (isAlarm: boolean | undefined, isNear: boolean) => (isAlarm ? "bad" : isNear ? "warn" : undefined);
  return (
    <dl className="gauges">
      <Gauge
        label="Memory"
        text={`${bytes(mem_used)} of ${bytes(mem_limit)}`}
        share={mem_used / mem_limit}
        tone={toneOf(node.mem_alarm, isNearly(mem_used, mem_limit))}
      />
      <Gauge
        label="Disk"
        text={`${bytes(disk_free)} free, alarm at ${bytes(disk_free_limit)}`}
        share={disk_free_limit / Math.max(1, disk_free)}
        tone={toneOf(node.disk_free_alarm, isDiskLow(node))}
      />
      <Gauge
        label="Descriptors"
        text={`${count(fd_used)} of ${count(fd_total)}`}
        share={fd_used / fd_total}
        tone={toneOf(false, isNearly(fd_used, fd_total))}
      />
    </dl>
  );
}

function Gauge({ label, text, share, tone }: { label: string; text: string; share: number; tone?: Tone }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd>{text}</dd>
      <dd aria-hidden>
        <Bar share={share} tone={tone} />
      </dd>
    </div>
  );
}
