/** A key is unique within each table of an inheritance tree, but nothing stops two of them from holding the same one. */
import { qualifiedName } from '../../core/table.ts';
import { type LiveTable, rowsOfTable } from './catalog.ts';
import type { PostgresDefinition } from './definition.ts';
import { postgresError } from './errors.ts';
import type { RawCell, RawRows } from './raw-row.ts';
import { type PostgresSession, quoteName } from './session.ts';
import type { TableQuery } from './table-query.ts';

/** A change, and the oid of the table or child that it was made in. */
export interface ChildChange extends RawRows {
  readonly kind: 'insert' | 'update' | 'delete';
  readonly madeIn: number;
}

/** Throws an error that blocks the table, if two of the rows that its copy would read have one key. */
export async function requireUniqueKeys(
  session: PostgresSession,
  table: LiveTable,
  definition: PostgresDefinition,
): Promise<void> {
  if (!definition.keysMayCollide) return;
  const key = definition.key.map((num) => quoteName(table.columns[num - 1]?.name ?? ''));
  const search = `SELECT ${key}, count(*) FROM ${rowsOfTable(table)} GROUP BY ${key} HAVING count(*) > 1`;
  if ((await session.query(`SELECT FROM (${search} LIMIT 1) found`, 'patient')).length === 0) return;
  const message = `${qualifiedName(table)} and the tables that inherit from it hold two rows with one key`;
  throw postgresError('POSTGRES_SETUP', message, {
    fix: `${search}; -- shows them. Change their keys, or select the children in firn.source.tables, which makes each a table of its own`,
    table: { schema: table.schema, name: table.name, id: String(table.id) },
  });
}

/**
 * Whether the changes may have met another table's row: a key that they added is now held twice, or one that they
 * removed is still held by another table.
 */
export async function mayHaveCollided(
  query: TableQuery,
  definition: PostgresDefinition,
  changes: readonly ChildChange[],
): Promise<boolean> {
  const places = definition.key.map((num) => definition.columns.findIndex((column) => column.num === num));
  const lastUses = new Map<string, { key: RawCell[]; removedFrom?: number }>();
  const note = (key: RawCell[], removedFrom?: number) =>
    lastUses.set(key.map((cell) => cell?.toString('hex')).join(), { key, removedFrom });
  for (const { before, after, madeIn, kind } of changes) {
    const oldKey = before && places.map((place) => before[place]);
    if (oldKey) note(oldKey, madeIn);
    if (after && (oldKey || kind === 'insert')) note(places.map((place, index) => after[place] ?? oldKey?.[index]));
  }

  const uses = [...lastUses.values()];
  if (uses.length === 0) return false;
  const found = await query.run<{ n: number; holders: number[] }>(
    `SELECT n, ARRAY(SELECT tableoid FROM ${query.rowsWithKey}) AS holders FROM sent`,
    uses.map(({ key }) => key),
  );
  return found.some(({ n, holders }) => {
    const removedFrom = uses[n]?.removedFrom;
    return holders.length > 1 || (removedFrom !== undefined && holders.some((id) => id !== removedFrom));
  });
}
