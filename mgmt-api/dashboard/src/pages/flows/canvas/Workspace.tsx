import { ReactFlowProvider } from "@xyflow/react";
import { GripVertical, Search } from "lucide-react";
import { type DragEvent, useEffect, useEffectEvent, useState } from "react";

import { usePlace } from "../../../lib/location";
import "../../../styles/canvas.css";
import { Empty } from "../../../ui/states";
import { useFlow } from "../context";
import { centredOn, framesOf, LABEL, rectOf } from "../model/geometry";
import { type Graph, type Kind, KINDS, only, type Selection, sizeOf, soleOf } from "../model/graph";
import { wiresOf } from "../model/wires";
import { Board, idOf } from "./Board";
import { useCamera } from "./camera";
import { useCommands } from "./commands";
import { CommandButton, Menu, useShortcuts } from "./controls";
import { addComponent, configure, connect, type Desk, insertTemplate, type Opener } from "./deeds";
import { Finder, FINDER_ID } from "./Finder";
import { Palette } from "./Palette";
import { StatusBar } from "./StatusBar";

/** What is dragged from the toolbar carries the name of its command under this type. */
const DRAGGED = "application/x-leveret-command";
const DROPS = { add: addComponent, insert: insertTemplate };

export function Workspace() {
  return (
    <ReactFlowProvider>
      <Canvas />
    </ReactFlowProvider>
  );
}

function existing(graph: Graph, selection: Selection): Selection {
  return Object.fromEntries(
    KINDS.map((kind) => [kind, selection[kind].filter((key) => graph[kind].has(key))]),
  ) as Selection;
}

function rectFor(graph: Graph, kind: Kind, key: string) {
  if (kind === "connections") return centredOn(wiresOf(graph).get(key)!.label, LABEL);
  return kind === "groups" ? framesOf(graph).get(key)! : rectOf(graph.components.get(key)!);
}

/** A link may name what is to be selected, as in `?component=read`. */
function useSelection(link: URLSearchParams) {
  const named = Object.fromEntries(KINDS.map((kind) => [kind, link.getAll(kind.slice(0, -1))])) as Selection;
  const [[selection, select], [followed, setFollowed]] = [useState(named), useState(link)];
  if (followed !== link) {
    setFollowed(link);
    if (sizeOf(named) > 0) select(named);
  }
  return [selection, select] as const;
}

function Canvas() {
  const [flow, camera] = [useFlow(), useCamera()];
  const { board, setBoard } = camera;
  const link = usePlace().params;
  const [wanted, select] = useSelection(link);
  const [dialog, setDialog] = useState<{ show: Opener }>();
  const [menuAt, setMenuAt] = useState<{ clientX: number; clientY: number }>();
  const selection = existing(flow.graph, wanted);
  const sole = soleOf(selection);
  const open = (show: Opener) => setDialog({ show });
  const desk: Desk = { flow, camera, selection, select, open, at: menuAt && camera.pointOf(menuAt) };
  const commands = useCommands(desk);
  const find = { label: "Find", icon: Search, isEnabled: true, run: () => document.getElementById(FINDER_ID)!.focus() };
  useShortcuts({ ...commands, find });

  function focusOn(kind: Kind, key: string) {
    board?.querySelector<HTMLElement>(`[data-id="${CSS.escape(idOf(kind, key))}"]`)?.focus({ preventScroll: true });
  }
  // So that the keyboard goes on from what has just been added or configured.
  const focusOnSelection = useEffectEvent(() => sole && focusOn(sole.kind, sole.key));
  useEffect(() => {
    if (!dialog) focusOnSelection();
  }, [dialog]);

  function show(kind: Kind, key: string) {
    select(only(kind, key));
    camera.approach(rectFor(flow.graph, kind, key));
    focusOn(kind, key);
  }

  const approachSelection = useEffectEvent(() => sole && camera.approach(rectFor(flow.graph, sole.kind, sole.key)));
  useEffect(() => {
    if (camera.isReady) approachSelection();
  }, [link, camera.isReady]);

  function onDrop(event: DragEvent) {
    const id = event.dataTransfer.getData(DRAGGED);
    if (id === "add" || id === "insert") DROPS[id]({ ...desk, at: camera.pointOf(event) });
  }

  const icons = (...ids: (keyof typeof commands)[]) =>
    ids.map((id) => <CommandButton key={id} commands={commands} id={id} className="icon" />);
  return (
    <div className="workspace">
      <section className="tools" aria-label="Toolbar">
        {flow.mayEdit &&
          (["add", "insert"] as const).map((id) => (
            // Not every browser drags a button.
            <span key={id} className="grip" draggable onDragStart={(event) => event.dataTransfer.setData(DRAGGED, id)}>
              <GripVertical />
              <CommandButton commands={commands} id={id} />
            </span>
          ))}
        <div>{icons("undo", "redo")}</div>
        <div>{icons("arrange", "fit", "zoomOut", "zoomIn", "refresh")}</div>
        <Finder onFound={show} />
      </section>
      <div
        ref={setBoard}
        className="board"
        onDragOver={(event) => event.dataTransfer.types.includes(DRAGGED) && event.preventDefault()}
        onDrop={onDrop}
      >
        {board && (
          <Board
            board={board}
            selection={selection}
            select={(change) => select((old) => change(existing(flow.graph, old)))}
            onConnect={(from, to) => connect(desk, from, to)}
            onOpen={(item) => configure({ ...desk, selection: item })}
            onMenu={({ clientX, clientY }) => setMenuAt({ clientX, clientY })}
          />
        )}
        {flow.graph.components.size + flow.graph.groups.size === 0 && (
          <Empty title="This flow is empty">
            {flow.mayEdit && "Drag Component from the toolbar to here, or press A."}
          </Empty>
        )}
      </div>
      <Palette commands={commands} selection={selection} />
      <StatusBar />
      {menuAt && (
        <Menu
          commands={commands}
          hasSelection={sizeOf(selection) > 0}
          at={menuAt}
          onClose={() => setMenuAt(undefined)}
        />
      )}
      {dialog?.show(() => setDialog(undefined))}
    </div>
  );
}
