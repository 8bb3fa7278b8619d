import type { Bound, Publish } from '../../core/batch.ts';
import { uncopiedColumns } from '../../core/conventions.ts';
import { FirnError } from '../../core/error.ts';
import type { Micros } from '../../core/event.ts';
import { displayName, withoutRaw } from '../../core/target-table.ts';
import { each, type Script } from '../script.ts';
import type { PlanContext } from './context.ts';
import { all, list, type SqlColumn, type StagedRows, type TableSql, where } from './table-sql.ts';

/** Uses DELETE, since TRUNCATE may need a privilege of its own and gains nothing. `isReplaced`: a copy's rows follow. */
export function* truncate(
  table: TableSql,
  { time, only = [] }: { readonly time: Micros; readonly only?: readonly string[] },
  isReplaced = false,
): Script {
  const { mode } = table.targetTable;
  const current = [...table.current, ...only];
  if (mode === 'softDelete') {
    yield `UPDATE ${table.name} AS t SET ${list(table.system.softDelete)}${where([...current, ...table.mine])}`;
  } else if (mode === 'history') {
    const from = table.own('validFrom');
    yield `DELETE FROM ${table.name} AS t${where([...current, `t.${from.name} = ${table.instant(time, from)}`])}`;
    yield `UPDATE ${table.name} AS t SET ${closing(table, time, isReplaced)}${where(current)}`;
  } else {
    yield `DELETE FROM ${table.name}${where([...only, ...table.mine])}`;
  }
}

/** In `history` mode, the assignments that end a row's current version. */
function closing(table: TableSql, time: Micros, isReplaced: boolean): string {
  const { system } = table;
  const isGone = isReplaced ? 'FALSE' : 'TRUE';
  const end = system.endOf(`t.${table.own('validFrom').name}`, table.instant(time, table.own('validTo')), isGone);
  return list(system.close(end, isGone));
}

/** Columns that the source has dropped. A copy cannot bring their values, so they are carried over by key. */
export function keptThrough(table: TableSql, { replaces, key }: Publish): SqlColumn[] {
  if (!replaces || key.length === 0 || table.targetTable.mode === 'history') return [];
  const uncopied = uncopiedColumns(table.targetTable);
  return table.columns.filter(({ column }) => uncopied.includes(column));
}

/** Copied rows in a shadow table or a segment, and how many there must be. */
interface CopiedRows {
  readonly rows: StagedRows;
  readonly count: number;
  /** See `Publish.revisions`. */
  readonly revisions?: number;
}

/** Moves a finished copy into its table. */
export function* publish(context: PlanContext, action: Publish): Script {
  const { table, shadows } = context;
  const replacement = shadows.replacements?.get(table.targetTable.id);
  if (replacement && action.shadow) {
    yield* shadows.add(context, action.shadow, action.segments);
    yield* assertWhole(table, replacement.shadow, action);
    yield* each(replacement.statements ?? []);
  } else yield* shadows.loadIntoTable?.(table, action) ?? insertCopiedRows(context, action);
  if (action.checksKey && action.key.length > 0) yield* assertUniqueKey(table, action.key);
}

function* assertWhole(table: TableSql, shadow: string, { shadowRows, revisions, segments }: Publish): Script {
  const result = yield `SELECT COUNT(*) FROM ${shadow}`;
  const count = segments.reduce((sum, { rows }) => sum + rows, shadowRows);
  if (result) assertCount(table, Number(result.rows[0]?.[0]), { count, revisions });
}

function* insertCopiedRows(context: PlanContext, action: Publish): Script {
  const { table } = context;
  const { key, time } = action;
  const parts = copiedRowsOf(context, action);
  const kept = keptThrough(table, action);
  const viaScratch = kept.length > 0;
  const mayHaveRows = !context.findsEmpty(action);
  const someRowsStay = mayHaveRows && (table.targetTable.mode === 'softDelete' || !action.replaces);

  if (viaScratch) for (const part of parts) yield* joinKeptColumns(context, part, key, kept);
  if (action.replaces && mayHaveRows) yield* truncate(table, { time }, true);
  for (const part of parts) {
    const { rows } = part;
    if (key.length > 0 && someRowsStay) yield makeRoom(table, { ...rows, key, nullKeys: true }, time);
    if (!viaScratch) yield* insertExactly(table, part, table.insert(rows, [], validFrom(table, time)));
  }
  if (viaScratch) {
    yield table.insertResolved(context.scratch, []);
    yield `DELETE FROM ${context.scratch}`;
  }
}

