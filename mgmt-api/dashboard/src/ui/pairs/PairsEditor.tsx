import { Plus, X } from "lucide-react";
import { useId, useState } from "react";

import type { Table } from "../../api/types";
import { type Form, Options } from "../fields";
import { entriesOf, type Entry, type Known, tableOf, type ValueType } from "./entries";

interface EditorProps {
  label: string;
  known?: Known[];
  entries: Entry[];
  onChange: (entries: Entry[]) => void;
}

const TYPES = [
  ["text", "Text"],
  ["number", "Number"],
  ["boolean", "Boolean"],
  ["json", "JSON"],
] as const;

export function PairsEditor({ label, known = [], entries, onChange }: EditorProps) {
  const id = useId();
  const unused = known.filter(({ key }) => !entries.some((entry) => entry.key === key));
  const add = ({ key, type, choices }: Omit<Known, "hint">) =>
    onChange([...entries, { key, type, text: choices?.[0] ?? "" }]);
  return (
    <fieldset className="pairs-editor">
      <legend>{label}</legend>
      <datalist id={id}>
        <Options of={unused.map(({ key }) => key)} />
      </datalist>
      {entries.map((entry, index) => (
        <Row
          key={index}
          entry={entry}
          known={known}
          keysId={id}
          onChange={(changed) => onChange(changed ? entries.with(index, changed) : entries.toSpliced(index, 1))}
        />
      ))}
      <div className="offers">
        {unused.map(
          (it) =>
            it.offer && (
              <button key={it.key} type="button" title={it.hint} onClick={() => add(it)}>
                <Plus /> {it.offer}
              </button>
            ),
        )}
        <button type="button" onClick={() => add({ key: "", type: "text" })}>
          <Plus /> {known.some((it) => it.offer) ? "Other" : "Add"}
        </button>
      </div>
    </fieldset>
  );
}

interface RowProps {
  entry: Entry;
  known: Known[];
  keysId: string;
  /** Without an entry, the row is removed. */
  onChange: (entry?: Entry) => void;
}

function Row({ entry, known, keysId, onChange }: RowProps) {
  const find = (key: string) => known.find((it) => it.key === key);
  const [choicesId, about, name] = [useId(), find(entry.key), entry.key || "the new key"];
  return (
    <div className="row">
      <input
        aria-label="Key"
        placeholder="Key"
        list={keysId}
        spellCheck={false}
        value={entry.key}
        onChange={({ target: { value: key } }) => onChange({ ...entry, key, type: find(key)?.type ?? entry.type })}
      />
      <input
        aria-label={`Value of ${name}`}
        placeholder="Value"
        list={choicesId}
        spellCheck={false}
        value={entry.text}
        onChange={(event) => onChange({ ...entry, text: event.target.value })}
      />
      <datalist id={choicesId}>
        <Options of={about?.choices ?? []} />
      </datalist>
      <select
        aria-label={`Type of ${name}`}
        value={entry.type}
        onChange={(event) => onChange({ ...entry, type: event.target.value as ValueType })}
      >
        <Options of={TYPES} />
      </select>
      <button type="button" className="icon" aria-label={`Remove ${name}`} onClick={() => onChange()}>
        <X />
      </button>
      {about && <small>{about.hint}</small>}
    </div>
  );
}

interface PairsFieldProps extends Pick<EditorProps, "label" | "known"> {
  name: string;
  initial?: Table;
}

/** As a part of a form, from which `pairsIn` reads it. */
export function PairsField({ name, initial = {}, ...rest }: PairsFieldProps) {
  const [entries, setEntries] = useState(() => entriesOf(initial));
  return (
    <>
      <input type="hidden" name={name} value={JSON.stringify(entries)} />
      <PairsEditor {...rest} entries={entries} onChange={setEntries} />
    </>
  );
}

export function pairsIn(form: Form, name: string): Table {
  return tableOf(JSON.parse(form.text(name)) as Entry[]);
}
