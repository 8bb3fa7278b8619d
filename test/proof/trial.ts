import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect } from 'vitest';
import { sorted } from '../sources/postgres/pipeline.ts';
import type { Standin } from '../standin/index.ts';
import { eventually, FirnProcess } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import type { Row } from '../support/postgres.ts';
import { snowflakeProperties } from '../support/rig.ts';
import { type Bank, TABLES } from './bank.ts';

export type Properties = Record<string, string | number>;

const LOCKED = /Could not set lock/;
/** What DuckDB says while the tables, or the file, have not been made yet. */
const NOT_YET = /does not exist|not a valid DuckDB|Could not read enough bytes/;
let trials = 0;

/** A pipeline from a bank to DuckDB or the stand-in, with checks that read the target without going through firn. */
export class Trial implements AsyncDisposable {
  readonly bank: Bank;
  readonly name = `bank${++trials}`;
  readonly folder = new Folder();
  /** How many times the total has been checked. */
  checks = 0;
  readonly #standin: Standin | undefined;
  readonly #daemons: FirnProcess[] = [];
  #properties: Properties;
  #reader: Promise<DuckDBInstance> | undefined;

  /** Give each trial a stand-in of its own, or none for DuckDB. */
  constructor(bank: Bank, standin?: Standin, properties: Properties = {}) {
    this.bank = bank;
    this.#standin = standin;
    this.#properties = {
      'firn.name': this.name,
      'firn.source': bank.database.kind,
      'firn.source.url': bank.database.url(),
      'gg.handler.snowflake.fileRollInterval': '200ms',
      'gg.eventhandler.snowflake.connectionRetries': 1000,
      'gg.eventhandler.snowflake.connectionRetryIntervalSeconds': 1,
      ...(standin ? {} : { 'gg.target': 'duckdb', 'firn.duckdb.path': this.folder.path('replica.duckdb') }),
      ...properties,
    };
  }

  /** `properties` hold for this process and the later ones. */
  start(properties: Properties = {}): FirnProcess {
    this.#properties = { ...this.#properties, ...properties };
    const daemon = new FirnProcess(['run', '-c', this.writeConfig()]);
    this.#daemons.push(daemon);
    return daemon;
  }

  /** Returns the path of the properties file. */
  writeConfig(): string {
    const lines = Object.entries(this.#properties).map(([key, value]) => `${key}=${value}\n`);
    const target = this.#standin ? snowflakeProperties(this.#standin.jdbcUrl) : '';
    return this.folder.write('firn.properties', target + lines.join(''));
  }

  /** Checks the total, in one statement. Tables come in one by one at first, and from then on must all stay. */
  async checkTotal(): Promise<void> {
    const { schema } = this.bank.database;
    const sums = ['checking', 'savings', 'cheques'].map((table) => `(SELECT SUM(amount) FROM ${schema}.${table})`);
    const rows = await this.query(`SELECT ${sums.join(' + ')} AS total`).catch((error) =>
      this.checks === 0 && NOT_YET.test(error.message) ? [] : Promise.reject(error),
    );
    const [total] = Object.values(rows[0] ?? {});
    if (!total && this.checks === 0) return;
    expect(Number(total), `the total at check ${++this.checks}\n${this.#log}`).toBe(this.bank.total);
  }

  /** Keeps checking the total until `done`. The daemon must not exit meanwhile. */
  async watch(daemon: FirnProcess, done: () => boolean, ms = 300_000): Promise<void> {
    for (let [deadline, nextCheck] = [Date.now() + ms, 0]; !done(); await sleep(10)) {
      expect(daemon.child.exitCode, `firn exited\n${this.#log}`).toBeNull();
      expect(Date.now() < deadline, `timed out waiting\n${this.#log}`).toBe(true);
      if (Date.now() < nextCheck) continue;
      await this.checkTotal();
      nextCheck = Date.now() + 500;
    }
  }

  /** Keeps checking the total until the daemon has logged `text` that many more times. */
  untilLogged(daemon: FirnProcess, text: string, times = 1): Promise<void> {
    const from = daemon.stderr.length;
    return this.watch(daemon, () => daemon.stderr.slice(from).split(text).length > times);
  }

  /** Closes the bank, and waits until every row of every table is equal and nothing was rejected. */
  async expectEqual(daemon: FirnProcess): Promise<void> {
    const { bank } = this;
    await bank.close();
    const source = await Promise.all(TABLES.map((table) => bank.run(`SELECT * FROM ${table}`)));
    const compare = async () => {
      for (const [index, rows] of [...source.entries()].reverse()) {
        const query = `SELECT ${Object.keys(rows[0] ?? {})} FROM ${bank.database.schema}.${TABLES[index]}`;
        expect(sorted(await this.query(query)), `${TABLES[index]}\n${this.#log}`).toEqual(sorted(rows));
      }
    };
    // Every transaction counts a visit, so the small table tells when the large ones are worth reading.
    await eventually(async () => {
      if (daemon.child.exitCode !== null) return;
      // Reading a DuckDB file locks firn out of it, so each attempt first leaves firn a turn.
      await sleep(200);
      await compare();
    }, 180_000);
    expect(daemon.child.exitCode, `firn exited\n${this.#log}`).toBeNull();
    await this.checkTotal();
    expect(await this.query(`SELECT REASON FROM _FIRN.${this.name}_REJECTS`)).toEqual([]);
  }

  async query(sql: string): Promise<Row[]> {
    if (this.#standin) return this.#standin.query(sql);
    const path = String(this.#properties['firn.duckdb.path']);
    if (!existsSync(path)) throw new Error(`${path} does not exist`);
    this.#reader ??= DuckDBInstance.create(':memory:', { threads: '1' });
    const connection = await (await this.#reader).connect();
    try {
      const attach = () => connection.run(`ATTACH '${path}' AS replica (READ_ONLY); USE replica`).then(() => true);
      while (!(await attach().catch((error) => (LOCKED.test(error.message) ? false : Promise.reject(error)))))
        await sleep(15);
      return (await connection.runAndReadAll(`SELECT COLUMNS(*)::VARCHAR FROM (${sql})`)).getRowObjects() as Row[];
    } finally {
      await connection.run('USE memory; DETACH DATABASE IF EXISTS replica');
      connection.closeSync();
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#daemons.map((daemon) => daemon.stop('SIGKILL')));
    (await this.#reader)?.closeSync();
    this.folder[Symbol.dispose]();
  }

  get #log(): string {
    return this.#daemons
      .slice(-2)
      .map(({ stderr }) => stderr.slice(-4000))
      .join('--- the next process\n');
  }
}
