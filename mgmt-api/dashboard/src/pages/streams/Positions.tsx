// The positions that a stream stores for named consumers and groups.

import { Plus } from "lucide-react";
import type { ReactNode } from "react";

import { api } from "../../api/client";
import type { Schemas } from "../../api/types";
import { count, plural } from "../../lib/format";
import { to } from "../../lib/links";
import { hrefHere, useParam } from "../../lib/location";
import { Action } from "../../ui/Action";
import { Field, type Form } from "../../ui/fields";
import { Status } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { Empty, Notice } from "../../ui/states";
import { actions, type Column, numeric, Table } from "../../ui/Table";
import { isCounted, pathOf, type Stream } from "./parts";
import { StartField, startIn } from "./StartField";

type Position = Schemas["StoredPosition"] & { partition: string };

interface Consumer {
  name: string;
  positions: Position[];
  lag: number;
  readers: number;
}

export function consumersOf({ partitions }: Stream): Consumer[] {
  const all = partitions.flatMap(({ name, positions = [] }) => positions.map((it) => ({ ...it, partition: name })));
  const consumers = [...Map.groupBy(all, ({ name }) => name)].map(([name, positions]) => {
    const sum = (field: "lag" | "readers") => positions.reduce((total, it) => total + it[field], 0);
    return { name, positions, lag: sum("lag"), readers: sum("readers") };
  });
  return consumers.sort((a, b) => a.name.localeCompare(b.name));
}

const STATE: Column<{ readers: number }> = {
  header: "State",
  minor: true,
  cell: ({ readers }) => (readers > 0 ? <Status tone="good">Reading</Status> : <span className="faint">Away</span>),
};

function NextOffset({ stream: { vhost, name }, position }: { stream: Stream; position: Position }) {
  const { partition, offset } = position;
  return <a href={to.stream(vhost, name, { tab: "records", partition, from: offset })}>{String(offset)}</a>;
}

export function Positions({ stream }: { stream: Stream }) {
  const [consumers, wanted, isSplit] = [consumersOf(stream), useParam("consumer"), stream.partitions.length > 1];
  const opened = consumers.find(({ name }) => name === wanted) ?? consumers[0];
  const nameOf = ({ name }: Consumer): ReactNode =>
    isSplit ? (
      <a className="name" href={hrefHere({ consumer: name })} aria-current={name === opened?.name || undefined}>
        {name}
      </a>
    ) : (
      <span className="name">{name}</span>
    );
  return (
    <>
      <Card
        title="Stored positions"
        note="Each can be changed while its consumer is away."
        actions={<AddPosition stream={stream} />}
      >
        {!isCounted(stream) && (
          <Notice tone="warn">The positions in a partition are unknown while it has no leader.</Notice>
        )}
        {consumers.length === 0 ? (
          isCounted(stream) && (
            <Empty title="No position is stored">
              A consumer gets one with the argument x-stream-group, or x-stream-automatic-offset-tracking.
            </Empty>
          )
        ) : (
          <Table<Consumer>
            label="Stored positions"
            rows={consumers}
            keyOf={({ name }) => [name]}
            columns={[
              { header: "Consumer or group", kind: "main", cell: nameOf },
              STATE,
              isSplit
                ? numeric("Partitions", ({ positions }) => count(positions.length), undefined, true)
                : {
                    header: "Next offset",
                    kind: "number",
                    minor: true,
                    cell: ({ positions }) => <NextOffset stream={stream} position={positions[0]!} />,
                  },
              numeric("Lag", ({ lag }) => count(lag)),
              actions((consumer) => (
                <>
                  <Reset stream={stream} {...consumer} />
                  <Forget stream={stream} {...consumer} />
                </>
              )),
            ]}
          />
        )}
      </Card>
      {isSplit && opened && (
        <Card title={`${opened.name}, by partition`}>
          <Table<Position>
            label="Positions by partition"
            rows={opened.positions}
            keyOf={({ name, partition }) => [name, partition]}
            columns={[
              { header: "Partition", kind: "main", cell: ({ partition }) => <span className="name">{partition}</span> },
              STATE,
              { header: "Next offset", kind: "number", cell: (it) => <NextOffset stream={stream} position={it} /> },
              numeric("Lag", ({ lag }) => count(lag)),
              actions((position) => <Reset stream={stream} {...position} />),
            ]}
          />
        </Card>
      )}
    </>
  );
}

interface Whose {
  stream: Stream;
  name: string;
  readers: number;
  /** Without it, all are meant. */
  partition?: string;
}

async function store(stream: Stream, consumer: string, form: Form, partition?: string): Promise<string> {
  const [path, body] = [
    { ...pathOf(stream), consumer },
    { to: startIn(form), partition },
  ];
  await api.put("/api/streams/{vhost}/{name}/positions/{consumer}", { path, body });
  return `The position of ${consumer} is stored.`;
}

function AddPosition({ stream }: { stream: Stream }) {
  return (
    <Action
      label="Add a position"
      icon={Plus}
      title={`Add a position in ${stream.name}`}
      confirm="Store the position"
      run={async (form) => {
        const name = form.text("name");
        if (consumersOf(stream).some((it) => it.name === name)) throw new Error(`${name} has a position already.`);
        return store(stream, name, form);
      }}
    >
      <Field label="Consumer tag or group" hint="It starts there when it first comes.">
        <input name="name" autoCapitalize="none" autoComplete="off" required />
      </Field>
      <div className="fields">
        <StartField label="Start at" />
      </div>
    </Action>
  );
}

function Reset({ stream, name, readers, partition }: Whose) {
  const where = partition ?? (stream.partitions.length > 1 ? "every partition" : stream.name);
  return (
    <Action
      label="Reset"
      look="quiet"
      title={`Reset ${name} in ${where}?`}
      confirm="Reset the position"
      danger
      disabled={readers > 0}
      run={(form) => store(stream, name, form, partition)}
    >
      <div className="fields">
        <StartField label="Go on from" />
      </div>
      <Notice tone="warn">If it moves back, it gets records again. If it moves on, it never gets those between.</Notice>
    </Action>
  );
}

function Forget({ stream, name, readers, lag }: Whose & { lag: number }) {
  return (
    <Action
      label="Forget"
      look="quiet"
      title={`Forget the position of ${name}?`}
      confirm="Forget the position"
      danger
      disabled={readers > 0}
      run={async () => {
        const path = { ...pathOf(stream), consumer: name };
        await api.delete("/api/streams/{vhost}/{name}/positions/{consumer}", { path });
        return `The position of ${name} is forgotten.`;
      }}
    >
      <Notice tone="warn">
        If it comes back, it starts where its x-stream-offset says, or else at the end.
        {lag > 0 && ` It is ${plural(lag, "offset")} behind now.`}
      </Notice>
    </Action>
  );
}
