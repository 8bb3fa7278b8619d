import { type Clock, systemClock } from '../../core/clock.ts';
import { rowsIn } from '../../core/copy-block.ts';
import { FirnError } from '../../core/error.ts';
import type { Change, Position, State } from '../../core/event.ts';
import {
  BACKGROUND_STATEMENT_MS,
  type InspectedTable,
  type Inspector,
  type ScanRequest,
  tooSlowToCheck,
} from '../../core/inspector.ts';
import type { SqlTable } from '../../core/sql-table.ts';
import { qualifiedName, type SourceName, type Table } from '../../core/table.ts';
import { conditionSql, whereSql } from '../../sql/slice.ts';
import { gaveWay, LockWatch } from '../database/lock-watch.ts';
import { whyBehind } from '../database/table-state.ts';
import { Charsets } from './binlog/charsets.ts';
import { type Connection, quoteName, quoteText } from './binlog/connection.ts';
import { errnoOf } from './binlog/failure.ts';
import { GtidSet } from './binlog/gtid.ts';
import { literalOf } from './binlog/literals.ts';
import { type Choice, type Listed, type LiveTable, MysqlCatalog } from './catalog.ts';
import { MYSQL_CHECKSUMS, sqlColumns } from './checksum.ts';
import { define, type StoredDefinition, storedDefinitions, tableOf } from './definition.ts';
import { Lookout } from './lookout.ts';
import { type Name, sqlName } from './names.ts';
import { isAtOrPast, type Point, parsePosition } from './position.ts';
import { connect, evaluate, type MysqlServer, readFacts, readGtids, readHead } from './server.ts';
import { SnapshotReader } from './snapshot.ts';
import { isShortString, partsOf } from './types.ts';

/** Past this many bytes of keys, one pass over the table is the better way. */
const LONGEST_LOOKUP = 2 ** 20;

/** Milliseconds. The server sums a whole table in silence. */
const SUM_TIMEOUT = 6 * 3_600_000;
/** A column, a table or a database is gone, the table was rebuilt, or its lock was not to be had. */
const ALTERED_ERRORS = [1054, 1146, 1049, 1412, 1205, 1213];
/** A statement has run past its time limit, on MySQL and on MariaDB. */
const TIMED_OUT_ERRORS = [3024, 1969];

const changed = (table: SourceName) =>
  new FirnError('VERIFY_INCOMPLETE', `${qualifiedName(table)} was altered, dropped or locked as it was being read`);

/** Reads tables in plain snapshots, one at a time. */
export class MysqlInspector implements Inspector {
  readonly #server: MysqlServer;
  readonly #choice: Choice;
  readonly #clock: Clock;
  readonly #ending = new AbortController();
  /** Connections for `#query`. */
  readonly #idle: Connection[] = [];
  #lookout: Lookout | undefined;
  #opened: Promise<{ catalog: MysqlCatalog; charsets: Charsets }> | undefined;
  /** By `sqlName`. Only the state entries know the ids of tables and columns. */
  #stored = new Map<string, StoredDefinition>();

  constructor(server: MysqlServer, choice: Choice, clock: Clock = systemClock) {
    this.#clock = clock;
    this.#server = { ...server, copyConnections: 1 };
    this.#choice = choice;
  }

