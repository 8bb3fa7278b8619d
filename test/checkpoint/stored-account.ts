import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { loadSettings } from '../../src/config/settings.ts';
import { silentLog } from '../../src/core/log.ts';
import type { Target } from '../../src/core/target.ts';
import { openTarget } from '../../src/operations/open.ts';
import { literal } from '../../src/targets/snowflake/dialect.ts';
import type { CloudBucket } from '../standin/external-stage.ts';
import { type Standin, startStandin } from '../standin/index.ts';
import { Folder } from '../support/folder.ts';
import { KEYS, login } from '../targets/snowflake/ingest/rig.ts';

const [TARGET, STAGES] = ['target.sql', 'stages'];
const linesOf = (path: string) => readFileSync(path, 'utf8').trimEnd().split('\n');

function spell(value: string | null = null, type = ''): string {
  if (value === null) return 'NULL';
  if (type.startsWith('BINARY')) return `TO_BINARY(${literal(value)}, 'HEX')`;
  return `CAST(${/^(VARIANT|ARRAY)$/.test(type) ? `PARSE_JSON(${literal(value)})` : literal(value)} AS ${type})`;
}

/** A Snowflake stand-in whose tables and internal stages can be saved, and restored. Gzipped files are kept as text. */
export class StoredAccount implements AsyncDisposable {
  readonly folder = new Folder();
  readonly standin: Standin;

  static async start(buckets: CloudBucket[] = []): Promise<StoredAccount> {
    return new StoredAccount(await startStandin({ user: 'firn', publicKey: KEYS.publicKey, buckets }));
  }

  private constructor(standin: Standin) {
    this.standin = standin;
  }

  /** Returns the path of a pipeline's properties file. */
  configure(name: string, ...properties: string[]): string {
    const account = Object.entries(login(this.standin, true)).map((entry) => entry.join('='));
    const source = ['firn.source=trail', 'firn.source.path=changes.jsonl'];
    return this.folder.write(`${name}.properties`, [...source, ...account, ...properties].join('\n'));
  }

  open(name: string, ...properties: string[]): Promise<Target> {
    return openTarget(loadSettings(this.configure(name, ...properties)).settings, silentLog);
  }

  /** The rows of each statement as lines, sorted. */
  async rows(...statements: string[]): Promise<string[][]> {
    const results = [];
    for (const sql of statements) results.push(await this.standin.query(sql));
    return results.map((rows) => rows.map((row) => Object.values(row).map(String).join('|')).sort());
  }

  /** Every table as SQL, one statement on each line. */
  async dump(): Promise<string> {
    const { query } = this.standin;
    const tables = await query('SHOW TABLES IN DATABASE DB');
    const statements = [...new Set(tables.map(({ schema_name }) => `CREATE SCHEMA "${schema_name}"`))].sort();
    for (const table of tables.map(({ schema_name, name }) => `"${schema_name}"."${name}"`).sort()) {
      const columns = await query(`DESCRIBE TABLE ${table}`);
      statements.push(`CREATE TABLE ${table} (${columns.map(({ name, type }) => `"${name}" ${type}`).join(', ')})`);
      const rows = (await query(`SELECT * FROM ${table}`)).map((row) =>
        columns.map(({ name, type }) => spell(row[name ?? ''], type ?? '')).join(', '),
      );
      statements.push(...rows.sort().map((values) => `INSERT INTO ${table} SELECT ${values}`));
    }
    statements.push(
      ...(await this.#stages()).map(
        (stage) => `CREATE STAGE _FIRN.${stage}${stage.endsWith('_STAGE') ? ' FILE_FORMAT = (TYPE = AVRO)' : ''}`,
      ),
    );
    return statements.map((sql) => `${sql};\n`).join('');
  }

  /** Writes every table, and the staged files that `keeps` chooses. */
  async save(fixture: string, keeps = (_path: string) => true): Promise<void> {
    using draft = new Folder();
    draft.write(TARGET, await this.dump());
    for (const stage of await this.#stages()) {
      for (const { name } of await this.standin.query(`LIST @_FIRN.${stage}`)) {
        const path = `${stage}/${name?.slice(stage.length + 1)}`;
        if (!keeps(path)) continue;
        await this.#transfer(`GET '@_FIRN.${path}' 'file://${this.folder.root}/'`);
        const content = readFileSync(this.folder.path(basename(path)));
        if (path.endsWith('.gz')) draft.write(join(STAGES, path.replace(/gz$/, 'txt')), gunzipSync(content));
        else draft.write(join(STAGES, path), content);
      }
    }
    cpSync(draft.root, fixture, { recursive: true });
  }

  /** `adapt` is given the text of each gzipped file. */
  async restore(fixture: string, adapt = (text: string) => text): Promise<void> {
    cpSync(fixture, this.folder.root, { recursive: true });
    for (const sql of linesOf(this.folder.path(TARGET))) await this.standin.query(sql.slice(0, -1));
    const staged = this.folder.path(STAGES);
    const paths = existsSync(staged) ? readdirSync(staged, { recursive: true, encoding: 'utf8' }) : [];
    for (const path of paths.filter((each) => /\.(txt|avro)$/.test(each))) {
      const file = join(staged, path.replace(/txt$/, 'gz'));
      if (file.endsWith('.gz')) writeFileSync(file, gzipSync(adapt(readFileSync(join(staged, path), 'utf8'))));
      await this.#transfer(`PUT 'file://${file}' '@_FIRN.${dirname(path)}/' AUTO_COMPRESS = FALSE`);
    }
  }

  async #stages(): Promise<string[]> {
    const stages = await this.standin.query('SHOW STAGES IN SCHEMA DB._FIRN');
    return stages.flatMap(({ name, url }) => (name && !url ? name : []));
  }

  /** Runs a PUT or a GET through the driver, which is what moves the files. */
  async #transfer(sql: string): Promise<void> {
    const target = await this.open('reader');
    await target.query(sql).finally(() => target.close());
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.standin.close();
    this.folder[Symbol.dispose]();
  }
}
