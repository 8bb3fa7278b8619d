import { join } from 'node:path';
import type { OnPage, SqlResult } from '../../core/connection.ts';
import type { TableName } from '../../core/target-table.ts';
import { type Engine, quote } from '../../sql/engine.ts';
import { list } from '../../sql/plan/table-sql.ts';
import { type Session, Sessions } from '../../sql/sessions.ts';
import { duckdbEngine } from '../duckdb/engine.ts';
import { FileCache } from './cache.ts';
import type { IcebergOptions } from './options.ts';
import type { Column, IcebergTable } from './table.ts';
import { icebergDialect } from './types.ts';

/** A query may have filled the cache past its limit, and the next one is likely to want the same files. */
const TRIM_AFTER_MS = 30_000;

/** An in-memory DuckDB database in which rows are worked on, with a local cache of the table files that it reads. */
export class ScratchDatabase {
  readonly engine: Engine;
  readonly #cache: FileCache;
  readonly #sessions: Sessions;
  #trimTimer: NodeJS.Timeout | undefined;

  constructor({ scratch, settings, memory, number, clock, log }: IcebergOptions) {
    this.#cache = new FileCache(scratch, clock.uniqueId(), settings.cache);
    const { folder } = this.#cache;
    // To a reader, a file that does not exist is an empty database in memory.
    const duckdb = duckdbEngine({
      path: join(folder, 'none'),
      spill: join(folder, 'spill'),
      memory,
      number,
      log,
    });
    this.engine = { ...duckdb, dialect: icebergDialect(duckdb.dialect), exclusive: false };
    this.#sessions = new Sessions(this.engine, clock);
  }

  /**
   * Runs one piece of work at a time. Tables made through the `ScratchSession` are dropped when the work ends. If it fails, the
   * whole database is emptied.
   */
  use<T>(work: (db: ScratchSession) => Promise<T>): Promise<T> {
    return this.#sessions.use('read', async (session) => {
      clearTimeout(this.#trimTimer);
      await this.#cache.open();
      const db = new ScratchSession(session, this.engine, this.#cache);
      try {
        const result = await work(db);
        await db.clear();
        return result;
      } finally {
        await this.#cache.dropDrafts();
        const trim = () => void this.#sessions.use('read', () => this.#cache.trim()).catch(() => {});
        this.#trimTimer = setTimeout(trim, TRIM_AFTER_MS).unref();
      }
    });
  }

  /** Empties the database. */
  reset(): Promise<void> {
    return this.#sessions.close();
  }

  async close(): Promise<void> {
    await this.#sessions.close();
    clearTimeout(this.#trimTimer);
    await this.engine.close();
    await this.#cache.close();
  }
}

/** Access to the scratch database for one piece of work. */
export class ScratchSession {
  readonly session: Session;
  readonly engine: Engine;
  readonly cache: FileCache;
  readonly #created = new Set<string>();
  #lastStatement: Promise<unknown> = Promise.resolve();
  #count = 0;

  constructor(session: Session, engine: Engine, cache: FileCache) {
    this.session = session;
    this.engine = engine;
    this.cache = cache;
  }

  /** Runs statements one after another, even when concurrent downloads issue them. */
  run(sql: string, onPage?: OnPage): Promise<SqlResult> {
    const result = this.#lastStatement.then(() => this.session.run(sql, onPage));
    this.#lastStatement = result.catch(() => {});
    return result;
  }

  text(text: string): string {
    return this.engine.dialect.literal(text);
  }

  async count(relation: string): Promise<number> {
    return Number((await this.run(`SELECT COUNT(*) FROM ${relation}`)).rows[0]?.[0]);
  }

  /** Stores a query's rows in a temporary table, and returns its name. */
  async materialize(select: string): Promise<string> {
    const name = `_firn_kept_${this.#count++}`;
    await this.run(`CREATE TEMPORARY TABLE ${name} AS ${select}`);
    this.#created.add(`TABLE IF EXISTS ${name}`);
    return name;
  }

  async drop(name: string): Promise<void> {
    if (this.#created.delete(`TABLE IF EXISTS ${name}`)) await this.run(`DROP TABLE ${name}`);
  }

  /** Makes a table or a view under an Iceberg table's name, for statements that know it by that. */
  async define(kind: 'TABLE' | 'VIEW', name: TableName, definition: string): Promise<void> {
    const table = this.engine.dialect.table(name);
    await this.run(`CREATE SCHEMA IF NOT EXISTS ${quote(name.schema)}`);
    await this.run(`CREATE OR REPLACE ${kind} ${table} ${definition}`);
    this.#created.add(`${kind} IF EXISTS ${table}`);
  }

  /**
   * Creates a local table with the name, columns and constraints of an Iceberg table. It is filled from the relation
   * `from`, whose columns have their aliases as names.
   */
  async createLocalCopy({ name, columns }: Pick<IcebergTable, 'name' | 'columns'>, from?: string): Promise<void> {
    const define = ({ name, type, required, default: fallback }: Column) =>
      `${quote(name)} ${type.sql}${required ? ' NOT NULL' : ''}${fallback ? ` DEFAULT ${fallback}` : ''}`;
    await this.define('TABLE', name, `(${list(columns.map(define))})`);
    if (from) await this.run(`INSERT INTO ${this.engine.dialect.table(name)} SELECT ${aliases(columns)} FROM ${from}`);
  }

  /** The rows of a table made by `createLocalCopy`, with the columns under their aliases again. */
  rowsOf({ name, columns }: Pick<IcebergTable, 'name' | 'columns'>): string {
    const values = columns.map((column) => `${quote(column.name)} AS ${column.alias}`);
    return `(SELECT ${list(values)} FROM ${this.engine.dialect.table(name)})`;
  }

  async clear(): Promise<void> {
    if (this.#created.size > 0) await this.run([...this.#created].map((object) => `DROP ${object}`).join('; '));
    this.#created.clear();
  }
}

export const aliases = (columns: readonly Column[]): string => list(columns.map(({ alias }) => alias));
