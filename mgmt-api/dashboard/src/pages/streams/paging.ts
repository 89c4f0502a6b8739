export const PAGE_SIZE = 25;

/**
 * The offset from which a page ends just before `end`. A stream is only read forwards, and compaction leaves gaps of
 * any length, so this steps back ever further, and bisects once it has gone too far.
 *
 * `offsetsFrom` gives those of more than a page of records, if there are so many.
 */
export async function pageBefore(
  end: number,
  first: number,
  offsetsFrom: (offset: number) => Promise<number[]>,
): Promise<number> {
  let [tooFar, near] = [first - 1, end];
  for (let step = PAGE_SIZE; near - tooFar > 1; step *= 2) {
    const probe = near - step > tooFar ? near - step : Math.floor((tooFar + near) / 2);
    const { length } = (await offsetsFrom(probe)).filter((offset) => offset < end);
    if (length === PAGE_SIZE) return probe;
    if (length > PAGE_SIZE) tooFar = probe;
    else near = probe;
  }
  return near;
}