  async tables(state: State): Promise<InspectedTable[]> {
    const { catalog } = await this.#open();
    this.#stored = new Map(storedDefinitions(state).map((stored) => [sqlName(stored), stored]));
    const { tables } = await catalog.list((name) => this.#stored.has(sqlName(name)));
    return tables.map(({ schema, name }) => {
      const stored = this.#stored.get(sqlName({ schema, name }));
      return {
        schema,
        name,
        behind: whyBehind(stored, stored?.stale),
        isDoubted: stored?.unconfirmed !== undefined && !stored.stale,
      };
    });
  }

  async describe(name: SourceName): Promise<Table> {
    const listed = await this.#find(name);
    const live = await (await this.#open()).catalog.describeOne(listed);
    if (!live) throw changed(name);
    return this.#tableOf(live);
  }

  async *scan(table: Table, { only, where, after = [] }: ScanRequest): AsyncGenerator<readonly Change[]> {
    const { catalog, charsets } = await this.#open();
    const { connection, facts } = catalog;
    // With no GTIDs, only the table's lock shows that its logged commits have become visible.
    const locks = after.length > 0 && !facts.hasGtids;
    if (after.length > 0 && facts.hasGtids) await this.#awaitVisible(connection, after);
    const snapshots = new SnapshotReader(this.#server, catalog, charsets, this.#ending.signal, this.#clock);
    let lockWatch: LockWatch | undefined;
    try {
      const snapshot = await snapshots.take(await this.#find(table), locks);
      if (!snapshot || JSON.stringify(this.#tableOf(snapshot.live)) !== JSON.stringify(table)) throw changed(table);
      lockWatch = snapshots.watchLocks(snapshot);
      const sql = { syntax: MYSQL_CHECKSUMS, columns: sqlColumns(snapshot.live.columns) };
      const conditions = (where ?? []).map((condition) => conditionSql(sql, condition));
      if (only) conditions.push(lookup(snapshot.live, table, only));
      for (const reader of await snapshots.readers(snapshot, table, [conditions.join(' AND ') || 'TRUE']))
        for await (const chunk of reader) yield rowsIn(chunk);
    } catch (error) {
      throw lockWatch?.gaveWay ? gaveWay(table) : error;
    } finally {
      snapshots.close();
    }
  }

  async sqlTable(table: Table, isBackground: boolean): Promise<SqlTable> {
    const { catalog } = await this.#open();
    const live = await catalog.describeOne(await this.#find(table));
    if (!live || JSON.stringify(this.#tableOf(live)) !== JSON.stringify(table)) throw changed(table);
    return {
      syntax: MYSQL_CHECKSUMS,
      columns: sqlColumns(live.columns),
      from: (conditions) => `FROM ${sqlName(live)}${whereSql(conditions)}`,
      query: (sql) =>
        this.#query(live, isBackground ? timeLimited(catalog.connection, sql) : sql).catch((error) => {
          const errno = errnoOf(error) ?? 0;
          if (isBackground && TIMED_OUT_ERRORS.includes(errno)) throw tooSlowToCheck(table);
          throw ALTERED_ERRORS.includes(errno) ? changed(table) : error;
        }),
    };
  }

  async mark(): Promise<string> {
    const { connection, facts } = (await this.#open()).catalog;
    const { file, offset } = await readHead(connection);
    return JSON.stringify({ file, offset, server: facts.identity } satisfies Point);
  }

  reached(position: Position, mark: string): boolean {
    const [point, wanted] = [parsePosition(position), parsePosition(mark)];
    return point.server === wanted.server && isAtOrPast(point, wanted);
  }

  async close(): Promise<void> {
    this.#ending.abort();
  }

  /** Runs a query of a table, and gives way to any session that waits for that table. */
  async #query(table: LiveTable, sql: string): Promise<(string | null)[][]> {
    const [{ facts }, { signal }] = [(await this.#open()).catalog, this.#ending];
    this.#lookout ??= new Lookout(this.#server, facts, signal);
    const [lookout, connection] = [this.#lookout, this.#idle.pop() ?? (await connect(this.#server, signal, facts))];
    const areAwaited = () => lookout.isAwaited(sqlName(table));
    const lockWatch = new LockWatch({ areAwaited, release: () => void lookout.end(connection) }, signal);
    try {
      const rows = await connection.query(sql, SUM_TIMEOUT);
      if (!lockWatch.gaveWay) this.#idle.push(connection);
      return rows.map((row) => Object.values(row));
    } catch (error) {
      connection.close();
      throw lockWatch.gaveWay ? gaveWay(table) : error;
    } finally {
      lockWatch.stop();
    }
  }

  #open(): Promise<{ catalog: MysqlCatalog; charsets: Charsets }> {
    this.#opened ??= connect(this.#server, this.#ending.signal).then(async (connection) => ({
      catalog: new MysqlCatalog(connection, await readFacts(connection), this.#choice),
      charsets: new Charsets((sql) => connection.query(sql)),
    }));
    return this.#opened;
  }

  async #find({ schema = '', name }: SourceName): Promise<Listed> {
    const listed = await (await this.#open()).catalog.find({ schema, name } satisfies Name);
    if (!listed) throw changed({ schema, name });
    return listed;
  }

  #tableOf(live: LiveTable): Table {
    const stored = this.#stored.get(sqlName(live));
    return tableOf(define(live, stored?.id ?? qualifiedName(live), stored), this.#choice.selection);
  }

  /** A commit that waits for a semi-synchronous replica is in the stream already, and in no snapshot yet. */
  async #awaitVisible(connection: Connection, after: readonly string[]): Promise<void> {
    const gtids = after.filter((id) => !/^.+\.\d+:\d+$/.test(id));
    for (const deadline = this.#clock.now() + this.#server.timeout; ; await this.#clock.sleep(50)) {
      const visible = GtidSet.parse(connection.flavour, await visibleGtids(connection));
      if (gtids.every((gtid) => visible.has(gtid))) return;
      if (this.#clock.now() < deadline) continue;
      throw new FirnError('VERIFY_INCOMPLETE', 'a replicated transaction is not yet visible at the source', {
        fix: "Check the source's semi-synchronous replica, then verify again.",
      });
    }
  }
}

function timeLimited({ flavour }: Connection, select: string): string {
  return flavour === 'mariadb'
    ? `SET STATEMENT max_statement_time = ${BACKGROUND_STATEMENT_MS / 1000} FOR ${select}`
    : select.replace(/^SELECT/, `SELECT /*+ MAX_EXECUTION_TIME(${BACKGROUND_STATEMENT_MS}) */`);
}

async function visibleGtids(connection: Connection): Promise<string> {
  if (connection.flavour === 'mysql') return readGtids(connection);
  const rows = await connection.query("SHOW STATUS LIKE 'binlog\\_snapshot\\_%'");
  const [file, offset] = ['file', 'position'].map((end) => rows.find((row) => row.Variable_name?.endsWith(end))?.Value);
  return evaluate(connection, `BINLOG_GTID_POS(${quoteText(file ?? '')}, ${Number(offset)})`);
}

/** One condition, so that no row comes twice. It may let other rows through. */
function lookup(live: LiveTable, table: Table, only: NonNullable<ScanRequest['only']>): string {
  // Values of other types are not always compared as firn spells them.
  const usable = only.columns.flatMap((index, at) => {
    const column = live.columns.find(({ name }) => name === table.columns[index]?.name);
    const parts = column && partsOf(column);
    // The server refuses to compare a column with text that its character set cannot hold.
    const takesText = column?.charset === null || column?.charset === 'utf8mb4';
    return parts && (parts.family === 'integer' || (isShortString(parts) && takesText)) ? { column, at } : [];
  });
  if (usable.length === 0) return 'TRUE';
  const tuples = only.values.flatMap((values) => {
    const literals = usable.map(({ column, at }) => literalOf(column, values[at] ?? ''));
    return literals.includes(undefined) ? [] : `(${literals})`;
  });
  const condition = `(${usable.map(({ column }) => quoteName(column.name))}) IN (${tuples})`;
  return tuples.length === 0 ? 'FALSE' : condition.length > LONGEST_LOOKUP ? 'TRUE' : condition;
}
