/*
 * A column that tells rows apart must spell each value in one way, in the rows that were stored before its type
 * changed and in those that come after. `MappedColumn.former` records what that takes.
 */
import { FirnError } from '../core/error.ts';
import type { ValueType } from '../core/table.ts';
import {
  type ColumnType,
  displayName,
  identifiesRows,
  type MappedColumn,
  rawOrdinalOf,
  type TargetTable,
} from '../core/target-table.ts';
import { sameType } from './widen.ts';

/** The kinds whose canonical text both firn and the target's SQL can write. */
const RESPELLED: readonly ColumnType['kind'][] = ['decimal', 'date', 'time', 'timestamp', 'timestamptz'];

export const isExactNumber = ({ kind }: ValueType): boolean =>
  kind === 'integer' || kind === 'decimal' || kind === 'number';

const hasOddKeys = (table: TargetTable, ordinal: number) =>
  identifiesRows(table, ordinal) && rawOrdinalOf(table, ordinal) !== undefined;

/** A column that firn gives another type, while the source goes on sending the same kind of value. */
export function retypedByFirn(table: TargetTable, ordinal: number, type: ColumnType): MappedColumn {
  const column = table.mappedColumns[ordinal] as MappedColumn;
  const old = column.type;
  if (old.kind !== 'decimal') return { ...column, type };
  if (type.kind === 'decimal')
    return { ...column, type, rescaled: column.rescaled || type.scale < old.scale || undefined };
  return { ...column, type, rescaled: undefined, former: { type: old, keepsRaw: hasOddKeys(table, ordinal) } };
}

/** The `former` of a column whose type may have been changed by hand, to `type`. */
export function formerAfterManualChange(table: TargetTable, ordinal: number, type: ColumnType): MappedColumn['former'] {
  const { type: old, former, source } = table.mappedColumns[ordinal] as MappedColumn;
  if (!source || sameType(old, type) || !identifiesRows(table, ordinal)) return former;
  if (old.kind === 'text') return former;
  const keepsRaw = hasOddKeys(table, ordinal);
  const keepsItsText = old.kind === 'boolean' || ('parsed' in old && !old.parsed);
  const needsRespelling = type.kind === 'text' && !keepsItsText;
  if (!keepsRaw && !needsRespelling) return former;
  return { ...(former ?? { type: old, keepsRaw }), needsRespelling: needsRespelling || undefined };
}

/**
 * Settles the columns that were made text by hand. The DDL that follows from it respells their stored values. Where SQL
 * cannot do that, the table must be `replacing` its rows by a copy.
 */
export function planRespelling(table: TargetTable, replacing: boolean): TargetTable {
  const mappedColumns = table.mappedColumns.map((column) => {
    if (!column.former?.needsRespelling || column.state === 'dropped') return column;
    const { type, keepsRaw } = column.former;
    if (RESPELLED.includes(type.kind)) return { ...column, former: { type, keepsRaw } };
    if (replacing) return { ...column, former: undefined };
    const message = `column ${column.name} of ${displayName(table.name)} tells rows apart, and was changed from ${type.sql} to text, so its old values may not match the source's spelling`;
    throw new FirnError('SCHEMA_CONFLICT', message, { fix: 'Change its type back, or run firn resync for the table.' });
  });
  return { ...table, mappedColumns };
}
