// The messages that wait in a connection, or in a component's failure queue.

import { RefreshCw } from "lucide-react";
import { useState } from "react";

import { api } from "../../../api/client";
import { refreshAll, useGet } from "../../../api/queries";
import { bytes, count, plural } from "../../../lib/format";
import { Badge, Facts } from "../../../ui/figures";
import { Empty, Loaded, Notice } from "../../../ui/states";
import { numeric, Table } from "../../../ui/Table";
import { PageButton } from "../../../ui/PageButton";
import { toast } from "../../../ui/toasts";
import { previewOf } from "../../messages/body";
import { Body, type Message, propertiesOf } from "../../messages/MessageView";
import { useFlow } from "../context";
import { keyOf } from "../model/graph";
import { type Closable, FormDialog, Sheet } from "./frames";

/** Without `to`, it is the failure queue. */
export interface Place {
  from: string;
  to?: string;
}

const ROUTE = "/api/flows/{vhost}/{name}/messages";
const PAGE_SIZE = 10;
const SHOWN_BYTES = 64 * 1024;

function useWaiting({ from, to }: Place) {
  const { status } = useFlow();
  const component = from.split(".")[0]!;
  return to === undefined
    ? { name: `the failures of ${component}`, amount: status.components.get(component)?.held_failures }
    : { name: `${from} → ${to}`, amount: status.connections.get(keyOf({ from, to }))?.messages };
}

export function Peek({ place, onClose }: Closable & { place: Place }) {
  const [{ path, mayEdit }, { name, amount }] = [useFlow(), useWaiting(place)];
  const [[skip, setSkip], [opened, setOpened], [isEmptying, setEmptying]] = [
    useState(0),
    useState<string>(),
    useState(false),
  ];
  const query = { ...place, skip, count: PAGE_SIZE + 1, encoding: "base64", truncate: SHOWN_BYTES } as const;
  const found = useGet(ROUTE, { path, query }, { live: false, keep: true });
  const messages = found.data?.slice(0, PAGE_SIZE) ?? [];
  const shown = messages.find(({ id }) => id === opened) ?? messages[0];
  const empty = (
    <button type="button" className="risky" disabled={!amount} onClick={() => setEmptying(true)}>
      Empty it
    </button>
  );
  return (
    <Sheet title={`Inside ${name}`} className="peek" actions={mayEdit && empty} onClose={onClose}>
      <div className="actions">
        <button type="button" onClick={refreshAll}>
          <RefreshCw className={found.isFetching ? "spin" : undefined} /> Refresh
        </button>
        <small>{amount != null && `${plural(amount, "message")}. `}Looking consumes nothing.</small>
        <PageButton to="previous" disabled={skip === 0} onClick={() => setSkip(skip - PAGE_SIZE)} />
        <PageButton
          to="next"
          disabled={(found.data?.length ?? 0) <= PAGE_SIZE}
          onClick={() => setSkip(skip + PAGE_SIZE)}
        />
      </div>
      <Loaded query={found}>
        {() =>
          shown ? (
            <div className="browser">
              <div className="card">
                <Table<Message>
                  label="Messages"
                  rows={messages}
                  keyOf={({ id }) => [id]}
                  columns={[
                    { header: "No.", cell: (message) => count(skip + messages.indexOf(message) + 1) },
                    {
                      header: "Message",
                      kind: "main",
                      cell: (message) => (
                        <button
                          type="button"
                          className="link"
                          aria-current={message === shown || undefined}
                          onClick={() => setOpened(message.id)}
                        >
                          <code className="clipped">{previewOf(message).slice(0, 120) || "(empty)"}</code>
                          {message.state !== "ready" && <Badge tone="info">{message.state}</Badge>}
                        </button>
                      ),
                    },
                    numeric("Size", (message) => bytes(message.payload_bytes)),
                  ]}
                />
              </div>
              <div className="card">
                <Body message={shown} rest="A look inside shows no more." />
                <Facts facts={[["Routing key", shown.routing_key || undefined], ...propertiesOf(shown)]} />
              </div>
            </div>
          ) : (
            <Empty title={skip > 0 ? "There are no messages this far back" : "No messages are waiting"}>
              Stop the next component to let some gather.
            </Empty>
          )
        }
      </Loaded>
      {isEmptying && <Emptying place={place} onClose={() => setEmptying(false)} />}
    </Sheet>
  );
}

export function Emptying({ place, onClose }: Closable & { place: Place }) {
  const [{ path }, { name, amount }] = [useFlow(), useWaiting(place)];
  async function run() {
    await api.delete(ROUTE, { path, query: place });
    toast(`The messages in ${name} have been deleted.`);
    refreshAll();
  }
  return (
    <FormDialog title={`Empty ${name}?`} confirm="Delete the messages" danger run={run} onClose={onClose}>
      <Notice tone="warn">
        {amount == null ? "Its messages" : plural(amount, "message")} will be deleted for good. Undo does not bring them
        back.
      </Notice>
    </FormDialog>
  );
}
