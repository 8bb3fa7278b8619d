import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link, mkdir, rm } from 'node:fs/promises';
import { availableParallelism } from 'node:os';
import { dirname } from 'node:path';
import type { DuckDBConnection, DuckDBInstance, DuckDBValue } from '@duckdb/node-api';
import pRetry from 'p-retry';
import type { Connection, OnPage, SqlResult } from '../../core/connection.ts';
import { asScratchError, FirnError, messageOf } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { quote } from '../../sql/engine.ts';
import { DATABASE, literal } from './dialect.ts';
import { duckdb } from './driver.ts';
import { duckdbError } from './errors.ts';

export interface DuckDbFileOptions {
  readonly path: string;
  /** Bytes. */
  readonly memory: number;
  /** Where DuckDB spills what passes `memory`. */
  readonly spill: string;
  readonly log: Log;
}

/**
 * For a file that firn makes. Later storage formats compress text in a way that takes up to four times as long. A table
 * takes at least one block, on disk and in memory, and DuckDB's usual blocks are four times this size.
 */
const NEW_FILE = "STORAGE_VERSION 'v1.2.0', BLOCK_SIZE 65536";
/** DuckDB may then rebuild the indexes of a table of up to so many rows, which it needs in order to free a row group. */
const REBUILDS_INDEXES = 'VACUUM_REBUILD_INDEXES 10000000';
/**
 * FSST would take a third of DuckDB's CPU for each batch, to make a file of mostly text 30% smaller. The files that
 * DuckDB reads have just been written, so reading ahead in them only fills memory. So does holding new row groups back.
 */
const TUNING = [
  "disabled_compression_methods = 'fsst'",
  'async_threads = 0',
  'read_ahead_depth = 0',
  'write_buffer_row_group_count = 1',
]
  .map((setting) => `SET ${setting}`)
  .join('; ');
const LOCKED = /Could not set lock|being used by another process/i;
const POLL_MS = 20;
/** A wait is logged once it has lasted about two seconds. */
const POLLS_BEFORE_WARNING = 100;
/** The operating system's file lock does not keep out another user in the same process. */
const attached = new Set<string>();

/** A writer leaves a core to the reading of the source. DuckDB's spare threads would spin there, not sleep. */
export function threadsFor(access: 'read' | 'write'): number {
  return Math.max(availableParallelism() - (access === 'write' ? 1 : 0), 1);
}

/** A DuckDB file that is attached, and so locked, only while a connection to it is open. */
export class DuckDbFile {
  /** Counts its connections and their statements. While this stays the same, nothing in an attached file changes. */
  uses = 0;
  readonly #options: DuckDbFileOptions;
  #instance: DuckDBInstance | undefined;
  #closed = false;
  #rebuildsIndexes = false;

  constructor(options: DuckDbFileOptions) {
    this.#options = options;
  }

  /** Waits for as long as another process holds the file. To a reader, a file that does not exist is an empty database. */
  connect(access: 'read' | 'write'): Promise<Connection> {
    return this.#onceFree(async () => (attached.has(this.#options.path) ? null : this.#attach(access)));
  }

  /**
   * From now on a checkpoint also ends the last row group of a table with an index. That is an option of ATTACH, so the
   * first call attaches the file again for `session`, which must be a writer's and outside a transaction.
   */
  async endRowGroupsDespiteIndexes(session: Connection): Promise<void> {
    if (this.#rebuildsIndexes) return;
    this.#rebuildsIndexes = true;
    await session.run(`USE memory; DETACH ${quote(DATABASE)}`);
    const attach = `ATTACH ${literal(this.#options.path)} AS ${quote(DATABASE)} (TYPE duckdb, ${REBUILDS_INDEXES})`;
    await this.#onceFree(() =>
      session.run(attach).catch((error) => (LOCKED.test(messageOf(error)) ? null : Promise.reject(error))),
    );
    await session.run(`USE ${quote(DATABASE)}`);
  }

