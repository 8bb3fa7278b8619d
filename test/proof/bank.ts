import { setTimeout as sleep } from 'node:timers/promises';
import type { Row } from '../support/postgres.ts';
import { Dice } from './dice.ts';
import type { Client, Database } from './servers.ts';

export const TABLES = ['checking', 'savings', 'cheques', 'branches'] as const;
const OPENING = 1000;
const TELLERS = 2;

/**
 * Money that moves between three tables while its total stays the same, so that a torn, lost or repeated transaction
 * shows in one query. `cheques` has no key and holds equal rows. No table is ever empty.
 */
export class Bank implements AsyncDisposable {
  readonly database: Database;
  readonly total: number;
  commits = 0;
  migrations = 0;
  readonly #accounts: number;
  readonly #dice: Dice;
  #closing = new AbortController();
  #tellers: Promise<void>[] = [];

  private constructor(database: Database, accounts: number, seed: number) {
    this.database = database;
    this.total = 2 * accounts * OPENING;
    this.#accounts = accounts;
    this.#dice = new Dice('bank', seed);
  }

  /** `accounts` must be even. */
  static async create(database: Database, accounts: number, seed = 0): Promise<Bank> {
    const bank = new Bank(database, accounts, seed);
    const rows = Array.from({ length: accounts }, (_, at) => `(${at + 1}, ${OPENING}, '${`holder ${at} `.repeat(8)}')`);
    await bank.run(
      ...['checking', 'savings'].flatMap((table) => [
        `CREATE TABLE ${table} (id integer PRIMARY KEY, amount bigint NOT NULL, holder varchar(200))`,
        `INSERT INTO ${table} VALUES ${rows}`,
      ]),
      'CREATE TABLE cheques (teller integer, amount bigint NOT NULL)',
      ...(database.kind === 'postgres' ? ['ALTER TABLE cheques REPLICA IDENTITY FULL'] : []),
      'INSERT INTO cheques VALUES (-1, 0)',
      'CREATE TABLE branches (id integer PRIMARY KEY, visits integer NOT NULL)',
      'INSERT INTO branches VALUES (0, 0), (1, 0)',
    );
    return bank;
  }

  async run(...statements: string[]): Promise<Row[]> {
    await using client = await this.database.connect();
    return await client.run(...statements);
  }

  /** Two tellers work side by side, so that transactions interleave, and wait `pause` milliseconds after each. */
  open(pause: number): void {
    this.#closing = new AbortController();
    this.#tellers = Array.from({ length: TELLERS }, (_, teller) => this.#work(teller, pause));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#tellers);
  }

  /**
   * Makes the next schema change of a fixed cycle. Those that may need a new copy are made to `branches`, which holds
   * no money, because a table gets no changes while it waits for its copy.
   */
  async migrate(): Promise<void> {
    const n = Math.floor(this.migrations / 6);
    const retype = this.database.kind === 'postgres' ? `ALTER COLUMN staff${n} TYPE` : `MODIFY staff${n}`;
    const round = [
      `ALTER TABLE checking ADD COLUMN rate${n} integer DEFAULT 7`,
      `ALTER TABLE branches ADD COLUMN staff${n} integer DEFAULT 3`,
      `ALTER TABLE savings RENAME COLUMN holder${n || ''} TO holder${n + 1}`,
      `ALTER TABLE branches ${retype} bigint`,
      `ALTER TABLE checking RENAME COLUMN rate${n} TO fee${n}`,
      `ALTER TABLE branches DROP COLUMN staff${n}`,
    ];
    await this.run(round[this.migrations++ % round.length] as string);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #work(teller: number, pause: number): Promise<void> {
    let client: Client | undefined;
    for (; !this.#closing.signal.aborted; await sleep(pause)) {
      try {
        client ??= await this.database.connect();
        const ending = this.#dice.oneIn(10) ? 'ROLLBACK' : 'COMMIT';
        const visit = `UPDATE branches SET visits = visits + 1 WHERE id = ${teller}`;
        await client.run('BEGIN', ...this.#business(teller), visit, ending);
        if (ending === 'COMMIT') this.commits++;
      } catch {
        // The server is restarting, or chose this teller as a deadlock's victim.
        await Promise.resolve(client?.[Symbol.asyncDispose]()).catch(() => {});
        client = undefined;
      }
    }
    await client?.[Symbol.asyncDispose]();
  }

  /** Each teller has accounts of its own. A savings account's key changes its sign now and then. */
  #business(teller: number): string[] {
    const dice = this.#dice;
    const [id, sum] = [1 + teller + TELLERS * dice.below(Math.min(this.#accounts / TELLERS, 40)), 1 + dice.below(9999)];
    const credit = (table: string, amount: number | string) =>
      `UPDATE ${table} SET amount = amount + ${amount} WHERE id IN (${id}, ${-id})`;
    const drawn = `FROM cheques WHERE teller = ${teller}`;
    return dice.pick([
      [credit('checking', -sum), credit('savings', sum)],
      [credit('savings', -sum), `UPDATE savings SET id = -id WHERE id IN (${id}, ${-id})`, credit('checking', sum)],
      [credit('checking', -2 * sum), `INSERT INTO cheques VALUES (${teller}, ${sum}), (${teller}, ${sum})`],
      [`INSERT INTO cheques VALUES (${teller}, ${sum})`, credit('savings', -sum)],
      [credit('savings', `(SELECT COALESCE(SUM(cheques.amount), 0) ${drawn})`), `DELETE ${drawn}`],
    ]);
  }
}
