import type { Publish } from '../../core/batch.ts';
import { FirnError } from '../../core/error.ts';
import type { Micros } from '../../core/event.ts';
import { DELETED_COLUMN, displayName, VALID_FROM_COLUMN, VALID_TO_COLUMN } from '../../core/target-table.ts';
import type { Script } from '../script.ts';
import type { PlanContext } from './context.ts';
import { all, list, type SqlColumn, type StagedRows, type TableSql, where } from './table-sql.ts';

/** Uses DELETE, since TRUNCATE may need a privilege of its own and gains nothing. */
export function* truncate(table: TableSql, time: Micros): Script {
  const { mode } = table.targetTable;
  if (mode === 'softDelete') {
    yield `UPDATE ${table.name} AS t SET ${table.own(DELETED_COLUMN).name} = TRUE${where([...table.current, ...table.mine])}`;
  } else if (mode === 'history') {
    const [from, to] = [table.own(VALID_FROM_COLUMN), table.own(VALID_TO_COLUMN)];
    yield `DELETE FROM ${table.name} AS t${where([...table.current, `t.${from.name} = ${table.instant(time, from)}`])}`;
    yield `UPDATE ${table.name} AS t SET ${to.name} = ${table.instant(time, to)}${where(table.current)}`;
  } else {
    yield `DELETE FROM ${table.name}${where(table.mine)}`;
  }
}

/** Columns that the source has dropped. A copy cannot bring their values, so they are carried over by key. */
export function keptThrough(table: TableSql, { replaces, key }: Publish): SqlColumn[] {
  if (!replaces || key.length === 0 || table.targetTable.mode === 'history') return [];
  return table.columns.filter(({ ordinal }) => table.targetTable.mappedColumns[ordinal]?.state === 'retired');
}

export function* publish(context: PlanContext, action: Publish): Script {
  const { table } = context;
  const { mode, name } = table.targetTable;
  const { shadow, key, time } = action;
  const parts = action.segments.map((segment): [StagedRows, number] => [context.rows(segment), segment.rows]);
  if (shadow) {
    const rows = {
      relation: context.shadow(shadow.id),
      width: shadow.width,
      holes: action.holes,
      key,
      nullKeys: false,
    };
    parts.unshift([rows, action.shadowRows]);
  }
  const overrides = new Map<number, string>();
  if (mode === 'history')
    overrides.set(table.own(VALID_FROM_COLUMN).ordinal, table.instant(time, table.own(VALID_FROM_COLUMN)));

  function* counted(sql: string, count: number): Script {
    const result = yield sql;
    if (!result || result.changed === count) return;
    throw new FirnError(
      'LOAD_INCOMPLETE',
      `the copy of ${displayName(name)} has ${result.changed} rows in place of ${count}`,
    );
  }

  const kept = keptThrough(table, action);
  for (const [rows, count] of kept.length ? parts : []) {
    const values = table.columns.map((column) => table.value(column, rows, kept.includes(column)));
    const join = table.join({ ...rows, key, nullKeys: false }, (ordinal) => `c${ordinal}`, [], kept, 'TRUE', true);
    yield* counted(
      `INSERT INTO ${context.scratch} SELECT 'n', ${list(values)} FROM ${rows.relation} AS s ${join}`,
      count,
    );
  }
  if (action.replaces) yield* truncate(table, time);
  for (const [rows, count] of parts) {
    if (key.length > 0 && (mode === 'softDelete' || !action.replaces))
      yield makeRoom(table, { ...rows, key, nullKeys: true }, time);
    if (kept.length === 0) yield* counted(table.insert(rows, [], overrides), count);
  }
  if (kept.length > 0) {
    yield table.insertResolved(context.scratch, []);
    yield `DELETE FROM ${context.scratch}`;
  }
  if (action.checksKey && key.length > 0) {
    const columns = list(key.map((ordinal) => `t.${table.at(ordinal).name}`));
    const result =
      yield `SELECT ${columns} FROM ${table.name} AS t${where(table.current)} GROUP BY ${columns} HAVING COUNT(*) > 1 LIMIT 1`;
    const twice = result?.rows[0];
    if (twice)
      throw new FirnError(
        'KEY_COLLISION',
        `the copy of ${displayName(name)} has several rows with the key ${JSON.stringify(twice)}`,
      );
  }
}

/** Takes away the rows that copied rows are about to replace. */
function makeRoom(table: TableSql, rows: StagedRows, time: Micros): string {
  const key = rows.key.map((ordinal) => table.at(ordinal));
  const keys = `(SELECT DISTINCT ${list(key.map((column) => `${table.staged(column)} AS ${column.alias}`))} FROM ${rows.relation} AS s) AS s`;
  if (table.targetTable.mode !== 'history')
    return `DELETE FROM ${table.name} AS t USING ${keys} WHERE ${all(table.matches(rows))}`;
  const to = table.own(VALID_TO_COLUMN);
  return `UPDATE ${table.name} AS t SET ${to.name} = ${table.instant(time, to)} FROM ${keys} WHERE ${all([...table.matches(rows), ...table.current])}`;
}
