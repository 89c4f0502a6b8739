import { createContext, use } from "react";

import { useGet } from "../../api/queries";
import type { Answer } from "../../api/types";
import { toast } from "../../ui/toasts";
import { Declined, type Editor, type FlowPath, type Stored } from "./model/editor";
import type { Graph } from "./model/graph";
import type { Status } from "./model/status";

export type ComponentType = Answer<"get", "/api/flow-components">[number];

export interface Flow {
  path: FlowPath;
  stored: Stored;
  editor: Editor;
  /** With the edits that are being saved, and a position for everything. */
  graph: Graph;
  status: Status;
  types: ComponentType[];
  /** Saves the difference that `change` makes to this `graph`, also if the flow has changed since. */
  edit: (label: string, change: (graph: Graph) => Graph) => Promise<void>;
  mayEdit: boolean;
  maySeeContent: boolean;
}

export const FlowContext = createContext<Flow | null>(null);
export const useFlow = (): Flow => use(FlowContext)!;

export const useComponentTypes = () => useGet("/api/flow-components", undefined, { live: false });

/** For work that has no dialog in which to show its failure. */
export function reported(work: Promise<unknown>): void {
  work.catch((error: Error) => error instanceof Declined || toast(error.message, "bad"));
}

/** The node works them out from the settings. Until it has, they are those of the type. */
export function outputsOf({ graph, status, types }: Flow, name: string): string[] {
  const usual = types.find(({ type }) => type === graph.components.get(name)?.type)?.outputs ?? [];
  return status.components.get(name)?.outputs ?? usual;
}

export function takesInput({ graph, types }: Flow, name: string): boolean {
  return types.some(({ type, takes_input }) => takes_input && type === graph.components.get(name)?.type);
}
