import type { Segment } from '../../core/batch.ts';
import { FirnError, PartialBatchError } from '../../core/error.ts';
import { displayName, sourceOf } from '../../core/target-table.ts';
import { each, type Script } from '../script.ts';
import type { PlanContext } from './context.ts';
import { all, isMissing, list, type SqlColumn, type StagedRows, type TableSql } from './table-sql.ts';

export const IS_UPDATE = `s."op" IN ('u', 'p', 'q')`;
export const originField = (_: number, index: number) => `o${index}`;

/** Applies a segment of a table that has a key. */
export function* applyKeyed(context: PlanContext, segment: Segment): Script {
  const { table } = context;
  const history = table.targetTable.mode === 'history';
  const staged = context.rows(segment);
  const rows = segment.form === 'versions' && !history ? lastVersions(staged) : staged;

  if (segment.expects) yield* checkExpectations(context, segment, rows);
  if (!history && readsOrigins(table, segment) && segment.keepsKeys && !context.deletesAndInserts(segment))
    return yield* applyInPlace(context, segment, rows);
  if (segment.ops.p > 0) yield* rejectOrphans(context, segment, rows);
  const aroundLargeValues = context.largeRows?.apply(table, segment, rows);
  const plain = onlyReplacesRows(table, segment) && context.plainStatements(segment);
  if (aroundLargeValues) yield* aroundLargeValues;
  else if (history) yield mergeVersions(table, segment, rows);
  else if (plain) yield* each(plain);
  else if (segment.ops.n === segment.rows) yield table.insert(rows);
  else if (context.deletesAndInserts(segment)) yield* deleteAndInsert(context, segment, rows);
  else yield merge(table, segment, rows, wholeRows(table, segment, rows));
}

/** Whether the new rows depend on what the table holds. */
export function readsOrigins(table: TableSql, segment: Segment): boolean {
  const { u, p, q } = segment.ops;
  return p + q > 0 || (u > 0 && table.lacking({ ...segment, relation: '' }).length > 0);
}

/** Whether all that each record does is to remove the row with its key, to add a row as it is staged, or both. */
function onlyReplacesRows(table: TableSql, segment: Segment): boolean {
  return (
    table.targetTable.mode === 'merge' &&
    segment.form === 'keyed' &&
    !readsOrigins(table, segment) &&
    table.needsOnlyCasts(segment) &&
    segment.key.every((ordinal) => table.columns.some((column) => column.ordinal === ordinal))
  );
}

function lastVersions(rows: StagedRows): StagedRows {
  const window = `PARTITION BY ${list(rows.key.map((ordinal) => `v."c${ordinal}"`))} ORDER BY CAST(v."n" AS BIGINT) DESC`;
  return { ...rows, relation: `(SELECT * FROM ${rows.relation} AS v QUALIFY ROW_NUMBER() OVER (${window}) = 1)` };
}

/**
 * Selects the staged rows, each completed from its origin: the table's row under the key that it had before. A partial
 * update whose origin has no row becomes a delete.
 */
export function resolve(
  table: TableSql,
  segment: Segment,
  rows: StagedRows,
  more: readonly string[] = [],
  joins = readsOrigins(table, segment),
): string {
  const op = joins ? `CASE WHEN s."op" IN ('p', 'q') AND o."found" IS NULL THEN 'd' ELSE s."op" END` : 's."op"';
  const values = table.columns.map((column) => `${table.value(column, rows, joins)} AS ${column.alias}`);
  const join = joins ? ` ${table.join(rows, originField, segment.originBounds, table.lacking(rows), IS_UPDATE)}` : '';
  return `SELECT ${list([`${op} AS "op"`, ...values, ...more])} FROM ${rows.relation} AS s${join}`;
}

/** In `softDelete` mode, the assignments that take the place of a delete. */
const softDeleteOf = (table: TableSql) => table.targetTable.mode === 'softDelete' && list(table.system.softDelete);

/** What a MERGE reads, and what it makes of the rows that are not tombstones. */
interface MergeRules {
  readonly source: string;
  /** A column's value in a row that is updated. */
  value(column: SqlColumn): string;
  /** The conditions for an update, and for an insert. */
  readonly updatesIf: readonly string[];
  readonly insertsIf: string;
}

/** For rows that are complete by the time that the MERGE gets them. */
function wholeRows(table: TableSql, segment: Segment, rows: StagedRows): MergeRules {
  const source = resolve(table, segment, rows);
  return { source, value: ({ alias }) => `s.${alias}`, updatesIf: [], insertsIf: `s."op" <> 'd'` };
}

