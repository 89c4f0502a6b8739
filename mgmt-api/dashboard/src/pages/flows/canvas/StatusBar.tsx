import { Activity, CircleExclamationPoint, Layers, Server } from "lucide-react";

import { bytes, count, plural } from "../../../lib/format";
import { to } from "../../../lib/links";
import { useStore } from "../../../lib/store";
import { useFlow } from "../context";
import { hasError, isActive, total } from "../model/status";
import { StateMark } from "../parts";

export function StatusBar() {
  const { status, path, stored, editor, mayEdit } = useFlow();
  const isSaving = useStore(editor.pending).length > 0;
  const [activities, backlogs] = [[...status.components.values()], [...status.connections.values()]];
  const active = activities.filter(isActive);
  const tasks = active.filter((it) => it.state === "running" && !it.is_paused && !it.obstacle).length;
  const [errors, nodes] = [activities.filter(hasError).length, new Set(active.flatMap((it) => it.node ?? []))];
  return (
    <section className="status-bar" aria-label="Status">
      <span title="Running components that are neither paused nor held up">
        <Activity /> {plural(tasks, "task")}
      </span>
      <StateMark state="running" amount={active.length} />
      {(["stopped", "invalid", "disabled"] as const).map((state) => (
        <StateMark key={state} state={state} amount={activities.filter((it) => it.state === state).length} />
      ))}
      <span>
        <Layers /> {count(total(backlogs, (it) => it.messages))} queued, {bytes(total(backlogs, (it) => it.bytes))}
      </span>
      <a className={errors > 0 ? "bad" : undefined} href={to.flow(path.vhost, path.name, { tab: "bulletins" })}>
        <CircleExclamationPoint /> {plural(errors, "error")}
      </a>
      <span title={[...nodes].join(", ")}>
        <Server /> {plural(nodes.size, "node")}
      </span>
      <span className="saved">
        {isSaving ? "Saving…" : `${mayEdit ? "Saved" : "Read only"}, revision ${stored.revision}`}
      </span>
    </section>
  );
}
