// The tables about a flow.

import { useState } from "react";

import { useGet } from "../../../api/queries";
import { bytes, count, moment, rate, words } from "../../../lib/format";
import { Options } from "../../../ui/fields";
import { Badge, Stats } from "../../../ui/figures";
import { Card } from "../../../ui/Page";
import { Empty, Loaded } from "../../../ui/states";
import { numeric, Table } from "../../../ui/Table";
import { Fullness } from "../canvas/figures";
import { useFlow } from "../context";
import { routeOf } from "../model/graph";
import { hasError, isActive, total } from "../model/status";
import { CanvasLink, LEVEL_TONES, StateMark } from "../parts";

const SINCE_START = "Counts run since the node started.";

export function Summary() {
  const { status, graph } = useFlow();
  const components = [...status.components].map(([name, activity]) => ({ name, ...activity }));
  const connections = [...status.connections].map(([key, backlog]) => ({ key, ...backlog }));
  return (
    <>
      <Stats
        stats={[
          { label: "Running", value: `${components.filter(isActive).length} of ${components.length}` },
          { label: "Invalid", value: count(components.filter((it) => it.state === "invalid").length) },
          { label: "With errors", value: count(components.filter(hasError).length) },
          { label: "Queued", value: count(total(connections, (it) => it.messages)) },
          { label: "Their size", value: bytes(total(connections, (it) => it.bytes)) },
          { label: "Failures kept", value: count(total(components, (it) => it.held_failures)) },
        ]}
      />
      <Card title="Components" note={SINCE_START}>
        {components.length === 0 ? (
          <Empty title="There are none" />
        ) : (
          <Table<(typeof components)[number]>
            label="Components"
            rows={components}
            keyOf={(it) => [it.name]}
            columns={[
              {
                header: "Name",
                kind: "main",
                cell: (it) => (
                  <div className="lines">
                    <CanvasLink kind="components" name={it.name} />
                    <small className="name">{it.obstacle ?? it.problems.join("; ")}</small>
                  </div>
                ),
              },
              { header: "Type", cell: (it) => it.type, minor: true },
              { header: "State", cell: (it) => <StateMark state={it.state} /> },
              { header: "Node", cell: (it) => it.node, minor: true },
              numeric("In", (it) => count(it.messages_in), undefined, true),
              numeric("Size in", (it) => bytes(it.bytes_in), undefined, true),
              numeric("Out", (it) => count(it.messages_out)),
              numeric("Size out", (it) => bytes(it.bytes_out), undefined, true),
              numeric("Rate out", (it) => rate(it.rateOut), undefined, true),
              numeric("Failed", (it) => count(it.failed)),
            ]}
          />
        )}
      </Card>
      <Card title="Connections">
        {connections.length === 0 ? (
          <Empty title="There are none" />
        ) : (
          <Table<(typeof connections)[number]>
            label="Connections"
            rows={connections}
            keyOf={(it) => [it.key]}
            columns={[
              {
                header: "Connection",
                kind: "main",
                cell: (it) => (
                  <div className="with-badges">
                    <CanvasLink kind="connections" name={it.key}>
                      {routeOf(it)}
                    </CanvasLink>
                    {it.is_full && <Badge tone="bad">full</Badge>}
                  </div>
                ),
              },
              { header: "Name", cell: (it) => graph.connections.get(it.key)?.name, minor: true },
              numeric("Queued", (it) => count(it.messages)),
              numeric("Threshold", (it) => count(it.max_messages), undefined, true),
              numeric("Size", (it) => bytes(it.bytes), undefined, true),
              { header: "Fullness", kind: "picture", cell: (it) => <Fullness backlog={it} /> },
            ]}
          />
        )}
      </Card>
    </>
  );
}

export function Counters() {
  const rows = [...useFlow().status.components].flatMap(([component, { sent, counters }]) => [
    ...Object.entries(sent).map(([output, value]) => ({ component, counter: `Sent to ${output}`, value })),
    ...Object.entries(counters).map(([name, value]) => ({ component, counter: words(name), value })),
  ]);
  return (
    <Card title="Counters" note={SINCE_START}>
      {rows.length === 0 ? (
        <Empty title="Nothing has been counted yet" />
      ) : (
        <Table<(typeof rows)[number]>
          label="Counters"
          rows={rows}
          keyOf={(it) => [it.component, it.counter]}
          columns={[
            { header: "Component", cell: (it) => <CanvasLink kind="components" name={it.component} /> },
            { header: "Counter", kind: "main", cell: (it) => it.counter },
            numeric("Value", (it) => count(it.value)),
          ]}
        />
      )}
    </Card>
  );
}

export function Bulletins() {
  const [[level, setLevel], [text, setText]] = [useState(""), useState("")];
  const all = [...useFlow().status.components].flatMap(([component, it]) =>
    it.bulletins.map((bulletin) => ({ component, ...bulletin })),
  );
  const rows = all
    .filter(
      (it) =>
        (!level || it.level === level) && `${it.component}\n${it.text}`.toLowerCase().includes(text.toLowerCase()),
    )
    .toSorted((one, other) => other.at - one.at);
  return (
    <Card>
      <div className="toolbar">
        <div className="filter">
          <input
            type="search"
            aria-label="Filter by component or text"
            placeholder="Filter by component or text"
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
        </div>
        <select aria-label="Level" value={level} onChange={(event) => setLevel(event.target.value)}>
          <Options of={[["", "All levels"], ...Object.keys(LEVEL_TONES).map((it) => [it, words(it)] as const)]} />
        </select>
      </div>
      {rows.length === 0 ? (
        <Empty title={all.length > 0 ? "Nothing matches" : "There are no bulletins"}>
          Components report their errors, warnings and logged messages here.
        </Empty>
      ) : (
        <Table<(typeof rows)[number]>
          label="Bulletins"
          rows={rows}
          keyOf={(it) => [rows.indexOf(it)]}
          columns={[
            { header: "Time", cell: (it) => moment(it.at), minor: true },
            { header: "Level", cell: (it) => <Badge tone={LEVEL_TONES[it.level]}>{it.level}</Badge> },
            { header: "Component", cell: (it) => <CanvasLink kind="components" name={it.component} /> },
            { header: "Text", kind: "main", cell: (it) => <span className="name">{it.text}</span> },
            numeric("Times", (it) => count(it.count), undefined, true),
            { header: "Node", cell: (it) => it.node, minor: true },
          ]}
        />
      )}
    </Card>
  );
}

export function Changes() {
  const history = useGet("/api/flows/{vhost}/{name}/history", { path: useFlow().path });
  return (
    <Card title="Change history">
      <Loaded query={history}>
        {(rows) => (
          <Table<(typeof rows)[number]>
            label="Changes"
            rows={rows}
            keyOf={(it) => [rows.indexOf(it)]}
            columns={[
              { header: "Revision", cell: (it) => it.revision },
              { header: "Time", cell: (it) => moment(it.at), minor: true },
              { header: "By", cell: (it) => <span className="name">{it.by}</span> },
              { header: "Change", kind: "main", cell: (it) => <span className="name">{it.summary}</span> },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}
