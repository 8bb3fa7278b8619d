import { setTimeout as sleep } from 'node:timers/promises';
import type { Sql } from '../../support/postgres.ts';

/** Few names, so that they are often reused. */
const TABLES = ['ta', 'tb', 'tc', 'td'];
const COLUMNS = ['ca', 'cb', 'cc', 'cd', 'ce'];
const TYPES = ['int', 'bigint', 'varchar(30)', 'text'];

/** A seeded run of DDL and DML, some of it sharing a transaction. Statements that the server refuses are passed over. */
export class Migrations {
  readonly #sql: Sql;
  #state: number;

  constructor(sql: Sql, seed: number) {
    this.#sql = sql;
    this.#state = seed;
  }

  async tables(): Promise<string[]> {
    const rows = await this.#sql.run("SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1");
    return rows.map(({ tablename }) => tablename as string);
  }

  async prepare(): Promise<void> {
    for (const [index, name] of TABLES.slice(0, 3).entries()) await this.#sql.run(this.#create(name, index));
  }

  async run(transactions: number, pause = 0): Promise<void> {
    for (let count = 0; count < transactions; count++) {
      await this.#sql.run('BEGIN');
      for (let left = this.#pick([1, 1, 1, 2, 5]); left > 0; left--) {
        const table = this.#pick(await this.tables());
        const rows = await this.#sql.run(`SELECT attname FROM pg_attribute
          WHERE attrelid = '${table}'::regclass AND attname LIKE 'c_' ORDER BY attnum`);
        const columns = rows.map(({ attname }) => attname as string);
        const statement = this.#below(3) === 0 ? this.#ddl(table, columns) : this.#dml(table, columns);
        // A savepoint would give the statement a transaction id of its own, which most real migrations do not have.
        const isRefused = await this.#sql.run(statement).then(
          () => false,
          () => true,
        );
        if (isRefused) break;
      }
      await this.#sql.run('COMMIT');
      if (pause) await sleep(pause);
    }
  }

  #create(name: string, kind: number): string {
    const create = `CREATE TABLE ${name} (id int NOT NULL, alt int NOT NULL, ca int, cb varchar(30));
      INSERT INTO ${name} SELECT n, n, n % 3, n FROM generate_series(1, 8) n;`;
    const key = kind === 2 ? '' : `ALTER TABLE ${name} ADD PRIMARY KEY (id);`;
    return create + key + (kind > 0 ? `ALTER TABLE ${name} REPLICA IDENTITY FULL` : '');
  }

  #dml(table: string, columns: string[]): string {
    const [fresh, some] = [10 + this.#below(1e6), `id % 5 = ${this.#below(5)}`];
    const value = () => this.#pick([`'${this.#below(100)}'`, `'${this.#below(100)}'`, 'NULL', 'DEFAULT']);
    const insert = () =>
      `INSERT INTO ${table} (${['id', 'alt', ...columns]}) VALUES (${[fresh, fresh, ...columns.map(value)]})`;
    return this.#pick([
      insert,
      insert,
      () => `UPDATE ${table} SET ${this.#pick(columns)} = ${value()} WHERE ${some}`,
      () => `UPDATE ${table} SET id = id + ${fresh}, alt = alt + ${fresh} WHERE ${some}`,
      () => `DELETE FROM ${table} WHERE id % 11 = ${this.#below(11)}`,
    ])();
  }

  #ddl(table: string, columns: string[]): string {
    const [alter, column] = [`ALTER TABLE ${table}`, this.#pick(columns)];
    const free = this.#pick(COLUMNS.filter((name) => !columns.includes(name)));
    const add = `ADD ${free} ${this.#pick(TYPES)}`;
    const dropKey = `DO $$ BEGIN EXECUTE '${alter} DROP CONSTRAINT ' ||
      (SELECT conname FROM pg_constraint WHERE conrelid = '${table}'::regclass AND contype = 'p'); END $$`;
    const often = [
      `${alter} ${add}`,
      `${alter} ${add} DEFAULT '${this.#below(100)}'`,
      `${alter} DROP ${column}`,
      `${alter} RENAME ${column} TO ${free}`,
      `${alter} DROP ${column}, ADD ${column} ${this.#pick(TYPES)} DEFAULT '${this.#below(100)}'`,
    ];
    return this.#pick([
      ...often,
      ...often,
      `${alter} ${add} DEFAULT (random() * 100)::int`,
      `${alter} ALTER ${column} TYPE ${this.#pick(TYPES)}`,
      `${alter} ALTER ${column} TYPE ${this.#pick(TYPES)} USING length(${column}::text) + id % 7`,
      `${alter} ALTER ${column} SET DEFAULT '${this.#below(100)}'`,
      `${alter} RENAME TO ${this.#pick(TABLES)}`,
      `${alter} REPLICA IDENTITY FULL`,
      `${dropKey}; ${alter} ADD PRIMARY KEY (${this.#pick(['id', 'alt', 'alt, id'])})`,
      `TRUNCATE ${table}`,
      `DROP TABLE ${table}; ${this.#create(table, this.#below(3))}`,
      this.#create(this.#pick(TABLES), this.#below(3)),
    ]);
  }

  #pick<T>(choices: readonly T[]): T {
    return choices[this.#below(choices.length)] as T;
  }

  #below(limit: number): number {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }
}
