// The order of a setting's keys can matter, as for the first match of `route`. A plain object would move keys such
// as "404" to the front, and a move on the canvas would then change where messages go.

import type { Table } from "../../../api/types";
import { parseJson } from "../../../lib/json";

const STRINGS = /"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?/g;

/** The keys must differ, and it must not be changed. */
export function inOrder(entries: [string, unknown][]): Table {
  return new Proxy(Object.fromEntries(entries), { ownKeys: () => entries.map(([key]) => key) });
}

function unmarked(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(unmarked);
  if (typeof value !== "object" || value === null) return value;
  return inOrder(Object.entries(value).map(([key, item]) => [key.slice(1), unmarked(item)]));
}

/** Each key is given a first letter while it is parsed, so that none looks like a number. */
export function parseInOrder(text: string): unknown {
  return unmarked(
    parseJson(text.replace(STRINGS, (string, colon?: string) => (colon ? `"_${string.slice(1)}` : string))),
  );
}
