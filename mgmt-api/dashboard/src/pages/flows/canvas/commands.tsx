// One list serves the toolbar, the palette, the menu and the keyboard.

import {
  Ban,
  Box,
  ClipboardPaste,
  Copy,
  Download,
  Eraser,
  Eye,
  Footprints,
  Group,
  LayoutTemplate,
  type LucideIcon,
  Maximize,
  Network,
  Palette,
  Play,
  Power,
  Redo2,
  RefreshCw,
  Save,
  Settings2,
  Spline,
  Square,
  SquareDashed,
  Trash,
  Undo2,
  Ungroup,
  Upload,
  ZoomIn,
  ZoomOut,
} from "lucide-react";

import { refreshAll } from "../../../api/queries";
import { useUser } from "../../../app/session";
import { plural } from "../../../lib/format";
import { to } from "../../../lib/links";
import { go } from "../../../lib/location";
import { useStore } from "../../../lib/store";
import { toast } from "../../../ui/toasts";
import { reported, takesInput } from "../context";
import { ColourDialog, MakeTemplate, NewGroup, UploadTemplate } from "../dialogs/arranging";
import { Emptying, Peek } from "../dialogs/waiting";
import { downloadDocument } from "../documents";
import { fragmentOf, ungrouped, updated } from "../model/edits";
import { documentOf, everything, type Graph, NOTHING, only, sizeOf, soleOf } from "../model/graph";
import { arranged } from "../model/layout";
import { isActive } from "../model/status";
import { extentOf } from "./camera";
import * as deeds from "./deeds";
import type { Desk } from "./deeds";
import type { CommandId } from "./shortcuts";

interface Command {
  label: string;
  icon: LucideIcon;
  /** Says more than the label. */
  title?: string;
  isEnabled: boolean;
  run: () => void;
}

/** Those that the user has no right to are missing. */
export type Commands = Partial<Record<CommandId, Command>>;

const command = (label: string, icon: LucideIcon, isEnabled: unknown, run: () => void, title?: string): Command => ({
  label,
  icon,
  title,
  isEnabled: !!isEnabled,
  run,
});

function forViewers(desk: Desk, user: string): Commands {
  const { flow, camera, selection, select, open } = desk;
  const { graph, path } = flow;
  const [sole, place, hasBoxes] = [
    soleOf(selection),
    deeds.placeOf(desk),
    selection.components.length + selection.groups.length,
  ];
  function copy() {
    const fragment = fragmentOf(graph, selection);
    deeds.clipboard.set({ user, fragment });
    toast(`${plural(fragment.components.size, "component")} copied.`);
  }
  const download = () => downloadDocument(path.name, documentOf(hasBoxes ? fragmentOf(graph, selection) : graph));
  const showEvents = () =>
    go(to.flow(path.vhost, path.name, { tab: "provenance", component: selection.components[0] }));
  return {
    configure: command(
      flow.mayEdit ? "Configure" : "Inspect",
      Settings2,
      sole && (flow.mayEdit || sole.kind !== "groups"),
      () => deeds.configure(desk),
    ),
    ...(flow.maySeeContent && {
      look: command(
        "Look inside",
        Eye,
        place,
        () => open((onClose) => <Peek place={place!} onClose={onClose} />),
        "Show the messages of a connection, or a component’s failures",
      ),
    }),
    provenance: command("Provenance", Footprints, sole?.kind === "components", showEvents),
    copy: command("Copy", Copy, hasBoxes, copy),
    download: command(
      "Download",
      Download,
      true,
      download,
      `Download ${hasBoxes ? "the selection" : "the flow"} as a document`,
    ),
    selectAll: command("Select all", SquareDashed, graph.components.size, () => select(everything(graph))),
    selectNone: command("Select nothing", SquareDashed, sizeOf(selection), () => select(NOTHING)),
    fit: command("Fit into view", Maximize, true, () => camera.frame(extentOf(graph))),
    zoomIn: command("Zoom in", ZoomIn, true, camera.zoomIn),
    zoomOut: command("Zoom out", ZoomOut, true, camera.zoomOut),
    refresh: command("Refresh", RefreshCw, true, refreshAll),
  };
}

