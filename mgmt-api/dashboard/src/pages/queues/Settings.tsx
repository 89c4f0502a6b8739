import type { ReactNode } from "react";

import type { Schemas } from "../../api/types";
import { bytes, duration } from "../../lib/format";
import { plain } from "../../lib/json";
import { to } from "../../lib/links";
import { href } from "../../lib/location";
import { Status } from "../../ui/figures";
import { Card } from "../../ui/Page";
import { Empty } from "../../ui/states";
import { Table } from "../../ui/Table";
import { PolicyLink } from "./parts";
import type { Queue } from "./QueuePage";

type Setting = Omit<Schemas["QueueSetting"], "source"> & { source: Schemas["SettingSource"] | "default" };

const TIMES = ["message-ttl", "expires", "consumer-timeout", "delayed-retry-min", "delayed-retry-max", "cache-ttl"];

const STANDINGS = {
  in_force: <Status tone="good">In force</Status>,
  overridden: <span className="faint">Overridden</span>,
  idle: <span className="faint">No effect</span>,
};

function Value({ setting: { name, value, standing }, vhost }: { setting: Setting; vhost: string }) {
  const text = <code className={standing === "overridden" ? "struck" : undefined}>{plain(value) || '""'}</code>;
  if (name === "dead-letter-exchange" && typeof value === "string")
    return <a href={to.exchange(vhost, value)}>{text}</a>;
  const inWords = TIMES.includes(name) || name.endsWith("-ms") ? duration : name.endsWith("-bytes") ? bytes : undefined;
  return (
    <>
      {text} {typeof value === "number" && value > 0 && inWords && <small>{inWords(value)}</small>}
    </>
  );
}

function Source({ source, queue }: { source: Setting["source"]; queue: Queue }) {
  if (source === "default") return <span className="faint">The default</span>;
  if (source === "argument") return queue.type === "stream" ? "The stream’s argument" : "The queue’s argument";
  const isOperators = source === "operator_policy";
  return (
    <p>
      {isOperators ? "Operator policy " : "Policy "}
      <PolicyLink vhost={queue.vhost} name={queue[source] ?? ""} isOperators={isOperators} />
    </p>
  );
}

interface SettingsProps {
  queue: Queue;
  title?: string;
  /** Every value in force, of which those that nothing sets are shown as defaults. */
  effective?: Record<string, unknown>;
  actions?: ReactNode;
}

export function Settings({ queue, title = "Effective settings", effective = {}, actions }: SettingsProps) {
  const defaults = Object.entries(effective)
    .filter(([key, value]) => value !== null && !queue.settings.some(({ name }) => name === key))
    .map(([name, value]): Setting => ({ name, value, source: "default", standing: "in_force" }));
  const rows = [...queue.settings, ...defaults];
  const rule = queue.type === "stream" ? "A policy wins over an argument." : "Of several limits the lowest holds.";
  return (
    <Card title={title} note={`${rule} Arguments are fixed, and policies can change at any time.`} actions={actions}>
      {rows.length === 0 ? (
        <Empty title="This queue has the defaults">
          It has no arguments, and no <a href={href(["policies"])}>policy</a> applies to it.
        </Empty>
      ) : (
        <Table
          label="Settings"
          rows={rows}
          keyOf={(setting) => [setting.name, setting.source, setting.standing]}
          columns={[
            { header: "Setting", cell: (setting) => setting.name },
            { header: "Value", kind: "main", cell: (setting) => <Value setting={setting} vhost={queue.vhost} /> },
            { header: "Comes from", cell: (setting) => <Source source={setting.source} queue={queue} /> },
            { header: "Effect", cell: (setting) => STANDINGS[setting.standing] },
          ]}
        />
      )}
    </Card>
  );
}
