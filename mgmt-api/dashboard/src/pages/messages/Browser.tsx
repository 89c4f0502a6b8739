// It only peeks, and asks again only when told to, so that rows stay still while they are chosen.

import { RefreshCw } from "lucide-react";
import { useEffect, useRef, useState } from "react";

import { refreshAll, useGet } from "../../api/queries";
import { bytes, count, plural, words } from "../../lib/format";
import { hrefHere, setParams, useParam } from "../../lib/location";
import { Options, submitted } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { Empty, Loaded } from "../../ui/states";
import { PageButton } from "../../ui/PageButton";
import { numeric, Table } from "../../ui/Table";
import type { Queue } from "../queues/QueuePage";
import { PREVIEW_BYTES, previewOf } from "./body";
import { deathOf, type Message, MessageView } from "./MessageView";
import { Transfers } from "./transfers";

const PAGE_SIZE = 25;
const STATES = ["ready", "unacknowledged", "delayed"] as const;

export function Browser({ queue }: { queue: Queue }) {
  const path = { vhost: queue.vhost, name: queue.name };
  const [wanted, opened] = [useParam("state"), useParam("message")];
  const state = STATES.find((it) => it === wanted);
  const offset = Math.max(0, Math.floor(Number(useParam("offset"))) || 0);
  const query = { state, offset, count: PAGE_SIZE + 1, encoding: "base64", truncate: PREVIEW_BYTES } as const;
  const found = useGet("/api/queues/{vhost}/{name}/messages", { path, query }, { live: false, keep: true });
  const messages = found.data?.slice(0, PAGE_SIZE) ?? [];
  const shown = opened ?? messages[0]?.id;

  const detail = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (opened) detail.current?.scrollIntoView({ block: "nearest" });
  }, [opened]);

  return (
    <div className={shown ? "browser" : undefined}>
      <Card>
        <div className="toolbar">
          <select
            aria-label="State"
            value={state ?? ""}
            onChange={(event) => setParams({ state: event.target.value, offset: undefined, message: undefined })}
          >
            <Options of={[["", "All messages"], ...STATES.map((it) => [it, words(it)] as const)]} />
          </select>
          <button onClick={refreshAll}>
            <RefreshCw className={found.isFetching ? "spin" : undefined} /> Refresh
          </button>
          <small>Looking consumes nothing.</small>
        </div>
        <Loaded query={found}>
          {({ length }) => (
            <>
              {length > 0 ? (
                <Messages
                  key={`${state} ${offset}`}
                  queue={queue}
                  messages={messages}
                  shown={shown}
                  offset={offset}
                  mayChooseAll={!state}
                />
              ) : (
                <Empty title={offset > 0 ? "There are no messages this far back" : "There are no messages"}>
                  Messages that are consumed at once never wait here.
                </Empty>
              )}
              <Position
                offset={offset}
                total={queue[state ? (`messages_${state}` as const) : "messages"]}
                hasMore={length > PAGE_SIZE}
              />
            </>
          )}
        </Loaded>
      </Card>
      <div ref={detail}>{shown && <MessageView {...path} id={shown} />}</div>
    </div>
  );
}

interface MessagesProps {
  queue: Queue;
  messages: Message[];
  shown?: string;
  offset: number;
  /** "All" is the whole queue, which a list of one state would not lead one to expect. */
  mayChooseAll: boolean;
}

function Messages({
  queue: { vhost, name, messages: total = 0 },
  messages,
  shown,
  offset,
  mayChooseAll,
}: MessagesProps) {
  const [ticked, setTicked] = useState<string[] | "all">([]);
  const onPage = messages.map((message) => message.id);
  // One that has left the page cannot be seen, and so must not be acted on.
  const ids = ticked === "all" ? onPage : ticked.filter((id) => onPage.includes(id));
  const amount = ticked === "all" ? total : ids.length;
  const positionOf = (id: string) => offset + onPage.indexOf(id) + 1;
  const isWholePage = ids.length === onPage.length;
  return (
    <>
      <div className="toolbar choice">
        <label className="check">
          <input
            type="checkbox"
            aria-label="Choose all on this page"
            checked={isWholePage}
            onChange={() => setTicked(isWholePage ? [] : onPage)}
          />
          {amount > 0 ? `${count(amount)} chosen` : "Choose"}
        </label>
        {isWholePage && mayChooseAll && amount < total && (
          <button className="link" onClick={() => setTicked("all")}>
            Choose all {count(total)}
          </button>
        )}
        <div className="actions">
          <Transfers
            vhost={vhost}
            name={name}
            ids={ticked === "all" ? ticked : ids}
            amount={amount}
            hasDeadLetters={messages.some(deathOf)}
            onDone={() => setTicked([])}
          />
        </div>
      </div>
      <Table<Message>
        label="Messages"
        rows={messages}
        keyOf={(message) => [message.id]}
        columns={[
          {
            header: "No.",
            cell: ({ id }) => (
              <label className="check">
                <input
                  type="checkbox"
                  aria-label={`Choose message ${positionOf(id)}`}
                  checked={ids.includes(id)}
                  onChange={(event) =>
                    setTicked(event.target.checked ? [...ids, id] : ids.filter((other) => other !== id))
                  }
                />{" "}
                {count(positionOf(id))}{" "}
              </label>
            ),
          },
          {
            header: "Message",
            kind: "main",
            cell: (message) => (
              <a
                className="preview"
                href={hrefHere({ message: message.id })}
                aria-current={message.id === shown || undefined}
              >
                <span className="with-badges">
                  <span className="clipped name">{message.routing_key || "(no key)"}</span>
                  {message.state !== "ready" && <Badge tone="info">{message.state}</Badge>}
                  {deathOf(message) ? (
                    <Badge tone="warn">dead letter</Badge>
                  ) : (
                    message.redelivered && <Badge>redelivered</Badge>
                  )}
                </span>
                <code className="clipped">{previewOf(message) || "(empty)"}</code>
              </a>
            ),
          },
          numeric("Size", (message) => bytes(message.payload_bytes), undefined, true),
        ]}
      />
    </>
  );
}

function Position({ offset, total, hasMore }: { offset: number; total?: number; hasMore: boolean }) {
  const moveTo = (next: number) => setParams({ offset: next > 0 ? next : undefined, message: undefined });
  if (offset === 0 && !hasMore) return null;
  return (
    <form className="pager" onSubmit={submitted((form) => moveTo(Number(form.text("position")) - 1))}>
      <label>
        From <input key={offset} name="position" type="number" min={1} defaultValue={offset + 1} required />
      </label>
      {total !== undefined && <span>of {plural(total, "message")}</span>}
      <PageButton to="previous" disabled={offset === 0} onClick={() => moveTo(offset - PAGE_SIZE)} />
      <PageButton to="next" disabled={!hasMore} onClick={() => moveTo(offset + PAGE_SIZE)} />
    </form>
  );
}
