import { useGet } from "../../../api/queries";
import type { Answer } from "../../../api/types";

export const ROUTE = "/api/flow-endpoints/{vhost}/{name}";
export type Endpoint = Answer<"get", typeof ROUTE>;
export type EndpointDocument = Endpoint["document"];

export const useEndpoints = (vhost: string) => useGet("/api/flow-endpoints/{vhost}", { path: { vhost } });
export const useEndpointTypes = () => useGet("/api/flow-endpoint-types", undefined, { live: false });
