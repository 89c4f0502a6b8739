// A button that asks first, does its work, and says how that went.

import { useMutation } from "@tanstack/react-query";
import { LoaderCircle, type LucideIcon } from "lucide-react";
import { useRef, useState } from "react";

import { refreshAll } from "../api/queries";
import { go } from "../lib/location";
import { Dialog, type DialogProps } from "./Dialog";
import type { Form } from "./fields";
import type { Tone } from "./states";
import { toast } from "./toasts";

export interface Outcome {
  text: string;
  tone?: Tone;
  /** The view to go on to. */
  next?: string;
}

interface ActionProps extends DialogProps {
  label: string;
  icon?: LucideIcon;
  look?: "primary" | "quiet" | "icon";
  disabled?: boolean;
  run: (form: Form) => Promise<Outcome | string>;
}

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
      {isOpen && (
        <Dialog
          {...rest}
          ref={dialog}
          work={work}
          onClose={() => {
            setOpen(false);
            if (!work.isPending) work.reset();
          }}
        />
      )}
    </>
  );
}
