import { useList, usePage } from "../../api/queries";
import { LAST_MINUTE, useAbout, useClusterStatus, useConcerns, useNodes } from "../../api/shared";
import { useCan } from "../../app/session";
import {
  gravestFirst,
  growth,
  ofBlocked,
  ofCluster,
  ofFlows,
  ofNode,
  ofQueues,
  ofShovel,
  ofUnroutable,
} from "./attention";

function useUnroutable() {
  const totals = useAbout();
  const stats = totals.data?.message_stats;
  const dropped = growth(stats?.drop_unroutable, stats?.drop_unroutable_details);
  const sort = "message_stats.unroutable_details.avg_rate";
  const query = { ...LAST_MINUTE, sort, sort_reverse: true, page: 1, page_size: 5 };
  const exchanges = usePage("/api/exchanges", { query }, { enabled: dropped > 0 });
  return { totals, items: ofUnroutable(dropped, exchanges.data?.items ?? []) };
}

export function useAttention() {
  const [seesNodes, seesShovels] = [useCan("monitoring"), useCan("policymaker", "monitoring")];
  const [status, nodes, concerns, unroutable] = [useClusterStatus(), useNodes(), useConcerns(), useUnroutable()];
  const shovels = useList("/api/shovels", undefined, { enabled: seesShovels });
  const own = useList("/api/connections", { query: { columns: "state" } }, { enabled: !seesNodes });
  const items = gravestFirst([
    ...(status.data ? ofCluster(status.data) : []),
    ...(nodes.data?.flatMap(ofNode) ?? []),
    ...ofBlocked(own.data?.filter(({ state }) => state !== "running").length ?? 0),
    ...(concerns.data?.concerns.map(ofQueues) ?? []),
    ...(concerns.data?.flows.map(ofFlows) ?? []),
    ...unroutable.items,
    ...(shovels.data?.flatMap(ofShovel) ?? []),
  ]);
  const asked = [
    concerns,
    unroutable.totals,
    ...(seesNodes ? [status, nodes] : [own]),
    ...(seesShovels ? [shovels] : []),
  ];
  return {
    items,
    /** Only then does an empty list mean that all is well. */
    isComplete: asked.every((query) => query.isSuccess),
    error: asked.find((query) => query.error)?.error,
  };
}