function forRunning(desk: Desk): Commands {
  const { flow, selection, open } = desk;
  const [components, place] = [deeds.componentsOf(desk), deeds.placeOf(desk)];
  const activities = components.map((name) => flow.status.components.get(name));
  const reach = sizeOf(selection) > 0 ? "the selection" : "the whole flow";
  function setDisabled(label: string, icon: LucideIcon, disabled?: true) {
    const others = components.filter((name) => !flow.graph.components.get(name)!.disabled === !!disabled);
    const change = (graph: Graph) => updated(graph, { ...NOTHING, components: others }, { disabled });
    return command(label, icon, sizeOf(selection) && others.length, () =>
      reported(flow.edit(`${label} ${deeds.nameOf(desk)}`, change)),
    );
  }
  return {
    start: command(
      "Start",
      Play,
      activities.some((it) => it?.state === "stopped" || it?.state === "stopping"),
      () => deeds.start(desk),
      `Start ${reach}`,
    ),
    stop: command(
      "Stop",
      Square,
      activities.some(isActive),
      () => deeds.switchTo(desk, "stop", components),
      `Stop ${reach}`,
    ),
    enable: setDisabled("Enable", Power),
    disable: setDisabled("Disable", Ban, true),
    empty: command(
      "Empty",
      Eraser,
      place,
      () => open((onClose) => <Emptying place={place!} onClose={onClose} />),
      "Delete the messages of a connection, or a component’s failures",
    ),
  };
}

function forEditing(desk: Desk, copied?: Graph): Commands {
  const { flow, camera, selection, select, open } = desk;
  const { graph, edit } = flow;
  const hasBoxes = selection.components.length + selection.groups.length;
  const [from, target] = selection.components;
  const canConnect =
    from && selection.components.length <= 2 && [...graph.components.keys()].some((name) => takesInput(flow, name));
  const fragment = () => fragmentOf(graph, hasBoxes ? selection : everything(graph));
  function arrange() {
    reported(edit("Arrange", arranged));
    camera.frame(extentOf(arranged(graph)));
  }
  return {
    add: command(
      "Component",
      Box,
      true,
      () => deeds.addComponent(desk),
      "Add a component: drag this onto the canvas, or click it",
    ),
    insert: command(
      "Template",
      LayoutTemplate,
      true,
      () => deeds.insertTemplate(desk),
      "Insert a template: drag this onto the canvas, or click it",
    ),
    connect: command("Connect", Spline, canConnect, () =>
      deeds.connect(desk, from!, target && takesInput(flow, target) ? target : undefined),
    ),
    paste: command("Paste", ClipboardPaste, copied, () => reported(deeds.insert(desk, "Paste", copied!))),
    group: command("Group", Group, hasBoxes, () =>
      open((onClose) => (
        <NewGroup members={selection} onNamed={(name) => select(only("groups", name))} onClose={onClose} />
      )),
    ),
    ungroup: command("Ungroup", Ungroup, selection.groups.length, () =>
      reported(edit("Ungroup", (it) => ungrouped(it, selection.groups))),
    ),
    colour: command("Colour", Palette, hasBoxes, () =>
      open((onClose) => <ColourDialog selection={selection} onClose={onClose} />),
    ),
    remove: command("Delete", Trash, sizeOf(selection), () => deeds.remove(desk)),
    template: command("Make template", Save, graph.components.size, () =>
      open((onClose) => <MakeTemplate fragment={fragment()} onClose={onClose} />),
    ),
    upload: command(
      "Upload",
      Upload,
      true,
      () => open((onClose) => <UploadTemplate onClose={onClose} />),
      "Upload a template",
    ),
    arrange: command("Arrange", Network, graph.components.size, arrange, "Arrange everything in rows"),
  };
}

export function useCommands(desk: Desk): Commands {
  const { editor, mayEdit } = desk.flow;
  const [user, copied] = [useUser().name, useStore(deeds.clipboard)];
  const [last, next] = [[...useStore(editor.done), ...useStore(editor.pending)].at(-1), useStore(editor.undone).at(-1)];
  if (!mayEdit) return forViewers(desk, user);
  return {
    ...forViewers(desk, user),
    ...forRunning(desk),
    ...forEditing(desk, copied?.user === user ? copied.fragment : undefined),
    undo: command("Undo", Undo2, last, () => reported(editor.undo()), last && `Undo “${last.label}”`),
    redo: command("Redo", Redo2, next, () => reported(editor.redo()), next && `Redo “${next.label}”`),
  };
}
