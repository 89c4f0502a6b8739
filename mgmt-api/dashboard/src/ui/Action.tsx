// A button that asks first, does its work, and says how that went.

import { useMutation } from "@tanstack/react-query";
import { LoaderCircle, type LucideIcon, X } from "lucide-react";
import { type ReactNode, useEffect, useId, useRef, useState } from "react";
import { createPortal } from "react-dom";

import { refreshAll } from "../api/queries";
import { go } from "../lib/location";
import { type Form, submitted } from "./fields";
import { Notice, type Tone } from "./states";
import { toast } from "./toasts";

export interface Outcome {
  text: string;
  tone?: Tone;
  /** The view to go on to. */
  next?: string;
}

interface DialogProps {
  title: string;
  /** The text of the button that does it. */
  confirm: string;
  /** Something is lost by it. */
  danger?: boolean;
  wide?: boolean;
  run: (form: Form) => Promise<Outcome | string>;
  children: ReactNode;
}

interface ActionProps extends DialogProps {
  label: string;
  icon?: LucideIcon;
  look?: "primary" | "quiet" | "icon";
  disabled?: boolean;
}

export function announce(result: Outcome | string): void {
  const { text, tone, next }: Outcome = typeof result === "string" ? { text: result } : result;
  toast(text, tone);
  if (!next) return refreshAll();
  // The view that is being left may be of what has just been deleted.
  addEventListener("hashchange", () => setTimeout(refreshAll), { once: true });
  go(next);
}

export function Action({ label, icon: Icon, look, disabled, ...dialog }: ActionProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button
        type="button"
        className={`${look ?? ""} ${dialog.danger ? "risky" : ""}`}
        aria-label={look === "icon" ? label : undefined}
        title={look === "icon" ? label : undefined}
        disabled={disabled}
        onClick={() => setOpen(true)}
      >
        {Icon && <Icon />}
        {look !== "icon" && label}
      </button>
      {/* In a row of a live table it would be closed whenever the row moved. */}
      {isOpen && createPortal(<Dialog {...dialog} onClose={() => setOpen(false)} />, document.body)}
    </>
  );
}

function Dialog({ title, confirm, danger, wide, run, children, onClose }: DialogProps & { onClose: () => void }) {
  const [dialog, titleId] = [useRef<HTMLDialogElement>(null), useId()];
  const close = () => dialog.current?.close();
  const work = useMutation({
    // The form may hold a password.
    gcTime: 0,
    mutationFn: run,
    onSuccess(result) {
      close();
      announce(result);
    },
    onError(error) {
      if (!dialog.current?.open) toast(`${title}: ${error.message}`, "bad");
    },
  });

  useEffect(() => {
    dialog.current!.showModal();
    // So that a stray Enter destroys nothing.
    const first = danger
      ? null
      : dialog.current!.querySelector<HTMLElement>(".body :is(input, select, textarea):enabled");
    (first ?? dialog.current!.querySelector<HTMLElement>("footer button"))?.focus();
  }, [dialog, danger]);

  return (
    <dialog ref={dialog} className={wide ? "wide" : undefined} aria-labelledby={titleId} onClose={onClose}>
      <form onSubmit={submitted((form) => work.mutate(form))}>
        <header>
          <h2 id={titleId} className="name">
            {title}
          </h2>
          <button type="button" className="icon" aria-label="Close" onClick={close}>
            <X />
          </button>
        </header>
        <div className="body">{children}</div>
        {work.error && <Notice tone="bad">{work.error.message}</Notice>}
        <footer>
          <button type="button" onClick={close}>
            {work.isPending ? "Hide" : "Cancel"}
          </button>
          <button className={danger ? "danger" : "primary"} disabled={work.isPending}>
            {work.isPending && <LoaderCircle className="spin" />}
            {confirm}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
