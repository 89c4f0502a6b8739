import { Plus } from "lucide-react";
import { useState } from "react";

import { api, ApiError } from "../../api/client";
import { usePageIn } from "../../api/queries";
import { useVhostNames } from "../../api/shared";
import type { ItemOf } from "../../api/types";
import { useCan } from "../../app/session";
import { bytes, count, plural } from "../../lib/format";
import { to } from "../../lib/links";
import "../../styles/flows.css";
import { Action } from "../../ui/Action";
import { Field, type Form, Options, useLikelyVhost } from "../../ui/fields";
import { Badge } from "../../ui/figures";
import { List, NameFilters, useListing, useVhostColumn, VhostNote } from "../../ui/listing";
import { Card, Page } from "../../ui/Page";
import { Segments } from "../../ui/Segments";
import { Empty } from "../../ui/states";
import { numeric } from "../../ui/Table";
import { DOCUMENT_FILES, getTemplates, uploadOf, useTemplates } from "./documents";
import { NAME_FIELD, NAME_RULE } from "./model/graph";
import { StateMark } from "./parts";

type Row = ItemOf<"/api/flows">;

export default function Flows() {
  const [listing, mayEdit] = [useListing(), useCan("flows")];
  const vhost = listing.get("vhost");
  const flows = usePageIn("/api/flows", vhost, listing.query);
  return (
    <Page
      title="Flows"
      badges={flows.data && <Badge>{count(flows.data.filtered_count)}</Badge>}
      actions={mayEdit && <AddFlow />}
    >
      <Card>
        <List<Row>
          label="Flows"
          listing={listing}
          query={flows}
          keyOf={(flow) => [flow.vhost, flow.name]}
          empty={
            <Empty title="There are no flows yet">
              A flow reads files, queues or the network, transforms and routes the messages, and writes them out.
            </Empty>
          }
          filters={<NameFilters listing={listing} />}
          columns={[
            {
              header: "Name",
              kind: "main",
              sort: "name",
              cell: (flow) => (
                <div className="lines">
                  <div className="with-badges">
                    <a className="name" href={to.flow(flow.vhost, flow.name)}>
                      {flow.name}
                    </a>
                    <VhostNote vhost={flow.vhost} />
                    {flow.errors > 0 && <Badge tone="bad">{plural(flow.errors, "error")}</Badge>}
                    {flow.held_failures > 0 && <Badge tone="warn">{count(flow.held_failures)} failed</Badge>}
                  </div>
                  {flow.description && <small className="name">{flow.description}</small>}
                </div>
              ),
            },
            useVhostColumn((flow: Row) => flow.vhost),
            { header: "Components", kind: "main", sort: "running", cell: (flow) => <States flow={flow} /> },
            { header: "Runs on", cell: (flow) => flow.nodes.join(", "), minor: true },
            { header: "Acts as", sort: "owner", cell: (flow) => flow.owner, minor: true },
            numeric("Queued", (flow) => count(flow.queued), "queued"),
            numeric("Size", (flow) => bytes(flow.queued_bytes), "queued_bytes", true),
          ]}
        />
      </Card>
    </Page>
  );
}

function States({ flow }: { flow: Row }) {
  if (flow.components === 0) return <span className="faint">None</span>;
  return (
    <div className="inline-list">
      {(["running", "stopped", "invalid", "disabled"] as const).map(
        (state) => flow[state] > 0 && <StateMark key={state} state={state} amount={flow[state]} />,
      )}
    </div>
  );
}

async function originIn(form: Form, vhost: string) {
  if (form.flag("file")) return uploadOf(form.file("file"));
  if (!form.flag("template")) return { name: "", content: { body: {} } };
  const template = (await getTemplates(vhost)).find(({ name }) => name === form.text("template"));
  if (!template) throw new Error("That template has been deleted.");
  return { name: template.name, content: { body: template.document } };
}

function AddFlow() {
  return (
    <Action
      label="Add a flow"
      icon={Plus}
      look="primary"
      title="Add a flow"
      confirm="Add the flow"
      run={async (form) => {
        const vhost = form.text("vhost");
        const origin = await originIn(form, vhost);
        const name = form.text("name") || origin.name;
        const input = { path: { vhost, name }, query: { revision: 0, draft: true }, ...origin.content };
        await api.put("/api/flows/{vhost}/{name}", input).catch((error: unknown) => {
          throw error instanceof ApiError && error.status === 409
            ? new Error(`There is already a flow named ${name}.`)
            : error;
        });
        return { text: `The flow ${name} has been added.`, next: to.flow(vhost, name) };
      }}
    >
      <NewFlowFields />
    </Action>
  );
}

const ORIGINS = [
  ["empty", "Empty"],
  ["template", "From a template"],
  ["file", "From a file"],
] as const;

function NewFlowFields() {
  const [origin, setOrigin] = useState<(typeof ORIGINS)[number][0]>("empty");
  const [[chosenVhost, setVhost], likely, vhosts] = [useState<string>(), useLikelyVhost(), useVhostNames()];
  const vhost = chosenVhost ?? likely;
  const templates = useTemplates(vhost).data ?? [];
  const [chosen, setChosen] = useState<string>();
  const template = templates.find(({ name }) => name === chosen) ?? templates[0];
  return (
    <>
      <div className="fields">
        <Field label="Name" hint={origin === "empty" ? NAME_RULE : `Leave it empty to take the ${origin}’s.`}>
          <input name="name" {...NAME_FIELD} required={origin === "empty"} />
        </Field>
        <Field label="Virtual host">
          <select name="vhost" value={vhost} onChange={(event) => setVhost(event.target.value)} required>
            <Options of={vhosts} />
          </select>
        </Field>
      </div>
      <div>
        <Segments label="Start" choices={ORIGINS} value={origin} onChange={setOrigin} />
      </div>
      {origin === "template" && (
        <Field label="Template" hint={template?.description}>
          <select name="template" value={template?.name} onChange={(event) => setChosen(event.target.value)} required>
            <Options of={templates.map(({ name }) => name)} />
          </select>
        </Field>
      )}
      {origin === "file" && (
        <Field label="File" hint="A flow’s document, as TOML or JSON. Its components start out stopped.">
          <input name="file" type="file" accept={DOCUMENT_FILES} required />
        </Field>
      )}
    </>
  );
}
