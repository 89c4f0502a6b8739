import { plural, words } from "../../../lib/format";
import { Badge } from "../../../ui/figures";
import { Loaded } from "../../../ui/states";
import { useFlow } from "../context";
import { type Template, useTemplates } from "../documents";
import { Prose, TypeIcon } from "../parts";
import { type Closable, FormDialog } from "./frames";
import { Picker } from "./Picker";

function chosen<T>(item: T | undefined): T {
  if (!item) throw new Error("Choose one from the list.");
  return item;
}

export function AddComponent({ add, onClose }: Closable & { add: (type: string) => Promise<void> }) {
  const options = useFlow().types.map(({ type, category, summary }) => ({
    value: type,
    about: `${category} ${summary}`,
    content: (
      <>
        <TypeIcon type={type} />
        <span className="lines">
          <strong>{type}</strong>
          <small>
            <Prose text={summary} />
          </small>
        </span>
        <Badge>{words(category)}</Badge>
      </>
    ),
  }));
  return (
    <FormDialog
      title="Add a component"
      confirm="Add"
      wide
      onClose={onClose}
      run={async (form) => add(chosen(form.text("choice")))}
    >
      <Picker label="Search the types" options={options} />
    </FormDialog>
  );
}

export const componentCountOf = ({ document }: Template): number => Object.keys(document.components ?? {}).length;

export function InsertTemplate({ insert, onClose }: Closable & { insert: (template: Template) => Promise<void> }) {
  const templates = useTemplates(useFlow().path.vhost);
  const options = (templates.data ?? []).map((template) => ({
    value: template.name,
    about: template.description,
    content: (
      <>
        <span className="lines">
          <strong className="name">{template.name}</strong>
          <small className="name">{template.description}</small>
        </span>
        <Badge>{plural(componentCountOf(template), "component")}</Badge>
      </>
    ),
  }));
  return (
    <FormDialog
      title="Insert a template"
      confirm="Insert"
      wide
      onClose={onClose}
      run={async (form) => insert(chosen(templates.data?.find(({ name }) => name === form.text("choice"))))}
    >
      <Picker label="Search the templates" options={options} />
      <Loaded query={templates}>{() => null}</Loaded>
    </FormDialog>
  );
}