/** For updates that keep their keys. Each continues the very row that the MERGE matches, which has what it leaves out. */
function partialRows(table: TableSql, segment: Segment, rows: StagedRows): MergeRules {
  const continues = [IS_UPDATE, ...table.current];
  return {
    source: resolve(table, segment, rows, ['s."mask"'], false),
    value({ column, name, alias, ordinal }) {
      if (table.system.computed(column)) return `s.${alias}`;
      // A raw value is replaced whenever its column's is.
      const field = table.targetTable.mappedColumns[ordinal]?.rawOf ?? ordinal;
      if (field < rows.width && !rows.holes.includes(field)) return `s.${alias}`;
      const isKept = field < rows.width ? [...continues, isMissing(field)] : continues;
      return `CASE WHEN ${all(isKept)} THEN t.${name} ELSE s.${alias} END`;
    },
    updatesIf: table.current.map((isCurrent) => `(${isCurrent} OR s."op" NOT IN ('p', 'q'))`),
    insertsIf: `s."op" NOT IN ('d', 'p', 'q')`,
  };
}

/** Reads the table once. It looks for partial updates that found no row only if the MERGE has passed over some record. */
function* applyInPlace(context: PlanContext, segment: Segment, rows: StagedRows): Script {
  const { table } = context;
  const result = yield merge(table, segment, rows, partialRows(table, segment, rows));
  if (!result || segment.ops.p === 0) return;
  const { changed, deleted } = result;
  const isAllApplied =
    deleted === undefined ? changed === segment.rows : changed - deleted === segment.rows - segment.ops.d;
  if (!isAllApplied) yield* rejectOrphans(context, segment, rows);
}

function merge(table: TableSql, segment: Segment, rows: StagedRows, rules: MergeRules): string {
  const changed = table.columns.filter(({ ordinal }) => !rows.key.includes(ordinal));
  const updates = changed.map((column) => `${column.name} = ${rules.value(column)}`);
  return [
    `MERGE INTO ${table.name} AS t USING (${rules.source}) AS s`,
    `ON ${all([...table.matches(rows), ...table.within(segment.keyBounds)])}`,
    `WHEN MATCHED AND s."op" = 'd' THEN ${softDeleteOf(table) ? `UPDATE SET ${softDeleteOf(table)}` : 'DELETE'}`,
    ...(updates.length ? [`WHEN ${all(['MATCHED', ...rules.updatesIf])} THEN UPDATE SET ${list(updates)}`] : []),
    `WHEN NOT MATCHED AND ${rules.insertsIf} THEN INSERT (${list(table.columns.map(({ name }) => name))})`,
    `VALUES (${list(table.columns.map(({ alias }) => `s.${alias}`))})`,
  ].join(' ');
}

/** Origins are resolved into a scratch table first, since the delete takes them away. */
function* deleteAndInsert(context: PlanContext, segment: Segment, rows: StagedRows): Script {
  const { table, scratch } = context;
  if (!readsOrigins(table, segment))
    return yield* replaceRows(table, segment, rows, `(${resolve(table, segment, rows)})`);
  yield `INSERT INTO ${scratch} ${resolve(table, segment, rows)}`;
  yield* replaceRows(table, segment, rows, scratch);
  yield `DELETE FROM ${scratch}`;
}

/** `resolved` has what `resolve` selects, and does not read the table. */
export function* replaceRows(table: TableSql, segment: Segment, rows: StagedRows, resolved: string): Script {
  const matches = all([...table.matches(rows), ...table.within(segment.keyBounds)]);
  const mark = softDeleteOf(table);
  if (mark && readsOrigins(table, segment))
    yield `UPDATE ${table.name} AS t SET ${mark} FROM ${resolved} AS s WHERE s."op" = 'd' AND ${matches}`;
  yield `DELETE FROM ${table.name} AS t USING ${resolved} AS s WHERE s."op" <> '${mark ? 'd' : 'n'}' AND ${matches}`;
  yield table.insertResolved(resolved, [`s."op" <> 'd'`]);
}

/**
 * Each key's first record closes its current version, and each record but a tombstone adds one. A version that began
 * at the same instant is from an earlier segment of the same transaction, and so was never committed: it is removed.
 * `origins` has the rows that updates are completed from.
 */
