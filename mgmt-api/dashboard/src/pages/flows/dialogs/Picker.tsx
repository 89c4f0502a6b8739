// A list to choose from, by typing and the arrow keys, or by the mouse.

import { type KeyboardEvent, type ReactNode, useId, useState } from "react";

interface Option {
  value: string;
  /** If it is not the value. */
  name?: string;
  /** What else the search looks at. */
  about: string;
  content: ReactNode;
}

/** Those whose names match come first. */
function matching(options: Option[], typed: string): Option[] {
  const text = typed.trim().toLowerCase();
  const rankOf = (option: Option) => {
    const [name, about] = [(option.name ?? option.value).toLowerCase(), option.about.toLowerCase()];
    return [name === text, name.startsWith(text), name.includes(text), about.includes(text)].indexOf(true);
  };
  return options.filter((it) => rankOf(it) >= 0).toSorted((one, other) => rankOf(one) - rankOf(other));
}

export function usePicker(options: Option[], isOpen: boolean, onPick: (value: string) => void) {
  const [id, [typed, setTyped], [wanted, setWanted]] = [useId(), useState(""), useState<string>()];
  const shown = isOpen ? matching(options, typed) : [];
  const index = Math.max(
    0,
    shown.findIndex(({ value }) => value === wanted),
  );

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (shown.length === 0 || (!step && event.key !== "Enter")) return;
    event.preventDefault();
    if (!step) return onPick(shown[index]!.value);
    const next = (index + step + shown.length) % shown.length;
    setWanted(shown[next]!.value);
    document.getElementById(`${id}-${next}`)?.scrollIntoView({ block: "nearest" });
  }

  function type(text: string) {
    setTyped(text);
    setWanted(undefined);
  }

  const input = {
    role: "combobox",
    "aria-expanded": isOpen,
    "aria-controls": id,
    "aria-activedescendant": shown[index] && `${id}-${index}`,
    autoComplete: "off",
    spellCheck: false,
    value: typed,
    onChange: (event: { target: HTMLInputElement }) => type(event.target.value),
    onKeyDown,
  };
  const list = (label: string, pickOn: "click" | "doubleClick") => (
    <>
      <div id={id} role="listbox" aria-label={label}>
        {shown.map(({ value, content }, number) => (
          // oxlint-disable-next-line jsx-a11y/click-events-have-key-events -- The keyboard works in the field.
          <div
            key={value}
            id={`${id}-${number}`}
            role="option"
            tabIndex={-1}
            aria-selected={number === index}
            onMouseDown={(event) => event.preventDefault()}
            onClick={() => (pickOn === "click" ? onPick : setWanted)(value)}
            onDoubleClick={() => onPick(value)}
          >
            {content}
          </div>
        ))}
      </div>
      {shown.length === 0 && <output>Nothing matches.</output>}
    </>
  );
  return { input, list, current: shown[index]?.value, clear: () => type("") };
}

/** Within a form, to which it gives its choice as `choice`, and which a double click submits. */
export function Picker({ label, options }: { label: string; options: Option[] }) {
  const id = useId();
  const field = () => document.getElementById(id) as HTMLInputElement;
  const { input, list, current } = usePicker(options, true, () => field().form!.requestSubmit());
  return (
    <>
      <input {...input} id={id} aria-label={label} placeholder={label} />
      <input type="hidden" name="choice" value={current ?? ""} />
      <div className="picker">{list(label, "doubleClick")}</div>
    </>
  );
}
