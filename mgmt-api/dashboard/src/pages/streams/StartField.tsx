// A place in a stream, in the words that the API takes: first, next, an offset, a time or an interval.

import { useState } from "react";

import { Field, type Form, Options } from "../../ui/fields";

const KINDS = [
  ["first", "The beginning"],
  ["offset", "An offset"],
  ["time", "A time"],
  ["interval", "Some time ago"],
  ["next", "The end"],
] as const;

type Kind = (typeof KINDS)[number][0];

export const isOffset = (start: string): boolean => /^\d+$/.test(start);

function kindOf(start: string): Kind {
  if (isOffset(start)) return "offset";
  if (/^\d+[smhDMY]$/.test(start)) return "interval";
  if (start === "next") return start;
  return Number.isNaN(Date.parse(start)) ? "first" : "time";
}

/** A datetime-local input has no zone, and means the browser's. */
function localTime(millis: number): string {
  return new Date(millis - 60_000 * new Date(millis).getTimezoneOffset()).toISOString().slice(0, 19);
}

export function StartField({ label, initial = "first" }: { label: string; initial?: string }) {
  const [kind, setKind] = useState(kindOf(initial));
  const [now] = useState(Date.now);
  const given = kind === kindOf(initial) ? initial : undefined;
  const shared = { name: "start", required: true };
  return (
    <>
      <Field label={label}>
        <select name="start-kind" value={kind} onChange={(event) => setKind(event.target.value as Kind)}>
          <Options of={KINDS} />
        </select>
      </Field>
      {kind === "offset" && (
        <Field label="Offset">
          <input {...shared} inputMode="numeric" pattern="\d+" title="A whole number" defaultValue={given} />
        </Field>
      )}
      {kind === "time" && (
        <Field label="Time of arrival">
          <input {...shared} type="datetime-local" step={1} defaultValue={localTime(given ? Date.parse(given) : now)} />
        </Field>
      )}
      {kind === "interval" && (
        <Field label="How long ago">
          <input
            {...shared}
            pattern="\d+[smhDMY]"
            placeholder="30s, 15m, 1h or 7D"
            title="A number, and one of s, m, h, D, M and Y"
            autoCapitalize="none"
            defaultValue={given}
          />
        </Field>
      )}
    </>
  );
}

export function startIn(form: Form): string {
  const [kind, text] = [form.text("start-kind"), form.text("start")];
  return kind === "time" ? new Date(text).toISOString() : text || kind;
}
