// Which part of the canvas is in view.

import { getViewportForBounds, useReactFlow, type Viewport } from "@xyflow/react";
import { useState } from "react";

import { around, centredOn, LABEL, type Rect, rectsOf } from "../model/geometry";
import type { Graph, Point } from "../model/graph";
import { wiresOf } from "../model/wires";

export const LEAST_ZOOM = 0.1;
/** From further away, components show less, in larger letters. */
export const LEGIBLE_ZOOM = 0.62;

/** Labels included. */
export function extentOf(graph: Graph): Rect {
  return around([...rectsOf(graph), ...[...wiresOf(graph).values()].map(({ label }) => centredOn(label, LABEL))]);
}

export function viewportFor(rect: Rect, board: HTMLElement): Viewport {
  if (rect.width === 0) return { x: 0, y: 0, zoom: 1 };
  return getViewportForBounds(rect, board.clientWidth, board.clientHeight, LEAST_ZOOM, 1, "24px");
}

export type Camera = ReturnType<typeof useCamera>;

export function useCamera() {
  const [flow, [board, setBoard]] = [useReactFlow(), useState<HTMLElement | null>(null)];

  function view(): Rect {
    const { x, y, zoom } = flow.getViewport();
    return { x: -x / zoom, y: -y / zoom, width: board!.clientWidth / zoom, height: board!.clientHeight / zoom };
  }
  function isInView(rect: Rect): boolean {
    const [seen, both] = [view(), around([view(), rect])];
    return both.width < seen.width + 1 && both.height < seen.height + 1;
  }
  const frame = (rect: Rect) => void flow.setViewport(viewportFor(rect, board!));

  return {
    isReady: flow.viewportInitialized,
    board,
    setBoard,
    view,
    frame,
    zoomIn: () => void flow.zoomIn(),
    zoomOut: () => void flow.zoomOut(),
    pointOf({ clientX, clientY }: { clientX: number; clientY: number }): Point {
      const { x, y } = flow.screenToFlowPosition({ x: clientX, y: clientY });
      return [x, y];
    },
    /** Goes there, unless it can be read already. */
    approach(rect: Rect) {
      if (!isInView(rect) || flow.getZoom() < LEGIBLE_ZOOM) frame(rect);
    },
    /** Shows all of the graph, unless it is in view already. */
    take(graph: Graph) {
      if (!isInView(extentOf(graph))) frame(extentOf(graph));
    },
  };
}
