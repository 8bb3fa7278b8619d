import type { Clock } from '../../core/clock.ts';
import type { CopiedChunk } from '../../core/copy-block.ts';
import type { Transaction } from '../../core/event.ts';
import type { Table } from '../../core/table.ts';
import { syntheticTransaction } from '../database/context.ts';
import { copiedChunks } from '../database/copy-blocks.ts';
import { LockWatch } from '../database/lock-watch.ts';
import type { Charsets } from './binlog/charsets.ts';
import { type Connection, quoteName } from './binlog/connection.ts';
import { planCopy, rawFormatOf } from './binlog/copy.ts';
import { errnoOf } from './binlog/failure.ts';
import { isOf, type Listed, type LiveTable, type MysqlCatalog } from './catalog.ts';
import { beginBetweenCommits } from './lock-free.ts';
import { LOCK_WAIT_TIMEOUT, Lookout } from './lookout.ts';
import { type Name, sqlName } from './names.ts';
import type { Place } from './position.ts';
import { connect, type MysqlServer, readHead } from './server.ts';
import { isShortString, partsOf } from './types.ts';
import { type WriteProbe, writeProbeOf } from './waiting-writes.ts';

/** The fewest rows that are worth a connection of their own. */
const ROWS_PER_READER = 10_000;
const RANGES_PER_READER = 4;
/** Milliseconds. The server walks a whole range in silence to find its end. */
const EDGE_TIMEOUT = 6 * 3_600_000;
const ACCESS_DENIED = 1044;
/** The wait between two attempts to begin a snapshot with no lock. */
const ATTEMPT_INTERVAL_MS = 5;
/** A lock wait that timed out or deadlocked, and a table that is gone or has changed since the snapshot. */
const RETRYABLE_ERRORS = [LOCK_WAIT_TIMEOUT, 1213, 1146, 1049, 1412];

/** One table as it stood at one place in the log. */
export interface MysqlSnapshot {
  readonly live: LiveTable;
  readonly place: Place;
  readonly transaction: Transaction;
  readonly estimate: number;
  /** Each sees the same rows, and keeps DDL off the table until it is released. */
  readonly connections: readonly Connection[];
  /** Present if the table stays locked against writes too, as its engine has no snapshots, and firn gives way to them. */
  readonly areWritesWaiting?: WriteProbe;
}

export async function estimateRows(connection: Connection, table: Name): Promise<number> {
  const [size] = await connection.query(`SELECT TABLE_ROWS AS n FROM information_schema.TABLES WHERE ${isOf(table)}`);
  return Number(size?.n ?? 0);
}

/** Takes snapshots of one table after another, on connections that it keeps between them. */
export class SnapshotReader {
  /** The user may not lock the table of the last `take`. */
  lacksLockPrivilege = false;
  readonly #server: MysqlServer;
  readonly #catalog: MysqlCatalog;
  readonly #charsets: Charsets;
  readonly #clock: Clock;
  readonly #ending = new AbortController();
  readonly #signal: AbortSignal;
  readonly #pool: Connection[] = [];
  readonly #lookout: Lookout;
  #lockWatch: LockWatch | undefined;

  constructor(server: MysqlServer, catalog: MysqlCatalog, charsets: Charsets, signal: AbortSignal, clock: Clock) {
    this.#clock = clock;
    this.#server = server;
    this.#catalog = catalog;
    this.#charsets = charsets;
    this.#signal = signal;
    this.#lookout = new Lookout(server, catalog.facts, this.#ending.signal);
    signal.addEventListener('abort', this.close);
    if (signal.aborted) this.close();
  }

