// From the JSON Schema of a component's settings to what a form or the reference shows of them.

import type { Table } from "../../../api/types";
import { plain, toJson } from "../../../lib/json";
import { inOrder, parseInOrder } from "./order";

export interface Schema {
  type?: string | string[];
  format?: string;
  description?: string;
  default?: unknown;
  writeOnly?: boolean;
  minimum?: number;
  maximum?: number;
  const?: unknown;
  enum?: unknown[];
  oneOf?: Schema[];
  anyOf?: Schema[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
}

interface Choice {
  value: string;
  help?: string;
}

export type Scalar =
  | { kind: "text"; format?: string }
  | { kind: "number"; isWhole: boolean; least?: number; most?: number }
  | { kind: "choice"; choices: Choice[] }
  | { kind: "secret"; isMultiline: boolean }
  | { kind: "json" };
export type Shape = Scalar | { kind: "flag" } | { kind: "list" | "map"; of: Scalar };

export interface Setting {
  name: string;
  help?: string;
  isRequired: boolean;
  fallback?: unknown;
  shape: Shape;
}

/** Without the alternative `null`, by which a schema says that a setting may be left out. */
function present(schema: Schema): Schema {
  const others = schema.anyOf?.filter((it) => it.type !== "null");
  return others?.length === 1 ? { ...others[0], ...schema, anyOf: undefined } : schema;
}

function choicesOf(schema: Schema): Choice[] | undefined {
  const cases = (schema.oneOf ?? [{ enum: schema.enum }]).flatMap((it) =>
    (it.enum ?? [it.const]).map((value) => ({ value, help: it.description })),
  );
  const named = cases.filter(({ value }) => value !== null);
  return named.every(({ value }) => typeof value === "string") ? (named as Choice[]) : undefined;
}

const allows = (schema: Schema, type: string) => [schema.type].flat().includes(type);

function scalarOf(schema: Schema): Scalar {
  const choices = choicesOf(schema);
  if (schema.writeOnly) return { kind: "secret", isMultiline: schema.format === "multiline" };
  if (choices) return { kind: "choice", choices };
  if (schema.format === "json") return { kind: "json" };
  if (allows(schema, "string") || schema.format === "size") return { kind: "text", format: schema.format };
  if (!allows(schema, "integer") && !allows(schema, "number")) return { kind: "json" };
  return { kind: "number", isWhole: allows(schema, "integer"), least: schema.minimum, most: schema.maximum };
}

function shapeOf(schema: Schema): Shape {
  const { items, additionalProperties: values, format } = schema;
  if (format === "json") return { kind: "json" };
  if (allows(schema, "boolean")) return { kind: "flag" };
  if (items) return { kind: "list", of: scalarOf(present(items)) };
  return typeof values === "object" ? { kind: "map", of: scalarOf(present(values)) } : scalarOf(schema);
}

export function settingsOf(schema: unknown): Setting[] {
  const { properties = {}, required = [] } = schema as Schema;
  return Object.entries(properties).map(([name, property]) => ({
    name,
    help: present(property).description,
    isRequired: required.includes(name),
    fallback: present(property).default ?? undefined,
    shape: shapeOf(present(property)),
  }));
}

/** What the API shows for a secret. Sent back, it keeps the one that is stored. */
export const MASK = "********";

/** What a setting's fields hold: one row, or one for each entry of a list or map. */
export type Draft = { key: string; text: string }[];

export function draftOf({ shape, fallback }: Setting, given: unknown): Draft {
  const value = given ?? fallback;
  const textOf = (scalar: Shape, item: unknown) =>
    scalar.kind === "json" && typeof item !== "string" ? toJson(item, 2) : plain(item);
  if (!("of" in shape)) return [{ key: "", text: value === undefined ? "" : textOf(shape, value) }];
  // A draft may hold a setting of the wrong kind, which the form must be able to put right.
  const entries =
    typeof value === "object" ? Object.entries(value!) : value === undefined ? [] : [["", value] as const];
  return entries.map(([key, item]) => ({ key: shape.kind === "map" ? key : "", text: textOf(shape.of, item) }));
}

function parsed(name: string, { kind }: Shape, text: string): unknown {
  if (kind === "number" && text !== "") return Number(text);
  if (kind !== "json" && kind !== "flag") return text;
  try {
    return parseInOrder(text);
  } catch (error) {
    throw new Error(`The property ${name} is not JSON. ${(error as Error).message}`, { cause: error });
  }
}

/** `undefined` leaves the setting out, so that its default holds. */
function valueOf(setting: Setting, draft: Draft): unknown {
  const { name, shape, fallback, isRequired } = setting;
  if (!isRequired && plain(draft) === plain(draftOf(setting, undefined))) return undefined;
  if ("of" in shape) {
    const entries = draft
      .filter(({ key, text }) => key || text)
      .map(({ key, text }): [string, unknown] => [key, parsed(name, shape.of, text)]);
    if (shape.kind === "list") return entries.map(([, value]) => value);
    const twice = entries.find(([key], index) => entries.findIndex(([other]) => other === key) < index);
    if (twice) throw new Error(`The property ${name} has the name “${twice[0]}” twice.`);
    return inOrder(entries);
  }
  const { text } = draft[0]!;
  const mayBeEmpty =
    shape.kind === "text" && fallback !== undefined && !["duration", "size"].includes(shape.format ?? "");
  return text === "" && !mayBeEmpty ? undefined : parsed(name, shape, text);
}

/** Only those that the user has touched, so that the others stay just as they are stored. */
export function valuesOf(settings: Setting[], drafts: Map<string, Draft>): Table {
  const touched = settings.filter(({ name }) => drafts.has(name));
  return Object.fromEntries(touched.map((setting) => [setting.name, valueOf(setting, drafts.get(setting.name)!)]));
}
