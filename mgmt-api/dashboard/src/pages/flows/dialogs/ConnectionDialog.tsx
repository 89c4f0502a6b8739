import { Check, Field, type Form, Options } from "../../../ui/fields";
import { outputsOf, takesInput } from "../context";
import { connected, without } from "../model/edits";
import { type Connection, keyOf, only, routeOf, sourceOf } from "../model/graph";
import { numberIn, TextField, textIn } from "./fields";
import { type Closable, FormDialog, Sheet, useFlowAsOpened } from "./frames";

/** One that exists, or the ends of a new one. */
type Subject = { existing: string } | { from: string; to?: string };

function connectionsIn(form: Form, source: string, old?: Connection): Connection[] {
  if (!form.flag("output")) throw new Error("Choose at least one output.");
  return form.texts("output").map((output) => ({
    from: `${source}.${output}`,
    to: form.text("to"),
    name: textIn(form, "name"),
    max_messages: numberIn(form, "max_messages"),
    max_bytes: textIn(form, "max_bytes"),
    expiry: textIn(form, "expiry"),
    delay: textIn(form, "delay"),
    priority: form.text("order") === "priority" || undefined,
    replicated: form.flag("replicated") ? old?.replicated || undefined : false,
  }));
}

export function ConnectionDialog({ subject, onClose }: Closable & { subject: Subject }) {
  const flow = useFlowAsOpened();
  const { connections, components } = flow.graph;
  const old = "existing" in subject ? connections.get(subject.existing) : undefined;
  const ends = old ?? (subject as { from: string; to?: string });
  const source = sourceOf(ends).component;
  const outputs = [...new Set([...outputsOf(flow, source), ...(old ? [sourceOf(old).output] : [])])];
  const targets = [...components.keys()].filter((name) => takesInput(flow, name) || name === ends.to);

  const leadsTo = (output: string) =>
    [...connections].flatMap(([key, it]) =>
      key === keyOf({ from: `${source}.${output}`, to: it.to }) && it !== old ? [it.to] : [],
    );
  const open = outputs.filter((output) => !leadsTo(output).includes(ends.to!));
  const likely = old
    ? sourceOf(old).output
    : source === ends.to
      ? "failure"
      : (open.find((it) => it !== "failure" && leadsTo(it).length === 0) ?? open[0]);

  function save(form: Form) {
    const label = old ? `Configure ${routeOf(old)}` : `Connect ${source} to ${form.text("to")}`;
    return flow.edit(label, (graph) =>
      connected(old ? without(graph, only("connections", keyOf(old))) : graph, connectionsIn(form, source, old)),
    );
  }

  const content = (
    <fieldset className="panel" disabled={!flow.mayEdit}>
      <div className="fields">
        <Field label="To">
          <select name="to" defaultValue={ends.to ?? targets.find((name) => name !== source)} required>
            <Options of={targets} />
          </select>
        </Field>
        <fieldset>
          <legend className="name">Outputs of {source}</legend>
          {outputs.map((output) => (
            <Check
              key={output}
              name="output"
              value={output}
              label={output}
              hint={leadsTo(output).length > 0 ? `Already leads to ${leadsTo(output).join(", ")}.` : undefined}
              checked={output === likely}
            />
          ))}
        </fieldset>
      </div>
      <div className="fields">
        <TextField label="Name" name="name" value={old?.name} usual="That of its output" />
        <Field label="Order">
          <select name="order" defaultValue={old?.priority ? "priority" : ""}>
            <Options
              of={[
                ["", "As they arrive"],
                ["priority", "Higher priority first"],
              ]}
            />
          </select>
        </Field>
      </div>
      <div className="fields">
        <TextField
          label="Back pressure at messages"
          name="max_messages"
          value={old?.max_messages}
          usual="10000"
          hint={`${source} pauses while this many wait,`}
          isCount
        />
        <TextField
          label="Back pressure at size"
          name="max_bytes"
          value={old?.max_bytes}
          usual="1GB"
          hint="or while their bodies are this large."
        />
      </div>
      <div className="fields">
        <TextField
          label="Expiry"
          name="expiry"
          value={old?.expiry}
          usual="Never"
          hint="A message that has waited this long is dropped."
        />
        <TextField
          label="Delay"
          name="delay"
          value={old?.delay}
          usual="None, or 1s in a retry loop"
          hint="Each message waits at least this long."
        />
      </div>
      <Check
        name="replicated"
        label="Replicated"
        hint="Otherwise its messages are on one node’s disk only."
        checked={old?.replicated ?? true}
      />
    </fieldset>
  );
  return flow.mayEdit ? (
    <FormDialog
      title={old ? `Configure ${routeOf(old)}` : `Connect ${source}`}
      confirm={old ? "Apply" : "Connect"}
      wide
      run={save}
      onClose={onClose}
    >
      {content}
    </FormDialog>
  ) : (
    <Sheet title={routeOf(old!)} className="wide" onClose={onClose}>
      {content}
    </Sheet>
  );
}
