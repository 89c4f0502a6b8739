import { type ReactNode, useState } from "react";
import { flushSync } from "react-dom";

import { useNodeNames } from "../../../api/shared";
import { Check, Field, type Form } from "../../../ui/fields";
import { Segments } from "../../../ui/Segments";
import { Empty } from "../../../ui/states";
import { type Flow, outputsOf } from "../context";
import { EndpointField } from "../endpoints/EndpointField";
import { renamed, withComponent } from "../model/edits";
import { type Component, sourceOf } from "../model/graph";
import { type Draft, draftOf, settingsOf, valuesOf } from "../model/schema";
import { Prose, Remark, TypeIcon } from "../parts";
import { ColourField, DescriptionField, GroupField, NameField, numberIn, TextField, textIn } from "./fields";
import { type Closable, FormDialog, Sheet, useFlowAsOpened } from "./frames";
import { Property } from "./Properties";

const TABS = [
  ["properties", "Properties"],
  ["settings", "Settings"],
  ["scheduling", "Scheduling"],
] as const;
const TEXTS = ["description", "color", "group", "node", "every", "cron", "time_zone", "backoff", "max_backoff"];

function commonIn(form: Form): Partial<Component> {
  const terminate = form.texts("terminate");
  return {
    ...Object.fromEntries(TEXTS.map((name) => [name, textIn(form, name)])),
    attempts: numberIn(form, "attempts"),
    terminate: terminate.length > 0 ? terminate : undefined,
  };
}

export function ComponentDialog({
  name,
  onRenamed,
  onClose,
}: Closable & { name: string; onRenamed: (name: string) => void }) {
  const flow = useFlowAsOpened();
  const component = flow.graph.components.get(name)!;
  const type = flow.types.find((it) => it.type === component.type)!;
  const settings = settingsOf(type.schema);
  const [tab, setTab] = useState<(typeof TABS)[number][0]>("properties");
  const [drafts, setDrafts] = useState(new Map<string, Draft>());

  async function save(form: Form) {
    const changed = { ...component, ...commonIn(form), ...valuesOf(settings, drafts) };
    await flow.edit(`Configure ${name}`, (graph) =>
      renamed(withComponent(graph, name, changed), "components", name, form.text("name")),
    );
    onRenamed(form.text("name"));
  }

  // The browser can point at a field that is wrong only if that is in view.
  const panel = (own: typeof tab, fields: ReactNode) => (
    <fieldset
      className={`panel ${own}`}
      hidden={tab !== own}
      disabled={!flow.mayEdit}
      onInvalid={() => flushSync(() => setTab(own))}
    >
      {fields}
    </fieldset>
  );
  const properties = settings.map((setting) =>
    setting.shape.kind === "text" && setting.shape.format === "endpoint" ? (
      <EndpointField
        key={setting.name}
        name={(drafts.get(setting.name) ?? draftOf(setting, component[setting.name]))[0]!.text}
        help={setting.help ?? ""}
        fittingTypes={type.endpoint_types}
        onChange={(text) => setDrafts(new Map(drafts).set(setting.name, [{ key: "", text }]))}
      />
    ) : (
      <Property
        key={setting.name}
        setting={setting}
        stored={component[setting.name]}
        draft={drafts.get(setting.name)}
        onChange={(draft) => setDrafts(new Map(drafts).set(setting.name, draft))}
      />
    ),
  );
  const problems = flow.status.components.get(name)?.problems ?? [];
  const content = (
    <>
      <div className="about-type">
        <TypeIcon type={type.type} />
        <p>
          <strong>{type.type}</strong> <Prose text={type.summary} />
        </p>
      </div>
      <div>
        <Segments label="Part of the configuration" choices={TABS} value={tab} onChange={setTab} />
      </div>
      <div className="panels">
        {problems.length > 0 && (
          <ul className="remarks boxed">
            {problems.map((problem) => (
              <Remark key={problem} tone="warn">
                <Prose text={problem} />
              </Remark>
            ))}
          </ul>
        )}
        {panel("properties", settings.length > 0 ? properties : <Empty title="This type has no properties" />)}
        {panel("settings", <SettingsFields flow={flow} name={name} component={component} />)}
        {panel("scheduling", <SchedulingFields component={component} />)}
      </div>
    </>
  );
  return flow.mayEdit ? (
    <FormDialog title={`Configure ${name}`} confirm="Apply" className="configure" run={save} onClose={onClose}>
      {content}
    </FormDialog>
  ) : (
    <Sheet title={name} className="configure" onClose={onClose}>
      {content}
    </Sheet>
  );
}

function SettingsFields({ flow, name, component }: { flow: Flow; name: string; component: Component }) {
  const terminated = component.terminate ?? [];
  function fateOf(output: string): string {
    const connections = [...flow.graph.connections.values()];
    const targets = connections.filter((it) => sourceOf(it).component === name && sourceOf(it).output === output);
    if (targets.length > 0) return `It leads to ${targets.map((it) => it.to).join(", ")}, so nothing is dropped.`;
    return output === "failure" ? "Otherwise its messages are kept in a queue." : "It has no connection.";
  }
  return (
    <>
      <div className="fields">
        <NameField value={name} hint="A new name starts it afresh: stopped, and without its state and secrets." />
        <GroupField graph={flow.graph} value={component.group} />
      </div>
      <fieldset>
        <legend>Terminate outputs</legend>
        <small>The messages of a terminated output are dropped.</small>
        {[...new Set([...outputsOf(flow, name), ...terminated])].map((output) => (
          <Check
            key={output}
            name="terminate"
            value={output}
            label={output}
            hint={fateOf(output)}
            checked={terminated.includes(output)}
          />
        ))}
      </fieldset>
      <DescriptionField value={component.description} />
      <ColourField value={component.color} />
    </>
  );
}

const MODES = [
  ["every", "At an interval"],
  ["cron", "By cron"],
] as const;

function SchedulingFields({ component }: { component: Component }) {
  const [mode, setMode] = useState<"every" | "cron">(component.cron ? "cron" : "every");
  const nodes = useNodeNames();
  return (
    <>
      <div>
        <Segments label="Schedule" choices={MODES} value={mode} onChange={setMode} />
      </div>
      {mode === "every" ? (
        <TextField
          label="Every"
          name="every"
          value={component.every}
          hint="Such as 500ms, 5s or 1h. If it is empty, a source keeps its usual pace, and others work as messages come."
        />
      ) : (
        <div className="fields">
          <TextField
            label="Cron"
            name="cron"
            value={component.cron}
            hint="Such as 0 * * * *, or six fields with the seconds first."
          />
          <TextField
            label="Time zone"
            name="time_zone"
            value={component.time_zone}
            usual="UTC"
            hint="Such as Europe/Paris."
          />
        </div>
      )}
      <div className="fields">
        <TextField
          label="First retry after"
          name="backoff"
          value={component.backoff}
          usual="1s"
          hint="The pause doubles each time."
        />
        <TextField label="Longest pause" name="max_backoff" value={component.max_backoff} usual="30s" />
        <TextField
          label="Attempts"
          name="attempts"
          value={component.attempts}
          usual="No limit"
          hint="Then a message goes to failure."
          isCount
        />
      </div>
      <Field
        label="Only on the node"
        hint="One that uses local files, listens or runs a command as a source is always pinned."
      >
        <input name="node" defaultValue={component.node} placeholder="Any" list="flow-nodes" autoComplete="off" />
      </Field>
      <datalist id="flow-nodes">
        {nodes.map((node) => (
          <option key={node}>{node}</option>
        ))}
      </datalist>
    </>
  );
}
