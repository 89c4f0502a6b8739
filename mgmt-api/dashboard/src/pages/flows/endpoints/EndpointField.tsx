// A component's setting `endpoint`.

import { Pencil, Plus } from "lucide-react";
import { useState } from "react";

import { Field, Options } from "../../../ui/fields";
import { useFlow } from "../context";
import { Prose } from "../parts";
import { EndpointDialog } from "./EndpointDialog";
import { useEndpoints } from "./queries";
import { useTrial } from "./trial";

interface Props {
  name: string;
  help: string;
  fittingTypes: string[];
  onChange: (name: string) => void;
}

export function EndpointField({ name, help, fittingTypes, onChange }: Props) {
  const { path, mayEdit } = useFlow();
  const fitting = (useEndpoints(path.vhost).data ?? []).filter(({ type }) => fittingTypes.includes(type));
  const current = fitting.find((it) => it.name === name);
  const [[dialog, setDialog], trial] = [useState<"add" | "edit">(), useTrial(name)];
  const options = fitting.map((it): [string, string] => [it.name, `${it.name} (${[it.type, ...it.hosts].join(", ")})`]);
  function choose(chosen: string) {
    trial.reset();
    onChange(chosen);
  }
  return (
    <>
      <Field label="endpoint" hint={<Prose text={help} />}>
        <select value={name} onChange={(event) => choose(event.target.value)}>
          <Options of={[["", "Not set"], ...options, ...(name && !current ? [name] : [])]} />
        </select>
      </Field>
      {mayEdit && fittingTypes.length > 0 && (
        <div className="actions">
          <button type="button" onClick={() => setDialog("add")}>
            <Plus /> Add an endpoint
          </button>
          {current && (
            <>
              <button type="button" onClick={() => setDialog("edit")}>
                <Pencil /> Edit it
              </button>
              {trial.button}
            </>
          )}
        </div>
      )}
      {trial.result}
      {dialog && (
        <EndpointDialog
          stored={dialog === "edit" ? current?.document : undefined}
          suggestedName={current ? "" : name}
          fittingTypes={fittingTypes}
          onSaved={choose}
          onClose={() => setDialog(undefined)}
        />
      )}
    </>
  );
}
