import { api, isMissing } from "../../api/client";
import { getPage, useAnswer } from "../../api/queries";
import type { Schemas } from "../../api/types";
import { plain } from "../../lib/json";
import { exchangeInPath } from "../../lib/links";
import type { Wire } from "./wiring";

/** More than this is no picture any longer. The table has them all. */
const MOST_BINDINGS = 12;
const MOST_EXCHANGES = 8;
const FIRST = { page: 1, page_size: MOST_BINDINGS, sort: "destination_type" };

function wireOf(binding: Schemas["Binding"]): Wire {
  const terms = Object.entries(binding.arguments).map(([key, value]) => `${key}=${plain(value)}`);
  return { ...binding, labels: [binding.routing_key || terms.join(" ")].filter(Boolean) };
}

async function wiresFrom(vhost: string, source: string, signal: AbortSignal): Promise<Wire[]> {
  const path = { vhost, name: exchangeInPath(source) };
  const [{ alternate_exchange: alternate }, bindings] = await Promise.all([
    api.get("/api/exchanges/{vhost}/{name}", { path, signal }),
    // Every one of the default exchange is to a queue, and there may be many to sort.
    getPage("/api/exchanges/{vhost}/{name}/bindings/source", {
      path,
      query: { ...FIRST, sort: source && FIRST.sort },
      signal,
    }),
  ]);
  const [wires, more] = [bindings.items.map(wireOf), bindings.total_count - bindings.items.length];
  if (more > 0) wires.push({ source, destination: String(more), destination_type: "more", labels: [] });
  if (alternate != null)
    wires.push({ source, destination: alternate, destination_type: "exchange", labels: ["if unroutable"] });
  return wires;
}

async function wiresAround(vhost: string, root: string, signal: AbortSignal): Promise<Wire[]> {
  const path = { vhost, name: exchangeInPath(root) };
  const feeding = await getPage("/api/exchanges/{vhost}/{name}/bindings/destination", { path, query: FIRST, signal });
  const [wires, exchanges]: [Wire[], Set<string>] = [[], new Set([root])];
  for (const exchange of exchanges) {
    // An alternate exchange need not exist.
    const found = await wiresFrom(vhost, exchange, signal).catch((error: unknown) =>
      isMissing(error) ? [] : Promise.reject(error),
    );
    wires.push(...found);
    for (const { destination, destination_type: type } of found) {
      if (type === "exchange" && exchanges.size < MOST_EXCHANGES) exchanges.add(destination);
    }
  }
  return [...wires, ...feeding.items.filter((binding) => !exchanges.has(binding.source)).map(wireOf)];
}

export function useWires(vhost: string, root: string) {
  return useAnswer(["wires", vhost, root], (signal) => wiresAround(vhost, root, signal));
}
