import { idOfName, isNewId } from '../core/ddl.ts';
import type { Column, ValueType } from '../core/table.ts';
import type { ColumnType, MappedColumn } from '../core/target-table.ts';

/**
 * For each source column, the ordinal of the target column that it already has: found by id, or else by name.
 * `tracksIds` is false for a target with several source tables, as ids are unique only within one.
 */
export function matchColumns(
  columns: readonly Pick<Column, 'name' | 'id'>[],
  mappedColumns: readonly MappedColumn[],
  tracksIds: boolean,
): (number | undefined)[] {
  // Of two columns with one name the later is found, so those that the source still has come last.
  const live = [...mappedColumns.entries()]
    .filter(([, { source, state }]) => source && state !== 'dropped')
    .sort(([, a], [, b]) => Number(!a.state) - Number(!b.state));
  const byId = new Map(live.map(([ordinal, { source }]) => [source?.id, ordinal]));
  const byName = new Map(live.map(([ordinal, { source }]) => [source?.name, ordinal]));
  const ids = new Set(columns.map(({ id }) => id));
  // A column that left the source's records and is back is another column, whose values in the old rows are not those kept.
  const unlessGone = (ordinal: number | undefined) => {
    const { state, source } = mappedColumns[ordinal ?? -1] ?? {};
    return state && source?.id === undefined ? undefined : ordinal;
  };
  return columns.map(({ name, id }) => {
    const named = byName.get(name);
    if (!tracksIds) return named;
    // A column with no id may be from before a rename that the target has already followed.
    if (id === undefined) return (ids.has(idOfName(name)) ? undefined : byId.get(idOfName(name))) ?? unlessGone(named);
    if (byId.has(id) || named === undefined) return byId.get(id);
    const { source, state } = mappedColumns[named] as MappedColumn;
    return source?.id !== undefined || (state && isNewId(id)) ? undefined : named;
  });
}

/** Whether converting a column to another type at the source surely left the values that the target holds as they are. */
export function keepsValues(held: ColumnType, convertedTo: ValueType): boolean {
  const scale = held.kind === 'decimal' ? held.scale : Number.POSITIVE_INFINITY;
  switch (convertedTo.kind) {
    case 'text':
      return held.kind === 'text' || scale === 0;
    case 'integer':
      return scale === 0;
    case 'decimal':
      return scale <= convertedTo.scale;
    case 'timestamp':
      return held.kind === 'timestamp' || held.kind === 'date';
    default:
      return held.kind === convertedTo.kind;
  }
}
