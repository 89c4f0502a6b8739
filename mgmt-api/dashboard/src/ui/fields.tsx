import { cloneElement, type ReactElement, type ReactNode, type SyntheticEvent, useId } from "react";

import { useVhostNames } from "../api/shared";
import { useParam } from "../lib/location";

export class Form {
  constructor(private readonly data: FormData) {}

  text(name: string): string {
    return (this.data.get(name) as string | null) ?? "";
  }

  texts(name: string): string[] {
    return this.data.getAll(name) as string[];
  }

  flag(name: string): boolean {
    return this.data.has(name);
  }

  file(name: string): File {
    return this.data.get(name) as File;
  }
}

/** A handler for `onSubmit`. */
export function submitted(handle: (form: Form) => void) {
  return (event: SyntheticEvent<HTMLFormElement>) => {
    event.preventDefault();
    // React passes it up through a portal, from a dialog to the form that has the dialog's button.
    event.stopPropagation();
    handle(new Form(new FormData(event.currentTarget)));
  };
}

interface FieldProps {
  label: string;
  hint?: ReactNode;
  children: ReactElement<{ id?: string; "aria-describedby"?: string }>;
}

export function Field({ label, hint, children }: FieldProps) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {cloneElement(children, { id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface CheckProps {
  name: string;
  value?: string;
  label: string;
  hint?: string;
  checked?: boolean;
}

export function Check({ name, value, label, hint, checked }: CheckProps) {
  return (
    <label className="check">
      <input type="checkbox" name={name} value={value} defaultChecked={checked} />
      {label}
      {hint && <small>{hint}</small>}
    </label>
  );
}

/** Each is a value, or a value and its label. */
export type Choices = readonly (string | readonly [string, string])[];

export function Options({ of }: { of: Choices }) {
  return of.map((choice) => {
    const [value, label] = typeof choice === "string" ? [choice, choice] : choice;
    return (
      <option key={value} value={value}>
        {label}
      </option>
    );
  });
}

/** The one that the view is narrowed to, or else the first. */
export function useLikelyVhost(): string | undefined {
  const names = useVhostNames();
  return useParam("vhost") ?? (names.includes("/") ? "/" : names[0]);
}

export function VhostField({ label = "Virtual host", initial }: { label?: string; initial?: string }) {
  const [names, likely] = [useVhostNames(), useLikelyVhost()];
  return (
    <Field label={label}>
      <select key={names.length} name="vhost" defaultValue={initial ?? likely} required>
        <Options of={names} />
      </select>
    </Field>
  );
}
