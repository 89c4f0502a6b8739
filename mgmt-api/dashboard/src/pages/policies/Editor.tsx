import { useState } from "react";

import { api, refuseIfTaken } from "../../api/client";
import { getList, useAnswer } from "../../api/queries";
import { useVhostNames } from "../../api/shared";
import type { Schemas } from "../../api/types";
import { count } from "../../lib/format";
import { href } from "../../lib/location";
import { useSettled } from "../../lib/useSettled";
import { Action } from "../../ui/Action";
import { Field, Options } from "../../ui/fields";
import { Card } from "../../ui/Page";
import { entriesOf, type Entry, tableOf } from "../../ui/pairs/entries";
import { PairsEditor } from "../../ui/pairs/PairsEditor";
import { Empty, Loaded, Notice } from "../../ui/states";
import { APPLY_TO, type Kind, KINDS, keysFor, objectsText } from "./kinds";
import { AffectedTable, CopyChanges, type Preview, totalOf } from "./Preview";

interface Draft {
  vhost: string;
  name: string;
  pattern: string;
  applyTo: string;
  priority: string;
  entries: Entry[];
}

/** The keys under which a queue can lose messages that it holds now. */
const DESTRUCTIVE = [
  "max-length",
  "max-length-bytes",
  "message-ttl",
  "expires",
  "delivery-limit",
  "max-age",
  "stream-cleanup-policy",
];

function bodyOf({ pattern, applyTo, priority, entries }: Draft) {
  if (!Number.isSafeInteger(Number(priority))) throw new Error("The priority must be a whole number.");
  return { pattern, "apply-to": applyTo, priority: Number(priority), definition: tableOf(entries) };
}

/** The matches show while the definition is still being typed. */
async function previewOf(kind: Kind, draft: Draft, signal: AbortSignal): Promise<Preview> {
  const path = { vhost: draft.vhost, name: draft.name || "(new)" };
  const entries = draft.entries.filter(({ key, text, type }) => key && (text || type === "text"));
  return api.post(`/api/${kind}/{vhost}/{name}/preview`, { path, body: bodyOf({ ...draft, entries }), signal });
}

export function Editor({ kind, initial, isNew }: { kind: Kind; initial: Schemas["Policy"]; isNew: boolean }) {
  const [draft, setDraft] = useState<Draft>(() => {
    const { vhost, name, pattern, priority, definition } = initial;
    return {
      vhost,
      name,
      pattern,
      applyTo: initial["apply-to"],
      priority: String(priority),
      entries: entriesOf(definition),
    };
  });
  const [vhosts, { noun, one }] = [useVhostNames(), KINDS[kind]];
  const bound = (field: Exclude<keyof Draft, "entries">) => ({
    value: draft[field],
    onChange: (event: { target: { value: string } }) => setDraft({ ...draft, [field]: event.target.value }),
  });
  const settled = useSettled(JSON.stringify(draft));
  const preview = useAnswer(
    ["preview", kind, settled],
    (signal) => previewOf(kind, JSON.parse(settled) as Draft, signal),
    {
      keep: true,
      live: false,
    },
  );
  const risks = draft.entries.map(({ key }) => key).filter((key) => DESTRUCTIVE.includes(key));
  const { vhost, name } = draft;

  return (
    <div className="columns">
      <Card title="Terms">
        <div className="form">
          <div className="fields">
            <Field label="Name">
              <input {...bound("name")} disabled={!isNew} autoCapitalize="none" autoComplete="off" />
            </Field>
            <Field label="Virtual host">
              <select {...bound("vhost")} disabled={!isNew}>
                <Options of={vhosts} />
              </select>
            </Field>
          </div>
          <Field label="Pattern" hint="A regular expression for names. An empty one matches all.">
            <input
              {...bound("pattern")}
              className="code"
              placeholder="^ha\."
              spellCheck={false}
              autoCapitalize="none"
            />
          </Field>
          <div className="fields">
            <Field label="Applies to">
              <select {...bound("applyTo")}>
                <Options of={APPLY_TO} />
              </select>
            </Field>
            <Field label="Priority">
              <input {...bound("priority")} type="number" />
            </Field>
          </div>
          <PairsEditor
            label="Definition"
            known={keysFor(kind, draft.applyTo)}
            entries={draft.entries}
            onChange={(entries) => setDraft({ ...draft, entries })}
          />
          {draft.entries.length > 0 && preview.data?.fault && <Notice tone="warn">{preview.data.fault}</Notice>}
          <div className="actions">
            <a className="button" href={isNew ? href([kind]) : href([kind, vhost, name])}>
              Cancel
            </a>
            <Action
              label={`Save the ${noun}`}
              look="primary"
              title={`Apply ${name}?`}
              confirm="Apply it now"
              disabled={!name || draft.entries.length === 0}
              run={async () => {
                if (isNew) await refuseIfTaken(one, getList(`/api/${kind}/{vhost}`, { path: { vhost } }), name);
                await api.put(`/api/${kind}/{vhost}/{name}`, { path: { vhost, name }, body: bodyOf(draft) });
                return { text: `The ${noun} ${name} is in force.`, next: href([kind, vhost, name]) };
              }}
            >
              {preview.isSuccess && !preview.isPlaceholderData && (
                <>
                  <p>{summaryOf(preview.data, draft.applyTo)}</p>
                  <CopyChanges preview={preview.data} />
                </>
              )}
              {risks.length > 0 && (
                <Notice tone="warn">
                  With {risks.join(" and ")}, messages can be dropped. That holds at once, for queues that exist too.
                </Notice>
              )}
            </Action>
          </div>
        </div>
      </Card>
      <Card title="Preview" note={preview.isSuccess && summaryOf(preview.data, draft.applyTo)}>
        <Loaded query={preview}>
          {(data) =>
            totalOf(data) === 0 ? (
              <Empty title="Nothing matches">
                {data.fault ?? "It will apply to whatever is declared later under a matching name."}
              </Empty>
            ) : (
              <>
                <CopyChanges preview={data} />
                <AffectedTable preview={data} vhost={vhost} />
              </>
            )
          }
        </Loaded>
      </Card>
    </div>
  );
}

function summaryOf({ applies, outranked, passed_over, released }: Preview, applyTo: string): string {
  return [
    `It will apply to ${objectsText(applies, applyTo)}.`,
    outranked + passed_over > 0 && `It matches ${count(outranked + passed_over)} more, to which it will not.`,
    released > 0 && `${count(released)} will lose it.`,
  ]
    .filter(Boolean)
    .join(" ");
}
