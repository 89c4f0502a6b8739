// An edit as the difference that it makes, so that it can be undone, or laid over what others have done since.

import type { Table } from "../../../api/types";
import { toJson } from "../../../lib/json";
import { tidied } from "./edits";
import { copyOf, type Graph, type Kind, KINDS } from "./graph";

export interface Change {
  kind: Kind | "head";
  key: string;
  before?: Table;
  after?: Table;
}

const isSame = (one: unknown, other: unknown) => toJson(one) === toJson(other);

function differingFields(one: Table, other: Table): string[] {
  return Object.keys({ ...one, ...other }).filter((field) => !isSame(one[field], other[field]));
}

function entriesOf(graph: Graph, kind: Change["kind"]): Map<string, Table> {
  return (kind === "head" ? new Map([["", graph.head]]) : graph[kind]) as Map<string, Table>;
}

export function changesBetween(earlier: Graph, later: Graph): Change[] {
  return (["head", ...KINDS] as const).flatMap((kind) => {
    const [old, current] = [entriesOf(earlier, kind), entriesOf(later, kind)];
    return [...new Set([...old.keys(), ...current.keys()])]
      .map((key) => ({ kind, key, before: old.get(key), after: current.get(key) }))
      .filter(({ before, after }) => !before || !after || differingFields(before, after).length > 0);
  });
}

export const isMove = ({ before, after }: Change): boolean =>
  !!before && !!after && differingFields(before, after).every((field) => field === "position");

export const reversed = (changes: Change[]): Change[] =>
  changes.map((change) => ({ ...change, before: change.after, after: change.before }));

/** Fields that the changes do not touch stay as the graph has them. */
export function applied(graph: Graph, changes: Change[]): Graph {
  const next = copyOf(graph);
  for (const { kind, key, before, after } of changes) {
    const entries = entriesOf(next, kind);
    const current = entries.get(key);
    if (!after) entries.delete(key);
    else if (!before || !current) entries.set(key, after);
    else {
      const touched = differingFields(before, after).map((field) => [field, after[field]]);
      entries.set(key, { ...current, ...Object.fromEntries(touched) });
    }
    if (kind === "head") next.head = entries.get(key)!;
  }
  return tidied(next);
}

const NOUNS = { head: "the flow’s settings", components: "", connections: "the connection ", groups: "the group " };
const nameOf = ({ kind, key }: Change) => NOUNS[kind] + key.replace(">", " → ");

/** What others have done that the changes would overwrite, in words. Where something lies is not worth a question. */
export function clashesOf(graph: Graph, changes: Change[]): string[] {
  const result = applied(graph, changes);
  return changes.flatMap((change) => {
    const { kind, key, before, after } = change;
    const current = entriesOf(graph, kind).get(key);
    if (after && !entriesOf(result, kind).has(key)) return [`An end of ${nameOf(change)} has been deleted.`];
    if (!current) return before && after ? [`Someone has deleted ${nameOf(change)}.`] : [];
    const theirs = differingFields(before ?? {}, current).filter((field) => field !== "position");
    const mine = before && after && differingFields(before, after);
    const both = theirs.filter((field) => (mine?.includes(field) ?? true) && !isSame(current[field], after?.[field]));
    if (both.length === 0) return [];
    return [
      before ? `Someone has changed ${both.join(", ")} of ${nameOf(change)}.` : `Someone has added ${nameOf(change)}.`,
    ];
  });
}
