// It asks again only when told to, so that rows stay still while they are read.

import { ChevronRight, ChevronsLeft, RefreshCw } from "lucide-react";

import { refreshAll, useGet } from "../../../api/queries";
import type { Schemas } from "../../../api/types";
import { bytes, moment } from "../../../lib/format";
import { go, hrefHere, type Params, setParams, usePlace } from "../../../lib/location";
import { useSettled } from "../../../lib/useSettled";
import { type Choices, Field, Options } from "../../../ui/fields";
import { Card } from "../../../ui/Page";
import { Empty, Loaded, Notice } from "../../../ui/states";
import { numeric, Table } from "../../../ui/Table";
import { useFlow } from "../context";
import { EventBadge } from "../parts";
import { EventView, type FlowEvent } from "./EventView";
import { Lineage } from "./Lineage";

const PAGE_SIZE = 25;
const TYPES: Schemas["EventKind"][] = [
  "CREATE",
  "RECEIVE",
  "FETCH",
  "SEND",
  "ROUTE",
  "CLONE",
  "FORK",
  "CONTENT_MODIFIED",
  "ATTRIBUTES_MODIFIED",
  "DROP",
  "EXPIRE",
  "REPLAY",
];

const bringIntoView = (element: HTMLElement | null) => void element?.scrollIntoView({ block: "nearest" });
const millisOf = (local?: string) => (local && Date.parse(local)) || undefined;

export function Provenance() {
  const [{ path, graph }, { params }] = [useFlow(), usePlace()];
  const get = (name: string) => params.get(name) || undefined;
  const filters = {
    id: useSettled(get("id")?.trim() ?? "") || undefined,
    component: get("component"),
    type: TYPES.find((type) => type === get("type")),
    since: millisOf(get("since")),
    until: millisOf(get("until")),
  };
  const query = { ...filters, before: get("before"), count: PAGE_SIZE };
  const found = useGet("/api/flows/{vhost}/{name}/events", { path, query }, { live: false, keep: true });
  const [opened, traced] = [get("event"), get("lineage")];
  const bound = (name: string) => ({
    value: get(name) ?? "",
    onChange: (event: { target: { value: string } }) => setParams({ [name]: event.target.value, before: undefined }),
  });
  const choice = (label: string, name: string, choices: Choices) => (
    <Field label={label}>
      <select {...bound(name)}>
        <Options of={[["", "All"], ...choices]} />
      </select>
    </Field>
  );
  return (
    <>
      {graph.head.provenance?.sample === 0 && (
        <Notice tone="info">This flow records no provenance. Its settings turn that on.</Notice>
      )}
      <Card>
        <div className="seeker">
          <Field label="Message id">
            <input type="search" className="code" spellCheck={false} {...bound("id")} />
          </Field>
          {choice("Component", "component", [...new Set([...graph.components.keys(), ...params.getAll("component")])])}
          {choice("Type", "type", TYPES)}
          <Field label="From">
            <input type="datetime-local" step={1} {...bound("since")} />
          </Field>
          <Field label="Until">
            <input type="datetime-local" step={1} {...bound("until")} />
          </Field>
          <button onClick={refreshAll}>
            <RefreshCw className={found.isFetching ? "spin" : undefined} /> Refresh
          </button>
        </div>
      </Card>
      {traced && (
        <div key={traced} ref={bringIntoView}>
          <Lineage id={traced} opened={opened} />
        </div>
      )}
      <div className={opened ? "browser" : undefined}>
        <Card>
          <Loaded query={found}>
            {({ events, next }) => (
              <>
                {events.length > 0 ? (
                  <Events events={events} opened={opened} />
                ) : (
                  <Empty
                    title={
                      Object.values(query).filter(Boolean).length > 1 ? "Nothing matches" : "There are no events yet"
                    }
                  >
                    {next
                      ? "The search can go on among older events."
                      : "Each step that a message takes is recorded here."}
                  </Empty>
                )}
                {(next || query.before) && <Pager isFirst={!query.before} next={next ?? undefined} />}
              </>
            )}
          </Loaded>
        </Card>
        {opened && (
          <div key={opened} ref={bringIntoView}>
            <EventView event={opened} />
          </div>
        )}
      </div>
    </>
  );
}

function Pager({ isFirst, next }: { isFirst: boolean; next?: string }) {
  const turn = (changes: Params) => () => go(hrefHere(changes));
  return (
    <div className="pager">
      <button className="quiet" disabled={isFirst} onClick={turn({ before: undefined })}>
        <ChevronsLeft /> Newest
      </button>
      <button className="quiet" disabled={!next} onClick={turn({ before: next })}>
        Older <ChevronRight />
      </button>
    </div>
  );
}

function Events({ events, opened }: { events: FlowEvent[]; opened?: string }) {
  const isWide = opened === undefined;
  return (
    <Table<FlowEvent>
      label="Events"
      rows={events}
      keyOf={(it) => [it.event]}
      columns={[
        {
          header: "Time",
          cell: (it) => (
            <a href={hrefHere({ event: it.event })} aria-current={it.event === opened || undefined}>
              {moment(it.at)}
            </a>
          ),
        },
        { header: "Type", cell: (it) => <EventBadge {...it} /> },
        { header: "Component", kind: "main", cell: (it) => <span className="name">{it.component}</span> },
        isWide && { header: "Output", cell: (it) => it.output, minor: true },
        isWide && { header: "Message", cell: (it) => <code>{it.id}</code>, minor: true },
        isWide && { header: "Detail", cell: (it) => <span className="name">{it.detail}</span>, minor: true },
        isWide && numeric("Size", (it) => bytes(it.size), undefined, true),
      ]}
    />
  );
}
