// The charts that several kinds of object have.

import type { Schemas } from "../../api/types";
import { Chart, type Line } from "./Chart";

type Counted<Name extends string> = { [N in Name]?: number } & { [N in Name as `${N}_details`]?: Schemas["Details"] };

/** The count of that name, with the details beside it. */
export function line<Name extends string>(
  label: string,
  from: Counted<NoInfer<Name>> | null | undefined,
  name: Name,
  optional?: boolean,
): Line {
  const fields: Record<string, unknown> = from ?? {};
  return { label, optional, value: fields[name] as number, details: fields[`${name}_details`] as Schemas["Details"] };
}

export function RatesChart({ stats }: { stats?: Partial<Schemas["MessageStats"]> | null }) {
  const lines = [
    line("Published", stats, "publish"),
    line("Delivered", stats, "deliver_get"),
    line("Acknowledged", stats, "ack"),
    line("Redelivered", stats, "redeliver", true),
    line("Returned", stats, "return_unroutable", true),
    line("Dropped", stats, "drop_unroutable", true),
  ];
  return <Chart title="Message rates" unit="rate" lines={lines} idle="No message has come or gone yet." />;
}

export function BacklogChart({ of }: { of: Counted<"messages_ready" | "messages_unacknowledged"> }) {
  const lines = [line("Ready", of, "messages_ready"), line("Unacknowledged", of, "messages_unacknowledged")];
  return <Chart title="Backlog" unit="count" lines={lines} idle="There is no count while no leader answers." />;
}

export function TrafficChart({ of }: { of: Counted<"recv_oct" | "send_oct"> }) {
  const lines = [line("From clients", of, "recv_oct"), line("To clients", of, "send_oct")];
  return <Chart title="Traffic" unit="byteRate" lines={lines} />;
}