function copiedRowsOf(context: PlanContext, action: Publish): CopiedRows[] {
  const { shadow, shadowRows, revisions, segments } = action;
  const inSegments = segments.map((segment) => ({ rows: context.rows(segment), count: segment.rows }));
  if (!shadow) return inSegments;
  return [{ rows: context.shadows.rowsOf(context.table, shadow, action), count: shadowRows, revisions }, ...inSegments];
}

/** Puts copied rows into the scratch table, with the values that the table now has in the columns `kept`. */
function joinKeptColumns(
  { table, scratch }: PlanContext,
  part: CopiedRows,
  key: readonly number[],
  kept: readonly SqlColumn[],
): Script {
  const { rows } = part;
  const values = table.columns.map((column) => table.value(column, rows, kept.includes(column)));
  const nullKeys = withoutRaw(table.targetTable, key).length < key.length;
  const join = table.join({ ...rows, key, nullKeys }, (ordinal) => `c${ordinal}`, [], kept, 'TRUE', true);
  return insertExactly(
    table,
    part,
    `INSERT INTO ${scratch} SELECT 'n', ${list(values)} FROM ${rows.relation} AS s ${join}`,
  );
}

/** In `history` mode, every copied row is valid from the time of the copy. */
function validFrom(table: TableSql, time: Micros): Map<number, string> {
  if (table.targetTable.mode !== 'history') return new Map();
  const column = table.own('validFrom');
  return new Map([[column.ordinal, table.instant(time, column)]]);
}

function* insertExactly(table: TableSql, part: CopiedRows, insert: string): Script {
  const result = yield insert;
  if (result) assertCount(table, result.changed, part);
}

function assertCount(table: TableSql, actual: number, { count, revisions = 0 }: Omit<CopiedRows, 'rows'>): void {
  if (actual <= count && actual >= count - 2 * revisions) return;
  const message = `the copy of ${displayName(table.targetTable.name)} has ${actual} rows in place of ${count}`;
  throw new FirnError('LOAD_INCOMPLETE', message);
}

function* assertUniqueKey(table: TableSql, key: readonly number[]): Script {
  const columns = list(key.map((ordinal) => table.exact(table.at(ordinal))));
  const result =
    yield `SELECT ${columns} FROM ${table.name} AS t${where(table.current)} GROUP BY ${columns} HAVING COUNT(*) > 1 LIMIT 1`;
  const duplicate = result?.rows[0];
  if (!duplicate) return;
  const message = `the copy of ${displayName(table.targetTable.name)} has several rows with the key ${JSON.stringify(duplicate)}`;
  throw new FirnError('KEY_COLLISION', message);
}

/** Deletes the rows that have the keys of staged ones. */
export function deleteByKey(table: TableSql, rows: StagedRows, bounds: readonly Bound[] = []): string {
  const matches = all([...table.matches(rows), ...table.within(bounds)]);
  return `DELETE FROM ${table.name} AS t USING ${keysOf(table, rows)} WHERE ${matches}`;
}

function keysOf(table: TableSql, rows: StagedRows): string {
  const key = rows.key.map((ordinal) => table.at(ordinal));
  return `(SELECT DISTINCT ${list(key.map((column) => `${table.stagedOrNull(column, rows)} AS ${column.alias}`))} FROM ${rows.relation} AS s) AS s`;
}

/** Takes away the rows that copied rows are about to replace. */
function makeRoom(table: TableSql, rows: StagedRows, time: Micros): string {
  if (table.targetTable.mode !== 'history') return deleteByKey(table, rows);
  return `UPDATE ${table.name} AS t SET ${closing(table, time, true)} FROM ${keysOf(table, rows)} WHERE ${all([...table.matches(rows), ...table.current])}`;
}
