// "Test connection", and what it has found.

import { useMutation } from "@tanstack/react-query";
import { LoaderCircle, PlugZap } from "lucide-react";

import { api } from "../../../api/client";
import { Notice } from "../../../ui/states";
import { useFlow } from "../context";
import { Prose } from "../parts";
import { type EndpointDocument, ROUTE } from "./queries";

/** Without `unsaved`, it tries the stored endpoint. */
export function useTrial(name: string, unsaved?: () => EndpointDocument) {
  const { vhost } = useFlow().path;
  const { data, error, isPending, mutate, reset } = useMutation({
    mutationFn: async () => api.post(`${ROUTE}/test`, { path: { vhost, name }, body: { document: unsaved?.() } }),
  });
  const button = (
    <button type="button" disabled={isPending} onClick={() => mutate()}>
      {isPending ? <LoaderCircle className="spin" /> : <PlugZap />} Test connection
    </button>
  );
  const finding = data && `${data.is_working ? "It works" : "It does not work"} from ${data.node}: ${data.text}`;
  const text = error?.message ?? finding;
  const result = text && (
    <Notice tone={data?.is_working ? "good" : "bad"}>
      <output className="name">
        <Prose text={text} />
      </output>
    </Notice>
  );
  return { button, result, reset };
}
