import type { TableName, TargetTable } from '../../core/target-table.ts';
import { quote } from '../../sql/engine.ts';
import { type LogColumns, logColumnsOf } from '../../sql/log-columns.ts';
import type { ComparedTable } from './compared-table.ts';
import type { Identity } from './shape.ts';

/**
 * For a current state that the target refreshes by itself: the suspects whose log entries it may not have yet. Call
 * it after the log has caught up and before the object is read, so that a refresh in between does no harm.
 */
export async function awaitingRefresh(
  { sides, targetTable, shape, stored }: ComparedTable,
  object: TableName,
  suspects: readonly Identity[],
): Promise<Identity[]> {
  const { target, dialect } = sides;
  const { operation, sequence } = logColumnNames(targetTable);
  const log = dialect.table(targetTable.name);
  const { rows } = await target.query(`SELECT COALESCE(MAX(${sequence}), 0) AS "N" FROM ${dialect.table(object)}`);
  const isNewer = `${sequence} > ${rows[0]?.[0]}`;
  const truncates = await target.query(`SELECT 1 AS "ONE" FROM ${log} WHERE ${isNewer} AND ${operation} = 't' LIMIT 1`);
  if (truncates.rows.length > 0) return [...suspects];

  const waiting = new Set<Identity>();
  for await (const entries of stored.on({ sql: log, conditions: [isNewer] }).rowsOf(suspects))
    for (const entry of entries) waiting.add(shape.identity(entry));
  return [...waiting];
}

function logColumnNames(targetTable: TargetTable) {
  const { operation, sequence } = logColumnsOf(targetTable) as LogColumns;
  const nameOf = (ordinal: number) => quote(targetTable.mappedColumns[ordinal]?.name ?? '');
  return { operation: nameOf(operation), sequence: nameOf(sequence) };
}
