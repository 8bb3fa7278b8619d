import { type Action, type Publish, type Segment, segmentsOf, type TableWork } from '../../core/batch.ts';
import type { Connection } from '../../core/connection.ts';
import type { TableName } from '../../core/target-table.ts';
import { type Engine, quote } from '../../sql/engine.ts';
import type { PlanContext } from '../../sql/plan/context.ts';
import { IS_UPDATE, readsOrigins } from '../../sql/plan/keyed.ts';
import { keptThrough } from '../../sql/plan/replace.ts';
import { all, equals, isMissing, list, TableSql, where } from '../../sql/plan/table-sql.ts';
import { isObject } from './comments.ts';
import { LARGE_ROWS } from './dialect.ts';
import { bytesOf, matchesOrigin, SMALL_VALUE_BYTES } from './large-values.ts';
import { RowGroups } from './row-groups.ts';

export const isHeavy = ({ rawBytes, rows }: Segment): boolean => rawBytes >= rows * LARGE_ROWS.rowBytes;

/** The bytes of those of the actions' segments whose rows are large on average. */
export function heavyBytes(work: TableWork, actions: readonly Action[]): number {
  const segments = segmentsOf({ tables: [{ ...work, actions }], rejects: [] });
  return segments.reduce((sum, segment) => sum + (isHeavy(segment) ? segment.rawBytes : 0), 0);
}

/** The rows to delete from a table with no key are compared whole, which takes about as much memory again. */
export function comparedBytes(segment: Segment): number {
  return segment.form === 'multiset' && isHeavy(segment) ? (segment.rawBytes * segment.ops.d) / (segment.rows || 1) : 0;
}

/** Measures the large values that a batch writes to a table from the file itself. Its staged rows do not show them. */
export class StoredWrites {
  readonly #engine: Engine;
  readonly #session: Connection;
  readonly #context: PlanContext;

  constructor(engine: Engine, session: Connection, context: PlanContext) {
    this.#engine = engine;
    this.#session = session;
    this.#context = context;
  }

  /** The values that a publish inserts from its shadow, and those that it carries over from the table. */
  async ofPublish(action: Publish): Promise<number> {
    const { table, shadows } = this.#context;
    if (shadows.replacements?.has(table.targetTable.id)) return 0;
    const copied = action.shadow ? await this.#largeBytes(shadows.tableOf(action.shadow.id)) : 0;
    return copied + (keptThrough(table, action).length > 0 ? await this.#largeBytes(table.targetTable.name) : 0);
  }

  /**
   * The values that updates leave out, and that are written again with their new rows. An update makes a new row if
   * it changes its key or brings a large value. Any update does in `history` mode, and may in a table with an index.
   * `stored` has the rows as they are now.
   */
  async ofUpdates(segment: Segment, stored: TableName, largeOrdinals: readonly number[]): Promise<number> {
    const { targetTable, dialect } = this.#context.table;
    const table = new TableSql(dialect, targetTable, dialect.table(stored));
    const rows = this.#context.rows(segment);
    const kept = table.lacking(rows).filter(({ ordinal }) => largeOrdinals.includes(ordinal));
    if (kept.length === 0 || !readsOrigins(table, segment)) return 0;

    const moves = rows.key.map((ordinal, index) => `NOT ${equals(`s."c${ordinal}"`, `s."o${index}"`, true)}`);
    const staged = largeOrdinals.filter((ordinal) => ordinal < rows.width);
    const bringsLarge = staged.map((ordinal) => `strlen(s."c${ordinal}") > ${SMALL_VALUE_BYTES}`);
    const indexes = `SELECT index_count FROM duckdb_tables() WHERE ${isObject(dialect, targetTable.name)}`;
    const allMakeRows = targetTable.mode === 'history' || (await this.#number(indexes)) > 0;
    const makesRow = allMakeRows ? [] : [`(${[...moves, ...bringsLarge].join(' OR ')})`];
    const origins = list(['s."mask"', 's."op"', ...rows.key.map((_, index) => `s."o${index}"`)]);
    const updates = `(SELECT ${origins} FROM ${rows.relation} AS s${where([IS_UPDATE, ...makesRow])})`;
    if ((await this.#number(`SELECT COUNT(*) FROM ${updates}`)) === 0) return 0;

    const fields = [
      ...rows.key.map((ordinal) => `t.${table.at(ordinal).name}`),
      ...kept.map(({ name, alias, column }) => `${bytesOf(`t.${name}`, column.type)} AS ${alias}`),
    ];
    const sizes = `(SELECT ${list(fields)} FROM ${table.name} AS t${where([...table.current, ...table.within(segment.originBounds)])})`;
    const written = kept.map(({ ordinal, alias }) =>
      ordinal < rows.width ? `CASE WHEN ${isMissing(ordinal)} THEN t.${alias} ELSE 0 END` : `t.${alias}`,
    );
    // Without MATERIALIZED, DuckDB joins the values themselves and takes their lengths afterwards.
    return this.#number(
      `WITH t AS MATERIALIZED ${sizes} SELECT SUM(${written.join(' + ')}) FROM t INNER JOIN ${updates} AS s ON ${all(matchesOrigin(table, rows))}`,
    );
  }

  /** The size of a table's large values. */
  async #largeBytes(table: TableName): Promise<number> {
    const columns = await new RowGroups(this.#engine, this.#session).largeColumns(table);
    if (columns.length === 0) return 0;
    const row = columns.map(({ name, type }) => bytesOf(quote(name), type)).join(' + ');
    const from = `(SELECT ${row} AS "bytes" FROM ${this.#engine.dialect.table(table)})`;
    return this.#number(`SELECT SUM("bytes") FROM ${from} WHERE "bytes" > ${SMALL_VALUE_BYTES}`);
  }

  async #number(sql: string): Promise<number> {
    return Number((await this.#session.run(sql)).rows[0]?.[0]);
  }
}
