// Arranges a graph in rows, with its messages flowing downwards.

import { around, COMPONENT, FRAME, framed, LABEL, membersOf, type Rect, rectOf, type Size, snapped } from "./geometry";
import { ancestorsOf, copyOf, type Graph, type Point, sourceOf } from "./graph";

export type Link = [from: string, to: string];

interface Box extends Size {
  /** Is kept free to its right. */
  spare?: number;
}

/** The row of each: below all that lead to it. A link that closes a loop does not count. */
function ranksOf(ids: string[], links: Link[]): Map<string, number> {
  const [onward, targets] = [Map.groupBy(links, ([from]) => from), new Set(links.map(([, to]) => to))];
  const [seen, finished] = [new Set<string>(), [] as string[]];
  function visit(id: string) {
    if (seen.has(id)) return;
    seen.add(id);
    onward
      .get(id)
      ?.toReversed()
      .forEach(([, to]) => visit(to));
    finished.push(id);
  }
  [...ids.filter((id) => !targets.has(id)).toReversed(), ...ids].forEach(visit);

  const [ranks, lowest] = [new Map<string, number>(), new Map<string, number>()];
  for (const id of finished.toReversed()) {
    const rank = lowest.get(id) ?? 0;
    ranks.set(id, rank);
    for (const [, to] of onward.get(id) ?? []) lowest.set(to, Math.max(lowest.get(to) ?? 0, rank + 1));
  }
  return ranks;
}

const mean = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Each lies as nearly under those that lead to it as its neighbours allow. */
export function inRows(sizes: Map<string, Box>, allLinks: Link[], gap: Size): Map<string, Rect & Box> {
  const links = allLinks.filter(([from, to]) => from !== to && sizes.has(from) && sizes.has(to));
  const [ranks, inward] = [ranksOf([...sizes.keys()], links), Map.groupBy(links, ([, to]) => to)];
  const rows = Map.groupBy(ranks.keys(), (id) => ranks.get(id)!);
  const rects = new Map<string, Rect & Box>();
  for (let rank = 0, y = 0; rank < rows.size; rank += 1) {
    const row = rows.get(rank)!.map((id) => {
      const above = (inward.get(id) ?? []).flatMap(([from]) => rects.get(from) ?? []);
      const centre = above.length > 0 ? mean(above.map((it) => it.x + it.width / 2)) : 0;
      return { id, wanted: centre - sizes.get(id)!.width / 2, x: 0, ...sizes.get(id)! };
    });
    row.sort((one, other) => one.wanted + one.width / 2 - other.wanted - other.width / 2);
    let edge = -Infinity;
    for (const box of row) {
      box.x = Math.max(box.wanted, edge);
      edge = box.x + box.width + (box.spare ?? 0) + gap.width;
    }
    const push = mean(row.map((box) => box.x - box.wanted));
    for (const { id, x, width, height, spare } of row) rects.set(id, { x: x - push, y, width, height, spare });
    y += Math.max(...row.map((box) => box.height)) + gap.height;
  }
  return rects;
}

const GAP: Size = { width: 60, height: 80 };

/** The sets that have no link between them. */
function islandsOf(boxes: Map<string, Box>, links: Link[]): Map<string, Box>[] {
  const both = links.filter((link) => link.every((id) => boxes.has(id))).flatMap((it) => [it, it.toReversed()]);
  const [neighbours, islandOf] = [Map.groupBy(both, ([id]) => id), new Map<string, string>()];
  function join(id: string, island: string) {
    if (islandOf.has(id)) return;
    islandOf.set(id, island);
    neighbours.get(id)?.forEach(([, other]) => join(other!, island));
  }
  for (const id of boxes.keys()) join(id, id);
  return [...Map.groupBy(boxes, ([id]) => islandOf.get(id)).values()].map((members) => new Map(members));
}