  /** Ends any wait for the file. */
  close(): void {
    this.#closed = true;
    if (!attached.has(this.#options.path)) this.#release();
  }

  /** Repeats `attach` while it gives null, which says that another process holds the file. */
  #onceFree<T>(attach: () => Promise<T | null>): Promise<T> {
    const { path, log } = this.#options;
    const held = duckdbError('DUCKDB_UNAVAILABLE', 'another process holds the file', { place: path });
    const attempt = async (attemptNumber: number) => {
      const result = await attach();
      if (result) return result;
      if (attemptNumber === POLLS_BEFORE_WARNING)
        log.warn({ path }, 'waiting for another process to release the DuckDB file');
      throw held;
    };
    return pRetry(attempt, {
      retries: Number.POSITIVE_INFINITY,
      minTimeout: POLL_MS,
      factor: 1,
      shouldRetry: ({ error }) => error === held && !this.#closed,
    });
  }

  async #attach(access: 'read' | 'write'): Promise<Connection | null> {
    const { path, spill } = this.#options;
    attached.add(path);
    this.uses++;
    let native: DuckDBConnection | undefined;
    try {
      this.#instance ??= await this.#start();
      native = await this.#instance.connect();
      if (access === 'write') {
        await mkdir(dirname(path), { recursive: true });
        // DuckDB would make it readable by everyone.
        await mkdir(spill, { recursive: true, mode: 0o700 }).catch((error) =>
          Promise.reject(asScratchError(error, spill)),
        );
        if (!existsSync(path)) await create(native, path);
      }
      const isNew = !existsSync(path);
      const absent = access === 'read' && isNew;
      const options = ['TYPE duckdb'];
      if (access === 'read' && !isNew) options.push('READ_ONLY');
      if (access === 'write' && isNew) options.push(NEW_FILE);
      if (access === 'write' && this.#rebuildsIndexes) options.push(REBUILDS_INDEXES);
      await native.run(`ATTACH ${literal(absent ? ':memory:' : path)} AS ${quote(DATABASE)} (${options})`);
      await native.run(`USE ${quote(DATABASE)}; SET TimeZone = 'UTC'; SET threads = ${threadsFor(access)}; ${TUNING}`);
      return this.#wrap(native);
    } catch (error) {
      native?.closeSync();
      attached.delete(path);
      if (LOCKED.test(messageOf(error))) return null;
      if (error instanceof FirnError) throw error;
      const isFull = /No space left|quota exceeded|File too large|not enough space/i.test(messageOf(error));
      throw duckdbError(isFull ? 'DUCKDB_UNAVAILABLE' : 'DUCKDB_FILE', messageOf(error), {
        place: path,
        cause: error,
      });
    }
  }

  #start(): Promise<DuckDBInstance> {
    return duckdb.DuckDBInstance.create(':memory:', {
      memory_limit: `${this.#options.memory}B`,
      temp_directory: this.#options.spill,
      autoinstall_known_extensions: 'false',
      preserve_insertion_order: 'false',
    });
  }

  #wrap(native: DuckDBConnection): Connection {
    return {
      run: (sql, onPage) => {
        this.uses++;
        const result = onPage ? stream(native, sql, onPage) : run(native, sql);
        return result.catch((error) => Promise.reject(classify(error, this.#options.path)));
      },
      close: async () => {
        await native.run('ROLLBACK').catch(() => {});
        const detached = await native.run(`USE memory; DETACH ${quote(DATABASE)}`).catch(() => null);
        native.closeSync();
        // After a fatal error the instance is of no further use, and only closing it unlocks the file.
        if (!detached || this.#closed) this.#release();
        attached.delete(this.#options.path);
      },
    };
  }

  #release(): void {
    this.#instance?.closeSync();
    this.#instance = undefined;
  }
}

/**
 * DuckDB makes a file empty, then locks and fills it. Another process that opened it meanwhile, or a start after a crash,
 * would take it for a damaged one. So it is made under another name, and linked into place unless one is there by then.
 */
async function create(native: DuckDBConnection, path: string): Promise<void> {
  const draft = `${path}.${randomBytes(4).toString('hex')}`;
  try {
    await native.run(`ATTACH ${literal(draft)} AS draft (TYPE duckdb, ${NEW_FILE}); DETACH draft`);
    // Where the file system has no hard links, attaching the path makes the file.
    await link(draft, path).catch(() => {});
  } finally {
    await rm(draft, { force: true });
  }
}

async function run(native: DuckDBConnection, sql: string): Promise<SqlResult> {
  const result = await native.run(sql);
  // The driver's readers go to another thread for each chunk, and once more for the end. These are in memory already.
  const chunks = Array.from({ length: result.chunkCount }, (_, index) => result.getChunk(index));
  return {
    columns: result.columnNames(),
    rows: chunks.flatMap((chunk) => chunk.getRows().map((row) => row.map(textOf))),
    changed: result.rowsChanged,
  };
}

async function stream(native: DuckDBConnection, sql: string, onPage: OnPage): Promise<SqlResult> {
  const result = await native.stream(sql);
  const columns = result.columnNames();
  for await (const chunk of result) onPage({ columns, rows: chunk.getRows().map((row) => row.map(textOf)) });
  return { columns, rows: [], changed: result.rowsChanged };
}

function textOf(value: DuckDBValue): string | null {
  if (value instanceof duckdb.DuckDBBlobValue) return Buffer.from(value.bytes).toString('hex');
  // The driver prints an infinite date as a day some million years away.
  if (value instanceof duckdb.DuckDBDateValue && !value.isFinite) return value.days > 0 ? 'infinity' : '-infinity';
  return value === null ? null : Object.is(value, -0) ? '-0' : String(value);
}

function classify(error: unknown, path: string): FirnError {
  if (error instanceof FirnError) return error;
  const message = messageOf(error).replace(/\n+LINE \d+:[\s\S]*/, '');
  const outage = /^(IO|Out of Memory|FATAL|TransactionContext) Error/.test(
    message.replace(/^Failed to extract statements: /, ''),
  );
  return duckdbError(outage ? 'DUCKDB_UNAVAILABLE' : 'DUCKDB_STATEMENT', message, { place: path, cause: error });
}
