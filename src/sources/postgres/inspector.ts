import { type Clock, systemClock } from '../../core/clock.ts';
import { rowsIn } from '../../core/copy-block.ts';
import { FirnError } from '../../core/error.ts';
import type { Change, Position, State } from '../../core/event.ts';
import { ImageWriter } from '../../core/image.ts';
import {
  BACKGROUND_STATEMENT_MS,
  type InspectedTable,
  type Inspector,
  type ScanRequest,
  tooSlowToCheck,
} from '../../core/inspector.ts';
import type { Selection } from '../../core/source.ts';
import type { SqlTable } from '../../core/sql-table.ts';
import { qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import { conditionSql } from '../../sql/slice.ts';
import { gaveWay, LockWatch } from '../database/lock-watch.ts';
import { whyBehind } from '../database/table-state.ts';
import { type LiveTable, PostgresCatalog, rowsOfTable } from './catalog.ts';
import { sentBytesSql } from './charset.ts';
import { POSTGRES_CHECKSUMS, sqlColumns } from './checksum.ts';
import {
  define,
  isSameStorage,
  type PostgresDefinition,
  rowLayoutOf,
  STATE_PREFIX,
  type StoredDefinition,
  tableOf,
} from './definition.ts';
import { stateOf } from './failure.ts';
import { markLog } from './log-end.ts';
import type { RowLayout } from './pgoutput.ts';
import { lsnOf, parsePosition, sees } from './position.ts';
import { type PostgresServer, PostgresSession, quoteName, quoteText } from './session.ts';
import { areLocksAwaited, PostgresSnapshot } from './snapshot.ts';
import { OID } from './types.ts';

const KEYS_PER_QUERY = 250;
/** A table or a column is gone, or has a type that a function or a cast does not take. */
const ALTERED_STATES = ['42P01', '42703', '42883', '42846', '42804'];
const CANCELLED = '57014';
const IN_BACKGROUND = `SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL statement_timeout = ${BACKGROUND_STATEMENT_MS};`;

/** Reads tables in plain snapshots, which wait for no open transaction and need no slot. */
export class PostgresInspector implements Inspector {
  readonly #server: PostgresServer;
  readonly #selection: Selection;
  readonly #clock: Clock;
  readonly #ending = new AbortController();
  /** Sessions for `#query`. */
  readonly #idle: PostgresSession[] = [];
  #opened: Promise<PostgresCatalog> | undefined;

  constructor(server: PostgresServer, selection: Selection, clock: Clock = systemClock) {
    this.#clock = clock;
    // One reader keeps the load on the source low, and is already faster than the comparison.
    this.#server = { ...server, copyConnections: 1 };
    this.#selection = selection;
  }

  async tables(state: State): Promise<InspectedTable[]> {
    return (await (await this.#catalog()).selected()).map(({ id, schema, name }) => {
      const entry = state.get(STATE_PREFIX + id);
      const stored: StoredDefinition | undefined = entry ? JSON.parse(entry) : undefined;
      const behind = whyBehind(stored, stored?.stale ?? stored?.doubt);
      return { schema, name, behind, isDoubted: stored?.unconfirmed !== undefined && !stored.stale };
    });
  }

  async describe(name: SourceName): Promise<Table> {
    const catalog = await this.#catalog();
    const id = (await catalog.selected()).find((table) => qualifiedName(table) === qualifiedName(name))?.id ?? 0;
    const catalogSnapshot = await catalog.read([id]);
    const live = catalogSnapshot.tables.get(id);
    if (!live) throw changed(name);
    return tableOf(define(live, catalogSnapshot, this.#selection, '0/0'));
  }

  async *scan(table: Table, { only, where = [], columns, after = [] }: ScanRequest): AsyncGenerator<readonly Change[]> {
    const [catalog, id] = [await this.#catalog(), Number(table.id)];
    const snapshot = await this.#snapshot(after);
    const lockWatch = snapshot.watchLocks();
    try {
      const catalogSnapshot = await catalog.read([id], snapshot.holder);
      const live = catalogSnapshot.tables.get(id);
      if (!live) throw changed(table);
      const definition = define(live, catalogSnapshot, this.#selection, '0/0');
      const session = await snapshot.lock(live);
      // A table that was rewritten between the snapshot and the lock would look empty.
      const now = (await catalog.read([id])).tables.get(id);
      const same = now && isSameStorage(now, live);
      if (!same || JSON.stringify(tableOf(definition)) !== JSON.stringify(table)) throw changed(table);

      const layout = rowLayoutOf(definition, table, catalogSnapshot.charset);
      const queries =
        only && catalogSnapshot.charset.name !== 'SQL_ASCII'
          ? await lookups(session, live, definition, only)
          : undefined;
      if (queries) return yield* fetch(session, queries, layout, snapshot);
      const sql = { syntax: POSTGRES_CHECKSUMS, columns: sqlColumns(definition, catalogSnapshot.charset.isUtf8) };
      const part = {
        conditions: where.map((condition) => conditionSql(sql, condition)),
        isIndexed: where.some(({ kind }) => kind !== 'buckets'),
        columns,
      };
      for (const reader of (await snapshot.readers(session, live, definition, layout, part)).readers)
        for await (const chunk of reader) yield rowsIn(chunk);
    } catch (error) {
      throw lockWatch.gaveWay ? gaveWay(table) : error;
    } finally {
      snapshot.close();
    }
  }

  async sqlTable(table: Table, isBackground: boolean): Promise<SqlTable> {
    const [catalog, id] = [await this.#catalog(), Number(table.id)];
    const catalogSnapshot = await catalog.read([id]);
    const live = catalogSnapshot.tables.get(id);
    const definition = live && define(live, catalogSnapshot, this.#selection, '0/0');
    if (!definition || JSON.stringify(tableOf(definition)) !== JSON.stringify(table)) throw changed(table);
    return {
      syntax: POSTGRES_CHECKSUMS,
      columns: sqlColumns(definition, catalogSnapshot.charset.isUtf8),
      from: (conditions) => `FROM ${[rowsOfTable(live), ...conditions].join(' AND ')}`,
      query: (sql) =>
        this.#query(table, isBackground ? `${IN_BACKGROUND} ${sql}` : sql).then(
          (rows) => rows.map((row) => Object.values(row).map((value) => (value === null ? null : String(value)))),
          (error) => {
            if (isBackground && stateOf(error) === CANCELLED) throw tooSlowToCheck(table);
            throw ALTERED_STATES.includes(stateOf(error) ?? '') ? changed(table) : error;
          },
        ),
    };
  }

  async mark(): Promise<string> {
    return markLog((await this.#catalog()).session);
  }

  reached(position: Position, mark: string): boolean {
    return parsePosition(position).lsn >= lsnOf(mark);
  }

  async close(): Promise<void> {
    this.#ending.abort();
  }

  /** Runs a query of a table, and gives way to any session that waits for that table. */
  async #query(table: Table, sql: string): Promise<Record<string, unknown>[]> {
    const [lookout, { signal }] = [(await this.#catalog()).session, this.#ending];
    const session = this.#idle.pop() ?? (await PostgresSession.open(this.#server, signal));
    // Behind a pooler, only a transaction stays with one process.
    const { pid } = await session.row<{ pid: number }>('BEGIN READ ONLY; SELECT pg_backend_pid() AS pid');
    const lockWatch = new LockWatch(
      { areAwaited: () => areLocksAwaited(lookout, [pid]), release: session.close },
      signal,
    );
    try {
      const rows = await session.query(sql, 'patient');
      await session.query('COMMIT');
      if (!lockWatch.gaveWay) this.#idle.push(session);
      return rows;
    } catch (error) {
      session.close();
      throw lockWatch.gaveWay ? gaveWay(table) : error;
    } finally {
      lockWatch.stop();
    }
  }

  #catalog(): Promise<PostgresCatalog> {
    this.#opened ??= PostgresSession.open(this.#server, this.#ending.signal).then(
      (session) => new PostgresCatalog(session, this.#server.publication, this.#selection),
    );
    return this.#opened;
  }

  /** A commit that waits for a synchronous standby is in the stream already, and in no snapshot yet. */
  async #snapshot(after: readonly string[]): Promise<PostgresSnapshot> {
    const { session } = await this.#catalog();
    for (const deadline = this.#clock.now() + this.#server.timeout; ; await this.#clock.sleep(50)) {
      const { now } = await session.row<{ now: string }>('SELECT pg_current_snapshot()::text AS now');
      if (after.every((xid) => sees(now, Number(xid)))) return PostgresSnapshot.hold(this.#server, this.#ending.signal);
      if (this.#clock.now() > deadline) {
        throw new FirnError('VERIFY_INCOMPLETE', 'a replicated transaction is not yet visible at the source', {
          fix: "Check the source's synchronous standby, then verify again.",
        });
      }
    }
  }
}

const changed = (table: SourceName) =>
  new FirnError('VERIFY_INCOMPLETE', `${qualifiedName(table)} was altered, truncated or dropped as it was being read`);

/** Queries for the rows with some keys. Undefined if the server cannot take a value as its column's type. */
async function lookups(
  session: PostgresSession,
  live: LiveTable,
  definition: PostgresDefinition,
  only: NonNullable<ScanRequest['only']>,
): Promise<string[] | undefined> {
  const columns = definition.columns.filter(({ wanted }) => wanted);
  const key = only.columns.flatMap((index) => columns[index] ?? []);
  // Neither is read as firn spells it.
  if (key.some(({ format }) => format.type === OID.money || format.type === OID.bytea)) return undefined;
  const texts = columns.map(({ name }, index) => `${sentBytesSql(quoteName(name))} AS c${index}`);
  const select = `SELECT tableoid::text || ctid::text AS place, ${texts} FROM ${rowsOfTable(live)}`;
  const tuples = only.values.filter((values) => !values.join().includes('\0')).map((row) => `(${row.map(quoteText)})`);
  const queries: string[] = [];
  for (let at = 0; at < tuples.length; at += KEYS_PER_QUERY) {
    const names = key.map(({ name }) => quoteName(name));
    queries.push(`${select} AND (${names}) IN (${tuples.slice(at, at + KEYS_PER_QUERY)})`);
  }
  await session.query('SAVEPOINT lookups');
  try {
    for (const query of queries) await session.query(`${query} LIMIT 0`);
    return queries;
  } catch (error) {
    if (!/^(22|42)/.test(stateOf(error) ?? '')) throw error;
    await session.query('ROLLBACK TO lookups');
    return undefined;
  }
}

async function* fetch(
  session: PostgresSession,
  queries: readonly string[],
  { table, codecs, invalidValues }: RowLayout,
  { transaction }: PostgresSnapshot,
): AsyncGenerator<Change[]> {
  const [writer, places] = [new ImageWriter(), new Set<unknown>()];
  const file = `a query of ${qualifiedName(table)}`;
  const wanted = codecs.filter((codec) => codec !== null);
  for (const query of queries) {
    const changes: Change[] = [];
    for (const row of await session.query<Record<string, string | null>>(query, 'patient')) {
      // Two spellings of a key, as of a padded char(n), can find one row.
      if (places.has(row.place)) continue;
      places.add(row.place);
      for (const [index, codec] of wanted.entries()) {
        const hex = row[`c${index}`];
        if (typeof hex === 'string') codec(writer, Buffer.from(hex, 'hex'), 0, hex.length / 2);
        else writer.null();
      }
      const change: Change = {
        kind: 'copy',
        table,
        before: null,
        after: writer.finish(),
        transaction,
        file,
        offset: null,
      };
      changes.push(invalidValues.length > 0 ? { ...change, invalidValues: invalidValues.splice(0) } : change);
    }
    yield changes;
  }
}