export function mergeVersions(table: TableSql, segment: Segment, rows: StagedRows, origins = table): string {
  const { system } = table;
  const from = table.own('validFrom');
  const window = `PARTITION BY ${list(rows.key.map((ordinal) => `s."c${ordinal}"`))} ORDER BY CAST(s."n" AS BIGINT)`;
  const versions = resolve(origins, segment, rows, [
    `ROW_NUMBER() OVER (${window}) AS "nth"`,
    `LEAD(${table.staged(from)}) OVER (${window}) AS "until"`,
    `LEAD(s."op") OVER (${window}) AS "next"`,
  ]);
  const [isDelete, isDeletedNext] = [`s."op" = 'd'`, `s."next" = 'd'`];
  const end = system.endOf(`s.${from.alias}`, 's."until"', isDeletedNext);
  const values = table.columns.map(({ column, alias }) => system.version(column, end, isDeletedNext) ?? `s.${alias}`);
  const closing = system.close(system.endOf(`t.${from.name}`, `s.${from.alias}`, isDelete), isDelete);
  return [
    `MERGE INTO ${table.name} AS t USING (SELECT v.*, r."closes" FROM (${versions}) AS v`,
    `CROSS JOIN (SELECT TRUE AS "closes" UNION ALL SELECT FALSE AS "closes") AS r`,
    `WHERE CASE WHEN r."closes" THEN v."nth" = 1 ELSE v."op" <> 'd' END) AS s`,
    `ON ${all(['s."closes"', ...table.matches(rows), ...table.current, ...table.within(segment.keyBounds)])}`,
    `WHEN MATCHED AND t.${from.name} = s.${from.alias} THEN DELETE`,
    `WHEN MATCHED THEN UPDATE SET ${list(closing)}`,
    `WHEN NOT MATCHED AND NOT s."closes" THEN INSERT (${list(table.columns.map(({ name }) => name))}) VALUES (${list(values)})`,
  ].join(' ');
}

/** See `Target.lastVersionTime`. */
export function lastVersionQuery(table: TableSql): string {
  const last = `CASE WHEN ${all(table.current)} THEN t.${table.own('validFrom').name} ELSE t.${table.own('validTo').name} END`;
  return `SELECT ${table.dialect.toMicros(`MAX(${last})`)} AS "LAST" FROM ${table.name} AS t`;
}

/** Records each partial update that finds no row in the rejects table. */
function* rejectOrphans(context: PlanContext, segment: Segment, rows: StagedRows): Script {
  const { table } = context;
  const fromSource = table.columns.filter(
    ({ ordinal }) => ordinal < rows.width && sourceOf(table.targetTable, ordinal),
  );
  const ordinals = [...new Set([...rows.key, ...fromSource.map(({ ordinal }) => ordinal)])];
  const join = table.join(rows, originField, segment.originBounds, [], IS_UPDATE);
  const from = `${rows.relation} AS s ${join} WHERE s."op" = 'p' AND o."found" IS NULL`;
  yield* context.reject(
    'a partial update found no row',
    table.json(rows.key, []),
    table.json(ordinals, rows.holes),
    from,
  );
}

/** Throws for the first update that needs a row which is missing, or a free key which is taken. See `HEADER_FIELDS`. */
function* checkExpectations(context: PlanContext, segment: Segment, rows: StagedRows): Script {
  const { table } = context;
  const join = table.join(rows, (ordinal) => `c${ordinal}`, segment.keyBounds, [], 's."expect" IS NOT NULL');
  const result = yield [
    `SELECT s."expect", ${table.json(rows.key, [])} AS "key" FROM ${rows.relation} AS s ${join}`,
    `WHERE CASE WHEN SUBSTR(s."expect", 1, 1) = 'r' THEN o."found" IS NULL ELSE s."expect" IS NOT NULL AND o."found" IS NOT NULL END`,
    `ORDER BY CAST(SUBSTR(s."expect", 2) AS BIGINT) LIMIT 1`,
  ].join(' ');
  const [expect, key] = result?.rows[0] ?? [];
  if (!expect) return;
  const name = displayName(table.targetTable.name);
  const details = { place: context.place ?? undefined };
  const collides = expect.startsWith('i') ? `an insert into ${name} has` : `an update of ${name} moves a row onto`;
  const error = expect.startsWith('r')
    ? new FirnError('MISSING_ROW', `an update of ${name} found no row with the key ${key}`, details)
    : new FirnError('KEY_COLLISION', `${collides} the key ${key}, which another row has`, details);
  throw new PartialBatchError(error, Number(expect.slice(1)));
}
