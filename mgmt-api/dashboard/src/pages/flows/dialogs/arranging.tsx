// Groups, colours and templates.

import { api, refuseIfTaken } from "../../../api/client";
import { refreshAll } from "../../../api/queries";
import { plural } from "../../../lib/format";
import { Check, Field, type Form } from "../../../ui/fields";
import { toast } from "../../../ui/toasts";
import { useFlow } from "../context";
import { DOCUMENT_FILES, getTemplates, uploadOf } from "../documents";
import { grouped, renamed, updated } from "../model/edits";
import { documentOf, type FlowDocument, freeName, type Graph, only, type Selection } from "../model/graph";
import { ColourField, DescriptionField, GroupField, NameField, textIn } from "./fields";
import { type Closable, FormDialog, useFlowAsOpened } from "./frames";

const looksIn = (form: Form) => ({ description: textIn(form, "description"), color: textIn(form, "color") });

interface Naming extends Closable {
  onNamed: (name: string) => void;
}

export function NewGroup({ members, onNamed, onClose }: Naming & { members: Selection }) {
  const { graph, edit } = useFlowAsOpened();
  async function save(form: Form) {
    const name = form.text("name");
    await edit(`Group as ${name}`, (it) => grouped(it, members, name, looksIn(form)));
    onNamed(name);
  }
  return (
    <FormDialog title="Group the selection" confirm="Group" run={save} onClose={onClose}>
      <NameField value={freeName("group", (name) => graph.groups.has(name))} />
      <DescriptionField />
      <ColourField />
    </FormDialog>
  );
}

export function GroupDialog({ name, onNamed, onClose }: Naming & { name: string }) {
  const { graph, edit } = useFlowAsOpened();
  const group = graph.groups.get(name)!;
  async function save(form: Form) {
    const fields = { ...looksIn(form), group: textIn(form, "group") };
    await edit(`Configure ${name}`, (it) =>
      renamed(updated(it, only("groups", name), fields), "groups", name, form.text("name")),
    );
    onNamed(form.text("name"));
  }
  return (
    <FormDialog title={`Configure ${name}`} confirm="Apply" run={save} onClose={onClose}>
      <div className="fields">
        <NameField value={name} />
        <GroupField graph={graph} value={group.group} own={name} />
      </div>
      <DescriptionField value={group.description} />
      <ColourField value={group.color} />
    </FormDialog>
  );
}

export function ColourDialog({ selection, onClose }: Closable & { selection: Selection }) {
  const { graph, edit } = useFlowAsOpened();
  const first = graph.components.get(selection.components[0]!) ?? graph.groups.get(selection.groups[0]!);
  const save = (form: Form) =>
    edit("Change the colour", (it) => updated(it, selection, { color: textIn(form, "color") }));
  return (
    <FormDialog title="Change the colour" confirm="Apply" run={save} onClose={onClose}>
      <ColourField value={first?.color} />
    </FormDialog>
  );
}

async function saveTemplate(
  vhost: string,
  form: Form,
  { name, content }: { name: string; content: { body: FlowDocument } | { file: File } },
) {
  if (!form.flag("replace")) await refuseIfTaken("a template", getTemplates(vhost), name);
  await api.put("/api/flow-templates/{vhost}/{name}", { path: { vhost, name }, ...content });
  toast(`The template ${name} has been saved.`);
  refreshAll();
}

const REPLACE = <Check name="replace" label="Replace a template of that name" />;

export function MakeTemplate({ fragment, onClose }: Closable & { fragment: Graph }) {
  const { vhost } = useFlow().path;
  const save = (form: Form) =>
    saveTemplate(vhost, form, {
      name: form.text("name"),
      content: { body: { ...documentOf(fragment), description: textIn(form, "description") } },
    });
  return (
    <FormDialog title="Make a template" confirm="Save the template" run={save} onClose={onClose}>
      <p>
        It has {plural(fragment.components.size, "component")} and {plural(fragment.connections.size, "connection")},
        and no secrets. Every flow of this virtual host can use it.
      </p>
      <NameField />
      <DescriptionField />
      {REPLACE}
    </FormDialog>
  );
}

export function UploadTemplate({ onClose }: Closable) {
  const { vhost } = useFlow().path;
  const save = (form: Form) => saveTemplate(vhost, form, uploadOf(form.file("file")));
  return (
    <FormDialog title="Upload a template" confirm="Upload" run={save} onClose={onClose}>
      <Field label="File" hint="A flow’s document, as TOML or JSON. The template gets the file’s name, and no secrets.">
        <input name="file" type="file" accept={DOCUMENT_FILES} required />
      </Field>
      {REPLACE}
    </FormDialog>
  );
}
