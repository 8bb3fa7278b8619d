import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'vitest';
import type { Standin } from '../../../standin/index.ts';
import { FirnProcess, firn, type Outcome } from '../../../support/firn.ts';
import { Folder } from '../../../support/folder.ts';
import { type PostgresServer, Sql } from '../../../support/postgres.ts';

/** `entries` has no key, so a change applied twice shows as a row too many. */
const SCHEMA = [
  'CREATE SCHEMA shop',
  'CREATE TABLE shop.accounts (id int PRIMARY KEY, balance bigint, note text)',
  'CREATE TABLE shop.entries (step int, note text)',
  'ALTER TABLE shop.entries REPLICA IDENTITY FULL',
  "INSERT INTO shop.accounts SELECT n, 9007199254740993, 'café ' || n FROM generate_series(1, 50) n",
];

/** A PostgreSQL database that can be kept busy, and a pipeline named `shop` that reads it. */
export class Shop implements AsyncDisposable {
  readonly sql: Sql;
  readonly slot: string;
  readonly config: string;
  readonly #folder = new Folder();
  #steps = 0;
  #load: Promise<void> | undefined;
  #busy = false;

  private constructor(sql: Sql, url: string, slot: string, properties: string) {
    this.sql = sql;
    this.slot = slot;
    const source = `firn.source=postgres\nfirn.source.url=${url}\nfirn.postgres.slot=${slot}`;
    const pace =
      'gg.handler.snowflake.fileRollInterval=100ms\ngg.eventhandler.snowflake.connectionRetryIntervalSeconds=1';
    this.config = this.#folder.write('shop.properties', `${source}\n${pace}\n${properties}`);
  }

  static async open(server: PostgresServer, properties: string): Promise<Shop> {
    const database = await server.createDatabase();
    const sql = await Sql.open(server.url(database));
    await sql.run(...SCHEMA);
    return new Shop(sql, server.url(database), `firn_${database}`, properties);
  }

  /** One transaction, with an insert, an update, a key change and a delete. */
  async step(): Promise<void> {
    const n = ++this.#steps;
    const nth = (offset: number) => `(SELECT id FROM shop.accounts ORDER BY id OFFSET ${offset % 40} LIMIT 1)`;
    await this.sql.run(
      `INSERT INTO shop.accounts VALUES (${1000 + 2 * n}, ${n}, NULL);
      UPDATE shop.accounts SET balance = balance + ${n} WHERE id = ${nth(n * 7)};
      UPDATE shop.accounts SET id = ${1001 + 2 * n} WHERE id = ${nth(n * 11)};
      DELETE FROM shop.accounts WHERE id = ${nth(n * 13)};
      INSERT INTO shop.entries VALUES (${n}, 'step')`,
    );
  }

  startLoad(): void {
    this.#busy = true;
    this.#load = (async () => {
      while (this.#busy) await this.step().then(() => sleep(25));
    })();
  }

  async stopLoad(): Promise<void> {
    this.#busy = false;
    await this.#load;
  }

  start(): FirnProcess {
    return new FirnProcess(['run', '-c', this.config]);
  }

  async once(): Promise<Outcome> {
    const outcome = await firn(['run', '--once', '-c', this.config]);
    expect(outcome.exit, outcome.stderr).toBe(0);
    return outcome;
  }

  async expectEqual(standin: Standin): Promise<void> {
    for (const query of [
      'SELECT id, balance, note FROM shop.accounts ORDER BY id',
      'SELECT step, note FROM shop.entries ORDER BY step',
    ])
      expect((await standin.query(query)).map(Object.values)).toEqual((await this.sql.run(query)).map(Object.values));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stopLoad();
    await this.sql[Symbol.asyncDispose]();
    this.#folder[Symbol.dispose]();
  }
}

export function batchesOf(process: FirnProcess): number {
  return process.logs.filter(({ msg }) => msg === 'batch committed').length;
}