/** Side by side, the tallest first, in as many rows as make the whole about as wide as a screen is. */
function onShelves(islands: Map<string, Rect & Box>[]): Map<string, Rect> {
  const boxed = islands.map((rects) => {
    const { width, height, ...corner } = around(
      [...rects.values()].map((it) => ({ ...it, width: it.width + (it.spare ?? 0) })),
    );
    return { rects, corner, width: width + GAP.width, height: height + GAP.height };
  });
  const widest = 2 * Math.sqrt(boxed.reduce((area, it) => area + it.width * it.height, 0));
  const all = new Map<string, Rect>();
  let [x, y, bottom] = [0, 0, 0];
  for (const { rects, corner, width, height } of boxed.toSorted((one, other) => other.height - one.height)) {
    if (x > 0 && x + width > widest) [x, y] = [0, bottom];
    for (const [id, rect] of rects) all.set(id, { ...rect, x: x + rect.x - corner.x, y: y + rect.y - corner.y });
    [x, bottom] = [x + width, Math.max(bottom, y + height)];
  }
  return all;
}

/** What has been arranged, with its corner at the origin. */
interface Block extends Box {
  components: [string, Point][];
  groups: [string, Point][];
}

/** Each group within is arranged by itself, and then takes part as one box. */
function blockOf(graph: Graph, group?: string): Block {
  const blocks = new Map<string, Block>();
  for (const [name] of membersOf(graph.components, group)) {
    const hasLoop = [...graph.connections.values()].some((it) => it.to === name && sourceOf(it).component === name);
    blocks.set(`component ${name}`, {
      ...COMPONENT,
      spare: hasLoop ? LABEL.width : 0,
      components: [[name, [0, 0]]],
      groups: [],
    });
  }
  for (const [name] of membersOf(graph.groups, group)) {
    const inner = blockOf(graph, name);
    const { width, height } = inner.width > 0 ? framed({ x: 0, y: 0, ...inner }) : COMPONENT;
    const { components, groups } = offset(inner, [FRAME.side, FRAME.top]);
    blocks.set(`group ${name}`, { width, height, components, groups: [...groups, [name, [0, 0]]] });
  }
  function blockWith(name: string): string {
    const component = graph.components.get(name);
    const outer = component && ancestorsOf(graph, component).find((it) => blocks.has(`group ${it}`));
    return outer ? `group ${outer}` : `component ${name}`;
  }
  const links = [...graph.connections.values()].map((it): Link => [
    blockWith(sourceOf(it).component),
    blockWith(it.to),
  ]);
  const rects = onShelves(islandsOf(blocks, links).map((island) => inRows(island, links, GAP)));
  const { x, y, width, height } = around([...rects.values()]);
  const parts = [...rects].map(([id, rect]) => offset(blocks.get(id)!, snapped([rect.x - x, rect.y - y])));
  return { width, height, components: parts.flatMap((it) => it.components), groups: parts.flatMap((it) => it.groups) };
}

function offset(block: Block, [right, down]: Point): Block {
  const shift = ([name, [x, y]]: [string, Point]): [string, Point] => [name, [x + right, y + down]];
  return { ...block, components: block.components.map(shift), groups: block.groups.map(shift) };
}

function withBlock(graph: Graph, { components, groups }: Block): Graph {
  const next = copyOf(graph);
  for (const [name, position] of components) next.components.set(name, { ...graph.components.get(name)!, position });
  for (const [name, position] of groups) next.groups.set(name, { ...graph.groups.get(name)!, position });
  return next;
}

export const arranged = (graph: Graph): Graph => withBlock(graph, blockOf(graph));

/** Components that have no position, as in a file that was written by hand, are arranged beside those that have. */
export function placed(graph: Graph): Graph {
  const loose = new Map([...graph.components].filter(([, component]) => !component.position));
  if (loose.size === 0) return graph;
  const fixed = around([...graph.components.values()].filter((component) => component.position).map(rectOf));
  const corner = snapped(fixed.width > 0 ? [fixed.x + fixed.width + 2 * GAP.width, fixed.y] : [0, 0]);
  return withBlock(graph, offset(blockOf({ ...graph, components: loose }), corner));
}
