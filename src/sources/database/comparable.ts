import type { Table } from '../../core/table.ts';

/**
 * Whether rows that were written under one definition can be compared and replaced under another. That takes a key,
 * the same in both, and columns that keep their kind of value.
 */
export function staysComparable(before: Table | undefined, after: Table): boolean {
  if (!before?.key?.length || keyIdsOf(before) !== keyIdsOf(after)) return false;
  return after.columns.every(({ id, type }) => {
    const old = before.columns.find((column) => column.id === id);
    return old ? old.type.kind === type.kind : !before.unread?.some((column) => column.id === id);
  });
}

function keyIdsOf({ key = [], columns }: Table): string {
  return String(key.map((index) => columns[index]?.id));
}
