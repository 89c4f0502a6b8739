import { GitFork, RotateCcw, X } from "lucide-react";
import { useState } from "react";

import { api } from "../../../api/client";
import { useGet } from "../../../api/queries";
import type { Answer, Table as Values } from "../../../api/types";
import { bytes, moment } from "../../../lib/format";
import { plain } from "../../../lib/json";
import { go, hrefHere } from "../../../lib/location";
import { Action } from "../../../ui/Action";
import { Badge, Facts } from "../../../ui/figures";
import { Card } from "../../../ui/Page";
import { Segments } from "../../../ui/Segments";
import { Empty, Loaded } from "../../../ui/states";
import { Table } from "../../../ui/Table";
import { Body } from "../../messages/MessageView";
import { useFlow } from "../context";
import { CanvasLink, EventBadge } from "../parts";

const ROUTE = "/api/flows/{vhost}/{name}/events/{event}";
export type FlowEvent = Answer<"get", "/api/flows/{vhost}/{name}/events">["events"][number];
type Detailed = Answer<"get", typeof ROUTE>;
type Content = Detailed["after"];

const TABS = [
  ["details", "Details"],
  ["headers", "Headers"],
  ["content", "Content"],
] as const;
const SIDES = [
  ["before", "Before"],
  ["after", "After"],
] as const;

export function EventView({ event }: { event: string }) {
  const { path, mayEdit, maySeeContent } = useFlow();
  const found = useGet(
    ROUTE,
    { path: { ...path, event }, query: { encoding: "base64" } },
    { live: false, enabled: maySeeContent },
  );
  const [tab, setTab] = useState<(typeof TABS)[number][0]>("details");
  const known = found.data;
  const actions = (
    <>
      {known && (
        <button onClick={() => go(hrefHere({ lineage: known.id }))}>
          <GitFork /> Lineage
        </button>
      )}
      {known && mayEdit && <Replay event={known} />}
      <button className="icon" aria-label="Close the event" onClick={() => go(hrefHere({ event: undefined }))}>
        <X />
      </button>
    </>
  );
  return (
    <Card title="Event" actions={actions}>
      {maySeeContent ? (
        <Loaded query={found} missing="This event is no longer kept">
          {(shown) => (
            <>
              <div className="toolbar">
                <Segments label="Part of the event" choices={TABS} value={tab} onChange={setTab} />
              </div>
              {tab === "details" && <Details event={shown} />}
              {tab === "headers" && <Headers before={shown.before ?? shown.after} after={shown.after} />}
              {tab === "content" && <Bodies event={shown} />}
            </>
          )}
        </Loaded>
      ) : (
        <Empty title="Your user may not see this">It needs the tag flow-content.</Empty>
      )}
    </Card>
  );
}

function IdLink({ id }: { id: string }) {
  return (
    <a href={hrefHere({ id, component: undefined, type: undefined, before: undefined })} title="Find its events">
      <code>{id}</code>
    </a>
  );
}

const MOST_CHILDREN = 20;

function Details({ event }: { event: Detailed }) {
  const { children } = event;
  return (
    <Facts
      facts={[
        ["Type", <EventBadge key="type" {...event} />],
        ["Time", moment(event.at)],
        ["Component", <CanvasLink key="component" kind="components" name={event.component} />],
        ["Output", event.output],
        ["Detail", event.detail && <span className="name">{event.detail}</span>],
        ["Message", <IdLink key="id" id={event.id} />],
        ["Parent", event.parent && <IdLink id={event.parent} />],
        [
          "Children",
          children.length > 0 && (
            <div className="lines">
              {children.slice(0, MOST_CHILDREN).map((id) => (
                <IdLink key={id} id={id} />
              ))}
              {children.length > MOST_CHILDREN && `and ${children.length - MOST_CHILDREN} more`}
            </div>
          ),
        ],
        ["Size", bytes(event.size)],
        ["Node", event.node],
        ["No replay", event.replay_obstacle],
      ]}
    />
  );
}

function Headers({ before, after }: { before: Content; after: Content }) {
  const [old, current] = [before, after].map(({ properties: { headers, ...properties } }) => ({
    header: new Map(Object.entries((headers ?? {}) as Values)),
    property: new Map(Object.entries(properties)),
  }));
  const rows = (["header", "property"] as const).flatMap((kind) =>
    [...new Set([...old![kind].keys(), ...current![kind].keys()])].map((name) => {
      const [was, is] = [old!, current!].map((side) =>
        side[kind].has(name) ? plain(side[kind].get(name)) : undefined,
      );
      const change = was === is ? undefined : was === undefined ? "added" : is === undefined ? "removed" : "changed";
      return { kind, name, was, is, change };
    }),
  );
  if (rows.length === 0) return <Empty title="It has no headers" />;
  return (
    <div className="comparison">
      <Table<(typeof rows)[number]>
        label="Headers"
        rows={rows}
        keyOf={(it) => [it.kind, it.name]}
        columns={[
          {
            header: "Name",
            kind: "main",
            cell: (it) => (
              <div className="with-badges">
                <code>{it.name}</code>
                {it.kind === "property" && <Badge>property</Badge>}
                {it.change && <Badge tone={it.change === "added" ? "good" : "warn"}>{it.change}</Badge>}
              </div>
            ),
          },
          { header: "Before", kind: "main", cell: (it) => <code className="faint">{it.was}</code> },
          { header: "After", kind: "main", cell: (it) => <code>{it.is}</code> },
        ]}
      />
    </div>
  );
}

function Bodies({ event: { before, after } }: { event: Detailed }) {
  const [side, setSide] = useState<"before" | "after">("after");
  const hasChanged = before && (before.payload !== after.payload || before.payload_bytes !== after.payload_bytes);
  return (
    <>
      {hasChanged && (
        <div className="toolbar">
          <Segments label="The body" choices={SIDES} value={side} onChange={setSide} />
        </div>
      )}
      <Body
        message={hasChanged && side === "before" ? before : after}
        rest="The flow’s settings say how much is kept."
      />
    </>
  );
}

function Replay({ event: { event, component, can_replay } }: { event: Detailed }) {
  const { path } = useFlow();
  return (
    <Action
      label="Replay"
      icon={RotateCcw}
      disabled={!can_replay}
      title="Replay this message?"
      confirm="Replay"
      run={async () => {
        const { id } = await api.post("/api/flows/{vhost}/{name}/events/{event}/replay", { path: { ...path, event } });
        return `It has been replayed as ${id}.`;
      }}
    >
      <p className="name">
        A copy of it goes through the flow again from {component}. What lies after that sees it twice.
      </p>
    </Action>
  );
}
