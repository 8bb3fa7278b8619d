import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadSettings } from '../../src/config/settings.ts';
import { silentLog } from '../../src/core/log.ts';
import { openTarget } from '../../src/operations/open.ts';
import type { RunChoices } from '../../src/operations/run/choices.ts';
import { openPipeline } from '../../src/operations/run/pipeline.ts';
import { quote } from '../../src/sql/engine.ts';
import { literal } from '../../src/targets/duckdb/dialect.ts';
import { Folder } from '../support/folder.ts';

const TARGET = 'target.sql';

/** A DuckDB target that can be saved as SQL text, and restored from it. */
export class Stored implements Disposable {
  readonly folder = new Folder();

  /** Returns the path of a pipeline's properties file. */
  configure(name: string, ...properties: string[]): string {
    return this.folder.write(`${name}.properties`, ['firn.duckdb.path=target.duckdb', ...properties].join('\n'));
  }

  async run(config: string, choices: RunChoices = {}): Promise<void> {
    const usual = { once: true, start: { kind: 'default' } } as const;
    const pipeline = await openPipeline(loadSettings(config).settings, silentLog, { ...usual, ...choices });
    await pipeline.run(new AbortController().signal);
  }

  /** The rows of each statement as lines, sorted. */
  async rows(...statements: string[]): Promise<string[][]> {
    const results = await this.#query(statements);
    return results.map((rows) => rows.map((row) => row.map(String).join('|')).sort());
  }

  /** Writes every table, firn's own among them, and copies these files. */
  async save(fixture: string, files: readonly string[]): Promise<void> {
    const [tables = []] = await this.#query(['SELECT schema_name, table_name, sql FROM duckdb_tables() ORDER BY 1, 2']);
    const names = tables.map(([schema, name]) => `${quote(schema ?? '')}.${quote(name ?? '')}`);
    const contents = await this.#query(names.map((name) => `SELECT COLUMNS(*)::VARCHAR FROM ${name} ORDER BY ALL`));
    const statements = [...new Set(tables.map(([schema]) => `CREATE SCHEMA ${quote(schema ?? '')};`))];
    for (const [index, [, , create]] of tables.entries()) {
      const spell = (value: string | null) =>
        value === null ? 'NULL' : literal(value.replaceAll(this.folder.root, '.'));
      const rows = contents[index]?.map((row) => `INSERT INTO ${names[index]} VALUES (${row.map(spell).join(', ')});`);
      statements.push(create ?? '', ...(rows ?? []));
    }
    mkdirSync(fixture, { recursive: true });
    writeFileSync(join(fixture, TARGET), `${statements.join('\n')}\n`);
    for (const file of files) cpSync(this.folder.path(file), join(fixture, file));
  }

  async restore(fixture: string, adapt = (sql: string) => sql): Promise<void> {
    cpSync(fixture, this.folder.root, { recursive: true });
    await this.#query([adapt(readFileSync(join(fixture, TARGET), 'utf8'))]);
  }

  async #query(statements: readonly string[]) {
    const config = this.configure('reader', 'firn.source=trail', 'firn.source.path=.');
    const target = await openTarget(loadSettings(config).settings, silentLog);
    try {
      const results = [];
      for (const sql of statements) results.push((await target.query(sql)).rows);
      return results;
    } finally {
      await target.close();
    }
  }

  [Symbol.dispose](): void {
    this.folder[Symbol.dispose]();
  }
}
