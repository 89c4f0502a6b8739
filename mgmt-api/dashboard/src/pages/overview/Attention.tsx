import { isNodeAway } from "../../api/queries";
import { useNodes } from "../../api/shared";
import { useCan } from "../../app/session";
import { plural } from "../../lib/format";
import { useStore } from "../../lib/store";
import { Card } from "../../ui/Page";
import { Loading, Notice, TONE_ICONS } from "../../ui/states";
import type { Item } from "./attention";
import { useAttention } from "./useAttention";

export function Attention() {
  const [{ items, isComplete, error }, nodes, isAway] = [useAttention(), useNodes().data, useStore(isNodeAway)];
  const seesAll = useCan("administrator");
  const doubt = error && !isAway && <Notice tone="warn">Not everything could be checked. {error.message}</Notice>;
  if (items.length > 0) {
    return (
      <Card title="Needs attention">
        {doubt}
        <ul className="attention">
          {items.map((item, index) => (
            <Entry key={index} {...item} />
          ))}
        </ul>
      </Card>
    );
  }
  if (isAway) return null;
  if (!isComplete) return doubt || <Loading />;
  return (
    <Notice tone="good">
      <strong>Nothing needs attention.</strong>{" "}
      {nodes && (nodes.length === 1 ? "The node is running. " : `All ${plural(nodes.length, "node")} are running. `)}
      {seesAll
        ? "Every queue is available, and no messages are being dropped."
        : "That covers only the queues of the virtual hosts in which you have permissions."}
    </Notice>
  );
}

function Entry({ tone, headline, advice, causes }: Item) {
  const Icon = TONE_ICONS[tone];
  return (
    <li className={tone}>
      <Icon />
      <div>
        <strong className="name">{headline}</strong>
        <p>{advice}</p>
      </div>
      <ul>
        {causes.map(({ label, target, note }) => (
          <li key={target}>
            <a className="name" href={target}>
              {label}
            </a>{" "}
            {note && <small>{note}</small>}
          </li>
        ))}
      </ul>
    </li>
  );
}
