/** Below this, a warehouse has no time to suspend between batches. */
const ALIGNED_FROM_MS = 60_000;

/**
 * When a batch that begins at `now` rolls. Long intervals end on the clock, so that pipelines which share a warehouse
 * wake it together. A run that ends by itself waits for no such moment, and would only be cut in two by it.
 */
export function rollTime(now: number, interval: number, once: boolean): number {
  if (once || interval < ALIGNED_FROM_MS) return now + interval;
  return (Math.floor(now / interval) + 1) * interval;
}
