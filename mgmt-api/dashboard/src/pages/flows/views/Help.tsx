// The reference of the components, from their schemas, and the keys of the canvas.

import { Fragment } from "react";

import { words } from "../../../lib/format";
import { plain } from "../../../lib/json";
import { hrefHere, useParam } from "../../../lib/location";
import { Badge, Facts } from "../../../ui/figures";
import { Card } from "../../../ui/Page";
import { Table } from "../../../ui/Table";
import { SHORTCUTS } from "../canvas/shortcuts";
import { type ComponentType, useFlow } from "../context";
import { type Setting, settingsOf, type Shape } from "../model/schema";
import { Prose } from "../parts";

export function Help() {
  const [{ types }, wanted] = [useFlow(), useParam("type")];
  const shown = types.find(({ type }) => type === wanted);
  const link = (label: string, type?: string) => (
    <a key={label} href={hrefHere({ type })} aria-current={type === shown?.type ? "page" : undefined}>
      {label}
    </a>
  );
  return (
    <div className="help">
      <nav className="card" aria-label="Topics">
        {link("The canvas")}
        {[...Map.groupBy(types, (it) => it.category)].map(([category, members]) => (
          <Fragment key={category}>
            <small>{words(category)}</small>
            {members.map(({ type }) => link(type, type))}
          </Fragment>
        ))}
      </nav>
      {shown ? <Reference type={shown} /> : <CanvasHelp />}
    </div>
  );
}

const GESTURES: [string, string][] = [
  ["Add", "Drag Component or Template from the toolbar."],
  ["Connect", "Point at a component, and drag its arrow onto another, or back onto itself."],
  ["Configure", "Double-click, or right-click for all commands."],
  ["Select", "Click; shift-click or shift-drag for several. Tab and Enter work too, and the arrow keys move."],
  ["Save", "Each edit is saved at once. A component that is invalid is stored, but cannot run."],
];

function CanvasHelp() {
  return (
    <div className="columns">
      <Card title="With the mouse">
        <Facts facts={GESTURES} />
      </Card>
      <Card title="With the keyboard" note="On a Mac, ⌘ stands in for Ctrl.">
        <Facts facts={Object.values(SHORTCUTS).map(([keys, text]) => [keys, text])} />
      </Card>
    </div>
  );
}

function kindOf(shape: Shape): string {
  if ("of" in shape) return `${shape.kind} of ${kindOf(shape.of)}`;
  if (shape.kind === "choice") return shape.choices.map(({ value }) => value).join(", ");
  if (shape.kind === "text") return shape.format && shape.format !== "multiline" ? shape.format : "text";
  return { flag: "yes or no", json: "JSON", number: "number", secret: "secret" }[shape.kind];
}

function Reference({ type: { type, description, schema, takes_input, outputs } }: { type: ComponentType }) {
  const settings = settingsOf(schema);
  return (
    <Card title={type}>
      <p className="about">
        <Prose text={description} />
      </p>
      <Facts
        facts={[
          ["Input", takes_input ? "It takes connections" : "None"],
          ["Outputs", outputs.join(", ")],
        ]}
      />
      {settings.length > 0 && (
        <Table<Setting>
          label="Properties"
          rows={settings}
          keyOf={(it) => [it.name]}
          columns={[
            { header: "Property", cell: (it) => <code>{it.name}</code> },
            { header: "Kind", kind: "main", cell: (it) => kindOf(it.shape), minor: true },
            {
              header: "Default",
              cell: (it) =>
                it.isRequired ? (
                  <Badge>required</Badge>
                ) : (
                  it.fallback !== undefined && <code>{plain(it.fallback)}</code>
                ),
              minor: true,
            },
            { header: "Meaning", kind: "main", cell: (it) => <Prose text={it.help ?? ""} /> },
          ]}
        />
      )}
    </Card>
  );
}
