import { useState } from "react";

import { api } from "../../../api/client";
import { refreshAll } from "../../../api/queries";
import { Field, Options } from "../../../ui/fields";
import { useFlow } from "../context";
import { type Closable, FormDialog } from "../dialogs/frames";
import { Property } from "../dialogs/Properties";
import { NAME_FIELD } from "../model/graph";
import { type Draft, settingsOf, valuesOf } from "../model/schema";
import { Prose } from "../parts";
import { type EndpointDocument, ROUTE, useEndpointTypes } from "./queries";
import { useTrial } from "./trial";

interface Props extends Closable {
  /** Without it, one is added. */
  stored?: EndpointDocument;
  /** For a new one. */
  suggestedName?: string;
  fittingTypes?: string[];
  onSaved?: (name: string) => void;
}

async function refuseIfTaken({ vhost, name }: { vhost: string; name: string }) {
  const all = await api.get("/api/flow-endpoints/{vhost}", { path: { vhost } });
  if (all.some((it) => it.name === name)) throw new Error(`There is already an endpoint named ${name}.`);
}

export function EndpointDialog({ stored, suggestedName = "", fittingTypes, onSaved, onClose }: Props) {
  const { vhost } = useFlow().path;
  const types = (useEndpointTypes().data ?? []).filter(({ type }) => fittingTypes?.includes(type) ?? true);
  const [[name, setName], [chosen, choose]] = [useState(stored?.name ?? suggestedName), useState(stored?.type)];
  const [[description, describe], [drafts, setDrafts]] = [
    useState(stored?.description ?? ""),
    useState(new Map<string, Draft>()),
  ];
  const type = types.find((it) => it.type === chosen) ?? (stored ? undefined : types[0]);
  const settings = type ? settingsOf(type.schema) : [];
  const document = (): EndpointDocument => ({
    ...stored,
    name,
    type: type?.type ?? chosen ?? "",
    description,
    ...valuesOf(settings, drafts),
  });
  const trial = useTrial(name || "new", document);

  function change(next: Map<string, Draft>) {
    setDrafts(next);
    trial.reset();
  }

  async function save() {
    if (!stored) await refuseIfTaken({ vhost, name });
    await api.put(ROUTE, { path: { vhost, name }, body: document() });
    refreshAll();
    onSaved?.(name);
  }

  return (
    <FormDialog
      title={stored ? `The endpoint ${name}` : "Add an endpoint"}
      confirm="Save the endpoint"
      className="configure endpoint"
      run={save}
      onClose={onClose}
    >
      <div className="fields">
        <Field label="Name">
          <input {...NAME_FIELD} value={name} disabled={!!stored} onChange={(event) => setName(event.target.value)} />
        </Field>
        <Field label="Type">
          <select
            value={type?.type}
            disabled={!!stored}
            onChange={(event) => {
              choose(event.target.value);
              change(new Map());
            }}
          >
            <Options of={types.map((it) => it.type)} />
          </select>
        </Field>
      </div>
      <div className="panels">
        <p>
          <Prose text={type?.description ?? ""} />
        </p>
        <div className="panel properties">
          {settings.map((setting) => (
            <Property
              key={setting.name}
              setting={setting}
              stored={stored?.[setting.name]}
              draft={drafts.get(setting.name)}
              onChange={(draft) => change(new Map(drafts).set(setting.name, draft))}
            />
          ))}
          <Field label="Description">
            <input value={description} onChange={(event) => describe(event.target.value)} />
          </Field>
        </div>
      </div>
      <div className="actions">
        {trial.button}
        <small>It logs in with what is typed here, and saves nothing.</small>
      </div>
      {trial.result}
    </FormDialog>
  );
}
