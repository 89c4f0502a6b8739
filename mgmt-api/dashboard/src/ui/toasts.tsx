import { X } from "lucide-react";

import { createStore, useStore } from "../lib/store";
import { type Tone, TONE_ICONS } from "./states";

interface Toast {
  id: number;
  text: string;
  tone: Tone;
}

const SHOWN_MILLIS = 5000;
const toasts = createStore<Toast[]>([]);
let lastId = 0;

const dismiss = (id: number) => toasts.set(toasts.get().filter((other) => other.id !== id));

export const clearToasts = (): void => toasts.set([]);

/** Bad news stays until it is dismissed. */
export function toast(text: string, tone: Tone = "good"): void {
  const id = ++lastId;
  toasts.set([...toasts.get().slice(-3), { id, text, tone }]);
  if (tone === "good") setTimeout(() => dismiss(id), SHOWN_MILLIS);
}

export function Toasts() {
  return (
    <section className="toasts" aria-label="Outcomes" aria-live="polite">
      {useStore(toasts).map(({ id, text, tone }) => {
        const Icon = TONE_ICONS[tone];
        return (
          <div key={id} className={`toast ${tone}`}>
            <Icon />
            <span>{text}</span>
            <button className="icon" aria-label="Dismiss" onClick={() => dismiss(id)}>
              <X />
            </button>
          </div>
        );
      })}
    </section>
  );
}
