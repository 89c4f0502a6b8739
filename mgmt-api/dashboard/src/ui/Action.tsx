// A button that asks first, does its work, and says how that went.

import { useMutation, type UseMutationResult } from "@tanstack/react-query";
import { LoaderCircle, type LucideIcon, X } from "lucide-react";
import { type ReactNode, type RefObject, useEffect, useId, useRef, useState } from "react";
import { createPortal } from "react-dom";

import { refreshAll } from "../api/queries";
import { createStore } from "../lib/store";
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
  children: ReactNode;
}

interface ActionProps extends DialogProps {
  label: string;
  icon?: LucideIcon;
  look?: "primary" | "quiet" | "icon";
  disabled?: boolean;
  run: (form: Form) => Promise<Outcome | string>;
}

/** Whether a dialog is open. */
export const isAsking = createStore(false);

export function Action({ label, icon: Icon, look, disabled, run, ...rest }: ActionProps) {
  const [isOpen, setOpen] = useState(false);
  const dialog = useRef<HTMLDialogElement>(null);
  const work = useMutation({
    // The form may hold a password.
    gcTime: 0,
    mutationFn: (form: Form) => {
      const view = location.hash;
      return run(form).then((result) => ({ view, ...(typeof result === "string" ? { text: result } : result) }));
    },
    onSuccess({ view, text, tone, next }: Outcome & { view: string }) {
      dialog.current?.close();
      toast(text, tone);
      if (!next || next === view || location.hash !== view) return refreshAll();
      // The view that is being left may be of what has just been deleted.
      addEventListener("hashchange", () => setTimeout(refreshAll), { once: true });
      go(next);
    },
    onError(error) {
      if (!dialog.current?.open) toast(`${rest.title} ${error.message}`, "bad");
      // A part of it may have been done.
      refreshAll();
    },
  });
  return (
    <>
      <button
        type="button"
        className={`${look ?? ""} ${rest.danger ? "risky" : ""}`}
        aria-label={look === "icon" ? label : undefined}
        title={look === "icon" ? label : undefined}
        disabled={disabled}
        onClick={() => {
          setOpen(true);
          // What it says will be lost must be current, also while updates are paused.
          if (rest.danger) refreshAll();
        }}
      >
        {work.isPending ? <LoaderCircle className="spin" /> : Icon && <Icon />}
        {look !== "icon" && label}
      </button>
      {/* In a row of a live table it would be closed whenever the row moved. */}
      {isOpen &&
        createPortal(
          <Dialog
            {...rest}
            ref={dialog}
            work={work}
            onClose={() => {
              setOpen(false);
              if (!work.isPending) work.reset();
            }}
          />,
          document.body,
        )}
    </>
  );
}

interface OpenDialogProps extends DialogProps {
  ref: RefObject<HTMLDialogElement | null>;
  work: Pick<UseMutationResult<unknown, Error, Form>, "error" | "isPending"> & { mutate: (form: Form) => void };
  onClose: () => void;
}

function Dialog({ ref: dialog, title, confirm, danger, wide, work, children, onClose }: OpenDialogProps) {
  const titleId = useId();
  const close = () => dialog.current?.close();

  useEffect(() => {
    dialog.current!.showModal();
    // So that a stray Enter destroys nothing.
    const first = danger
      ? null
      : dialog.current!.querySelector<HTMLElement>(".body :is(input:not([type=hidden]), select, textarea):enabled");
    (first ?? dialog.current!.querySelector<HTMLElement>("footer button"))?.focus();
    isAsking.set(true);
    return () => isAsking.set(false);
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
