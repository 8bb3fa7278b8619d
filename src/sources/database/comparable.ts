import { keyOf, type Selection } from '../../core/source.ts';
import type { Table } from '../../core/table.ts';

/**
 * Whether rows that were written under one definition can be compared and replaced under another. That takes the
 * same key in both or none, and columns that keep their kind of value.
 */
export function staysComparable(before: Table | undefined, after: Table, selection?: Selection): boolean {
  const keyIdsOf = (table: Table) => String(keyOf(table, selection).map((index) => table.columns[index]?.id));
  if (!before || keyIdsOf(before) !== keyIdsOf(after)) return false;
  return after.columns.every(({ id, type }) => {
    const old = before.columns.find((column) => column.id === id);
    return old ? old.type.kind === type.kind : !before.unread?.some((column) => column.id === id);
  });
}
