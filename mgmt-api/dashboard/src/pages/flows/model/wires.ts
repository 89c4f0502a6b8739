// The course of each connection. It runs through its label, which gives way to components and to other labels.

import { centredOn, centreOf, LABEL, overlaps, type Rect, rectOf } from "./geometry";
import { type Graph, type Point, sourceOf } from "./graph";

export interface Wire {
  path: string;
  /** The centre of its label. */
  label: Point;
}

/** Along x, or along y. */
type Axis = 0 | 1;

const MARGIN = 6;
const MOST_TRIES = 40;
const LOOP_REACH = 36;
const STEP = 20;

const extentOf = ({ width, height }: Pick<Rect, "width" | "height">, axis: Axis) => (axis === 0 ? width : height);
const across = (axis: Axis): Axis => (axis === 0 ? 1 : 0);
const along = ([x, y]: Point, axis: Axis, by: number): Point => (axis === 0 ? [x + by, y] : [x, y + by]);
const clamp = (value: number, most: number) => Math.max(-most, Math.min(most, value));

/** The nearest to `wanted`, to either side along the axis. */
function freeLabel(wanted: Point, axis: Axis, taken: Rect[]): Point {
  for (let attempt = 0; attempt < MOST_TRIES; attempt += 1) {
    const spot = along(wanted, axis, STEP * Math.ceil(attempt / 2) * (attempt % 2 ? 1 : -1));
    if (!taken.some((rect) => overlaps(rect, centredOn(spot, LABEL), MARGIN))) return spot;
  }
  return wanted;
}

/** On the side that faces along the axis, drawn a little towards the label, so that wires do not meet in one point. */
function portOf(rect: Rect, axis: Axis, sign: number, label: Point): Point {
  const [centre, side] = [centreOf(rect), across(axis)];
  const lean = clamp((label[side] - centre[side]) / 2, extentOf(rect, side) / 2 - 16);
  return along(along(centre, axis, (sign * extentOf(rect, axis)) / 2), side, lean);
}

function between(source: Rect, target: Rect, lane: number, taken: Rect[]): Wire {
  const [from, to] = [centreOf(source), centreOf(target)];
  const gap = (axis: Axis) => Math.abs(to[axis] - from[axis]) - extentOf(source, axis);
  const axis: Axis = gap(1) >= LABEL.height || gap(1) >= gap(0) ? 1 : 0;
  const [side, sign] = [across(axis), to[axis] < from[axis] ? -1 : 1];
  const middle: Point = [(from[0] + to[0]) / 2, (from[1] + to[1]) / 2];
  const label = freeLabel(along(middle, side, lane * (extentOf(LABEL, side) + 2 * MARGIN)), side, taken);
  const [start, end] = [portOf(source, axis, sign, label), portOf(target, axis, -sign, label)];

  const reach = sign * Math.max(12, gap(axis) / 4);
  // A label that has given way is passed straight, and one on the direct course at its slope.
  const isOnCourse = (label[side] - start[side]) * (end[side] - label[side]) > 0;
  const slope = isOnCourse ? (end[side] - start[side]) / 4 : 0;
  const near = (direction: number) =>
    along(along(label, axis, (direction * reach) / (isOnCourse ? 2 : 1)), side, direction * slope);
  const [out, back] = [along(start, axis, reach), along(end, axis, -reach)];
  return { label, path: `M${start} C${out} ${near(-1)} ${label} C${near(1)} ${back} ${end}` };
}

/** The loops of a component share out its right side. */
function loop(rect: Rect, lane: number, lanes: number, taken: Rect[]): Wire {
  const [side, share] = [along(centreOf(rect), 0, rect.width / 2), rect.height / lanes];
  const middle = along(side, 1, lane * share);
  const label = freeLabel(along(middle, 0, LOOP_REACH + LABEL.width / 2), 1, taken);
  const [start, end] = [along(middle, 1, -share / 3), along(middle, 1, share / 3)];
  const [top, bottom] = [along(label, 1, -share / 2), along(label, 1, share / 2)];
  const [out, back] = [along(start, 0, 2 * LOOP_REACH), along(end, 0, 2 * LOOP_REACH)];
  return { label, path: `M${start} C${out} ${top} ${label} C${bottom} ${back} ${end}` };
}

export function wiresOf(graph: Graph): Map<string, Wire> {
  const taken = [...graph.components.values()].map(rectOf);
  const pairs = Map.groupBy(graph.connections, ([, it]) => [sourceOf(it).component, it.to].toSorted().join(">"));
  const wires = new Map<string, Wire>();
  for (const parallel of pairs.values()) {
    parallel.forEach(([key, connection], index) => {
      const [from, to] = [sourceOf(connection).component, connection.to];
      const [source, target] = [rectOf(graph.components.get(from)!), rectOf(graph.components.get(to)!)];
      const lane = index - (parallel.length - 1) / 2;
      const wire = from === to ? loop(source, lane, parallel.length, taken) : between(source, target, lane, taken);
      taken.push(centredOn(wire.label, LABEL));
      wires.set(key, wire);
    });
  }
  return wires;
}
