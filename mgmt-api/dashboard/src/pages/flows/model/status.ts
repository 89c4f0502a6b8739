// What a flow is doing, with the rates that follow from its counts.

import { useState } from "react";

import { api } from "../../../api/client";
import { queryClient, useAnswer } from "../../../api/queries";
import type { Answer } from "../../../api/types";
import type { FlowPath } from "./editor";
import { keyOf } from "./graph";

const ROUTE = "/api/flows/{vhost}/{name}/status";
type Reported = Answer<"get", typeof ROUTE>;
type Counts = Reported["components"][string];

export type Backlog = Reported["connections"][number];
export type Bulletin = Counts["bulletins"][number];
export type State = Counts["state"];

export interface Activity extends Counts {
  /** Missing until there are two readings. */
  rateIn?: number;
  rateOut?: number;
}

export interface Status {
  components: Map<string, Activity>;
  connections: Map<string, Backlog>;
}

/** Long enough for a message every few seconds to give a steady rate. */
const WINDOW_MILLIS = 20_000;
const LEAST_MILLIS = 1000;
const RECENT_MILLIS = 5 * 60_000;

class Meter {
  #readings: { at: number; counts: Map<string, Counts> }[] = [];

  read({ components, connections }: Reported): Status {
    const [at, counts] = [performance.now(), new Map(Object.entries(components))];
    this.#readings = [...this.#readings.filter((it) => at - it.at < WINDOW_MILLIS), { at, counts }];
    const rate = (name: string, field: "messages_in" | "messages_out") => {
      const now = counts.get(name)![field];
      // Counts begin anew with their node.
      const first = this.#readings.find((it) => (it.counts.get(name)?.[field] ?? Infinity) <= now)!;
      return at - first.at < LEAST_MILLIS
        ? undefined
        : (1000 * (now - first.counts.get(name)![field])) / (at - first.at);
    };
    const withRates = (name: string) => ({ rateIn: rate(name, "messages_in"), rateOut: rate(name, "messages_out") });
    return {
      components: new Map([...counts].map(([name, it]) => [name, { ...it, ...withRates(name) }])),
      connections: new Map(connections.map((connection) => [keyOf(connection), connection])),
    };
  }
}

export function useStatus(path: FlowPath) {
  const [meter] = useState(() => new Meter());
  return useAnswer([ROUTE, path], async (signal) => meter.read(await api.get(ROUTE, { path, signal })));
}

export const isActive = (activity?: Activity): boolean =>
  activity?.state === "running" || activity?.state === "starting";

/** As far as the page knows. */
export function runningIn(path: FlowPath): string[] {
  const components = queryClient.getQueryData<Status>(["api", ROUTE, path])?.components ?? [];
  return [...components].flatMap(([name, activity]) => (isActive(activity) ? name : []));
}

export const recentBulletins = ({ bulletins }: Activity): Bulletin[] =>
  bulletins.filter((it) => Date.now() - it.at < RECENT_MILLIS);

export const hasError = (activity: Activity): boolean =>
  !!activity.obstacle || recentBulletins(activity).some((it) => it.level === "error");

/** Of the nearer of its two thresholds. */
export function fullness({ messages, bytes, max_messages, max_bytes }: Backlog): number {
  return Math.max((messages ?? 0) / (max_messages || Infinity), (bytes ?? 0) / (max_bytes || Infinity));
}

export function total<T>(items: Iterable<T>, amountOf: (item: T) => number | null | undefined): number {
  return [...items].reduce((sum, item) => sum + (amountOf(item) ?? 0), 0);
}
