import type { UseMutationResult } from "@tanstack/react-query";
import { LoaderCircle, X } from "lucide-react";
import { type ReactNode, type RefObject, useEffect, useId } from "react";
import { createPortal } from "react-dom";

import { createStore } from "../lib/store";
import { type Form, submitted } from "./fields";
import { Notice } from "./states";

/** Whether a dialog is open. */
export const isAsking = createStore(false);

interface ModalProps {
  ref: RefObject<HTMLDialogElement | null>;
  title: string;
  className?: string;
  /** Whether the focus starts on its first field, rather than on the button that closes it. */
  startsInField?: boolean;
  onSubmit?: (form: Form) => void;
  onClose: () => void;
  children: ReactNode;
}

const FIELDS = ".body :is(input:not([type=hidden]), select, textarea):enabled:not([hidden] *)";

export function Modal({ ref: dialog, title, className, startsInField, onSubmit, onClose, children }: ModalProps) {
  const titleId = useId();

  useEffect(() => {
    dialog.current!.showModal();
    const first = startsInField ? dialog.current!.querySelector<HTMLElement>(FIELDS) : null;
    (first ?? dialog.current!.querySelector<HTMLElement>("footer button"))?.focus();
    isAsking.set(true);
    return () => isAsking.set(false);
  }, [dialog, startsInField]);

  // In a row of a live table it would be closed whenever the row moved.
  return createPortal(
    <dialog
      ref={dialog}
      className={className}
      aria-labelledby={titleId}
      // React passes it up from a dialog that this one has opened.
      onClose={(event) => event.target === dialog.current && onClose()}
    >
      <form onSubmit={submitted((form) => onSubmit?.(form))}>
        <header>
          <h2 id={titleId} className="name">
            {title}
          </h2>
          <button type="button" className="icon" aria-label="Close" onClick={() => dialog.current?.close()}>
            <X />
          </button>
        </header>
        {children}
      </form>
    </dialog>,
    document.body,
  );
}

export interface DialogProps {
  title: string;
  /** The text of the button that does it. */
  confirm: string;
  /** Something is lost by it. */
  danger?: boolean;
  wide?: boolean;
  className?: string;
  children: ReactNode;
}

interface OpenDialogProps extends DialogProps, Pick<ModalProps, "ref" | "onClose"> {
  work: Pick<UseMutationResult<unknown, Error, Form>, "error" | "isPending"> & { mutate: (form: Form) => void };
}

export function Dialog({ confirm, danger, wide, className = "", work, children, ...modal }: OpenDialogProps) {
  return (
    <Modal
      {...modal}
      className={`${wide ? "wide" : ""} ${className}`}
      // So that a stray Enter destroys nothing.
      startsInField={!danger}
      onSubmit={(form) => work.mutate(form)}
    >
      <div className="body">{children}</div>
      {work.error && <Notice tone="bad">{work.error.message}</Notice>}
      <footer>
        <button type="button" onClick={() => modal.ref.current?.close()}>
          {work.isPending ? "Hide" : "Cancel"}
        </button>
        <button className={danger ? "danger" : "primary"} disabled={work.isPending}>
          {work.isPending && <LoaderCircle className="spin" />}
          {confirm}
        </button>
      </footer>
    </Modal>
  );
}
