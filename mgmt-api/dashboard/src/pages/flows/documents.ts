// Templates, and documents as files.

import { useMemo } from "react";

import { api } from "../../api/client";
import { useAnswer } from "../../api/queries";
import type { Answer } from "../../api/types";
import { saveFile } from "../../lib/files";
import { toJson } from "../../lib/json";
import type { FlowDocument } from "./model/graph";
import { parseInOrder } from "./model/order";

const ROUTE = "/api/flow-templates/{vhost}";
export type Template = Answer<"get", typeof ROUTE>[number];

export const DOCUMENT_FILES = ".toml,.json";

export const getTemplates = async (vhost: string) =>
  parseInOrder(await api.text(ROUTE, { path: { vhost } })) as Template[];

export function useTemplates(vhost?: string) {
  const ask = (signal: AbortSignal) => api.text(ROUTE, { path: { vhost: vhost! }, signal });
  const { data, error } = useAnswer([ROUTE, vhost], ask, { enabled: vhost !== undefined });
  return { data: useMemo(() => (data ? (parseInOrder(data) as Template[]) : undefined), [data]), error };
}

/** The node reads it. The name is the file's, without the extension. */
export function uploadOf(file: File) {
  const headers = { "content-type": file.name.endsWith(".json") ? "application/json" : "application/toml" };
  return { name: file.name.replace(/\.\w+$/, ""), content: { file, headers } };
}

/** As JSON, since TOML has no `null`. */
export function downloadDocument(name: string, document: FlowDocument): void {
  saveFile(`${name}.json`, new Blob([toJson({ ...document, name }, 2), "\n"], { type: "application/json" }));
}
