import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { type DatabaseSource, isDatabase } from '../../../src/core/database.ts';
import { asFirnError, type FirnError } from '../../../src/core/error.ts';
import type { State } from '../../../src/core/event.ts';
import { type Log, silentLog } from '../../../src/core/log.ts';
import { openTarget } from '../../../src/operations/open.ts';
import type { RunChoices } from '../../../src/operations/run/choices.ts';
import { openPipeline, type OpenPipeline as Parts } from '../../../src/operations/run/pipeline.ts';
import { eventually, firn, type Outcome, rowsOf } from '../../support/firn.ts';
import { Folder } from '../../support/folder.ts';
import { IS_LONG_RUN, inLongRun } from '../../support/long.ts';
import { type Kind, MysqlServer, type Sql } from '../../support/mysql.ts';
import type { Row } from '../../support/postgres.ts';
import { type Properties, recopiesIn, sorted } from '../postgres/pipeline.ts';

export const KINDS: Kind[] = ['mysql', 'mariadb', ...inLongRun('mysql8')];

/** For a case in which the server plays no part of its own. CI runs it on the one that is fastest. */
export function onAnyServer(kind: Kind): (name: string, body: () => Promise<void>) => void {
  return kind === 'mariadb' || IS_LONG_RUN ? test : () => {};
}

/** The same, for a case that needs cascades to be left out of the log. The newest MySQL logs them. */
export function withUnloggedCascades(kind: Kind): ReturnType<typeof onAnyServer> {
  return kind === 'mysql' ? () => {} : onAnyServer(kind);
}

/** Starts one server for the tests of the enclosing suite. */
export function sharedServer(kind: Kind, settings?: Properties): () => MysqlServer {
  let server: MysqlServer;
  beforeAll(async () => {
    server = await MysqlServer.start(kind, settings);
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());
  return () => server;
}

/** The real pipeline, running in this process. */
export class Run implements AsyncDisposable {
  readonly messages: string[] = [];
  readonly ended: Promise<FirnError | undefined>;
  /** How often the target was asked for rows. */
  targetQueries = 0;
  readonly #parts: Promise<Parts>;
  readonly #stop = new AbortController();

  /** `resync` is asked for before the run begins, as the command does where no daemon runs. */
  constructor(config: string, choices: RunChoices, resync: string[] = []) {
    const write = (_: unknown, message: string) => void this.messages.push(message);
    const log: Log = { debug() {}, info: write, warn: write, error: write };
    this.#parts = openPipeline(loadSettings(config).settings, log, choices);
    this.ended = this.#parts
      .then(async (parts) => {
        const query = parts.target.query.bind(parts.target);
        parts.target.query = (sql) => {
          this.targetQueries++;
          return query(sql);
        };
        if (resync.length > 0) await (await this.source()).resync(resync);
        await parts.run(this.#stop.signal);
      })
      .then(() => undefined, asFirnError);
  }

  /** The tables that it copied again or compared in place of that, each with its reason. */
  get recopies(): string[] {
    return recopiesIn(this.messages).map((line) => line.replace(/^\w+\./, ''));
  }

  async source(): Promise<DatabaseSource> {
    const { source } = await this.#parts;
    if (!isDatabase(source)) throw new Error('the source is not a database');
    return source;
  }

  logs(pattern: RegExp): Promise<void> {
    return eventually(() => expect(this.messages.join('\n')).toMatch(pattern));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stop.abort();
    expect(await this.ended).toBeUndefined();
  }
}

/** A database of its own, and a properties file that replicates it to DuckDB. */
export class Pipeline implements AsyncDisposable {
  readonly database: string;
  readonly folder = new Folder();
  readonly config = this.folder.path('firn.properties');
  sql: Sql;
  #properties: Properties;

  private constructor(server: MysqlServer, database: string, sql: Sql) {
    this.database = database;
    this.sql = sql;
    this.#properties = {
      'firn.name': `${database}_replica`,
      'firn.source': 'mysql',
      'firn.source.url': server.url(database),
      'gg.handler.snowflake.fileRollInterval': '200ms',
    };
  }

  static async on(server: MysqlServer, properties: Properties = {}): Promise<Pipeline> {
    const database = await server.createDatabase();
    const pipeline = new Pipeline(server, database, await server.session(database));
    pipeline.set(properties);
    return pipeline;
  }

  set(properties: Properties): void {
    this.#properties = { ...this.#properties, ...properties };
    const lines = Object.entries(this.#properties).map(([key, value]) => `${key}=${value}\n`);
    this.folder.write('firn.properties', lines.join(''));
  }

  /** Points the pipeline and its session at another server, or at one that has been restarted. */
  async moveTo(server: MysqlServer): Promise<void> {
    await this.sql[Symbol.asyncDispose]();
    this.sql = await server.session(this.database);
    this.set({ 'firn.source.url': server.url(this.database) });
  }

  start(choices: RunChoices = {}): Run {
    return new Run(this.config, choices);
  }

  firn(command: string, ...args: string[]): Promise<Outcome> {
    return firn([command, '-c', this.config, ...args]);
  }

  /** Runs to the end of the log, which must succeed. */
  async once(choices: RunChoices = {}, resync?: string[]): Promise<Run> {
    const run = new Run(this.config, { once: true, ...choices }, resync);
    const failure = await run.ended;
    if (failure) throw failure;
    return run;
  }

  async sync(...statements: string[]): Promise<Run> {
    await this.sql.run(...statements);
    return this.once();
  }

  async storedState(): Promise<State> {
    const target = await openTarget(loadSettings(this.config).settings, silentLog);
    const stored = await target.peek().finally(() => target.close());
    return stored?.checkpoint.state ?? new Map();
  }

  /** In `query`, `@.` stands for the database. */
  target(query: string): Promise<Row[]> {
    return rowsOf(this.config, query.replaceAll('@.', `${this.database}.`));
  }

  /** For columns that both sides spell alike. By default, all that the source has. */
  async expectEqual(table: string, columns?: string): Promise<void> {
    const names = columns ?? (await this.sql.run(`SHOW COLUMNS FROM ${table}`)).map(({ Field }) => Field).join();
    const query = `SELECT ${names} FROM ${this.database}.${table}`;
    expect(sorted(await this.target(query)), table).toEqual(sorted(await this.sql.run(query)));
  }

  becomesEqual(table: string, columns?: string): Promise<void> {
    return eventually(() => this.expectEqual(table, columns));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.sql[Symbol.asyncDispose]();
    this.folder[Symbol.dispose]();
  }
}

/** A derived table with the numbers from 1 to `count`, at most 100,000, in its column n. */
export function numbers(count: number): string {
  const digits = `(SELECT 0 AS d ${[1, 2, 3, 4, 5, 6, 7, 8, 9].map((digit) => `UNION ALL SELECT ${digit}`).join(' ')})`;
  const places = Array.from({ length: String(count - 1).length }, (_, place) => place);
  const n = `1 + ${places.map((place) => `p${place}.d * ${10 ** place}`).join(' + ')}`;
  return `(SELECT ${n} AS n FROM ${places.map((place) => `${digits} p${place}`)} WHERE ${n} <= ${count}) numbers`;
}
