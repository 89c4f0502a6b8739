// What a user can do to a flow. Each gives a new graph.

import { boundsOf, framesOf, membersOf, type Rect, snapped } from "./geometry";
import {
  ancestorsOf,
  type Component,
  type Connection,
  copyOf,
  everything,
  freeName,
  type Graph,
  type Group,
  hasBothEnds,
  keyOf,
  NOTHING,
  only,
  type Point,
  type Selection,
  sourceOf,
  withMembers,
} from "./graph";

/** Sets these fields of the selected components and groups. */
export function updated(graph: Graph, { components, groups }: Selection, fields: Partial<Component>): Graph {
  const next = copyOf(graph);
  for (const name of components) next.components.set(name, { ...graph.components.get(name)!, ...fields });
  for (const name of groups) next.groups.set(name, { ...graph.groups.get(name)!, ...fields });
  return next;
}

export function withComponent(graph: Graph, name: string, component: Component): Graph {
  return { ...graph, components: new Map(graph.components).set(name, component) };
}

/** An output that gets a connection is no longer terminated. */
export function connected(graph: Graph, connections: Connection[]): Graph {
  const next = copyOf(graph);
  for (const connection of connections) {
    const { component: name, output } = sourceOf(connection);
    if (next.connections.has(keyOf(connection)))
      throw new Error(`${name}’s ${output} already leads to ${connection.to}.`);
    next.connections.set(keyOf(connection), connection);
    const source = next.components.get(name)!;
    if (source.terminate?.includes(output)) {
      next.components.set(name, { ...source, terminate: source.terminate.filter((other) => other !== output) });
    }
  }
  return next;
}

/** Without the connections that have lost an end, and out of the groups that are gone. */
export function tidied(graph: Graph): Graph {
  const settled = <T extends Group>(items: Map<string, T>) =>
    new Map(
      [...items].map(([name, it]) => [
        name,
        !it.group || graph.groups.has(it.group) ? it : { ...it, group: undefined },
      ]),
    );
  return {
    head: graph.head,
    components: settled(graph.components),
    connections: new Map([...graph.connections].filter(([, connection]) => hasBothEnds(graph, connection))),
    groups: settled(graph.groups),
  };
}

/** A group takes its members along. */
export function without(graph: Graph, selection: Selection): Graph {
  const [next, { components, connections, groups }] = [copyOf(graph), withMembers(graph, selection)];
  for (const name of components) next.components.delete(name);
  for (const key of connections) next.connections.delete(key);
  for (const name of groups) next.groups.delete(name);
  return tidied(next);
}

type Renaming = (name: string) => string;

function withNames(graph: Graph, component: Renaming, group: Renaming): Graph {
  const regrouped = <T extends Group>(item: T): T => (item.group ? { ...item, group: group(item.group) } : item);
  const connections = [...graph.connections.values()].map((connection) => {
    const source = sourceOf(connection);
    const from = component(source.component) + connection.from.slice(source.component.length);
    return { ...connection, from, to: component(connection.to) };
  });
  return {
    head: graph.head,
    components: new Map([...graph.components].map(([name, it]) => [component(name), regrouped(it)])),
    connections: new Map(connections.map((connection) => [keyOf(connection), connection])),
    groups: new Map([...graph.groups].map(([name, it]) => [group(name), regrouped(it)])),
  };
}

export function renamed(graph: Graph, kind: "components" | "groups", old: string, name: string): Graph {
  if (name !== old && graph[kind].has(name)) throw new Error(`The name ${name} is taken.`);
  const [change, keep]: Renaming[] = [(it) => (it === old ? name : it), (it) => it];
  return kind === "components" ? withNames(graph, change!, keep!) : withNames(graph, keep!, change!);
}

