import { Download } from "lucide-react";
import { useMemo } from "react";

import { api } from "../../api/client";
import { useGet } from "../../api/queries";
import type { Schemas, Table } from "../../api/types";
import { saveFile } from "../../lib/files";
import { bytes, moment, words, yesNo } from "../../lib/format";
import { plain } from "../../lib/json";
import { to } from "../../lib/links";
import { setParams, useParam } from "../../lib/location";
import { Facts, Pairs } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { Segments } from "../../ui/Segments";
import { Empty, Loaded, Notice } from "../../ui/states";
import { toast } from "../../ui/toasts";
import { asHexDump, asJson, asText, fromBase64, type Token } from "./body";

export type Message = Schemas["PeekedMessage"];

interface Place {
  vhost: string;
  name: string;
  id: string;
}

const SHOWN_BYTES = 256 * 1024;
/** Each coloured token is an element of the page. */
const MOST_COLOURED = 20_000;
const MAX_DATE_SECONDS = 8.64e12;

/** The queue in which a dead letter last died, and why. */
export function deathOf({ properties }: Message): { queue?: unknown; reason?: unknown } | undefined {
  const deaths = (properties.headers as Table | undefined)?.["x-death"];
  return Array.isArray(deaths) ? (deaths[0] ?? undefined) : undefined;
}

async function download({ id, ...path }: Place): Promise<void> {
  const [message] = await api.get("/api/queues/{vhost}/{name}/messages", {
    path,
    query: { ids: id, encoding: "base64" },
  });
  if (!message) throw new Error("The message has left the queue.");
  saveFile(`message-${id}.bin`, new Blob([fromBase64(message.payload)]));
}

export function MessageView({ id, ...path }: Place) {
  const query = { ids: id, encoding: "base64", truncate: SHOWN_BYTES } as const;
  const found = useGet("/api/queues/{vhost}/{name}/messages", { path, query }, { live: false });
  const save = () => download({ ...path, id }).catch((error: Error) => toast(error.message, "bad"));
  return (
    <Card
      title="Message"
      actions={
        found.data?.[0] && (
          <button onClick={save}>
            <Download /> Download
          </button>
        )
      }
    >
      <Loaded query={found}>
        {([message]) =>
          message ? (
            <>
              <Body message={message} />
              <Properties message={message} vhost={path.vhost} />
            </>
          ) : (
            <Empty title="It has left the queue">It has been consumed, moved or deleted, or has expired.</Empty>
          )
        }
      </Loaded>
    </Card>
  );
}

function Body({ message: { payload, payload_bytes: size } }: { message: Message }) {
  const { content, text, tokens } = useMemo(() => {
    const content = fromBase64(payload);
    const text = asText(content, content.length < size);
    return { content, text, tokens: text === undefined ? undefined : asJson(text) };
  }, [payload, size]);
  const views = [...(tokens ? [["json", "JSON"] as const] : []), ["text", "Text"] as const, ["hex", "Hex"] as const];
  const wanted = useParam("view");
  const view = views.find(([name]) => name === wanted)?.[0] ?? (tokens ? "json" : text === undefined ? "hex" : "text");
  if (size === 0) return <Empty title="The body is empty" />;
  return (
    <>
      <div className="toolbar">
        <Segments
          label="Show the body as"
          choices={views}
          value={view}
          onChange={(name) => setParams({ view: name })}
        />
        <small>{bytes(size)}</small>
      </div>
      {content.length < size && (
        <Notice tone="info">These are the first {bytes(content.length)}. Download it for the rest.</Notice>
      )}
      {/* oxlint-disable-next-line jsx-a11y/no-noninteractive-tabindex -- The keyboard scrolls it. */}
      <section className={`payload ${view}`} aria-label="Body" tabIndex={0}>
        <pre>
          {view === "json" && <Json tokens={tokens!} />}
          {view === "text" && (text ?? new TextDecoder().decode(content))}
          {view === "hex" && asHexDump(content)}
        </pre>
      </section>
    </>
  );
}

function Json({ tokens }: { tokens: Token[] }) {
  if (tokens.length > MOST_COLOURED) return tokens.map((token) => token.text).join("");
  return tokens.map(({ kind, text }, index) => (
    <span key={index} className={kind}>
      {text}
    </span>
  ));
}

function textOf(name: string, value: unknown): string {
  if (name === "delivery_mode") return value === 2 ? "2 (persistent)" : `${plain(value)} (transient)`;
  const isTime = name === "timestamp" && typeof value === "number" && value < MAX_DATE_SECONDS;
  return isTime ? `${value} (${moment(value * 1000)})` : plain(value);
}

function Properties({ message, vhost }: { message: Message; vhost: string }) {
  const [{ headers, ...properties }, death] = [message.properties, deathOf(message)];
  return (
    <Facts
      facts={[
        [
          "Exchange",
          <a key="exchange" href={to.exchange(vhost, message.exchange)}>
            {message.exchange || "(default)"}
          </a>,
        ],
        ["Routing key", message.routing_key],
        ["Id in the queue", message.id],
        ["State", words(message.state)],
        ["Redelivered", yesNo(message.redelivered)],
        [
          "Died in",
          typeof death?.queue === "string" && (
            <>
              <a href={to.queue(vhost, death.queue)}>{death.queue}</a> ({plain(death.reason)})
            </>
          ),
        ],
        ...Object.entries(properties).map(([name, value]): [string, string] => [words(name), textOf(name, value)]),
        ["Headers", headers !== undefined && <Pairs table={headers as Table} />],
      ]}
    />
  );
}
