// The part of a virtual host's routing that lies around one exchange, and where each piece of it is drawn.

import type { Schemas } from "../../api/types";

export interface Wire {
  source: string;
  destination: string;
  /** `more` stands for the bindings that are not drawn, and its `destination` is their number. */
  destination_type: Schemas["DestinationType"] | "more";
  labels: string[];
}

export interface Stop {
  id: string;
  kind: Wire["destination_type"];
  name: string;
  column: number;
  /** From that of the root. */
  row: number;
}

export const exchangeId = (name: string): string => `exchange:${name}`;

export function targetId({ source, destination, destination_type: kind }: Omit<Wire, "labels">): string {
  return `${kind}:${kind === "more" ? source : destination}`;
}

export const wireId = (wire: Omit<Wire, "labels">): string => JSON.stringify([wire.source, targetId(wire)]);

/** One for each pair of ends. */
export function merged(wires: Wire[]): Wire[] {
  return [...Map.groupBy(wires, wireId).values()].map((alike) => ({
    ...alike[0]!,
    labels: alike.flatMap((it) => it.labels),
  }));
}

/** Each stop is in the column of its distance from the root, and those that only feed the root are before it. */
export function layOut(root: string, wires: Wire[]): Stop[] {
  const stops = new Map<string, Stop>([
    [exchangeId(root), { id: exchangeId(root), kind: "exchange", name: root, column: 0, row: 0 }],
  ]);
  const freeRows = new Map<number, number>();
  /** As level with their neighbour as those above them allow. */
  function place(group: Omit<Stop, "row" | "column">[], column: number, middle: number) {
    const fresh = group.filter(({ id }) => !stops.has(id));
    const first = Math.max(middle - (fresh.length - 1) / 2, freeRows.get(column) ?? -Infinity);
    fresh.forEach((stop, index) => stops.set(stop.id, { ...stop, column, row: first + index }));
    if (fresh.length > 0) freeRows.set(column, first + fresh.length);
  }
  // A map's iterator sees what is added meanwhile.
  for (const { id, column, row } of stops.values()) {
    const onward = wires.filter(({ source }) => exchangeId(source) === id);
    place(
      onward.map((wire) => ({ id: targetId(wire), kind: wire.destination_type, name: wire.destination })),
      column + 1,
      row,
    );
  }
  const sources = [...new Set(wires.map((wire) => wire.source))];
  place(
    sources.map((name) => ({ id: exchangeId(name), kind: "exchange", name })),
    -1,
    0,
  );
  return [...stops.values()];
}
