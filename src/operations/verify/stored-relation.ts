import {
  DELETED_COLUMN,
  type TableName,
  type TargetColumn,
  type TargetTable,
  VALID_TO_COLUMN,
} from '../../core/target-table.ts';
import { currentQuery } from '../../sql/current-state/query.ts';
import { type Dialect, quote } from '../../sql/engine.ts';
import { logColumnsOf } from '../../sql/log-columns.ts';
import { TableSql } from '../../sql/plan/table-sql.ts';

/** Where the rows are that stand for the source's rows now. */
export interface Relation {
  /** A table's name, or a query in brackets. */
  readonly sql: string;
  readonly conditions: readonly string[];
}

/** The rows of a table that its mode marks as current. `all` are its columns, which may be another tool's. */
export function currentRows(
  dialect: Dialect,
  name: TableName,
  mode: TargetTable['mode'],
  all: readonly TargetColumn[],
): Relation {
  const [deleted, until] = [DELETED_COLUMN, VALID_TO_COLUMN].map((wanted) =>
    all.find((column) => column.name.toUpperCase() === wanted),
  );
  const conditions = [];
  if (mode === 'softDelete' && deleted) conditions.push(`NOT COALESCE(${quote(deleted.name)}, FALSE)`);
  if (mode === 'history' && until) conditions.push(`${quote(until.name)} IS NULL`);
  return { sql: dialect.table(name), conditions };
}

/** The current rows of a table that firn writes, less those of other shards. `key` identifies a change log's rows. */
export function relationOf(dialect: Dialect, targetTable: TargetTable, key: readonly number[]): Relation {
  const { name, mode, mappedColumns } = targetTable;
  const all = mappedColumns.filter(({ state }) => state !== 'dropped');
  const { sql, conditions } = logRows(dialect, targetTable, key) ?? currentRows(dialect, name, mode, all);
  return { sql, conditions: [...conditions, ...new TableSql(dialect, targetTable).mine] };
}

/** Each key's last entry since the last truncate, with the values that it left out taken from the entries before. */
function logRows(dialect: Dialect, targetTable: TargetTable, key: readonly number[]): Relation | undefined {
  const columns = logColumnsOf(targetTable);
  if (!columns) return undefined;
  if (columns.partial !== undefined) {
    const { sql } = currentQuery({ targetTable, columns, key }, dialect, dialect.compare.idioms, true);
    return { sql: `(${sql})`, conditions: [] };
  }
  const nameOf = (ordinal: number) => quote(targetTable.mappedColumns[ordinal]?.name ?? '');
  const [table, op, sequence] = [dialect.table(targetTable.name), nameOf(columns.operation), nameOf(columns.sequence)];
  const start = `SELECT COALESCE(MAX(${sequence}), 0) FROM ${table} WHERE ${op} = 't'`;
  // RANK keeps both copies of an entry that is there twice.
  const last = `RANK() OVER (PARTITION BY ${key.map(nameOf)} ORDER BY ${sequence} DESC) = 1`;
  return {
    sql: `(SELECT * FROM ${table} WHERE ${sequence} > (${start}) QUALIFY ${last})`,
    conditions: [`${op} <> 'd'`],
  };
}
