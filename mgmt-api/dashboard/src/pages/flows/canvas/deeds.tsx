// What the commands of the canvas do.

import type { ReactNode } from "react";

import { api } from "../../../api/client";
import { refreshAll } from "../../../api/queries";
import { plural } from "../../../lib/format";
import { createStore } from "../../../lib/store";
import { Notice } from "../../../ui/states";
import { toast } from "../../../ui/toasts";
import { type Flow, reported } from "../context";
import { AddComponent, InsertTemplate } from "../dialogs/adding";
import { GroupDialog } from "../dialogs/arranging";
import { ComponentDialog } from "../dialogs/ComponentDialog";
import { ConnectionDialog } from "../dialogs/ConnectionDialog";
import { FormDialog } from "../dialogs/frames";
import type { Place } from "../dialogs/waiting";
import { inserted, withComponent, without } from "../model/edits";
import { centredOn, centreOf, COMPONENT, freeSpot, groupAt, type Size, snapped } from "../model/geometry";
import {
  freeName,
  type Graph,
  graphOf,
  only,
  type Point,
  routeOf,
  type Selection,
  sizeOf,
  soleOf,
  withMembers,
} from "../model/graph";
import { placed } from "../model/layout";
import { MASK } from "../model/schema";
import type { Camera } from "./camera";

export type Opener = (onClose: () => void) => ReactNode;

/** All that a command works with. */
export interface Desk {
  flow: Flow;
  camera: Camera;
  selection: Selection;
  select: (selection: Selection) => void;
  open: (dialog: Opener) => void;
  /** Where the user has pointed, if anywhere. */
  at?: Point;
}

/** It outlives the page of a flow, and so names its user. */
export const clipboard = createStore<{ user: string; fragment: Graph } | undefined>(undefined);

export function nameOf({ flow, selection }: Pick<Desk, "flow" | "selection">): string {
  const sole = soleOf(selection);
  if (!sole) return plural(sizeOf(selection), "item");
  return sole.kind === "connections" ? routeOf(flow.graph.connections.get(sole.key)!) : sole.key;
}

/** With nothing selected, it is all of them. */
export function componentsOf({ flow: { graph }, selection }: Desk): string[] {
  return sizeOf(selection) === 0 ? [...graph.components.keys()] : withMembers(graph, selection).components;
}

/** The queue that the selection stands for. */
export function placeOf({ flow, selection }: Desk): Place | undefined {
  const sole = soleOf(selection);
  if (sole?.kind === "connections") {
    const { from, to } = flow.graph.connections.get(sole.key)!;
    return { from, to };
  }
  const hasFailures = sole?.kind === "components" && flow.status.components.get(sole.key)?.held_failures;
  return hasFailures ? { from: `${sole.key}.failure` } : undefined;
}

function cornerFor({ flow, camera, at }: Desk, size: Size): Point {
  const { x, y } = centredOn(at ?? centreOf(camera.view()), size);
  return at ? snapped([x, y]) : freeSpot(flow.graph, { ...size, x, y });
}

export function addComponent(desk: Desk): void {
  const { flow, camera, at } = desk;
  async function add(type: string) {
    const name = freeName(type, (it) => flow.graph.components.has(it));
    const component = { type, position: cornerFor(desk, COMPONENT), group: at && groupAt(flow.graph, at) };
    await flow.edit(`Add ${name}`, (graph) => withComponent(graph, name, component));
    desk.select(only("components", name));
    if (!at) camera.take(withComponent(flow.graph, name, component));
  }
  desk.open((onClose) => <AddComponent add={add} onClose={onClose} />);
}

export async function insert(desk: Desk, label: string, fragment: Graph): Promise<void> {
  const [next, added] = inserted(desk.flow.graph, placed(fragment), (size) => cornerFor(desk, size));
  await desk.flow.edit(label, () => next);
  desk.select(added);
  desk.camera.take(next);
}

export function insertTemplate(desk: Desk): void {
  desk.open((onClose) => (
    <InsertTemplate
      insert={({ name, document }) => insert(desk, `Insert ${name}`, graphOf(document))}
      onClose={onClose}
    />
  ));
}

export function configure({ flow, selection, select, open }: Desk): void {
  const { kind, key } = soleOf(selection)!;
  const follow = (name: string) => select(only(kind, name));
  if (kind === "components") open((onClose) => <ComponentDialog name={key} onRenamed={follow} onClose={onClose} />);
  else if (kind === "connections")
    open((onClose) => <ConnectionDialog subject={{ existing: key }} onClose={onClose} />);
  else if (flow.mayEdit) open((onClose) => <GroupDialog name={key} onNamed={follow} onClose={onClose} />);
}

export function connect({ open }: Desk, from: string, to?: string): void {
  open((onClose) => <ConnectionDialog subject={{ from, to }} onClose={onClose} />);
}

export function switchTo({ flow: { editor, path } }: Desk, action: "start" | "stop", components: string[]): void {
  const request = () => api.post(`/api/flows/{vhost}/{name}/${action}`, { path, body: { components } });
  reported(editor.inTurn(request).finally(refreshAll));
}

export function start(desk: Desk): void {
  const inState = (state: string) =>
    componentsOf(desk).filter((name) => desk.flow.status.components.get(name)?.state === state);
  switchTo(desk, "start", [...inState("stopped"), ...inState("stopping")]);
  if (inState("invalid").length > 0) toast(`Invalid, and so not started: ${inState("invalid").join(", ")}.`, "warn");
}

export function remove(desk: Desk): void {
  const { flow, selection } = desk;
  const run = () => flow.edit(`Delete ${nameOf(desk)}`, (graph) => without(graph, selection));
  const hasSecrets = (name: string) => Object.values(flow.graph.components.get(name)!).includes(MASK);
  const secretive = withMembers(flow.graph, selection).components.filter(hasSecrets);
  if (secretive.length === 0) return reported(run());
  desk.open((onClose) => (
    <FormDialog title={`Delete ${nameOf(desk)}?`} confirm="Delete" danger run={run} onClose={onClose}>
      <Notice tone="warn">The secrets of {secretive.join(", ")} are lost, also if you undo it.</Notice>
    </FormDialog>
  ));
}
