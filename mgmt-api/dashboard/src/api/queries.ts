import { keepPreviousData, QueryClient, useQuery, type UseQueryResult } from "@tanstack/react-query";

import { toJson } from "../lib/json";
import { createStore, useStore } from "../lib/store";
import { api, ApiError } from "./client";
import type { Answer, Input, ItemOf, Page, Route } from "./types";

export const POLL_MILLIS = 2000;
/** Longer than the node waits for a busy member. */
const PATIENCE_MILLIS = 15_000;

export const queryClient = new QueryClient({
  defaultOptions: {
    // A node on this machine answers while the browser takes itself for offline.
    queries: { networkMode: "always", retry: false, gcTime: 30_000, queryKeyHashFn: toJson },
    mutations: { networkMode: "always" },
  },
});

export const isPaused = createStore(false);
/** While the node is away, or nobody is logged in, only the login is asked for. */
export const isNodeAway = createStore(false);

export interface Options {
  enabled?: boolean;
  /** Whether it is asked for again and again. */
  live?: boolean;
  /** Whether the last answer stays in view while one for other parameters is on its way. */
  keep?: boolean;
  /** Whether it is asked for once and afresh, as for a form that is filled from it. */
  once?: boolean;
}

export type Query<T> = UseQueryResult<T>;

export function useAnswer<T>(
  key: unknown[],
  ask: (signal: AbortSignal) => Promise<T>,
  options: Options = {},
): Query<T> {
  const { enabled = true, once = false, live = !once, keep = false } = options;
  const [paused, away] = [useStore(isPaused), useStore(isNodeAway)];
  const isLive = live && !paused;
  const isRefusal = (error: unknown) => error instanceof ApiError && [400, 401].includes(error.status);
  return useQuery({
    queryKey: ["api", ...key],
    queryFn: ({ signal }) => ask(AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLIS)])),
    enabled: enabled && !away,
    refetchInterval: ({ state }) => isLive && !isRefusal(state.error) && POLL_MILLIS,
    refetchOnWindowFocus: isLive,
    refetchOnReconnect: isLive,
    placeholderData: keep ? keepPreviousData : undefined,
    ...(once && { gcTime: 0, staleTime: "static" }),
  });
}

export function useGet<R extends Route<"get">>(
  route: R,
  input?: Input<"get", R>,
  options?: Options,
): Query<Answer<"get", R>> {
  return useAnswer([route, input], (signal) => api.get(route, { ...input!, signal }), options);
}

/** A list without `page`. */
export function useList<R extends Route<"get">>(route: R, input?: Input<"get", R>, options?: Options) {
  return useGet(route, input, options) as Query<ItemOf<R>[]>;
}

export function getList<R extends Route<"get">>(route: R, input: Input<"get", R> & { signal?: AbortSignal }) {
  return api.get(route, input) as Promise<ItemOf<R>[]>;
}

/** A list with `page`. */
export function usePage<R extends Route<"get">>(route: R, input: Input<"get", R>, options?: Options) {
  return useGet(route, input, { keep: true, ...options }) as Query<Page<ItemOf<R>>>;
}

/** The lists that have a second route for one vhost. */
type ByVhost = { [R in Route<"get">]: `${R}/{vhost}` extends Route<"get"> ? R : never }[Route<"get">];

/** A page of one vhost's objects, or without a vhost of all. */
export function usePageIn<R extends ByVhost>(route: R, vhost: string | undefined, query: Input<"get", R>["query"]) {
  const input = { path: { vhost }, query } as unknown as Input<"get", R>;
  return usePage((vhost ? `${route}/{vhost}` : route) as R, input);
}

export function getPage<R extends Route<"get">>(route: R, input: Input<"get", R> & { signal?: AbortSignal }) {
  return api.get(route, input) as Promise<Page<ItemOf<R>>>;
}

export function refreshAll(): void {
  void queryClient.invalidateQueries();
}
