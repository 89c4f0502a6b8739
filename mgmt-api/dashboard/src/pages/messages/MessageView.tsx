import { Download } from "lucide-react";
import { type ReactNode, useMemo } from "react";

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

/** What a queue's message and a stream's record have in common. */
type Published = Pick<Message, "exchange" | "routing_key" | "properties" | "payload" | "payload_bytes">;
type Fact = [string, ReactNode];

interface Place {
  vhost: string;
  name: string;
  id: string;
}

export const SHOWN_BYTES = 256 * 1024;
/** Each coloured token is an element of the page. */
const MOST_COLOURED = 20_000;
const MAX_DATE_SECONDS = 8.64e12;

/** The queue in which a dead letter last died, and why. */
export function deathOf({ properties }: Message): { queue?: unknown; reason?: unknown } | undefined {
  const deaths = (properties.headers as Table | undefined)?.["x-death"];
  return Array.isArray(deaths) ? (deaths[0] ?? undefined) : undefined;
}

/** `ask` fetches the whole of it, in base64. */
export function DownloadBody({ file, ask }: { file: string; ask: () => Promise<Published | undefined> }) {
  async function download() {
    const message = await ask();
    if (!message) throw new Error("It is no longer there.");
    saveFile(file, new Blob([fromBase64(message.payload)]));
  }
  return (
    <button onClick={() => download().catch((error: Error) => toast(error.message, "bad"))}>
      <Download /> Download
    </button>
  );
}

export function MessageView({ id, ...path }: Place) {
  const [route, query] = ["/api/queues/{vhost}/{name}/messages", { ids: id, encoding: "base64" }] as const;
  const found = useGet(route, { path, query: { ...query, truncate: SHOWN_BYTES } }, { live: false });
  const whole = async () => (await api.get(route, { path, query }))[0];
  return (
    <Card title="Message" actions={found.data?.[0] && <DownloadBody file={`message-${id}.bin`} ask={whole} />}>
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

interface BodyProps {
  message: Pick<Published, "payload" | "payload_bytes">;
  /** What to say of the rest, if it is cut. */
  rest?: string;
}

export function Body({ message: { payload, payload_bytes: size }, rest = "Download it for the rest." }: BodyProps) {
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
        <Notice tone="info">
          These are the first {bytes(content.length)}. {rest}
        </Notice>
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

export function routeOf({ exchange, routing_key }: Published, vhost: string): Fact[] {
  const link = <a href={to.exchange(vhost, exchange)}>{exchange || "(default)"}</a>;
  return [
    ["Exchange", link],
    ["Routing key", routing_key],
  ];
}

export function propertiesOf({ properties: { headers, ...properties } }: Pick<Published, "properties">): Fact[] {
  return [
    ...Object.entries(properties).map(([name, value]): Fact => [words(name), textOf(name, value)]),
    ["Headers", headers !== undefined && <Pairs table={headers as Table} />],
  ];
}

function Properties({ message, vhost }: { message: Message; vhost: string }) {
  const death = deathOf(message);
  return (
    <Facts
      facts={[
        ...routeOf(message, vhost),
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
        ...propertiesOf(message),
      ]}
    />
  );
}
