import type { Counts } from '../core/batch.ts';
import type { Micros } from '../core/event.ts';
import type { TableStatus } from '../core/target.ts';

/** What is counted for each table, in the order of the columns of firn's TABLES table. */
export const COUNT_NAMES = ['inserts', 'updates', 'deletes', 'truncates', 'copied', 'rejects'] as const;

export function countsOf(count: (name: keyof Counts, index: number) => number): Counts {
  return Object.fromEntries(COUNT_NAMES.map((name, index) => [name, count(name, index)])) as Record<
    keyof Counts,
    number
  >;
}

export const NO_COUNTS: Readonly<Counts> = countsOf(() => 0);

export function addCounts(total: Readonly<Counts>, more: Readonly<Counts>): Counts {
  return countsOf((name) => total[name] + more[name]);
}

/** The totals of all tables, after a batch with these counts by table name. */
export function withBatchCounts(
  totals: readonly TableStatus[],
  batch: readonly [string, Counts][],
  changedAt: Micros,
): TableStatus[] {
  const byName = new Map(totals.map((status) => [status.table, status]));
  for (const [table, counts] of batch)
    byName.set(table, { ...addCounts(byName.get(table) ?? NO_COUNTS, counts), table, changedAt });
  return sortedByTable([...byName.values()]);
}

export function sortedByTable<T extends TableStatus>(totals: readonly T[]): T[] {
  return totals.toSorted((a, b) => (a.table < b.table ? -1 : 1));
}
