// The form that is generated from a type's schema.

import { KeyRound, Plus, X } from "lucide-react";
import type { KeyboardEvent } from "react";

import { Field, Options } from "../../../ui/fields";
import { type Draft, draftOf, MASK, type Scalar, type Setting } from "../model/schema";
import { Prose } from "../parts";

const FORMAT_HINTS: Record<string, string> = {
  duration: "Such as 500ms, 5s or 1h",
  size: "Such as 64KiB or 1GB",
  template: "Text, with ${header} or ${expression}",
  condition: "A condition",
  jsonpath: "A JSONPath, such as $.id",
  regex: "A regular expression",
};

interface InputProps {
  scalar: Scalar;
  text: string;
  onChange: (text: string) => void;
  id?: string;
  "aria-label"?: string;
  /** Whether a list of choices starts with none. */
  mayBeUnset?: boolean;
}

/** As in a field of one line. Shift+Enter breaks the line. */
function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>) {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  event.currentTarget.form!.requestSubmit();
}

function Input({ scalar, text, onChange, mayBeUnset, ...labels }: InputProps) {
  const shared = {
    ...labels,
    value: text,
    onChange: (event: { target: { value: string } }) => onChange(event.target.value),
  };
  const rows = (least: number) => Math.min(14, Math.max(least, text.split("\n").length));
  switch (scalar.kind) {
    case "secret":
      // A password field would drop the line breaks of a key.
      return scalar.isMultiline ? (
        <textarea {...shared} rows={rows(3)} spellCheck={false} autoComplete="off" />
      ) : (
        <input {...shared} type="password" autoComplete="new-password" />
      );
    case "number":
      return <input {...shared} type="number" min={scalar.least} max={scalar.most} step={scalar.isWhole ? 1 : "any"} />;
    case "choice": {
      const values = new Set([...(mayBeUnset ? [""] : []), ...scalar.choices.map(({ value }) => value), text]);
      return (
        <select {...shared}>
          <Options of={[...values].map((value) => [value, value || "Not set"])} />
        </select>
      );
    }
    case "json":
      return <textarea {...shared} rows={rows(3)} spellCheck={false} placeholder="JSON" />;
    case "text":
      return scalar.format === "multiline" ? (
        <textarea {...shared} rows={rows(3)} spellCheck={false} />
      ) : (
        <textarea
          {...shared}
          className="line"
          rows={rows(1)}
          spellCheck={false}
          placeholder={FORMAT_HINTS[scalar.format ?? ""]}
          onKeyDown={submitOnEnter}
        />
      );
  }
}

interface PropertyProps {
  setting: Setting;
  stored: unknown;
  /** Missing until it is touched. */
  draft?: Draft;
  onChange: (draft: Draft) => void;
}

function Help({ setting: { help, isRequired, fallback, shape }, text }: { setting: Setting; text?: string }) {
  const chosen = shape.kind === "choice" ? shape.choices.find(({ value }) => value === text) : undefined;
  const usual = typeof fallback === "object" ? "" : String(fallback ?? "");
  const notes = [isRequired && "Required.", help, chosen?.help && `\`${chosen.value}\`: ${chosen.help}`];
  if (usual && usual !== text && shape.kind !== "flag")
    notes.push(`The default is \`${usual.replaceAll("\n", "\\n")}\`.`);
  return <Prose text={notes.filter(Boolean).join(" ")} />;
}

export function Property({ setting, stored, draft: touched, onChange }: PropertyProps) {
  const { name, shape } = setting;
  const draft = touched ?? draftOf(setting, stored);
  const text = draft[0]?.text ?? "";
  const help = <Help setting={setting} text={text} />;
  const set = (text: string) => onChange([{ key: "", text }]);

  if (stored === MASK && !touched) {
    return (
      <fieldset className="rows">
        <legend>{name}</legend>
        <div className="stored-secret">
          <KeyRound /> It is secret, and never shown.
          <button
            type="button"
            aria-label={`Replace or remove ${name}`}
            onClick={() => onChange(draftOf(setting, undefined))}
          >
            Replace or remove
          </button>
        </div>
        <small>{help}</small>
      </fieldset>
    );
  }
  if (shape.kind === "flag") {
    return (
      <label className="check">
        <input
          type="checkbox"
          aria-label={name}
          checked={text === "true"}
          onChange={(event) => set(String(event.target.checked))}
        />
        <span>{name}</span>
        <small>{help}</small>
      </label>
    );
  }
  if ("of" in shape) {
    return (
      <fieldset className={`rows ${shape.kind}`}>
        <legend>{name}</legend>
        <Rows name={name} scalar={shape.of} hasKeys={shape.kind === "map"} rows={draft} onChange={onChange} />
        <small>{help}</small>
      </fieldset>
    );
  }
  return (
    <Field label={name} hint={help}>
      <Input scalar={shape} text={text} onChange={set} mayBeUnset={setting.fallback === undefined} />
    </Field>
  );
}

interface RowsProps {
  name: string;
  scalar: Scalar;
  hasKeys: boolean;
  rows: Draft;
  onChange: (rows: Draft) => void;
}

const BLANK = { key: "", text: "" };

function Rows({ name, scalar, hasKeys, rows: given, onChange }: RowsProps) {
  const rows = given.length > 0 ? given : [BLANK];
  return rows.map((row, index) => {
    const label = `${name} ${index + 1}`;
    return (
      <div key={index} className="row">
        {hasKeys && (
          <input
            className="code"
            aria-label={`Name in ${label}`}
            placeholder="Name"
            spellCheck={false}
            value={row.key}
            onChange={(event) => onChange(rows.with(index, { ...row, key: event.target.value }))}
          />
        )}
        <Input
          aria-label={label}
          scalar={scalar}
          text={row.text}
          onChange={(text) => onChange(rows.with(index, { ...row, text }))}
        />
        <button
          type="button"
          className="icon"
          aria-label={`Remove ${label}`}
          title="Remove"
          onClick={() => onChange(rows.toSpliced(index, 1))}
        >
          <X />
        </button>
        <button
          type="button"
          className="icon"
          aria-label={`Add below ${label}`}
          title="Add one below"
          onClick={() => onChange(rows.toSpliced(index + 1, 0, BLANK))}
        >
          <Plus />
        </button>
      </div>
    );
  });
}
