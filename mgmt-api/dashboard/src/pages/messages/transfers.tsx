// Moving, copying, replaying and deleting the chosen messages, or all.

import { useState } from "react";

import { api } from "../../api/client";
import { useVhostNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count, plural } from "../../lib/format";
import { Action, type Outcome } from "../../ui/Action";
import { Check, Field, Options } from "../../ui/fields";
import { Notice } from "../../ui/states";
import { NameField } from "../queues/parts";

interface TransfersProps {
  vhost: string;
  name: string;
  ids: string[] | "all";
  /** How many that is. */
  amount: number;
  hasDeadLetters: boolean;
  onDone: () => void;
}

function report({ done, skipped }: Schemas["Tally"], deed: string, expected: number): Outcome {
  const missed = Math.max(skipped, expected - done);
  const rest = `${count(missed)} could not be: held by a consumer, delayed, gone, or with no queue to go to.`;
  return { text: `${plural(done, "message")} ${deed}. ${missed > 0 ? rest : ""}`, tone: missed > 0 ? "warn" : "good" };
}

export function Transfers({ ids, amount, hasDeadLetters, onDone, ...path }: TransfersProps) {
  const subject = `${ids === "all" ? "all " : ""}${plural(amount, "message")}`;
  async function perform(deed: "move" | "copy" | "replay" | "delete", past: string, target = {}) {
    const body = { ...(ids === "all" ? { all: true } : { ids: ids.join() }), ...target };
    const tally = await api.post(`/api/queues/{vhost}/{name}/messages/${deed}`, { path, body });
    onDone();
    return report(tally, past, amount);
  }
  return (
    <>
      <Action
        label="Move"
        title={`Move ${subject}`}
        confirm="Move"
        disabled={amount === 0}
        run={(form) => {
          const target = { to: form.text("to"), to_vhost: form.text("vhost") };
          return form.flag("copy") ? perform("copy", "copied", target) : perform("move", "moved", target);
        }}
      >
        <p>A message leaves this queue only once the other has confirmed it. Only ready messages move.</p>
        <Target own={path.vhost} />
        <Check name="copy" label="Keep them here too" />
      </Action>
      {hasDeadLetters && (
        <Action
          label="Replay"
          title={`Replay ${subject}?`}
          confirm="Replay"
          disabled={amount === 0}
          run={() => perform("replay", "replayed")}
        >
          <p>
            Each dead letter moves back to the queue in which it last died, as its x-death header says, and is consumed
            there again. Other messages stay here.
          </p>
        </Action>
      )}
      <Action
        label="Delete"
        title={`Delete ${subject}?`}
        confirm={`Delete ${subject}`}
        danger
        disabled={amount === 0}
        run={() => perform("delete", "deleted")}
      >
        <Notice tone="warn">
          They are deleted from {path.name} for good, and are not dead-lettered.
          {ids === "all" && " So are any that arrive before you confirm."}
        </Notice>
        <p>Messages that consumers hold stay with them.</p>
      </Action>
    </>
  );
}

function Target({ own }: { own: string }) {
  const [[vhost, setVhost], names] = [useState(own), useVhostNames()];
  return (
    <div className="fields">
      <NameField label="To the queue" name="to" vhost={vhost} of="queues" />
      <Field label="In the virtual host">
        <select name="vhost" value={vhost} onChange={(event) => setVhost(event.target.value)}>
          <Options of={names} />
        </select>
      </Field>
    </div>
  );
}
