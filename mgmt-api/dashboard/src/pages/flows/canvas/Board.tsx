// The flow, drawn. It keeps nothing but the drag that is under way.

import { Background, type EdgeChangeset, type NodeChangeset, ReactFlow, useViewportStore } from "@xyflow/react";
import "@xyflow/react/base.css";
import { type MouseEvent, useMemo, useRef, useState } from "react";

import { theme } from "../../../app/theme";
import { useStore } from "../../../lib/store";
import { type Flow, reported, takesInput, useFlow } from "../context";
import { type Move, moved } from "../model/edits";
import { framesOf, GRID, type Rect, rectOf } from "../model/geometry";
import { type Graph, type Kind, NOTHING, only, routeOf, type Selection, sourceOf, withMembers } from "../model/graph";
import { wiresOf } from "../model/wires";
import { extentOf, LEAST_ZOOM, LEGIBLE_ZOOM, viewportFor } from "./camera";
import { Arrows, type ComponentNode, EDGE_TYPES, type FrameNode, NODE_TYPES, type WireEdge } from "./figures";

type Figure = ComponentNode | FrameNode;

export const idOf = (kind: Kind, key: string): string => `${kind}:${key}`;
/** No name has a colon. */
const partsOf = (id: string) => id.split(":") as [Kind, string];

const SNAP: [number, number] = [GRID, GRID];
const ADDING_KEYS = ["Shift", "Control", "Meta"];

interface BoardProps {
  board: HTMLElement;
  selection: Selection;
  select: (change: (selection: Selection) => Selection) => void;
  onConnect: (from: string, to?: string) => void;
  onOpen: (selection: Selection) => void;
  onMenu: (event: { clientX: number; clientY: number }) => void;
}

function figuresOf(flow: Flow, graph: Graph, { selection, onConnect }: BoardProps): Figure[] {
  const shared = (kind: Kind, name: string, { x, y, ...size }: Rect) => ({
    id: idOf(kind, name),
    position: { x, y },
    ...size,
    measured: size,
    selected: selection[kind].includes(name),
  });
  const frames = [...framesOf(graph)].toReversed().map(([name, rect]): FrameNode => {
    const members = withMembers(graph, only("groups", name)).components.map((it) => flow.status.components.get(it));
    return {
      ...shared("groups", name, rect),
      type: "frame",
      ariaLabel: `Group ${name}`,
      zIndex: -1,
      // Only its title catches the pointer, so that the canvas can be panned within it.
      style: { pointerEvents: "none" },
      data: { name, group: graph.groups.get(name)!, members },
    };
  });
  const components = [...graph.components].map(([name, component]): ComponentNode => ({
    ...shared("components", name, rectOf(component)),
    type: "component",
    ariaLabel: `Component ${name}`,
    data: {
      name,
      component,
      activity: flow.status.components.get(name),
      takesInput: takesInput(flow, name),
      connect: () => onConnect(name),
    },
  }));
  return [...frames, ...components];
}

export function Board(props: BoardProps) {
  const { board, selection, select, onConnect, onOpen, onMenu } = props;
  const flow = useFlow();
  const [firstView] = useState(() => viewportFor(extentOf(flow.graph), board));
  const [drag, setDrag] = useState<Move[]>();
  const isDragging = useRef(false);
  const isFar = useViewportStore(({ transform: [, , zoom] }) => zoom < LEGIBLE_ZOOM);
  const graph = useMemo(() => (drag ? moved(flow.graph, drag) : flow.graph), [flow.graph, drag]);
  const wires = useMemo(() => wiresOf(graph), [graph]);

  const edges = [...graph.connections].map(([key, connection]): WireEdge => ({
    id: idOf("connections", key),
    type: "wire",
    source: idOf("components", sourceOf(connection).component),
    target: idOf("components", connection.to),
    ariaLabel: `Connection ${routeOf(connection)}`,
    selected: selection.connections.includes(key),
    data: { connection, wire: wires.get(key)!, backlog: flow.status.connections.get(key) },
  }));

  function reselect(changes: { id: string; selected: boolean }[]) {
    for (const { id, selected } of changes) {
      const [kind, key] = partsOf(id);
      select((old) => ({ ...old, [kind]: [...old[kind].filter((it) => it !== key), ...(selected ? [key] : [])] }));
    }
  }

  function onNodesChange(changes: NodeChangeset<Figure>) {
    reselect(changes.getByType("select"));
    const steps = changes.getByType("position");
    if (steps.length === 0) return;
    const moves = steps.map(({ id, position }) => {
      const [kind, name] = partsOf(id);
      return { kind, name, to: [position!.x, position!.y] } as Move;
    });
    const isDropped = isDragging.current && !steps[0]!.dragging;
    isDragging.current = !!steps[0]!.dragging;
    if (isDropped) save(moves);
    else setDrag(moves);
  }

  function save(moves: Move[]) {
    reported(flow.edit(moves.length === 1 ? `Move ${moves[0]!.name}` : "Move", (it) => moved(it, moves)));
    setDrag(undefined);
  }

  function openMenu(event: MouseEvent | globalThis.MouseEvent, item?: { id: string; selected?: boolean }) {
    event.preventDefault();
    if (!item?.selected) select(() => (item ? only(...partsOf(item.id)) : NOTHING));
    onMenu(event);
  }
  const open = (_: MouseEvent, { id }: { id: string }) => onOpen(only(...partsOf(id)));

  return (
    <ReactFlow
      aria-label="Canvas"
      className={isFar ? "far" : undefined}
      // An arrow key that is held makes one move.
      onKeyUp={() => drag && !isDragging.current && save(drag)}
      nodes={figuresOf(flow, graph, props)}
      edges={edges}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      onNodesChange={onNodesChange}
      onEdgesChange={(changes: EdgeChangeset<WireEdge>) => reselect(changes.getByType("select"))}
      onConnect={({ source, target }) => onConnect(partsOf(source)[1], partsOf(target)[1])}
      onNodeDoubleClick={open}
      onEdgeDoubleClick={open}
      onNodeContextMenu={openMenu}
      onEdgeContextMenu={openMenu}
      onPaneContextMenu={openMenu}
      nodesDraggable={flow.mayEdit}
      nodesConnectable={flow.mayEdit}
      connectOnClick={false}
      connectionDragThreshold={16}
      connectionRadius={0}
      deleteKeyCode={null}
      multiSelectionKeyCode={ADDING_KEYS}
      elevateNodesOnSelect={false}
      elevateEdgesOnSelect={false}
      snapToGrid
      snapGrid={SNAP}
      zoomOnDoubleClick={false}
      minZoom={LEAST_ZOOM}
      maxZoom={1.6}
      defaultViewport={firstView}
      forceColorMode={useStore(theme)}
    >
      <Background gap={2 * GRID} size={1.4} />
      <Arrows />
    </ReactFlow>
  );
}
