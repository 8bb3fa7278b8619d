import type { Connection } from '../../core/connection.ts';
import type { TableName, TargetColumn } from '../../core/target-table.ts';
import { type Engine, quote } from '../../sql/engine.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { LARGE_ROWS, literal } from './dialect.ts';
import { bytesOf, SMALL_VALUE_BYTES } from './large-values.ts';
import { allTables, isReplaceable } from './replacer.ts';

const VECTOR_ROWS = 2048;
const GROUP_ROWS = 122_880;
/** A table is compacted once it has twice the row groups that its rows need, and this many more. */
const SPARE_GROUPS = 64;
const MOVING = '"_FIRN_MOVING"';

/** Measures and rearranges the row groups of a file's tables. No table's rows change. Use it outside a transaction. */
export class RowGroups {
  readonly #engine: Engine;
  readonly #session: Connection;

  constructor(engine: Engine, session: Connection) {
    this.#engine = engine;
    this.#session = session;
  }

  /** The columns that have a value which is not small. None, unless one of the values is as large as a large row. */
  async largeColumns(table: TableName): Promise<TargetColumn[]> {
    const longest = await this.#longestValues(table);
    if (Math.max(0, ...longest.values()) < LARGE_ROWS.rowBytes) return [];
    return [...longest].flatMap(([column, bytes]) => (bytes > SMALL_VALUE_BYTES ? column : []));
  }

  /** The size of the last rows, as many as DuckDB would read at once. */
  async bytesAtEnd(table: TableName): Promise<number> {
    const columns = await this.#columnsOfAnyLength(table);
    if (columns.length === 0) return 0;
    const name = this.#engine.dialect.table(table);
    const atEnd = (await this.#hasOwnRowid(table)) ? 'TRUE' : `rowid > ${(await this.#lastRowid(table)) - VECTOR_ROWS}`;
    const sizes = columns.map(({ name: column, type }) => `SUM(${bytesOf(quote(column), type)})`);
    const sums = await this.#numbers(`SELECT ${list(sizes)} FROM ${name} WHERE ${atEnd}`);
    return sums.reduce((sum, bytes) => sum + bytes, 0);
  }

  /** Ends the last row group. If one transaction has added too many `bytes` for one, they are spread over several. */
  async endWithSmallGroups(table: TableName, bytes: number, groupBytes: number): Promise<void> {
    await this.#session.run('CHECKPOINT');
    if (bytes <= 2 * groupBytes || !(await this.#canRewrite(table))) return;
    const [rows = 0] = await this.#numbers(
      `SELECT SUM(count) FROM ${this.#storage(table)} WHERE column_path = '[0]' GROUP BY row_group_id ORDER BY row_group_id DESC LIMIT 1`,
    );
    const last = await this.#lastRowid(table);
    const step = Math.ceil((rows * groupBytes) / bytes);
    for (let first = last - rows + 1; first <= last; first += step)
      await this.#rewrite(table, `rowid BETWEEN ${first} AND ${Math.min(first + step - 1, last)}`);
  }

  /** Does for the tables of small rows what DuckDB's own merging would: it joins row groups, and frees deleted rows. */
  async compactAll(groupBytes: number): Promise<void> {
    for (const table of await allTables(this.#session)) {
      const [groups = 0] = await this.#numbers(`SELECT COUNT(DISTINCT row_group_id) FROM ${this.#storage(table)}`);
      if (groups <= SPARE_GROUPS) continue;
      const [rows = 0] = await this.#numbers(`SELECT COUNT(*) FROM ${this.#engine.dialect.table(table)}`);
      if (groups <= SPARE_GROUPS + (2 * rows) / GROUP_ROWS) continue;
      const longest = [...(await this.#longestValues(table)).values()].reduce((sum, bytes) => sum + bytes, 0);
      const fitsInMemory = longest < LARGE_ROWS.rowBytes || longest * rows < groupBytes;
      if (fitsInMemory && (await this.#canRewrite(table))) await this.#rewrite(table, 'TRUE');
    }
  }

  /** Moves rows to a new row group. A checkpoint frees a row group once all its rows are gone. */
  async #rewrite(table: TableName, condition: string): Promise<void> {
    const name = this.#engine.dialect.table(table);
    const existing = await this.#engine.describe(this.#session, table);
    const columns = list(existing?.columns.flatMap((column) => (column.generated ? [] : quote(column.name))) ?? []);
    for (const sql of [
      'BEGIN',
      `CREATE OR REPLACE TEMPORARY TABLE ${MOVING} AS SELECT ${columns} FROM ${name} WHERE ${condition}`,
      `DELETE FROM ${name} WHERE ${condition}`,
      `INSERT INTO ${name} (${columns}) SELECT ${columns} FROM ${MOVING}`,
      `DROP TABLE ${MOVING}`,
      'COMMIT',
      'CHECKPOINT',
    ])
      await this.#session.run(sql);
  }

  async #canRewrite(table: TableName): Promise<boolean> {
    return (await isReplaceable(this.#session, this.#engine.dialect, table)) && !(await this.#hasOwnRowid(table));
  }

  /** By column, the length of its longest value, from the table's statistics. */
  async #longestValues(table: TableName): Promise<Map<TargetColumn, number>> {
    const columns = await this.#columnsOfAnyLength(table);
    if (columns.length === 0) return new Map();
    const lengths = columns.map(({ name }) => `CAST(stats(${quote(name)}).max_string_length AS BIGINT)`);
    const found = await this.#numbers(`SELECT ${list(lengths)} FROM ${this.#engine.dialect.table(table)} LIMIT 1`);
    return new Map(columns.map((column, index) => [column, found[index] ?? 0]));
  }

  async #lastRowid(table: TableName): Promise<number> {
    return (await this.#numbers(`SELECT MAX(rowid) FROM ${this.#engine.dialect.table(table)}`))[0] ?? 0;
  }

  /** Such a column hides the row's number. */
  async #hasOwnRowid(table: TableName): Promise<boolean> {
    const existing = await this.#engine.describe(this.#session, table);
    return existing?.columns.some(({ name }) => name.toLowerCase() === 'rowid') ?? false;
  }

  async #columnsOfAnyLength(table: TableName): Promise<TargetColumn[]> {
    const existing = await this.#engine.describe(this.#session, table);
    return existing?.columns.filter(({ type, generated }) => 'maxBytes' in type && !generated) ?? [];
  }

  #storage(table: TableName): string {
    return `pragma_storage_info(${literal(this.#engine.dialect.table(table))})`;
  }

  /** The first row of a query. NULL is 0. */
  async #numbers(sql: string): Promise<number[]> {
    return (await this.#session.run(sql)).rows[0]?.map(Number) ?? [];
  }
}
