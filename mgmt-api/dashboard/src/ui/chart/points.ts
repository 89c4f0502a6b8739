import type { Schemas } from "../../api/types";

/** A count as the API gives it. */
export interface Measure {
  value?: number;
  details?: Schemas["Details"];
}

/** In seconds since 1970, and the value then. */
export type Point = [number, number];

/** Less than this after the last sample gives no rate worth drawing. */
const LEAST_SECONDS = 10;

/** The oldest first. The last sample can be half an hour old, so the present value is added. */
export function levels({ value, details }: Measure, now: number): Point[] {
  const points = details?.samples?.map(({ timestamp, sample }): Point => [timestamp / 1000, sample]).reverse() ?? [];
  const [before, last] = points.slice(-2);
  if (!before || !last || value === undefined) return points;
  // The browser's clock need not be the node's.
  const isWithinStep = now - last[0] >= LEAST_SECONDS && now - last[0] <= last[0] - before[0];
  return isWithinStep ? [...points, [Math.floor(now), value]] : points;
}

/** Per second, between each two points of a total. A total falls when a node that is away takes its part along. */
export function rates(totals: Point[]): Point[] {
  return totals.slice(1).map(([time, total], index) => {
    const [earlier, before] = totals[index]!;
    return [time, Math.max(0, total - before) / (time - earlier)];
  });
}
