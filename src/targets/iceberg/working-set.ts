import type { Action, Segment, TableWork } from '../../core/batch.ts';
import type { SystemRole } from '../../core/conventions.ts';
import { keptThrough } from '../../sql/plan/replace.ts';
import { list, TableSql } from '../../sql/plan/table-sql.ts';
import { type Change, deletesOf, paired } from './change.ts';
import { unfit } from './failure.ts';
import { Scan } from './scan.ts';
import type { ScratchSession } from './scratch.ts';
import type { Column, IcebergTable } from './table.ts';
import { writeData } from './writer.ts';

/** Which rows of a table some statements may read or change. */
export interface RowScope {
  /** Every row; or those that equal one of `keys`, a query, in `columns`. */
  readonly rows: 'all' | readonly { readonly keys: string; readonly columns: readonly Column[] }[];
  readonly condition?: string;
  /** The statements delete every row, also those outside `rows`. */
  readonly clears?: boolean;
  /** The order of new files. */
  readonly order?: readonly Column[];
  /** The columns that identify a row, both before the statements and after. */
  readonly key?: readonly Column[];
  /** No two rows may be equal in `key`. */
  readonly isUnique?: boolean;
}

/**
 * The rows of an Iceberg table that some statements may read or change, loaded into a DuckDB table of the same name.
 * The statements run on that as they would on the whole table. The result is a `Change` that deletes the loaded rows,
 * and adds the rows that the DuckDB table holds afterwards.
 */
export class WorkingSet {
  readonly #db: ScratchSession;
  readonly #scan: Scan;
  readonly #scope: RowScope;
  readonly #loaded: string;

  static async load(db: ScratchSession, table: IcebergTable, scope: RowScope): Promise<WorkingSet> {
    const scan = await Scan.of(db, table);
    const loaded = await db.materialize(`SELECT * FROM ${scan.none}`);
    if (scope.rows === 'all') await scan.gather(loaded, undefined, scope.condition);
    else if (scan.files.data.length > 0) {
      for (const { keys, columns } of scope.rows)
        await scan.gather(loaded, { keys: await db.materialize(keys), columns }, scope.condition);
    }
    await db.createLocalCopy(table, loaded);
    return new WorkingSet(db, scan, scope, loaded);
  }

  private constructor(db: ScratchSession, scan: Scan, scope: RowScope, loaded: string) {
    this.#db = db;
    this.#scan = scan;
    this.#scope = scope;
    this.#loaded = loaded;
  }

  get table(): IcebergTable {
    return this.#scan.table;
  }

  /** What the statements did, as local files that are not uploaded yet. Null if they changed nothing. */
  async change(): Promise<Change | null> {
    const { table } = this;
    const db = this.#db;
    const scan = this.#scan;
    const { rows, clears = false, order = [], key = [], isUnique = false } = this.#scope;
    const before = this.#loaded;
    const after = db.rowsOf(table);
    const removesRows = !clears && (await db.count(before)) > 0;
    // A row that was loaded by its key has almost always changed. Of other rows most have not, so those are left alone.
    const skipsUnchanged = removesRows && (rows === 'all' || key.length === 0);
    const removed = skipsUnchanged ? await db.materialize(paired(before, after, table.columns, 'without')) : before;
    const added = skipsUnchanged ? await db.materialize(paired(after, before, table.columns, 'without')) : after;
    const adds = await writeData(db, table, added, order);
    const deletes = removesRows ? await deletesOf(db, scan, removed) : [];
    const victims = removesRows ? await writeData(db, table, removed, []) : [];
    if (adds.length + deletes.length === 0 && !(clears && scan.files.data.length > 0)) return null;
    const { name, uuid, version: base } = table;
    return { table: name, uuid, base, clears, adds, deletes, victims, key: key.map(({ id }) => id), isUnique };
  }
}

