import { useMutation } from "@tanstack/react-query";
import { Download, Upload } from "lucide-react";
import { useState } from "react";

import { api } from "../../api/client";
import { useVhostNames } from "../../api/shared";
import { saveFile } from "../../lib/files";
import { Action } from "../../ui/Action";
import { Field, Options, submitted } from "../../ui/fields";
import { Card, Page } from "../../ui/Page";
import { Notice } from "../../ui/states";

const routeOf = (vhost: string) => (vhost ? "/api/definitions/{vhost}" : "/api/definitions");

export function Definitions() {
  return (
    <Page
      title="Definitions"
      lead="All that is declared or set in the cluster, without the messages, in RabbitMQ’s JSON."
    >
      <div className="columns">
        <Export />
        <Import />
      </div>
    </Page>
  );
}

function ScopeField({ label, onChange }: { label: string; onChange?: (vhost: string) => void }) {
  const vhosts = useVhostNames().map((name) => [name, `The virtual host ${name}`] as const);
  return (
    <Field label={label}>
      <select name="vhost" onChange={(event) => onChange?.(event.target.value)}>
        <Options of={[["", "The whole cluster"], ...vhosts]} />
      </select>
    </Field>
  );
}

function Export() {
  const work = useMutation({
    async mutationFn(vhost: string) {
      const text = await api.text(routeOf(vhost), { path: { vhost } });
      saveFile(
        `definitions-${new Date().toISOString().slice(0, 10)}.json`,
        new Blob([text], { type: "application/json" }),
      );
    },
  });
  return (
    <Card title="Export">
      <form className="form" onSubmit={submitted((form) => work.mutate(form.text("vhost")))}>
        <ScopeField label="Export from" />
        <p className="faint">The file can hold password hashes and the passwords of shovels, so keep it secret.</p>
        {work.error && <Notice tone="bad">{work.error.message}</Notice>}
        <div className="actions">
          <button className="primary" disabled={work.isPending}>
            <Download /> Download
          </button>
        </div>
      </form>
    </Card>
  );
}

function Import() {
  const [[file, setFile], [vhost, setVhost]] = [useState<File>(), useState("")];
  return (
    <Card title="Import">
      <div className="form">
        <ScopeField label="Import into" onChange={setVhost} />
        <Field label="File" hint="From Leveret, or from RabbitMQ 3.13 or 4.">
          <input type="file" accept=".json,application/json" onChange={(event) => setFile(event.target.files?.[0])} />
        </Field>
        <div className="actions">
          <Action
            label="Import"
            icon={Upload}
            title={`Import ${file?.name}?`}
            confirm="Import"
            danger
            disabled={!file}
            run={async () => {
              await api.post(routeOf(vhost), { path: { vhost }, file });
              return "The definitions have been imported.";
            }}
          >
            <Notice tone="warn">
              It overwrites the{" "}
              {vhost ? "policies and shovels" : "users, passwords, permissions, limits, policies and shovels"} that have
              the same names. A policy holds at once, and one with a limit can drop messages.
            </Notice>
            <p>
              Queues and exchanges that exist stay as they are, and nothing is deleted. If any part is refused, nothing
              changes.
            </p>
          </Action>
        </div>
      </div>
    </Card>
  );
}
