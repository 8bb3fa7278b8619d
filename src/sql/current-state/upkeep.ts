import type { MappedColumn } from '../../core/target-table.ts';
import { type Dialect, quote } from '../engine.ts';
import { list } from '../plan/table-sql.ts';
import { type ChangeLog, currentQuery, type Idioms, valuesOf } from './query.ts';

const nameIn = ({ targetTable }: ChangeLog, ordinal: number) => quote(targetTable.mappedColumns[ordinal]?.name ?? '');

/**
 * Deletes the rows committed before `cutoff` that the current state no longer rests on. It keeps those that made up the
 * state at that time, so the later rows lead from there to the same state as before.
 */
export function pruneStatements(log: ChangeLog, cutoff: Date, dialect: Dialect, idioms: Idioms): string[] {
  const { operation, sequence, committedAt } = log.columns;
  const [table, seq] = [dialect.table(log.targetTable.name), nameIn(log, sequence)];
  const { type } = log.targetTable.mappedColumns[committedAt] as MappedColumn;
  const time = dialect.cast(dialect.literal(cutoff.toISOString().replace('T', ' ').replace('Z', '+00:00')), type);
  const horizon = `(SELECT MAX(h.${seq}) FROM ${table} AS h WHERE h.${nameIn(log, committedAt)} < ${time})`;
  const { needed } = currentQuery(log, dialect, idioms, true, `l.${seq} <= ${horizon}`);
  return [
    `DELETE FROM ${table} WHERE ${nameIn(log, operation)} <> 't' AND ${seq} <= ${horizon} AND ${seq} NOT IN (${needed})`,
    ...dialect.endImplicitTransaction,
  ];
}

/**
 * A condition on `alias`, a row of the log or of its current state: the rows in `stream` may have changed what its key
 * holds. It is true of all rows of a key or of none. Keys are compared by a hash, whose collisions only widen it.
 */
export function touchedBy(log: ChangeLog, stream: string, alias: string, dialect: Dialect, idioms: Idioms): string {
  const { columns, key, targetTable } = log;
  const values = valuesOf(log);
  if (values.length === 0 || !key.every((ordinal) => values.includes(ordinal))) return 'TRUE';
  const [table, seq] = [dialect.table(targetTable.name), nameIn(log, columns.sequence)];
  const hash = (of: string) =>
    `HASH(${list((key.length ? key : values).map((ordinal) => `${of}.${nameIn(log, ordinal)}`))})`;
  // The two rows of a key change may arrive apart.
  const rows = ['-', '+'].map((sign) => `SELECT s.${seq} ${sign} 1 FROM ${stream} AS s`);
  if (columns.partial !== undefined) {
    // A value may be inherited along any key change that left it out.
    const origin = idioms.origin(`p.${nameIn(log, columns.partial)}`);
    rows.push(...[`p.${seq}`, origin].map((end) => `SELECT ${end} FROM ${table} AS p WHERE ${origin} IS NOT NULL`));
  }
  const related = `SELECT ${hash('a')} FROM ${table} AS a WHERE a.${seq} IN (${rows.join(' UNION ALL ')})`;
  const truncates = `SELECT COUNT(*) FROM ${stream} AS s WHERE s.${nameIn(log, columns.operation)} = 't'`;
  return `(${hash(alias)} IN (SELECT ${hash('s')} FROM ${stream} AS s UNION ALL ${related}) OR (${truncates}) > 0)`;
}