  /**
   * While a table is locked, no write to it is in the log and not yet visible, or the other way round. So the lock is
   * held just while the readers begin and the end of the log is read. `onTaken` runs before the table can change again,
   * unless the user may not lock it. Then `isTooLate` can refuse a place that the caller has passed already.
   * Without `locks` the place is only approximate. Undefined if the table is busy or gone.
   */
  async take(
    listed: Listed,
    locks: boolean,
    onTaken?: (snapshot: MysqlSnapshot) => void,
    isTooLate?: (place: Place) => boolean,
  ): Promise<MysqlSnapshot | undefined> {
    this.#lockWatch?.stop();
    const [locker, table] = [await this.#connection(0), sqlName(listed)];
    const estimate = await estimateRows(locker, listed);
    const count = Math.max(Math.min(Math.floor(estimate / ROWS_PER_READER), this.#server.copyConnections), 1);
    // An engine with no transactions has no snapshots either, so its table stays locked until it has been read.
    const connections = listed.engine === 'InnoDB' ? [] : [locker];
    while (connections.length < count && connections[0] !== locker)
      connections.push(await this.#connection(connections.length + 1));
    await locker.query('ROLLBACK');
    const areWritesWaiting = locks && connections[0] === locker ? await this.#writeProbeOf(listed) : undefined;
    let snapshot: MysqlSnapshot | undefined;
    try {
      this.lacksLockPrivilege = locks && !(await lock(locker, listed));
      if (this.lacksLockPrivilege) {
        snapshot = await this.#takeWithoutLock(listed, estimate, (taken) => {
          if (isTooLate?.(taken.place)) return false;
          onTaken?.(taken);
          return true;
        });
      } else {
        const begun = await Promise.allSettled(connections.map((each) => each !== locker && begin(each, table)));
        for (const outcome of begun) if (outcome.status === 'rejected') throw outcome.reason;
        const place = await readHead(locker);
        const reader = connections[0] as Connection;
        const now = await this.#catalog.find(listed, reader);
        const live = now?.engine === listed.engine ? await this.#catalog.describeOne(now, reader) : undefined;
        const transaction = syntheticTransaction(this.#clock);
        snapshot = live && { live, place, transaction, estimate, connections, areWritesWaiting };
        if (snapshot) onTaken?.(snapshot);
      }
    } catch (error) {
      if (!RETRYABLE_ERRORS.includes(errnoOf(error) ?? 0)) {
        // The reader may go on to other tables, so this one must not stay locked.
        await Promise.allSettled([...new Set([locker, ...connections])].map(release));
        throw error;
      }
    }
    for (const each of snapshot ? [locker].filter((one) => one !== connections[0]) : [locker, ...connections])
      await release(each);
    return snapshot;
  }

  /** Watches the snapshot until the next is taken. */
  watchLocks({ live, areWritesWaiting }: MysqlSnapshot): LockWatch {
    const givesWay = live.transactional || !this.#server.blockWrites;
    const locks = {
      areAwaited: async () => givesWay && (await this.#lookout.isAwaited(sqlName(live), areWritesWaiting)),
      release: () => {
        for (const connection of this.#pool.splice(0)) void this.#lookout.end(connection);
      },
    };
    this.#lockWatch = new LockWatch(locks, this.#ending.signal);
    return this.#lockWatch;
  }

  /** Readers that together yield each row once, or each that meets one of `conditions`. Each releases its connection. */
  async readers(snapshot: MysqlSnapshot, table: Table, conditions?: string[]): Promise<AsyncIterable<CopiedChunk>[]> {
    const scan = await this.#scanner(snapshot, table);
    const waiting = conditions ?? (await rangesOf(snapshot));
    return snapshot.connections.map(async function* (connection) {
      yield* scan(connection, waiting);
      await release(connection);
    });
  }

  /** The rows that `clause`, which follows WHERE, picks, through `index` if one is named. The snapshot stays open. */
  async *rows(snapshot: MysqlSnapshot, table: Table, clause: string, index?: string): AsyncGenerator<CopiedChunk> {
    const scan = await this.#scanner(snapshot, table, index);
    yield* scan(snapshot.connections[0] as Connection, [clause]);
  }

  /** Ends a snapshot that no readers will read. */
  async release({ connections }: MysqlSnapshot): Promise<void> {
    for (const connection of connections) await release(connection);
  }

  /** A scan takes clauses from its list until that is empty. Other scans may be taking from it too. */
  async #scanner({ live, transaction }: MysqlSnapshot, table: Table, index?: string) {
    const from = index === undefined ? sqlName(live) : `${sqlName(live)} FORCE INDEX (${quoteName(index)})`;
    const wanted = live.columns.filter(({ name }) => table.columns.some((column) => column.name === name));
    const plan = await planCopy(wanted, this.#charsets);
    const format = rawFormatOf(plan, table, transaction);
    async function* pieces(connection: Connection, clauses: string[]) {
      for (let where = clauses.shift(); where; where = clauses.shift())
        yield* connection.scan(`SELECT ${plan.select} FROM ${from} WHERE ${where}`);
    }
    return (connection: Connection, clauses: string[]) => copiedChunks(pieces(connection, clauses), format);
  }

  readonly close = (): void => {
    this.#signal.removeEventListener('abort', this.close);
    this.#ending.abort();
  };

  /** The lookout connects before the table is locked, as waiting writes may use up the server's connections. */
  async #writeProbeOf(table: Listed): Promise<WriteProbe | undefined> {
    return this.#server.blockWrites ? undefined : writeProbeOf(await this.#lookout.connect(), table);
  }

  /** Tries for as long as it would wait for a lock, until `accept` takes a snapshot. That has one connection. */
  async #takeWithoutLock(
    listed: Listed,
    estimate: number,
    accept: (snapshot: MysqlSnapshot) => boolean,
  ): Promise<MysqlSnapshot | undefined> {
    const [guard, reader] = [await this.#connection(0), await this.#connection(1)];
    const touch = `SELECT 1 FROM ${sqlName(listed)} LIMIT 1`;
    // The guard's transaction keeps DDL off the table from here on, so the description holds for every attempt.
    await guard.query(touch);
    const now = await this.#catalog.find(listed, guard);
    const live = now?.engine === listed.engine ? await this.#catalog.describeOne(now, guard) : undefined;
    const deadline = this.#clock.now() + Math.max(this.#server.lockTimeout, 1000);
    while (live && this.#clock.now() < deadline) {
      const place = await beginBetweenCommits(reader, this.#catalog.facts);
      await reader.query(touch);
      const transaction = syntheticTransaction(this.#clock);
      const snapshot = place && { live, place, transaction, estimate, connections: [reader] };
      if (snapshot && accept(snapshot)) return snapshot;
      await this.#clock.sleep(ATTEMPT_INTERVAL_MS);
    }
    return undefined;
  }

  async #connection(index: number): Promise<Connection> {
    const known = this.#pool[index];
    if (known) return known;
    const connection = await connect(this.#server, this.#ending.signal, this.#catalog.facts);
    const seconds = Math.max(Math.ceil(this.#server.lockTimeout / 1000), 1);
    // Only with autocommit off does LOCK TABLES wait for the transactions that InnoDB knows to have written.
    const settings = `autocommit = 0, innodb_table_locks = 1, lock_wait_timeout = ${seconds}, innodb_lock_wait_timeout = ${seconds}`;
    await connection.query(
      `SET SESSION ${settings}${connection.flavour === 'mysql' ? ', information_schema_stats_expiry = 0' : ''}`,
    );
    await connection.query('SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ');
    this.#pool[index] = connection;
    return connection;
  }
}

/** False if the user may not lock the table, and it can be read without that. */
async function lock(connection: Connection, table: Listed): Promise<boolean> {
  try {
    await connection.query(`LOCK TABLES ${sqlName(table)} READ`);
    return true;
  } catch (error) {
    if (errnoOf(error) === ACCESS_DENIED && table.engine === 'InnoDB') return false;
    throw error;
  }
}

async function begin(connection: Connection, table: string): Promise<void> {
  await connection.query('START TRANSACTION WITH CONSISTENT SNAPSHOT');
  await connection.query(`SELECT 1 FROM ${table} LIMIT 1`);
}

async function release(connection: Connection): Promise<void> {
  await connection.query('ROLLBACK');
  await connection.query('UNLOCK TABLES');
}

/** Conditions that cut a table by the first column of its primary key. The first and the last are open. */
async function rangesOf({ live, connections, estimate }: MysqlSnapshot): Promise<string[]> {
  const connection = connections[0] as Connection;
  if (connections.length === 1) return ['TRUE'];
  const [first] = await connection.query(`SELECT COLUMN_NAME AS name FROM information_schema.STATISTICS
    WHERE ${isOf(live)} AND INDEX_NAME = 'PRIMARY' AND SEQ_IN_INDEX = 1 AND SUB_PART IS NULL`);
  const column = live.columns.find(({ name, key }) => key && name === first?.name);
  if (!column) return ['TRUE'];
  const [key, table, parts] = [quoteName(column.name), sqlName(live), partsOf(column)];
  const count = connections.length * RANGES_PER_READER;
  const edges: string[] = [];
  if (parts?.family === 'integer') {
    const [span] = await connection.query(`SELECT MIN(${key}) AS low, MAX(${key}) AS high FROM ${table}`);
    const [low, high] = [BigInt(span?.low ?? 0), BigInt(span?.high ?? 0)];
    for (let index = 1; index < count; index++)
      edges.push(String(low + ((high - low) * BigInt(index)) / BigInt(count)));
  } else if (parts && isShortString(parts)) {
    // The server picks each edge, so they rise in the column's own collation.
    while (edges.length < count - 1) {
      const after = edges.length > 0 ? `WHERE ${key} > ${edges.at(-1)}` : '';
      const [edge] = await connection.query(
        `SELECT HEX(${key}) AS bytes FROM ${table} ${after} ORDER BY ${key} LIMIT 1 OFFSET ${Math.floor(estimate / count)}`,
        EDGE_TIMEOUT,
      );
      if (!edge) break;
      edges.push(`_${column.charset ?? 'binary'} X'${edge.bytes}'`);
    }
  }
  return [undefined, ...edges].map((from, index) => {
    const bounds = [from && `${key} >= ${from}`, edges[index] && `${key} < ${edges[index]}`];
    return bounds.filter(Boolean).join(' AND ') || 'TRUE';
  });
}
