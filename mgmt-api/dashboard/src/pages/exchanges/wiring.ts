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
  /** From the middle. */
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
  const stops = new Map<string, Omit<Stop, "row">>();
  const add = (stop: Omit<Stop, "row">) => stops.has(stop.id) || stops.set(stop.id, stop);
  add({ id: exchangeId(root), kind: "exchange", name: root, column: 0 });
  // A map's iterator sees what is added meanwhile.
  for (const { id, column } of stops.values()) {
    for (const wire of wires.filter(({ source }) => exchangeId(source) === id)) {
      add({ id: targetId(wire), kind: wire.destination_type, name: wire.destination, column: column + 1 });
    }
  }
  wires.forEach(({ source }) => add({ id: exchangeId(source), kind: "exchange", name: source, column: -1 }));
  const columns = [...Map.groupBy(stops.values(), (stop) => stop.column).values()];
  return columns.flatMap((column) => column.map((stop, index) => ({ ...stop, row: index - (column.length - 1) / 2 })));
}
