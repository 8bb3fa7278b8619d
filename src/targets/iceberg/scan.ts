import { messageOf } from '../../core/error.ts';
import { all, list } from '../../sql/plan/table-sql.ts';
import { orderOf } from './bounds.ts';
import { damaged, unfit } from './failure.ts';
import { DATA, statisticOf, type TableFile } from './manifest.ts';
import { aliases, type ScratchSession } from './scratch.ts';
import type { Column, Files, IcebergTable } from './table.ts';

/** Data files are read this many bytes at a time, so that the local disk need not hold a whole table. */
const GROUP_BYTES = 256 * 2 ** 20;
/** Further columns of a key hardly rule out any more files. */
const PRUNING_COLUMNS = 3;

/**
 * Reads one snapshot. Its relations have the columns under their aliases, and each row's place: `file`, an index into
 * `files.data`, and `pos`.
 */
export class Scan {
  readonly table: IcebergTable;
  readonly files: Files;
  readonly #db: ScratchSession;
  readonly #indexes: ReadonlyMap<TableFile, number>;

  static async of(db: ScratchSession, table: IcebergTable): Promise<Scan> {
    return new Scan(db, table, await table.files());
  }

  private constructor(db: ScratchSession, table: IcebergTable, files: Files) {
    this.#db = db;
    this.table = table;
    this.files = files;
    this.#indexes = new Map(files.data.map((file, index) => [file, index]));
  }

  /** A relation with no rows. */
  get none(): string {
    const columns = this.table.columns.map(({ alias, type }) => `CAST(NULL AS ${type.sql}) AS ${alias}`);
    return `(SELECT ${list(columns)}, 0 AS file, CAST(0 AS BIGINT) AS pos WHERE FALSE)`;
  }

  /**
   * A relation of the rows that are not deleted, valid until the cache is next trimmed. `narrow` filters the rows
   * before the deletes are applied.
   */
  async live(data: readonly TableFile[] = this.files.data, narrow = (rows: string) => rows): Promise<string> {
    if (data.length === 0) return this.none;
    const indexes = data.map((file) => this.#indexes.get(file));
    const rows = narrow(
      `(SELECT ${aliases(this.table.columns)}, [${indexes}][CAST(file_index AS BIGINT) + 1] AS file, file_row_number AS pos FROM ${await this.parquet(data)})`,
    );
    if (this.files.deletes.length === 0) return rows;
    const dead = `(SELECT f.file, d.pos FROM ${await this.positions(this.files.deletes)} AS d JOIN ${this.paths(data)} AS f USING (file_path))`;
    return `(SELECT r.* FROM ${rows} AS r ANTI JOIN ${dead} AS d ON r.file = d.file AND r.pos = d.pos)`;
  }

  /** The files in groups. Each group is in the cache until the next is asked for. */
  async *groups(data: readonly TableFile[]): AsyncGenerator<TableFile[]> {
    for (let at = 0; at < data.length; ) {
      const group: TableFile[] = [];
      for (let bytes = 0; bytes < GROUP_BYTES && at < data.length; at++) {
        group.push(data[at] as TableFile);
        bytes += data[at]?.file_size_in_bytes ?? 0;
      }
      await this.#db.cache.trim([...group, ...this.files.deletes]);
      yield group;
    }
  }

  /** Adds rows to the table `into`, unless it has them: those that equal one of `wanted.keys`, or else all. */
  async gather(into: string, wanted?: { keys: string; columns: readonly Column[] }, condition = 'TRUE'): Promise<void> {
    const on = all(wanted?.columns.map(({ alias }) => `r.${alias} IS NOT DISTINCT FROM k.${alias}`) ?? []);
    const narrow = (rows: string) =>
      `(SELECT r.* FROM ${rows} AS r${wanted ? ` SEMI JOIN ${wanted.keys} AS k ON ${on}` : ''} WHERE ${condition})`;
    const data = wanted ? await this.#overlapping(wanted.keys, wanted.columns) : this.files.data;
    for await (const group of this.groups(data)) {
      const found = `${await this.live(group, narrow)} AS n ANTI JOIN ${into} AS h ON n.file = h.file AND n.pos = h.pos`;
      await this.#db.run(`INSERT INTO ${into} SELECT n.* FROM ${found}`);
    }
  }

  /** `file` and `file_path` of data files, of which there must be one. */
  paths(data: readonly TableFile[] = this.files.data): string {
    const rows = data.map((file) => `(${this.#indexes.get(file)}, ${this.#db.text(file.file_path)})`);
    return `(SELECT * FROM (VALUES ${list(rows)}) AS v (file, file_path))`;
  }

  /** `file_path` and `pos` from delete files, and as `origin` the index in `deletes` of the one that says so. */
  async positions(deletes: readonly TableFile[]): Promise<string> {
    const from = `read_parquet(${await this.#local(deletes)}, hive_partitioning = false)`;
    return `(SELECT file_path, pos, file_index AS origin FROM ${from})`;
  }

  /** Columns are found by their ids, so a file from before a rename or a new column reads as the table is now. */
  async parquet(data: readonly TableFile[]): Promise<string> {
    const columns = this.table.columns.map(
      ({ id, alias, type }) => `${id}: {name: '${alias}', type: '${type.sql}', default_value: NULL}`,
    );
    return `read_parquet(${await this.#local(data)}, schema = MAP {${list(columns)}}, file_row_number = true, hive_partitioning = false)`;
  }

  async #local(files: readonly TableFile[]): Promise<string> {
    const paths = await this.#db.cache.fetch(this.table.storage, files, (path, file) => this.#validate(path, file));
    return `[${list(paths.map((path) => patternOf(this.#db, path)))}]`;
  }

