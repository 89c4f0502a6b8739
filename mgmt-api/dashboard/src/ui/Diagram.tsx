import { Controls, type Edge, type Node, ReactFlow, type ReactFlowProps } from "@xyflow/react";
import "@xyflow/react/base.css";

import { theme } from "../app/theme";
import { useStore } from "../lib/store";

/** What does not fit at the least zoom is panned to. */
const FIT = { minZoom: 0.6, maxZoom: 1, padding: 0.06 };

/** A graph that can only be looked at, and lets the page scroll. */
export function Diagram<N extends Node, E extends Edge>({ height, ...graph }: ReactFlowProps<N, E> & { nodes: N[] }) {
  return (
    <div className="graph" style={{ height }}>
      <ReactFlow
        // It fits its content into view only when it is new.
        key={graph.nodes.map((node) => node.id).join()}
        {...graph}
        forceColorMode={useStore(theme)}
        fitView
        fitViewOptions={FIT}
        minZoom={0.2}
        nodesDraggable={false}
        nodesFocusable={false}
        edgesFocusable={false}
        elementsSelectable={false}
        zoomOnScroll={false}
        preventScrolling={false}
      >
        <Controls showInteractive={false} />
      </ReactFlow>
    </div>
  );
}
