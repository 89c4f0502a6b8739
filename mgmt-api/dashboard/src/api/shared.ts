// What several views ask for, in the same words, so that they share one request.

import { useCan } from "../app/session";
import { useGet, useList } from "./queries";

export function useNodes() {
  return useList("/api/nodes", undefined, { enabled: useCan("monitoring") });
}

export function useNodeNames(): string[] {
  return useNodes().data?.map((node) => node.name) ?? [];
}

export function useClusterStatus() {
  return useGet("/api/cluster-status", { query: { brief: true } }, { enabled: useCan("monitoring") });
}

export function useConcerns() {
  return useGet("/api/concerns");
}

export const LAST_MINUTE = { msg_rates_age: 60, msg_rates_incr: 5 };

/** What every view needs of the overview. */
export function useAbout() {
  const drops = "message_stats.drop_unroutable,message_stats.drop_unroutable_details";
  const columns = `cluster_name,node,product_version,exchange_types,listeners,${drops}`;
  return useGet("/api/overview", { query: { ...LAST_MINUTE, columns } });
}

export function useVhostNames(): string[] {
  return useList("/api/vhosts", { query: { columns: "name" } }, { live: false }).data?.map((it) => it.name) ?? [];
}

export function useUserNames(): string[] {
  return useList("/api/users", { query: { columns: "name" } }, { live: false }).data?.map((it) => it.name) ?? [];
}
