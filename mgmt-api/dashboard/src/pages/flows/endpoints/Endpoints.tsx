import { Pencil, Plus, Trash } from "lucide-react";
import { useState } from "react";

import { api } from "../../../api/client";
import { to } from "../../../lib/links";
import { Action } from "../../../ui/Action";
import { Badge } from "../../../ui/figures";
import { Card } from "../../../ui/Page";
import { Empty, Loaded, Notice } from "../../../ui/states";
import { actions, Table } from "../../../ui/Table";
import { useFlow } from "../context";
import { Prose } from "../parts";
import { EndpointDialog } from "./EndpointDialog";
import { type Endpoint, type EndpointDocument, ROUTE, useEndpoints } from "./queries";
import { useTrial } from "./trial";

export function Endpoints() {
  const { path, mayEdit } = useFlow();
  const [endpoints, [dialog, setDialog]] = [useEndpoints(path.vhost), useState<{ stored?: EndpointDocument }>()];
  const add = (
    <button className="primary" onClick={() => setDialog({})}>
      <Plus /> Add an endpoint
    </button>
  );
  const users = ({ used_by }: Endpoint) => (
    <span className="inline-list">
      {used_by.map((flow) => (
        <a key={flow} className="name" href={to.flow(path.vhost, flow)}>
          {flow}
        </a>
      ))}
    </span>
  );
  const buttons = ({ name, document }: Endpoint) => (
    <>
      <button className="icon" aria-label="Edit" title="Edit" onClick={() => setDialog({ stored: document })}>
        <Pencil />
      </button>
      <DeleteEndpoint vhost={path.vhost} name={name} />
    </>
  );
  return (
    <Card
      title="Endpoints"
      note="All flows of the virtual host share them. Their secrets are never shown."
      actions={mayEdit && add}
    >
      <Loaded query={endpoints}>
        {(rows) =>
          rows.length === 0 ? (
            <Empty title="There are no endpoints yet">
              An endpoint holds the address and the login of a database, a file store, Kafka or a mail server.
            </Empty>
          ) : (
            <Table<Endpoint>
              label="Endpoints"
              rows={rows}
              keyOf={(it) => [it.name]}
              columns={[
                {
                  header: "Name",
                  kind: "main",
                  cell: (it) => <About key={JSON.stringify(it.document)} endpoint={it} />,
                },
                { header: "Used by", cell: users, minor: true },
                actions((it) => mayEdit && buttons(it)),
              ]}
            />
          )
        }
      </Loaded>
      {dialog && <EndpointDialog stored={dialog.stored} onClose={() => setDialog(undefined)} />}
    </Card>
  );
}

function About({ endpoint: { name, type, hosts, problem, document } }: { endpoint: Endpoint }) {
  const [{ mayEdit }, trial] = [useFlow(), useTrial(name)];
  return (
    <div className="lines endpoint-row">
      <div className="with-badges">
        <strong className="name">{name}</strong>
        <Badge>{type}</Badge>
        <small className="name">{hosts.join(", ")}</small>
        {mayEdit && !problem && trial.button}
      </div>
      {document.description && <small className="name">{document.description}</small>}
      {problem && (
        <Notice tone="warn">
          <Prose text={problem} />
        </Notice>
      )}
      {trial.result}
    </div>
  );
}

function DeleteEndpoint(path: { vhost: string; name: string }) {
  return (
    <Action
      label="Delete"
      icon={Trash}
      look="icon"
      title={`Delete the endpoint ${path.name}?`}
      confirm="Delete the endpoint"
      danger
      run={async () => {
        await api.delete(ROUTE, { path });
        return `The endpoint ${path.name} has been deleted.`;
      }}
    >
      <p>Its secrets go with it. Nothing changes on its server.</p>
    </Action>
  );
}