  /** DuckDB would read a file with no column ids as all NULLs. */
  async #validate(path: string, { file_path: uri, content, record_count: count }: TableFile): Promise<void> {
    const file = patternOf(this.#db, path);
    const { rows } = await this.#db
      .run(`SELECT (SELECT COUNT(field_id) FROM parquet_schema(${file})), num_rows FROM parquet_file_metadata(${file})`)
      .catch((error) => Promise.reject(damaged(uri, `cannot be read: ${messageOf(error)}`)));
    const [ids, found] = (rows[0] ?? []).map(Number);
    if (found !== count) throw damaged(uri, `has ${found} rows in place of ${count}`);
    if (content === DATA && !ids) throw unfit(this.table.name, `has a file with no column ids, ${uri}`);
  }

  /** Leaves out each file whose bounds, in some column, hold none of the keys. */
  async #overlapping(keys: string, columns: readonly Column[]): Promise<readonly TableFile[]> {
    let data = this.files.data;
    for (const { id, alias, type } of columns.slice(0, PRUNING_COLUMNS)) {
      const order = orderOf(type);
      if (!order) continue;
      const bounded = data.flatMap((file, index) => {
        const [low, high] = [statisticOf(file.lower_bounds, id), statisticOf(file.upper_bounds, id)];
        return low && high ? `(${index}, ${order.fromBound(low)}, ${order.fromBound(high)})` : [];
      });
      if (bounded.length === 0) continue;
      // The least key that is not below a file's range tells whether any is in it. Bounds say nothing of NULLs.
      const { rows } = await this.#db.run(
        [
          `SELECT b.i FROM (VALUES ${list(bounded)}) AS b (i, low, high)`,
          `ASOF LEFT JOIN (SELECT ${order.of(alias)} AS k FROM ${keys}) AS k ON b.low <= k.k`,
          `WHERE (k.k IS NULL OR k.k > b.high) AND NOT EXISTS (SELECT 1 FROM ${keys} WHERE ${alias} IS NULL)`,
        ].join(' '),
      );
      const missed = new Set(rows.map(([index]) => Number(index)));
      data = data.filter((_, index) => !missed.has(index));
    }
    return data;
  }
}

/** DuckDB reads a path as a glob pattern, so its special characters are escaped. */
const patternOf = (db: ScratchSession, path: string): string => db.text(path.replace(/[[*?]/g, '[$&]'));