/** The rows that the apply plan can reach in one table's share of a batch. */
export function scopeOf(db: ScratchSession, table: IcebergTable, { targetTable, actions }: TableWork): RowScope {
  const sql = new TableSql(db.engine.dialect, targetTable);
  const columnOf = (ordinal: number) => {
    const { name } = sql.at(ordinal).column;
    const column = table.columns.find((each) => each.name.toLowerCase() === name.toLowerCase());
    if (!column) throw unfit(table.name, `has lost its column ${name}`);
    return column;
  };
  const own = (role: SystemRole) => columnOf(sql.own(role).ordinal);
  const keepsRows = targetTable.mode === 'softDelete' || targetTable.mode === 'history';
  const empties = (action: Action) =>
    !keepsRows &&
    !targetTable.range &&
    ((action.kind === 'truncate' && !action.only) ||
      (action.kind === 'publish' && action.replaces && keptThrough(sql, action).length === 0));

  // After the table has been emptied, the working set is all of it, so later actions need no rows loaded.
  const end = actions.findIndex(empties);
  const reading = end < 0 ? actions : actions.slice(0, end);
  const segments = reading.flatMap((action) => (action.kind === 'apply' ? action.segment : []));
  const order = targetTable.key.map(columnOf);
  const hasOneKey = segments.every(({ key, form }) => form !== 'multiset' && String(key) === String(targetTable.key));
  const versions = targetTable.mode === 'history' ? [own('validFrom')] : [];
  const key = hasOneKey && order.length > 0 ? [...order, ...versions] : [];
  // A log repeats its keys, and two versions of a row can begin at the same time.
  const isUnique = key.length > 0 && (targetTable.mode === 'merge' || targetTable.mode === 'softDelete');
  const common = { clears: end >= 0, order, key, isUnique };
  if (reading.some(({ kind }) => kind !== 'apply' && kind !== 'shadow')) return { ...common, rows: 'all' };

  const isHistory = targetTable.mode === 'history';
  return {
    ...common,
    rows: keyQueries(db, sql, segments, columnOf, isHistory),
    condition: isHistory ? `${own('validTo').alias} IS NULL` : undefined,
  };
}

/** For each key that the segments use, a query for all the values of it that the plan looks up. */
function keyQueries(
  db: ScratchSession,
  sql: TableSql,
  segments: readonly Segment[],
  columnOf: (ordinal: number) => Column,
  isHistory: boolean,
) {
  const byKey = new Map<string, { selects: string[]; columns: Column[] }>();
  for (const segment of segments) {
    for (const { field, condition } of lookUpsOf(segment, isHistory)) {
      const group = byKey.get(String(segment.key)) ?? { selects: [], columns: segment.key.map(columnOf) };
      const values = segment.key.map(
        (ordinal, at) => `${sql.staged(sql.at(ordinal), field(ordinal, at))} AS ${columnOf(ordinal).alias}`,
      );
      group.selects.push(`SELECT ${list(values)} FROM ${db.engine.loader.relation(segment)} AS s WHERE ${condition}`);
      byKey.set(String(segment.key), group);
    }
  }
  return [...byKey.values()].map(({ selects, columns }) => ({ keys: selects.join(' UNION ALL '), columns }));
}

/** The fields of a segment in which the plan finds the keys that it looks up, and the records that have them. */
function lookUpsOf({ form, ops, rows, expects, origins }: Segment, isHistory: boolean) {
  const keys = (condition: string) => ({ field: (ordinal: number, _: number) => `c${ordinal}`, condition });
  if (form === 'append') return [];
  const origin = (condition: string) => ({ field: (_: number, at: number) => `o${at}`, condition });
  if (form === 'multiset') {
    const isDelete = `s."op" = 'd'`;
    if (ops.d === 0) return [];
    return origins > 0 ? [keys(isDelete), origin(isDelete)] : [keys(isDelete)];
  }
  if (ops.n === rows && !expects && !isHistory) return [];
  return origins > 0 && ops.u + ops.p + ops.q > 0
    ? [keys('TRUE'), origin(`s."op" IN ('u', 'p', 'q')`)]
    : [keys('TRUE')];
}
