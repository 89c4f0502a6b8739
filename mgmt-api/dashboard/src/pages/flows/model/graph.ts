// A flow's document, and the form in which it is edited: maps, since a user may name a component `constructor`.

import type { Schemas } from "../../../api/types";

export type Point = [x: number, y: number];

/** The node leaves out what the API's types allow to be null. */
type Given<T> = { [Field in keyof T]: Exclude<T[Field], null> };
type Placed<T> = Given<T> & { position?: Point };

/** Whatever is left out has a default. */
export type FlowDocument = Partial<Omit<Schemas["FlowDocument"], "provenance">> & {
  provenance?: Partial<Schemas["FlowProvenance"]>;
};
export type Group = Placed<Schemas["FlowGroup"]>;
/** The settings of its type lie beside the common ones. */
export type Component = Placed<Schemas["FlowComponent"]>;
export type Connection = Given<Schemas["FlowConnection"]>;
type Head = Pick<FlowDocument, "description" | "provenance">;

export interface Graph {
  head: Head;
  components: Map<string, Component>;
  connections: Map<string, Connection>;
  groups: Map<string, Group>;
}

export const KINDS = ["components", "connections", "groups"] as const;
export type Kind = (typeof KINDS)[number];

/** Keys of a graph's maps. */
export type Selection = Record<Kind, string[]>;

export const NOTHING: Selection = { components: [], connections: [], groups: [] };
export const only = (kind: Kind, key: string): Selection => ({ ...NOTHING, [kind]: [key] });
export const sizeOf = (selection: Selection): number => KINDS.reduce((sum, kind) => sum + selection[kind].length, 0);

export function everything({ components, connections, groups }: Graph): Selection {
  return { components: [...components.keys()], connections: [...connections.keys()], groups: [...groups.keys()] };
}

/** The one thing that is selected, if it is just one. */
export function soleOf(selection: Selection): { kind: Kind; key: string } | undefined {
  const kind = KINDS.find((it) => selection[it].length > 0);
  return kind && sizeOf(selection) === 1 ? { kind, key: selection[kind][0]! } : undefined;
}

export function sourceOf({ from }: Pick<Connection, "from">): { component: string; output: string } {
  const [component = "", output = "success"] = from.split(".");
  return { component, output };
}

export function keyOf(connection: Pick<Connection, "from" | "to">): string {
  const { component, output } = sourceOf(connection);
  return `${component}.${output}>${connection.to}`;
}

export const labelOf = (connection: Connection): string => connection.name || sourceOf(connection).output;
export const routeOf = (connection: Pick<Connection, "from" | "to">): string => keyOf(connection).replace(">", " → ");

export function graphOf(document: FlowDocument): Graph {
  const { description, provenance, components = {}, connections = [], groups = {} } = document;
  return {
    head: { description, provenance },
    components: new Map(Object.entries(components)),
    connections: new Map(connections.map((connection) => [keyOf(connection), connection])),
    groups: new Map(Object.entries(groups)),
  } as Graph;
}

export function documentOf({ head, components, connections, groups }: Graph): FlowDocument {
  return {
    ...head,
    components: Object.fromEntries(components),
    connections: [...connections.values()],
    groups: Object.fromEntries(groups),
  };
}

/** Its entries are shared, so they are replaced rather than changed. */
export function copyOf({ head, components, connections, groups }: Graph): Graph {
  return { head, components: new Map(components), connections: new Map(connections), groups: new Map(groups) };
}

/** The groups around something, from the innermost. */
export function ancestorsOf(graph: Graph, { group }: Group): string[] {
  const names: string[] = [];
  for (let name = group; name && graph.groups.has(name) && !names.includes(name);) {
    names.push(name);
    name = graph.groups.get(name)!.group;
  }
  return names;
}

/** With all that is inside its groups. */
export function withMembers(graph: Graph, selection: Selection): Selection {
  const within = (kind: "components" | "groups") =>
    [...graph[kind]]
      .filter(
        ([name, item]) =>
          selection[kind].includes(name) || ancestorsOf(graph, item).some((it) => selection.groups.includes(it)),
      )
      .map(([name]) => name);
  return { ...selection, components: within("components"), groups: within("groups") };
}

export function hasBothEnds({ components }: Graph, connection: Connection): boolean {
  return components.has(sourceOf(connection).component) && components.has(connection.to);
}

const MOST_NAME_BYTES = 56;
export const NAME_RULE = "Letters, digits, - and _, and spaces between them.";
export const NAME_FIELD = {
  required: true,
  maxLength: MOST_NAME_BYTES,
  pattern: String.raw`[\p{Alphabetic}\p{N}_\-]+( +[\p{Alphabetic}\p{N}_\-]+)*`,
  title: NAME_RULE,
  autoComplete: "off",
  spellCheck: false,
};

/** Such as `log-2`, if there is a `log`. */
export function freeName(wanted: string, isTaken: (name: string) => boolean): string {
  const stem = Array.from(wanted.replace(/-\d+$/, ""));
  let name = wanted;
  for (let number = 2; isTaken(name); number += 1) {
    while (new TextEncoder().encode(`${stem.join("")}-${number}`).length > MOST_NAME_BYTES) stem.pop();
    name = `${stem.join("")}-${number}`;
  }
  return name;
}
