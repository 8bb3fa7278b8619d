import { FirnError } from '../core/error.ts';
import { qualifiedName, type Table } from '../core/table.ts';
import { displayName, type TargetTable } from '../core/target-table.ts';
import { LEFT_OUT } from './takeover.ts';

/** Throws if a column that someone dropped from the target would be added again, empty in the rows already there. */
export function requireNoVanishedColumn(targetTable: TargetTable, table: Table, ordinalOf: readonly number[]): void {
  const written = table.columns.filter((_, index) => ordinalOf[index] !== LEFT_OUT);
  const column = targetTable.mappedColumns.find(
    ({ vanished, source }) =>
      vanished && written.some(({ id, name }) => (id && source?.id ? id === source.id : name === source?.name)),
  );
  if (!column) return;
  const message = `column ${column.name} was dropped from ${displayName(targetTable.name)}, and ${qualifiedName(table)} still has it`;
  throw new FirnError('COLUMN_VANISHED', message);
}

/** For a table that is about to be copied, which fills every column. */
export function forgetVanishedColumns(targetTable: TargetTable): TargetTable {
  return { ...targetTable, mappedColumns: targetTable.mappedColumns.map(({ vanished, ...column }) => column) };
}
