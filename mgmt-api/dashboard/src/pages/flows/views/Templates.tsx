import { Download, Plus, Trash, Upload } from "lucide-react";
import { useState } from "react";

import { api } from "../../../api/client";
import { count } from "../../../lib/format";
import { to } from "../../../lib/links";
import { go } from "../../../lib/location";
import { Action } from "../../../ui/Action";
import { Badge } from "../../../ui/figures";
import { Card } from "../../../ui/Page";
import { Loaded } from "../../../ui/states";
import { actions, numeric, Table } from "../../../ui/Table";
import { reported, useFlow } from "../context";
import { componentCountOf } from "../dialogs/adding";
import { UploadTemplate } from "../dialogs/arranging";
import { downloadDocument, type Template, useTemplates } from "../documents";
import { inserted } from "../model/edits";
import { boundsOf, freeSpot } from "../model/geometry";
import { graphOf } from "../model/graph";
import { placed } from "../model/layout";

export function Templates() {
  const { path, mayEdit } = useFlow();
  const [templates, [isUploading, setUploading]] = [useTemplates(path.vhost), useState(false)];
  const upload = (
    <button onClick={() => setUploading(true)}>
      <Upload /> Upload a template
    </button>
  );
  return (
    <Card
      title="Templates"
      note="All flows of the virtual host share them. Make one from a selection on the canvas."
      actions={mayEdit && upload}
    >
      <Loaded query={templates}>
        {(rows) => (
          <Table<Template>
            label="Templates"
            rows={rows}
            keyOf={(it) => [it.name, it.is_built_in]}
            columns={[
              {
                header: "Name",
                kind: "main",
                cell: (it) => (
                  <div className="lines">
                    <div className="with-badges">
                      <strong className="name">{it.name}</strong>
                      {it.is_built_in && <Badge>built in</Badge>}
                    </div>
                    <small className="name">{it.description}</small>
                  </div>
                ),
              },
              numeric("Components", (it) => count(componentCountOf(it)), undefined, true),
              actions((it) => <TemplateActions template={it} />),
            ]}
          />
        )}
      </Loaded>
      {isUploading && <UploadTemplate onClose={() => setUploading(false)} />}
    </Card>
  );
}

function TemplateActions({ template: { name, document, is_built_in } }: { template: Template }) {
  const { path, edit, mayEdit } = useFlow();
  async function insert() {
    await edit(`Insert ${name}`, (graph) => {
      const { x, y } = boundsOf(graph);
      return inserted(graph, placed(graphOf(document)), (size) => freeSpot(graph, { ...size, x, y }))[0];
    });
    go(to.flow(path.vhost, path.name));
  }
  return (
    <>
      {mayEdit && !is_built_in && (
        <Action
          label="Delete"
          icon={Trash}
          look="icon"
          title={`Delete the template ${name}?`}
          confirm="Delete the template"
          danger
          run={async () => {
            await api.delete("/api/flow-templates/{vhost}/{name}", { path: { vhost: path.vhost, name } });
            return `The template ${name} has been deleted.`;
          }}
        >
          <p>What has been made from it stays.</p>
        </Action>
      )}
      <button className="icon" aria-label="Download" title="Download" onClick={() => downloadDocument(name, document)}>
        <Download />
      </button>
      {mayEdit && (
        <button className="quiet" onClick={() => reported(insert())}>
          <Plus /> Insert
        </button>
      )}
    </>
  );
}
