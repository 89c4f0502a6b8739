// The graph of bindings, and the way that the broker's router takes through it for a key.

import { lazy, Suspense } from "react";

import { api } from "../../api/client";
import { type Query, useAnswer } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { Boundary } from "../../app/Boundary";
import { count, duration, plural } from "../../lib/format";
import { exchangeInPath } from "../../lib/links";
import { setParams, useParam } from "../../lib/location";
import { useSettled } from "../../lib/useSettled";
import { Field } from "../../ui/fields";
import { Card } from "../../ui/Page";
import { type Entry, tableOf } from "../../ui/pairs/entries";
import { PairsEditor } from "../../ui/pairs/PairsEditor";
import { Loaded, Loading, Notice } from "../../ui/states";
import { QueueLink } from "../queues/parts";
import type { Exchange } from "./parts";
import { useWires } from "./useWires";

const Graph = lazy(() => import("./Graph"));

const MOST_NAMED = 30;

/** A URL may have been cut or edited. */
function entriesIn(text: string): Entry[] {
  try {
    return (JSON.parse(text) as Entry[]).map(({ key, type, text }) => ({ key: String(key), type, text: String(text) }));
  } catch {
    return [];
  }
}

export function Routing({ exchange: { vhost, name } }: { exchange: Exchange }) {
  const [key, headers] = [useParam("key") ?? "", useParam("headers") ?? "[]"];
  const isTesting = key !== "" || headers !== "[]";
  const [settledKey, settledHeaders] = [useSettled(key), useSettled(headers)];
  const routing = useAnswer(
    ["route", vhost, name, settledKey, settledHeaders],
    async (signal) => {
      const body = { routing_key: settledKey, properties: { headers: tableOf(entriesIn(settledHeaders)) } };
      return api.post("/api/exchanges/{vhost}/{name}/route", {
        path: { vhost, name: exchangeInPath(name) },
        body,
        signal,
      });
    },
    { keep: true },
  );
  const wires = useWires(vhost, name);
  return (
    <Card title="Routing">
      <div className="tester">
        <Field label="Where would this key go?" hint="The broker’s own router answers. No message is sent.">
          <input
            placeholder="Routing key"
            autoCapitalize="none"
            autoComplete="off"
            spellCheck={false}
            value={key}
            onChange={(event) => setParams({ key: event.target.value })}
          />
        </Field>
        <PairsEditor
          label="With the headers"
          entries={entriesIn(headers)}
          onChange={(entries) => setParams({ headers: entries.length > 0 ? JSON.stringify(entries) : undefined })}
        />
      </div>
      <output className="verdict">
        <Verdict routing={routing} vhost={vhost} isTesting={isTesting} />
      </output>
      <Loaded query={wires}>
        {(known) => (
          <Boundary>
            <Suspense fallback={<Loading />}>
              <Graph
                vhost={vhost}
                root={name}
                wires={known}
                steps={isTesting && routing.isSuccess ? routing.data.steps : undefined}
              />
            </Suspense>
          </Boundary>
        )}
      </Loaded>
    </Card>
  );
}

function Verdict({
  routing,
  vhost,
  isTesting,
}: {
  routing: Query<Schemas["Routing"]>;
  vhost: string;
  isTesting: boolean;
}) {
  if (routing.error) return <Notice tone="warn">{routing.error.message}</Notice>;
  if (!routing.data) return null;
  const [{ queues }, subject] = [routing.data, isTesting ? "It" : "A message with an empty key"];
  if (queues.length === 0) {
    return (
      <Notice tone={isTesting ? "warn" : "info"}>
        {subject} would reach no queue. It would be dropped, or returned if it is mandatory.
      </Notice>
    );
  }
  return (
    <Notice tone={isTesting ? "good" : "info"}>
      <p className="inline-list">
        {subject} would reach {plural(queues.length, "queue")}:
        {queues.slice(0, MOST_NAMED).map(({ name, delay }) => (
          <span key={name}>
            <QueueLink vhost={vhost} name={name} tellsVhost={false} />{" "}
            {delay != null && <small>after {duration(delay)}</small>}
          </span>
        ))}
        {queues.length > MOST_NAMED && `and ${count(queues.length - MOST_NAMED)} more`}
      </p>
    </Notice>
  );
}
