import { parseJson, toJson } from "../lib/json";
import type { Answer, Input, Method, Route, Schemas } from "./types";

export class ApiError extends Error {
  /** The status is 0 if nothing answered. */
  constructor(
    readonly status: number,
    readonly kind: string,
    reason: string,
  ) {
    super(reason);
  }
}

interface Extras {
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** Is sent in place of `body`, byte for byte. */
  file?: Blob;
}

interface Untyped extends Extras {
  path?: Record<string, string>;
  query?: Record<string, unknown>;
  body?: unknown;
}

const WORDING: Record<string, string> = {
  Not_Authorized: "You are not logged in.",
  "Not Found": "It does not exist, or has been deleted.",
  vhost_not_found: "The virtual host does not exist.",
  "Not administrator user": "This needs the tag administrator.",
  "Not monitor user": "This needs the tag monitoring.",
  "Not management user": "This user has no tag that allows the dashboard.",
  "User not authorised to access virtual host": "You have no permissions in this virtual host.",
};

/** A browser drops these from a path, escaped or not, and the rest would name another object. */
function segment(value = ""): string {
  if (value === "") throw new ApiError(400, "bad_name", "A name is missing.");
  if (/^\.\.?$/.test(value)) {
    throw new ApiError(400, "bad_name", `A browser cannot address the name “${value}”. Use leveretctl for it.`);
  }
  return encodeURIComponent(value);
}

function urlOf(route: string, { path = {}, query = {} }: Untyped): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `.${route.replace(/{(\w+)}/g, (_, name: string) => segment(path[name]))}${search && "?"}${search}`;
}

async function failureOf(response: Response): Promise<ApiError> {
  // A proxy answers with a page of its own.
  const failure = (await response.json().catch(() => ({}))) as Partial<Schemas["Failure"]>;
  const reason = failure.reason?.replace("Validation failed", "").trim() ?? `The answer was ${response.status}.`;
  return new ApiError(response.status, failure.error ?? "", WORDING[reason] ?? reason);
}

async function send(method: Method, route: string, input: Untyped): Promise<{ text: string; missing?: string[] }> {
  const url = urlOf(route, input);
  const silence = (): never => {
    const doubt = method === "get" ? "" : " The change may have been made all the same.";
    throw new ApiError(0, "silence", `The node did not answer.${doubt}`);
  };
  const response = await fetch(url, {
    method: method.toUpperCase(),
    // With this, a lapsed login does not open the browser's own password dialog.
    headers: { "x-requested-with": "fetch", ...input.headers },
    body: input.file ?? (input.body === undefined ? undefined : toJson(input.body)),
    signal: input.signal,
  }).catch(silence);
  if (!response.ok) throw await failureOf(response);
  return { text: await response.text().catch(silence), missing: response.headers.get("x-missing-nodes")?.split(", ") };
}

function caller<M extends Method>(method: M) {
  return async <R extends Route<M>>(route: R, input?: Input<M, R> & Extras): Promise<Answer<M, R>> => {
    const { text, missing } = await send(method, route, (input ?? {}) as Untyped);
    const answer = text ? parseJson(text) : undefined;
    const isPage = typeof answer === "object" && answer !== null && "items" in answer;
    return (isPage ? { ...answer, missing } : answer) as Answer<M, R>;
  };
}

export const api = {
  get: caller("get"),
  put: caller("put"),
  post: caller("post"),
  patch: caller("patch"),
  delete: caller("delete"),
  /** The answer as the node wrote it. */
  text: <R extends Route<"get">>(route: R, input: Input<"get", R> & Extras) =>
    send("get", route, input as Untyped).then(({ text }) => text),
};

export const isMissing = (error: unknown): boolean => error instanceof ApiError && error.status === 404;

/** For a PUT that is meant to add: it would overwrite a namesake without a word. */
export async function refuseIfTaken(what: string, lookUp: Promise<{ name: string }[]>, name: string): Promise<void> {
  if ((await lookUp).some((other) => other.name === name)) throw new Error(`There is already ${what} named ${name}.`);
}
