// The view is in the fragment, under the paths that RabbitMQ has there, so that old bookmarks lead to the same objects.

import { createStore, useStore } from "./store";

export type Params = Record<string, string | number | undefined>;

interface Place {
  path: string;
  params: URLSearchParams;
}

function parse(hash: string): Place {
  const [path = "", ...query] = hash.replace(/^#\/?/, "").split("?");
  return { path, params: new URLSearchParams(query.join("?")) };
}

const place = createStore(parse(location.hash));
addEventListener("hashchange", () => place.set(parse(location.hash)));

export const usePlace = (): Place => useStore(place);

function withParams(path: string, params: Params): string {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== "");
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `#/${path}${query && "?"}${query}`;
}

export function href(segments: string[], params: Params = {}): string {
  return withParams(segments.map(encodeURIComponent).join("/"), params);
}

/** The present view with some parameters changed. */
export function hrefHere(changes: Params): string {
  const { path, params } = place.get();
  return withParams(path, { ...Object.fromEntries(params), ...changes });
}

export function go(target: string): void {
  location.hash = target;
}

/** Without a step in the history, which would otherwise get one for each letter of a filter. */
export function setParams(changes: Params): void {
  const target = hrefHere(changes);
  place.set(parse(target));
  try {
    history.replaceState(null, "", target);
  } catch {
    // Safari allows only so many in a while. The next one catches up.
  }
}

export function useParam(name: string): string | undefined {
  return usePlace().params.get(name) || undefined;
}

/** `undefined` if the path has a broken escape. */
export function segmentsOf(path: string): string[] | undefined {
  try {
    return path.replace(/\/$/, "").split("/").map(decodeURIComponent);
  } catch {
    return undefined;
  }
}