/** The new group lies in the innermost one that holds all of them. */
export function grouped(graph: Graph, selection: Selection, name: string, fields: Group): Graph {
  if (graph.groups.has(name)) throw new Error(`The name ${name} is taken.`);
  const around = (kind: "components" | "groups", key: string) => ancestorsOf(graph, graph[kind].get(key)!);
  const outermost = (kind: "components" | "groups") =>
    selection[kind].filter((key) => !around(kind, key).some((it) => selection.groups.includes(it)));
  const members = { ...selection, components: outermost("components"), groups: outermost("groups") };
  const chains = (["components", "groups"] as const).flatMap((kind) => members[kind].map((key) => around(kind, key)));
  const next = updated(graph, members, { group: name });
  next.groups.set(name, { ...fields, group: chains[0]?.find((it) => chains.every((chain) => chain.includes(it))) });
  return next;
}

/** Their members stay, one level further out. */
export function ungrouped(graph: Graph, groups: string[]): Graph {
  const next = copyOf(graph);
  const lifted = <T extends Group>(item: T): T => ({
    ...item,
    group: ancestorsOf(graph, item).find((it) => !groups.includes(it)),
  });
  for (const [name, component] of graph.components) next.components.set(name, lifted(component));
  for (const [name, group] of graph.groups) next.groups.set(name, lifted(group));
  for (const name of groups) next.groups.delete(name);
  return next;
}

function shifted(graph: Graph, selection: Selection, [right, down]: Point, into = copyOf(graph)): Graph {
  const shift = <T extends Group>(item: T): T =>
    item.position ? { ...item, position: [item.position[0] + right, item.position[1] + down] } : item;
  for (const name of selection.components) into.components.set(name, shift(graph.components.get(name)!));
  for (const name of selection.groups) into.groups.set(name, shift(graph.groups.get(name)!));
  return into;
}

export interface Move {
  kind: "components" | "groups";
  name: string;
  to: Point;
}

export function moved(graph: Graph, moves: Move[]): Graph {
  const [next, frames] = [copyOf(graph), framesOf(graph)];
  for (const { kind, name, to } of moves.filter((move) => graph[move.kind].has(move.name))) {
    const [x, y] = kind === "groups" ? [frames.get(name)!.x, frames.get(name)!.y] : graph[kind].get(name)!.position!;
    shifted(graph, withMembers(graph, only(kind, name)), [Math.round(to[0] - x), Math.round(to[1] - y)], next);
  }
  return next;
}

/** The selected components and groups, with the connections among them. */
export function fragmentOf(graph: Graph, selection: Selection): Graph {
  const { components, groups } = withMembers(graph, selection);
  return tidied({
    head: {},
    components: new Map(components.map((name) => [name, graph.components.get(name)!])),
    connections: graph.connections,
    groups: new Map(groups.map((name) => [name, graph.groups.get(name)!])),
  });
}

/** Under free names. `place` gives the corner at which something of its size is to lie. */
export function inserted(graph: Graph, fragment: Graph, place: (bounds: Rect) => Point): [Graph, Selection] {
  const freeNames = (kind: "components" | "groups") => {
    const [names, taken] = [new Map<string, string>(), new Set(graph[kind].keys())];
    for (const name of fragment[kind].keys()) {
      const free = freeName(name, (it) => taken.has(it) || (it !== name && fragment[kind].has(it)));
      names.set(name, free);
      taken.add(free);
    }
    return (name: string) => names.get(name) ?? name;
  };
  const named = withNames(fragment, freeNames("components"), freeNames("groups"));
  const bounds = boundsOf(named);
  const [x, y] = place(bounds);
  const { components, connections, groups } = shifted(named, everything(named), snapped([x - bounds.x, y - bounds.y]));
  const next = {
    head: graph.head,
    components: new Map([...graph.components, ...components]),
    connections: new Map([...graph.connections, ...connections]),
    groups: new Map([...graph.groups, ...groups]),
  };
  const outermost = (items: Map<string, Group>) => membersOf(items).map(([name]) => name);
  return [next, { ...NOTHING, components: outermost(components), groups: outermost(groups) }];
}
