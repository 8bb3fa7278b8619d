import { conventionsOf, roleOf } from '../core/conventions.ts';
import { isNewId } from '../core/ddl.ts';
import { FirnError } from '../core/error.ts';
import { mayBeStoredAs } from '../core/spellings.ts';
import { type Column, qualifiedName, type Table } from '../core/table.ts';
import { displayName, type ExistingTable, type TargetTable } from '../core/target-table.ts';

// A table that exists before a parameter file first maps to it was a Replicat's, and keeps the meaning that it had.

/** In place of an ordinal: the source column has no column in the target. */
export const LEFT_OUT = -1;

export function isTakenOver(table: Table, existing: ExistingTable): boolean {
  // A split table may have been made by another shard. Then it has no primary key, as firn declares none.
  const mayBeFirns = table.target?.range !== undefined && existing.primaryKey.length === 0;
  return table.target?.replicat !== undefined && !table.target.replicat.isLogged && !mayBeFirns;
}

/** Whether a source column that the target table lacks stays out of it. One that DDL has added does not. */
export function staysOut({ takenOver }: TargetTable, { target }: Table, column: Column): boolean {
  return Boolean(takenOver && target?.replicat?.optionalColumns.includes(column.name) && !isNewId(column.id));
}

/** The ordinals of the table's own primary key, if that is what finds its rows. */
export function takenOverKey(targetTable: TargetTable, table: Table, ordinalOf: readonly number[]) {
  const { takenOver, primaryKey, mappedColumns, mode, name } = targetTable;
  const replicat = table.target?.replicat;
  const hasOneRowPerKey = mode === 'merge' || mode === 'softDelete';
  if (!takenOver || !replicat || replicat.declaresKey || !hasOneRowPerKey || primaryKey.length === 0) return undefined;
  if (table.columns.length === 0) return targetTable.key;
  return primaryKey.map((keyName) => {
    const ordinal = mappedColumns.findIndex((column) => column.name === keyName || column.adoptedAs === keyName);
    const column = ordinal < 0 ? undefined : table.columns[ordinalOf.indexOf(ordinal)];
    if (column && !column.volatile) return ordinal;
    const why = column ? 'gets another value with each change' : `gets no value from ${qualifiedName(table)}`;
    throw new FirnError('TAKEOVER_UNCLEAR', `${keyName} is in the primary key of ${displayName(name)}, and ${why}`, {
      fix: 'Name the columns that find a row with KEYCOLS, or fill this one with COLMAP.',
    });
  });
}

/** Throws if the target table lacks a column of the source's key, or all of the source's columns. */
export function requireKeyColumns(
  targetTable: TargetTable,
  table: Table,
  ordinalOf: readonly number[],
  key: readonly number[],
): void {
  const lacksAll = ordinalOf.length > 0 && !table.ddl && ordinalOf.every((ordinal) => ordinal === LEFT_OUT);
  if (!lacksAll && !key.includes(LEFT_OUT)) return;
  const lacking = table.key?.find((column) => ordinalOf[column] === LEFT_OUT);
  const what = lacking === undefined ? 'every column' : `the key column ${table.columns[lacking]?.name}`;
  throw new FirnError('TAKEOVER_UNCLEAR', `${displayName(targetTable.name)} lacks ${what} of ${qualifiedName(table)}`, {
    fix: 'Pair the columns with COLMAP, name another key with KEYCOLS, or let firn add columns with DDL AUTOSCHEMA INCLUDE.',
  });
}

/** Throws for a new table whose name the conventions' own tool may have spelled in a way that firn does not know. */
export function requireSpellable(table: Table): void {
  const { maker, canSpell } = conventionsOf(table.target);
  const name = table.target?.name ?? { text: table.name };
  if (name.verbatim || canSpell(name.text)) return;
  throw new FirnError('TAKEOVER_UNCLEAR', `firn cannot tell what ${maker} calls ${qualifiedName(table)}`, {
    fix: `Name its target table with firn.table.${table.schema}.${table.name}.targetTable.`,
  });
}

/** Throws if a source column that is added or left out may be one that the existing table has, under such a name. */
export function requireNoNamesake(targetTable: TargetTable, column: Pick<Column, 'name' | 'verbatim'>): void {
  const { maker, canSpell } = conventionsOf(targetTable);
  const others = targetTable.extras.filter((extra) => !roleOf(targetTable, extra)).map(({ name }) => name);
  const isThere = others.some((name) => mayBeStoredAs(column.name, name));
  if (column.verbatim || canSpell(column.name) || isThere || others.length === 0) return;
  const message = `firn cannot tell whether ${maker} stored ${column.name} in one of ${others.join(', ')} of ${displayName(targetTable.name)}`;
  throw new FirnError('TAKEOVER_UNCLEAR', message, {
    fix: `Rename that column to ${column.name}, or pair the two with COLMAP. If there is none, add ${column.name} to the table.`,
  });
}
