const MOST_RANGES = 8;
/** A narrower gap spans too few rows for the target to skip a file. */
const LEAST_GAP = 10_000;

/** A few ranges that hold all the keys, split at the widest gaps between them. There must be at least one key. */
export function rangesOf(keys: readonly number[]): [number, number][] {
  const sorted = Float64Array.from(keys).sort();
  const at = (index: number) => sorted[index] as number;
  const gapBefore = (index: number) => at(index) - at(index - 1);
  const afterGaps: number[] = [];
  for (let index = 1; index < sorted.length; index++) if (gapBefore(index) >= LEAST_GAP) afterGaps.push(index);
  const widest = afterGaps.sort((a, b) => gapBefore(b) - gapBefore(a)).slice(0, MOST_RANGES - 1);
  const starts = [0, ...widest.sort((a, b) => a - b)];
  return starts.map((start, index) => [at(start), at((starts[index + 1] ?? sorted.length) - 1)]);
}
