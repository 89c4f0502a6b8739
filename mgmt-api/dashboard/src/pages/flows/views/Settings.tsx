import { Download, Pencil } from "lucide-react";
import { useState } from "react";

import { api } from "../../../api/client";
import { useAbout } from "../../../api/shared";
import { useCan } from "../../../app/session";
import { plural } from "../../../lib/format";
import { to } from "../../../lib/links";
import { href } from "../../../lib/location";
import { Action } from "../../../ui/Action";
import { Check, Field, type Form } from "../../../ui/fields";
import { Facts } from "../../../ui/figures";
import { Card } from "../../../ui/Page";
import { Notice } from "../../../ui/states";
import { useFlow } from "../context";
import { DescriptionField, TextField, textIn } from "../dialogs/fields";
import { type Closable, FormDialog, useFlowAsOpened } from "../dialogs/frames";
import { downloadDocument } from "../documents";
import type { Graph } from "../model/graph";
import { total } from "../model/status";

function provenanceOf({ head }: Graph) {
  const { sample = 1, max_bytes = "256MiB", content_bytes = "64KiB" } = head.provenance ?? {};
  // Without the stray digits that multiplying leaves.
  return { percent: Number((100 * sample).toPrecision(12)), max_bytes, content_bytes };
}

export function Settings() {
  const { path, graph, stored, mayEdit } = useFlow();
  const [[isEditing, setEditing], isAdministrator, about] = [useState(false), useCan("administrator"), useAbout().data];
  const { percent, max_bytes, content_bytes } = provenanceOf(graph);
  const buttons = (
    <>
      <button onClick={() => downloadDocument(path.name, stored.document)}>
        <Download /> Download
      </button>
      {mayEdit && <DeleteFlow />}
      {mayEdit && (
        <button className="primary" onClick={() => setEditing(true)}>
          <Pencil /> Edit
        </button>
      )}
    </>
  );
  return (
    <div className="columns">
      <Card title="This flow" actions={buttons}>
        <Facts
          facts={[
            ["Description", graph.head.description && <span className="name">{graph.head.description}</span>],
            ["Virtual host", path.vhost],
            ["Revision", stored.revision],
            ["Acts as", `${stored.owner}, who changed it last`],
            ["Provenance", percent > 0 ? `Of ${percent}% of the messages` : "Off"],
            ["Its size limit", percent > 0 && max_bytes],
            ["Kept of each body", percent > 0 && content_bytes],
          ]}
        />
      </Card>
      <Card title="Elsewhere">
        <Facts
          facts={[
            [
              "Who may edit",
              <>
                The tag <code>flows</code>
              </>,
            ],
            [
              "Who sees messages",
              <>
                The tag <code>flow-content</code>
              </>,
            ],
            [
              "See also",
              <span key="links" className="inline-list">
                {isAdministrator && <a href={href(["users"])}>Users</a>}
                {isAdministrator && <a href={href(["permissions"])}>Permissions</a>}
                <a href={href(["policies"], { vhost: path.vhost })}>Policies</a>
                <a href={to.queues({ vhost: path.vhost, name: `amq.flow.${path.name}` })}>Its queues</a>
              </span>,
            ],
            ["About", about && `Leveret ${about.product_version}, served by ${about.node}`],
          ]}
        />
      </Card>
      {isEditing && <SettingsDialog onClose={() => setEditing(false)} />}
    </div>
  );
}

function SettingsDialog({ onClose }: Closable) {
  const { graph, edit } = useFlowAsOpened();
  const { percent, max_bytes, content_bytes } = provenanceOf(graph);
  function save(form: Form) {
    const sizes = { max_bytes: textIn(form, "max_bytes"), content_bytes: textIn(form, "content_bytes") };
    const head = {
      description: textIn(form, "description"),
      provenance: { sample: Number(form.text("percent")) / 100, ...sizes },
    };
    return edit("Change the settings", (it) => ({ ...it, head }));
  }
  return (
    <FormDialog title="The flow’s settings" confirm="Save" wide run={save} onClose={onClose}>
      <DescriptionField value={graph.head.description} />
      <Field label="Provenance, in % of the messages" hint="0 turns it off, which makes the flow faster.">
        <input name="percent" type="number" min={0} max={100} step="any" defaultValue={percent} required />
      </Field>
      <div className="fields">
        <TextField label="Its size limit" name="max_bytes" value={max_bytes} hint="The oldest events go first." />
        <TextField
          label="Kept of each body"
          name="content_bytes"
          value={content_bytes}
          hint="A message that was cut cannot be replayed."
        />
      </div>
    </FormDialog>
  );
}

function DeleteFlow() {
  const { path, status } = useFlow();
  const waiting =
    total(status.connections.values(), (it) => it.messages) +
    total(status.components.values(), (it) => it.held_failures);
  return (
    <Action
      label="Delete"
      title={`Delete the flow ${path.name}?`}
      confirm="Delete the flow"
      danger
      run={async (form) => {
        await api.delete("/api/flows/{vhost}/{name}", { path, query: { discard: form.flag("discard") } });
        return { text: `The flow ${path.name} has been deleted.`, next: to.flows() };
      }}
    >
      <Notice tone="warn">It stops, and its provenance, history, secrets and positions in files go with it.</Notice>
      <Check
        name="discard"
        label="Discard the messages that wait in it"
        hint={`It holds ${plural(waiting, "message")} now.`}
      />
    </Action>
  );
}
