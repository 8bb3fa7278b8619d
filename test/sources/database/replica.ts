import { expect } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { silentLog } from '../../../src/core/log.ts';
import { storedTableStates, type TableState } from '../../../src/core/table-state.ts';
import { openTarget } from '../../../src/operations/open.ts';
import type { RunChoices } from '../../../src/operations/run/choices.ts';
import type { Client, Database, Server } from '../../proof/servers.ts';
import type { Standin } from '../../standin/index.ts';
import { eventually, rowsOf } from '../../support/firn.ts';
import { Folder } from '../../support/folder.ts';
import { snowflakeProperties } from '../../support/rig.ts';
import { Run } from '../mysql/pipeline.ts';
import { type Properties, sorted } from '../postgres/pipeline.ts';

/** What a pipeline keeps in its target. */
export async function storedOf(config: string) {
  const target = await openTarget(loadSettings(config).settings, silentLog);
  return target.peek().finally(() => target.close());
}

/** The table states in a pipeline's checkpoint, by the tables' names without their schemas. */
export async function statesOf(config: string): Promise<Record<string, TableState>> {
  const stored = await storedOf(config);
  const states = storedTableStates(stored?.checkpoint.state ?? new Map());
  return Object.fromEntries([...states].map(([name, state]) => [name.replace(/^\w+\./, ''), state]));
}

/** A database on any server, replicated in this process to the Snowflake stand-in, or else to DuckDB. */
export class Replica implements AsyncDisposable {
  readonly database: Database;
  readonly sql: Client;
  readonly #folder = new Folder();
  readonly config = this.#folder.path('firn.properties');

  private constructor(database: Database, sql: Client, properties: Properties, standin: Standin | undefined) {
    this.database = database;
    this.sql = sql;
    const lines = Object.entries({
      'firn.name': `${database.name}_replica`,
      'firn.source': database.kind,
      'firn.source.url': database.url(),
      [`firn.${database.kind}.schemaInterval`]: '200ms',
      'gg.handler.snowflake.fileRollInterval': '200ms',
      ...properties,
    }).map(([key, value]) => `${key}=${value}\n`);
    this.#folder.write('firn.properties', (standin ? snowflakeProperties(standin.jdbcUrl) : '') + lines.join(''));
  }

  static async on(server: Server, properties: Properties = {}, standin?: Standin): Promise<Replica> {
    const database = await server.createDatabase();
    return new Replica(database, await database.connect(), properties, standin);
  }

  /** Makes tables with the columns `id` and `v`, and two rows each. */
  async createTables(...names: string[]): Promise<void> {
    for (const name of names) {
      await this.sql.run(
        `CREATE TABLE ${name} (id int PRIMARY KEY, v int)`,
        `INSERT INTO ${name} VALUES (1, 1), (2, 2)`,
      );
    }
  }

  start(choices: RunChoices = {}): Run {
    return new Run(this.config, choices);
  }

  /** Runs statements at the source, and then firn to the end of the log. Resolves with the code of its error, if any. */
  async sync(...statements: string[]): Promise<string | undefined> {
    await this.sql.run(...statements);
    return (await this.start({ once: true }).ended)?.code;
  }

  /** In `statement`, `@` stands for the tables' schema. */
  target(statement: string) {
    return rowsOf(this.config, statement.replaceAll('@', this.database.schema));
  }

  /** Each table's state, followed by the code of the error that blocked it. */
  async states(): Promise<Record<string, string>> {
    const states = Object.entries(await statesOf(this.config));
    return Object.fromEntries(states.map(([name, s]) => [name, 'code' in s ? `${s.state} ${s.code}` : s.state]));
  }

  reaches(states: Record<string, string>): Promise<void> {
    return eventually(async () => expect(await this.states()).toEqual(states));
  }

  async expectEqual(...tables: string[]): Promise<void> {
    for (const table of tables) {
      const rows = await this.sql.run(`SELECT * FROM ${table}`);
      const found = await this.target(`SELECT ${Object.keys(rows[0] ?? {})} FROM @.${table}`);
      expect(sorted(found), table).toEqual(sorted(rows));
    }
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.sql[Symbol.asyncDispose]();
    await this.database[Symbol.asyncDispose]();
    this.#folder[Symbol.dispose]();
  }
}
