// The commands that act on the selection, and what there is to know about it.

import { bytes, count, plural } from "../../../lib/format";
import { to } from "../../../lib/links";
import { Facts, Pairs } from "../../../ui/figures";
import { useFlow } from "../context";
import { graphOf, type Kind, type Selection, sizeOf, soleOf, withMembers } from "../model/graph";
import { settingsOf } from "../model/schema";
import { BulletinRemark, Prose, Remark } from "../parts";
import type { Commands } from "./commands";
import { CommandButton } from "./controls";
import { nameOf } from "./deeds";
import { Fullness } from "./figures";
import type { CommandId } from "./shortcuts";

const LABELLED: CommandId[] = ["start", "stop", "configure", "connect", "enable", "disable", "look", "empty"];
const ICONS: CommandId[] = ["copy", "paste", "group", "ungroup", "colour", "template", "download", "upload", "remove"];
const NOUNS: Record<Kind, string> = { components: "Component", connections: "Connection", groups: "Group" };
const MOST_BULLETINS = 5;

export function Palette({ commands, selection }: { commands: Commands; selection: Selection }) {
  const flow = useFlow();
  const [sole, isFlow] = [soleOf(selection), sizeOf(selection) === 0];
  return (
    <section className="palette" aria-label="Palette">
      <header className="lines">
        <small>{sole ? NOUNS[sole.kind] : isFlow ? "The whole flow" : "Selection"}</small>
        <h2 className="clipped">{isFlow ? flow.path.name : nameOf({ flow, selection })}</h2>
      </header>
      <div className="labelled">
        {LABELLED.map((id) => (
          <CommandButton key={id} commands={commands} id={id} data-command={id} />
        ))}
      </div>
      <div className="icons">
        {ICONS.map((id) => (
          <CommandButton key={id} commands={commands} id={id} className="icon" />
        ))}
      </div>
      {/* oxlint-disable-next-line jsx-a11y/no-noninteractive-tabindex -- The keyboard scrolls it. */}
      <section className="details" aria-label="Details" tabIndex={0}>
        {sole?.kind === "components" ? (
          <OfComponent name={sole.key} />
        ) : sole?.kind === "connections" ? (
          <OfConnection id={sole.key} />
        ) : (
          <OfMany
            description={isFlow ? flow.graph.head.description : sole && flow.graph.groups.get(sole.key)!.description}
            names={isFlow ? [...flow.graph.components.keys()] : withMembers(flow.graph, selection).components}
          />
        )}
      </section>
    </section>
  );
}

function OfComponent({ name }: { name: string }) {
  const { graph, status, stored, types } = useFlow();
  const [{ description, terminate }, activity] = [graph.components.get(name)!, status.components.get(name)];
  if (!activity) return null;
  const sent = Object.entries(activity.sent).map(([output, amount]): [string, string] => [
    `To ${output}`,
    count(amount),
  ]);
  // As stored, since an edit that is being saved has its secrets still.
  const saved = graphOf(stored.document).components.get(name);
  const settings = settingsOf(types.find(({ type }) => type === activity.type)?.schema ?? {});
  const given = settings.flatMap((it) => (saved?.[it.name] === undefined ? [] : [[it.name, saved[it.name]] as const]));
  const bulletins = activity.bulletins.slice(0, MOST_BULLETINS);
  return (
    <>
      {description && <p className="name">{description}</p>}
      <ul className="remarks">
        {activity.problems.map((problem) => (
          <Remark key={problem} tone="warn">
            <Prose text={problem} />
          </Remark>
        ))}
        {activity.obstacle && <Remark tone="bad">{activity.obstacle}</Remark>}
      </ul>
      <Facts
        facts={[
          [activity.is_pinned ? "Pinned to" : "Runs on", activity.node],
          ["Terminates", terminate?.join(", ")],
          ...sent,
          ["Failures kept", !!activity.held_failures && count(activity.held_failures)],
        ]}
      />
      <ul className="remarks" aria-label="Bulletins">
        {bulletins.map((bulletin, index) => (
          <BulletinRemark key={index} bulletin={bulletin} />
        ))}
      </ul>
      {given.length > 0 && <Pairs table={Object.fromEntries(given)} />}
    </>
  );
}

function OfConnection({ id }: { id: string }) {
  const { graph, status, path } = useFlow();
  const [connection, backlog] = [graph.connections.get(id)!, status.connections.get(id)];
  if (!backlog) return null;
  return (
    <>
      <Fullness backlog={backlog} />
      <ul className="remarks">
        {backlog.is_full && <Remark tone="warn">It is full, so the component before it pauses.</Remark>}
      </ul>
      <Facts
        facts={[
          ["Name", connection.name],
          ["Queued", `${count(backlog.messages)} of ${count(backlog.max_messages)}`],
          ["Size", `${bytes(backlog.bytes)} of ${connection.max_bytes ?? "1GB"}`],
          ["Expiry", connection.expiry],
          ["Delay", connection.delay],
          ["Order", connection.priority && "By priority"],
          ["Replicated", connection.replicated === false && "No"],
        ]}
      />
      <a href={to.queue(path.vhost, backlog.queue)}>Charts and replicas of its queue</a>
    </>
  );
}

function OfMany({ description, names }: { description?: string; names: string[] }) {
  const { status } = useFlow();
  return (
    <>
      {description && <p className="name">{description}</p>}
      <ul className="remarks">
        {names.map((name) => {
          const { obstacle, state, problems = [], held_failures: failed } = status.components.get(name) ?? {};
          const trouble =
            obstacle ??
            (state === "invalid" ? problems[0] : failed ? `${plural(failed, "message")} failed` : undefined);
          return (
            trouble && (
              <Remark key={name} tone={state === "invalid" ? "warn" : "bad"}>
                <strong>{name}</strong>: <Prose text={trouble} />
              </Remark>
            )
          );
        })}
      </ul>
      <small>Shift-click or shift-drag to select several. Right-click for a menu.</small>
    </>
  );
}
