// A table of arguments, as the rows in which it is edited.

import type { Table } from "../../api/types";
import { parseJson, plain } from "../../lib/json";

export type ValueType = "text" | "number" | "boolean" | "json";

export interface Entry {
  key: string;
  type: ValueType;
  text: string;
}

/** A key that the editor offers. */
export interface Known {
  key: string;
  type: ValueType;
  hint: string;
  choices?: string[];
  /** A button with this label adds it. */
  offer?: string;
}

function typeOf(value: unknown): ValueType {
  const types: Record<string, ValueType> = { string: "text", number: "number", bigint: "number", boolean: "boolean" };
  return types[typeof value] ?? "json";
}

export function entriesOf(table: Table): Entry[] {
  return Object.entries(table).map(([key, value]) => ({ key, type: typeOf(value), text: plain(value) }));
}

function valueOf({ key, type, text }: Entry): unknown {
  if (type === "text") return text;
  const expected = { number: "a number", boolean: "true or false", json: "JSON" }[type];
  const fault = new Error(`The value of ${key} must be ${expected}.`);
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    throw fault;
  }
  if (type !== "json" && typeOf(value) !== type) throw fault;
  return value;
}

/** Throws if a row makes no sense. Empty rows are passed over. */
export function tableOf(entries: Entry[]): Table {
  const table = new Map<string, unknown>();
  for (const entry of entries.filter(({ key, text }) => key.trim() || text)) {
    const key = entry.key.trim();
    if (!key) throw new Error(`The value ${entry.text} has no key.`);
    if (table.has(key)) throw new Error(`The key ${key} is given twice.`);
    table.set(key, valueOf(entry));
  }
  return Object.fromEntries(table);
}
