// Where things lie on the canvas. The sizes match those in figures.css.

import type { Graph, Group, Point } from "./graph";

export interface Size {
  width: number;
  height: number;
}

export interface Rect extends Size {
  x: number;
  y: number;
}

export const GRID = 10;
export const COMPONENT: Size = { width: 260, height: 100 };
export const LABEL: Size = { width: 156, height: 34 };
/** Between a group's frame and its members. The title lies at the top. */
export const FRAME = { side: 20, top: 50 };

export const snapped = ([x, y]: Point): Point => [GRID * Math.round(x / GRID), GRID * Math.round(y / GRID)];
export const rectOf = ({ position: [x, y] = [0, 0] }: Group): Rect => ({ x, y, ...COMPONENT });
export const centreOf = ({ x, y, width, height }: Rect): Point => [x + width / 2, y + height / 2];
export const centredOn = ([x, y]: Point, { width, height }: Size): Rect => ({
  x: x - width / 2,
  y: y - height / 2,
  width,
  height,
});

export function overlaps(one: Rect, other: Rect, margin = 0): boolean {
  return (
    one.x < other.x + other.width + margin &&
    other.x < one.x + one.width + margin &&
    one.y < other.y + other.height + margin &&
    other.y < one.y + one.height + margin
  );
}

export function around(rects: Rect[]): Rect {
  if (rects.length === 0) return { x: 0, y: 0, width: 0, height: 0 };
  const [x, y] = [Math.min(...rects.map((it) => it.x)), Math.min(...rects.map((it) => it.y))];
  const [right, bottom] = [rects.map((it) => it.x + it.width), rects.map((it) => it.y + it.height)];
  return { x, y, width: Math.max(...right) - x, height: Math.max(...bottom) - y };
}

export function framed({ x, y, width, height }: Rect): Rect {
  const { side, top } = FRAME;
  return { x: x - side, y: y - top, width: width + 2 * side, height: height + top + side };
}

export function membersOf<T extends Group>(items: Map<string, T>, group?: string): [string, T][] {
  return [...items].filter(([, item]) => item.group === group);
}

/** A frame hugs its members, and only an empty one goes by its own position. Inner ones come first. */
export function framesOf(graph: Graph): Map<string, Rect> {
  const frames = new Map<string, Rect>();
  function frame([name, group]: [string, Group]): Rect {
    const inner = [
      ...membersOf(graph.components, name).map(([, component]) => rectOf(component)),
      ...membersOf(graph.groups, name).map(frame),
    ];
    frames.set(name, inner.length > 0 ? framed(around(inner)) : rectOf(group));
    return frames.get(name)!;
  }
  membersOf(graph.groups).forEach(frame);
  return frames;
}

export const rectsOf = (graph: Graph): Rect[] => [
  ...[...graph.components.values()].map(rectOf),
  ...framesOf(graph).values(),
];
export const boundsOf = (graph: Graph): Rect => around(rectsOf(graph));

export function groupAt(graph: Graph, point: Point): string | undefined {
  return [...framesOf(graph)].find(([, frame]) => overlaps(frame, centredOn(point, { width: 0, height: 0 })))?.[0];
}

/** The corner nearest to `wanted`, below it or to its right, at which it covers nothing and a label fits between. */
export function freeSpot(graph: Graph, wanted: Rect): Point {
  const [taken, step, margin] = [rectsOf(graph), 5 * GRID, LABEL.height + 3 * GRID];
  for (let distance = 0; ; distance += step) {
    const spots = [
      { ...wanted, y: wanted.y + distance },
      { ...wanted, x: wanted.x + distance },
    ];
    const free = spots.find((spot) => !taken.some((rect) => overlaps(rect, spot, margin)));
    if (free) return snapped([free.x, free.y]);
  }
}
