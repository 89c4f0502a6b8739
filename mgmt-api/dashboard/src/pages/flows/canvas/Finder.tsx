import { Search } from "lucide-react";
import { useState } from "react";

import { plain } from "../../../lib/json";
import { Badge } from "../../../ui/figures";
import { useFlow } from "../context";
import { usePicker } from "../dialogs/Picker";
import { type Kind, routeOf } from "../model/graph";

export const FINDER_ID = "canvas-search";

/** Searches names, types, descriptions, settings and states. */
export function Finder({ onFound }: { onFound: (kind: Kind, key: string) => void }) {
  const { graph, status } = useFlow();
  const [isOpen, setOpen] = useState(false);
  const option = (kind: Kind, key: string, label: string, badge: string, about: unknown[]) => ({
    value: `${kind}:${key}`,
    name: label,
    about: about.filter(Boolean).map(plain).join("\n"),
    content: (
      <>
        <span className="clipped name">{label}</span>
        <Badge>{badge}</Badge>
      </>
    ),
  });
  const options = [
    ...[...graph.components].map(([name, it]) =>
      option("components", name, name, it.type, [
        ...Object.values({ ...it, position: undefined }),
        status.components.get(name)?.state,
      ]),
    ),
    ...[...graph.groups].map(([name, it]) => option("groups", name, name, "group", [it.description])),
    ...[...graph.connections].map(([key, it]) =>
      option("connections", key, routeOf(it), it.name ?? "connection", [it.name]),
    ),
  ];
  const { input, list, clear } = usePicker(options, isOpen, (value) => {
    const [kind, key] = value.split(":");
    document.getElementById(FINDER_ID)!.blur();
    onFound(kind as Kind, key!);
  });
  return (
    <div className="search">
      <Search />
      <input
        {...input}
        id={FINDER_ID}
        aria-label="Find in this flow"
        placeholder="Find in this flow"
        onFocus={() => setOpen(true)}
        onKeyUp={(event) => event.key === "Escape" && event.currentTarget.blur()}
        onBlur={() => {
          setOpen(false);
          clear();
        }}
      />
      <div className="results" hidden={!isOpen}>
        {list("Matches", "click")}
      </div>
    </div>
  );
}
