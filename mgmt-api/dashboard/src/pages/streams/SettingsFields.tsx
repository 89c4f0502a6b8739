// The form for a stream's settings. The usual ones have a field each, and the rest are rows of keys.

import { useState } from "react";

import type { Table } from "../../api/types";
import { Field, type Form, Options } from "../../ui/fields";
import { STREAM_KEYS } from "../../ui/pairs/known";
import { PairsField, pairsIn } from "../../ui/pairs/PairsEditor";
import { AGE_UNITS, splitAge } from "./parts";

/** With the value that a stream has without them. */
const USUAL: Table = {
  "stream-cleanup-policy": "delete",
  "stream-compression": "none",
  "max-age": undefined,
  "max-length-bytes": undefined,
};

const CLEANUPS = [
  ["delete", "Delete by age and size"],
  ["compact", "Compact: keep each key’s newest"],
  ["compact,delete", "Compact, and delete too"],
] as const;

const CODECS = STREAM_KEYS.find(({ key }) => key === "stream-compression")!.choices!;

type Units = (readonly [value: string, label: string])[];

const TIME_UNITS: Units = Object.entries(AGE_UNITS).map(([letter, unit]) => [letter, `${unit}s`]);
const SIZE_UNITS: Units = ["bytes", "KiB", "MiB", "GiB", "TiB"].map((label, power) => [String(1024 ** power), label]);

interface QuantityProps {
  id?: string;
  name: string;
  /** What the units are of, for those who hear the page. */
  of: string;
  units: Units;
  initial: [amount: string, unit: string];
}

function Quantity({ name, of, units, initial: [amount, unit], ...fromField }: QuantityProps) {
  return (
    <div className="joined">
      <input {...fromField} name={name} type="number" min={0} placeholder="No limit" defaultValue={amount} />
      <select name={`${name}-unit`} aria-label={`Unit of the ${of}`} defaultValue={unit}>
        <Options of={units} />
      </select>
    </div>
  );
}

/** In the largest unit that leaves a whole number. */
function splitSize(size: unknown): [string, string] {
  if (size == null) return ["", String(1024 ** 3)];
  const [unit] = SIZE_UNITS.findLast(([factor]) => Number(size) % Number(factor) === 0) ?? SIZE_UNITS[0]!;
  return [String(Number(size) / Number(unit)), unit];
}

/** Arguments have the prefix `x-`, and a policy's keys have none. */
type Prefix = "x-" | "";

export function SettingsFields({ initial = {}, prefix }: { initial?: Table; prefix: Prefix }) {
  const usual = { ...USUAL, ...initial };
  const [cleanup, setCleanup] = useState(
    String(usual["stream-cleanup-policy"]).replace("delete,compact", "compact,delete"),
  );
  const age = usual["max-age"];
  const known = STREAM_KEYS.filter(({ key }) => !(key in USUAL)).map((it) => ({ ...it, key: prefix + it.key }));
  return (
    <>
      <div className="fields">
        <Field label="Cleanup" hint={cleanup !== "delete" && "Records without a key are refused."}>
          <select name="cleanup" value={cleanup} onChange={(event) => setCleanup(event.target.value)}>
            <Options of={CLEANUPS} />
          </select>
        </Field>
        <Field label="Compression" hint="On disk only. Readers get what was sent.">
          <select name="compression" defaultValue={String(usual["stream-compression"])}>
            <Options of={CODECS} />
          </select>
        </Field>
      </div>
      <div className="fields" hidden={cleanup === "compact"}>
        <Field label="Keep for">
          <Quantity
            name="age"
            of="age"
            units={TIME_UNITS}
            initial={typeof age === "string" ? splitAge(age) : ["", "D"]}
          />
        </Field>
        <Field label="Keep at most" hint="In each partition. Whole old segments go.">
          <Quantity name="size" of="size" units={SIZE_UNITS} initial={splitSize(usual["max-length-bytes"])} />
        </Field>
      </div>
      <PairsField
        name="more"
        label="More settings"
        known={known}
        initial={Object.fromEntries(Object.entries(initial).filter(([key]) => !(key in USUAL)))}
      />
    </>
  );
}

/** A default is left out, unless it takes the place of a value in `initial`. */
export function settingsIn(form: Form, prefix: Prefix, initial: Table = {}): Table {
  const [age, size] = [form.text("age"), form.text("size")];
  const usual = Object.entries({
    "stream-cleanup-policy": form.text("cleanup"),
    "stream-compression": form.text("compression"),
    "max-age": age && age + form.text("age-unit"),
    "max-length-bytes": size && Number(size) * Number(form.text("size-unit")),
  });
  const given = usual.filter(([key, value]) => value !== "" && (value !== USUAL[key] || key in initial));
  return { ...Object.fromEntries(given.map(([key, value]) => [prefix + key, value])), ...pairsIn(form, "more") };
}
