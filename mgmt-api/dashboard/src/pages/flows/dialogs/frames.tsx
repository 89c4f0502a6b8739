// What the dialogs of the canvas are built on. Unlike an `Action`, they have no button of their own.

import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useRef, useState } from "react";

import { Dialog, type DialogProps, Modal } from "../../../ui/Dialog";
import type { Form } from "../../../ui/fields";
import { Notice } from "../../../ui/states";
import { toast } from "../../../ui/toasts";
import { type Flow, useFlow } from "../context";
import { Declined, type Question } from "../model/editor";

export interface Closable {
  onClose: () => void;
}

/** A form is filled once, so what it saves is the difference to the flow as it was then. */
export function useFlowAsOpened(): Flow {
  const flow = useFlow();
  const [{ graph, edit }] = useState(flow);
  return { ...flow, graph, edit };
}

/** It stays open, with what has been typed, until `run` has succeeded. */
export function FormDialog({ run, ...rest }: DialogProps & Closable & { run: (form: Form) => Promise<unknown> }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const work = useMutation({
    // The form may hold a secret.
    gcTime: 0,
    mutationFn: run,
    onSuccess: () => dialog.current?.close(),
    onError: (error) => dialog.current?.open || error instanceof Declined || toast(error.message, "bad"),
  });
  return (
    <Dialog {...rest} ref={dialog} work={{ ...work, error: work.error instanceof Declined ? null : work.error }} />
  );
}

interface SheetProps extends Closable {
  title: string;
  className: string;
  actions?: ReactNode;
  children: ReactNode;
}

/** Only for reading. */
export function Sheet({ actions, children, ...modal }: SheetProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  return (
    <Modal {...modal} ref={dialog}>
      <div className="body">{children}</div>
      <footer className="reversed">
        <button type="button" onClick={() => dialog.current?.close()}>
          Done
        </button>
        {actions}
      </footer>
    </Modal>
  );
}

const QUESTIONS = {
  clash: {
    title: "Someone else has changed this too",
    confirm: "Overwrite with mine",
    advice: "Their other changes stay either way.",
  },
  stop: {
    title: "Stop components that are running?",
    confirm: "Save and stop them",
    advice: "Their messages wait meanwhile. Undo does not start them again.",
  },
  discard: {
    title: "Discard the waiting messages?",
    confirm: "Discard the messages",
    advice: "They cannot be brought back. To keep them, let the flow work them off first.",
  },
};

export function QuestionDialog({ question: { kind, step, reasons, answer } }: { question: Question }) {
  const { advice, ...texts } = QUESTIONS[kind];
  return (
    <FormDialog {...texts} danger run={async () => answer(true)} onClose={() => answer(false)}>
      <p className="name">“{step}” has not been saved yet.</p>
      <Notice tone="warn">
        {reasons.map((reason) => (
          <p key={reason} className="name">
            {reason}
          </p>
        ))}
      </Notice>
      <p>{advice}</p>
    </FormDialog>
  );
}
