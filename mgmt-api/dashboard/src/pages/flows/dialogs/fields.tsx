// Fields that several dialogs have.

import { Field, type Form, Options } from "../../../ui/fields";
import { words } from "../../../lib/format";
import { ancestorsOf, type Graph, NAME_FIELD, NAME_RULE } from "../model/graph";
import { COLOURS, tintOf } from "../parts";

/** An empty field leaves its setting out. */
export const textIn = (form: Form, name: string): string | undefined => form.text(name).trim() || undefined;
export const numberIn = (form: Form, name: string): number | undefined =>
  textIn(form, name) ? Number(form.text(name)) : undefined;

interface TextProps {
  label: string;
  name: string;
  value?: string | number;
  /** What holds if it is left empty. */
  usual?: string;
  hint?: string;
  isCount?: boolean;
}

export function TextField({ label, name, value, usual, hint, isCount }: TextProps) {
  const kind = isCount && { type: "number", min: 1 };
  return (
    <Field label={label} hint={hint}>
      <input name={name} defaultValue={value} placeholder={usual} autoComplete="off" spellCheck={false} {...kind} />
    </Field>
  );
}

export function NameField({ value, hint = NAME_RULE }: { value?: string; hint?: string }) {
  return (
    <Field label="Name" hint={hint}>
      <input name="name" defaultValue={value} {...NAME_FIELD} />
    </Field>
  );
}

export function DescriptionField({ value }: { value?: string }) {
  return (
    <Field label="Description">
      <textarea className="words" name="description" rows={2} defaultValue={value} />
    </Field>
  );
}

/** `own` is the group that is being placed, which cannot lie within itself. */
export function GroupField({ graph, value, own }: { graph: Graph; value?: string; own?: string }) {
  const names = [...graph.groups.keys()].filter((group) => !own || !ancestorsOf(graph, { group }).includes(own));
  return (
    <Field label="In the group">
      <select name="group" defaultValue={value}>
        <Options of={[["", "None"], ...names]} />
      </select>
    </Field>
  );
}

export function ColourField({ value = "" }: { value?: string }) {
  return (
    <fieldset>
      <legend>Colour</legend>
      <div className="swatches">
        {[...new Set(["", ...COLOURS, value])].map((colour) => (
          <input
            key={colour}
            type="radio"
            name="color"
            value={colour}
            defaultChecked={colour === value}
            aria-label={words(colour || "none")}
            title={words(colour || "none")}
            style={tintOf(colour)}
          />
        ))}
      </div>
    </fieldset>
  );
}
