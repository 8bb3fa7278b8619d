import pMap, { pMapSkip } from 'p-map';

/**
 * `pMap`, but after a failure it waits for the running calls to end before it throws. The caller may then clean up or
 * try again with nothing still in flight.
 */
export async function mapConcurrent<T, R>(
  items: readonly T[],
  concurrency: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  if (items.length === 0) return [];
  const failures: unknown[] = [];
  async function attempt(item: T): Promise<R | typeof pMapSkip> {
    try {
      if (failures.length === 0) return await work(item);
    } catch (error) {
      failures.push(error);
    }
    return pMapSkip;
  }
  const results = await pMap(items, attempt, { concurrency });
  if (failures.length > 0) throw failures[0];
  return results;
}
