/*
 * The stored row determines the source row. Seeded values from the edges of each type go to the target by copy and by
 * stream. Each table is then restored at the source from what the target holds, and the server compares the two.
 */
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Pipeline as MysqlPipeline, sharedServer as sharedMysql } from '../sources/mysql/pipeline.ts';
import {
  Pipeline as PostgresPipeline,
  type Properties,
  sharedServer as sharedPostgres,
} from '../sources/postgres/pipeline.ts';
import { startStandin } from '../standin/index.ts';
import { firn, rowsOf } from '../support/firn.ts';
import { IS_LONG_RUN, inLongRun } from '../support/long.ts';
import type { Row } from '../support/postgres.ts';
import { snowflakeProperties } from '../support/rig.ts';
import { Lake } from '../targets/iceberg/lake.ts';
import { type Edges, MYSQL, POSTGRES, type Reading } from './values/edges.ts';

const ROWS = IS_LONG_RUN ? 120 : 60;
const RUNS = [['DuckDB', 1], ...inLongRun(['DuckDB', 2], ['Snowflake', 3], ['Iceberg', 4])] as const;
type TargetKind = (typeof RUNS)[number][0];

/** What differs between the source databases. */
interface Source {
  readonly pipeline: Pick<PostgresPipeline, 'config' | 'set'> & {
    readonly sql: { run(...statements: string[]): Promise<Row[]> };
    sync(...statements: string[]): Promise<unknown>;
  };
  readonly schema: string;
  readonly edges: readonly Edges[];
  insertNew(table: string, rows: string): string;
  logWholeRows(table: string): string[];
  /** The literal for a value as the target spells it. `isRaw`: it is from the raw column. */
  literal(text: string, reading: Reading, isRaw: boolean): string;
  /** An expression that is equal exactly for equal values. */
  comparable(column: string, edges: Edges): string;
}

interface TestTable {
  readonly name: string;
  readonly columns: readonly Edges[];
  readonly key: string | null;
}

const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;
const namesOf = ({ columns }: TestTable) => columns.map((_, index) => `c${index}`);

function definitionOf(table: TestTable): string {
  return `id int, ${table.columns.map(({ type }, index) => `c${index} ${type}`)}`;
}

/** SQL for the full text of a column of the target. */
function textOf(column: string, reading: Reading, target: TargetKind): string {
  if (target !== 'Snowflake') return reading === 'bytes' ? `hex(${column})` : `CAST(${column} AS VARCHAR)`;
  if (reading === 'json' || reading === 'array') return `TO_JSON(${column})`;
  if (reading === 'time') return `TO_VARCHAR(${column}, 'HH24:MI:SS.FF6')`;
  return reading.startsWith('timestamp') ? `TO_VARCHAR(${column}, 'YYYY-MM-DD HH24:MI:SS.FF6')` : column;
}

/** The rows of a target table, as SQL literals of the source. */
async function readBack(source: Source, table: TestTable, target: TargetKind): Promise<string[]> {
  const { config } = source.pipeline;
  const name = `${source.schema}.${table.name}`;
  const texts = table.columns.map(({ reading }, index) => `${textOf(`c${index}`, reading, target)} AS text${index}`);
  const rows = await rowsOf(config, `SELECT t.*, ${texts} FROM ${name} AS t`);
  return rows.map((anyCase) => {
    const row = Object.fromEntries(Object.entries(anyCase).map(([column, value]) => [column.toLowerCase(), value]));
    const literals = table.columns.map(({ reading }, index) => {
      const raw = row[`c${index}_firn_raw`] ?? null;
      const text = raw ?? row[`text${index}`] ?? null;
      return text === null ? 'NULL' : source.literal(text, reading, raw !== null);
    });
    return `(${row.id}, ${literals})`;
  });
}

async function replicateEdges(source: Source, target: TargetKind, seed: number): Promise<void> {
  const { pipeline, edges } = source;
  const tables: TestTable[] = [
    { name: 'wide', columns: edges, key: 'id' },
    { name: 'keyless', columns: edges, key: null },
    ...edges.flatMap((each, index) => (each.isKey ? [{ name: `key${index}`, columns: [each], key: 'c0' }] : [])),
  ];
  const insert = (table: TestTable, firstId: number) => {
    const cell = (each: Edges) =>
      table.key === 'c0' ? each.literals : fc.option(each.literals, { nil: 'NULL', freq: 10 });
    const rows = fc.sample(fc.tuple(...table.columns.map(cell)), { seed: seed * 1000 + firstId, numRuns: ROWS / 2 });
    return source.insertNew(table.name, rows.map((row, index) => `(${firstId + index}, ${row})`).join());
  };

  await pipeline.sync(
    ...tables.flatMap((table) => [
      `CREATE TABLE ${table.name} (${definitionOf(table)}${table.key ? `, PRIMARY KEY (${table.key})` : ''})`,
      ...(table.key ? [] : source.logWholeRows(table.name)),
      insert(table, 0),
    ]),
  );
  await pipeline.sync(...tables.map((table) => insert(table, ROWS / 2)));
  await pipeline.sync(
    ...tables.flatMap(({ name }) => [
      `DELETE FROM ${name} WHERE id % 4 = 0`,
      `UPDATE ${name} SET id = -id WHERE id % 4 = 1`,
    ]),
    `UPDATE wide SET ${edges.map((_, index) => `c${index} = NULL`)} WHERE id % 8 = 2`,
  );

  for (const table of tables) {
    await pipeline.sql.run(
      `CREATE TEMPORARY TABLE restored (${definitionOf(table)})`,
      `INSERT INTO restored VALUES ${await readBack(source, table, target)}`,
    );
    const values = namesOf(table).map(
      (name, index) => `${source.comparable(name, table.columns[index] as Edges)} AS ${name}`,
    );
    const rowsIn = (name: string) => pipeline.sql.run(`SELECT id, ${values} FROM ${name} ORDER BY id`);
    const original = await rowsIn(table.name);
    expect(original.length, table.name).toBeGreaterThan(2);
    expect.soft(await rowsIn('restored'), table.name).toEqual(original);
    await pipeline.sql.run('DROP TABLE restored');
  }
  if (!IS_LONG_RUN) return;
  const verified = await firn(['verify', '-c', pipeline.config]);
  expect(verified.exit, verified.stdout).toBe(0);
}

/** Starts the target, and points the pipeline at it. */
async function startTarget(
  target: TargetKind,
  set: (properties: Properties) => void,
): Promise<AsyncDisposable | undefined> {
  if (target === 'DuckDB') return undefined;
  const server = target === 'Iceberg' ? await Lake.start() : await startStandin();
  const lines = server instanceof Lake ? server.properties() : snowflakeProperties(server.jdbcUrl);
  set(Object.fromEntries([...lines.matchAll(/^(.+?)=(.*)$/gm)].map(([, key, value]) => [key, value])));
  return server;
}

describe('PostgreSQL', () => {
  const server = sharedPostgres(18);

  test.for(RUNS)(
    'values from the edges of every type can be read back from %s, with seed %i',
    { timeout: 600_000 },
    async ([target, seed]) => {
      await using pipeline = await PostgresPipeline.on(server(), "TEMPLATE template0 ENCODING 'SQL_ASCII'");
      await using _target = await startTarget(target, (properties) => pipeline.set(properties));
      await pipeline.sql.run(
        "SET TimeZone = 'UTC'",
        `CREATE FUNCTION comparable(j json) RETURNS text LANGUAGE plpgsql AS $$ BEGIN
        RETURN CASE WHEN j IS JSON WITH UNIQUE KEYS THEN regexp_replace(j::jsonb::text, '\\.?0*\\]', ']') ELSE j::text END;
        EXCEPTION WHEN data_exception OR feature_not_supported THEN RETURN j::text; END $$`,
      );
      const source: Source = {
        pipeline,
        schema: 'public',
        edges: POSTGRES,
        insertNew: (table, rows) => `INSERT INTO ${table} VALUES ${rows} ON CONFLICT DO NOTHING`,
        logWholeRows: (table) => [`ALTER TABLE ${table} REPLICA IDENTITY FULL`],
        literal(text, reading, isRaw) {
          if (reading === 'bytes') return `'\\x${text}'`;
          if (reading === 'text' && isRaw) return `convert_from('\\x${text}', 'SQL_ASCII')`;
          if (reading === 'array' && !isRaw) return quoted(text.replaceAll('[', '{').replaceAll(']', '}'));
          return quoted(text.replace(/ \(BC\)(.*)/, '$1 BC'));
        },
        comparable(column, { type }) {
          if (type === 'text') return `encode(convert_to(${column}, 'SQL_ASCII'), 'hex')`;
          if (type === 'json') return `comparable(${column})`;
          return type === 'numeric' ? `trim_scale(${column})` : column;
        },
      };
      await replicateEdges(source, target, seed);
      expect(await rowsOf(pipeline.config, `SELECT * FROM _FIRN.${pipeline.database}_REJECTS`)).toEqual([]);
    },
  );
});

describe.each(['mariadb', ...inLongRun('mysql')] as const)('%s', (kind) => {
  const server = sharedMysql(kind);

  test.for(RUNS)(
    'values from the edges of every type can be read back from %s, with seed %i',
    { timeout: 600_000 },
    async ([target, seed]) => {
      await using pipeline = await MysqlPipeline.on(server());
      await using _target = await startTarget(target, (properties) => pipeline.set(properties));
      await pipeline.sql.run("SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00'");
      const source: Source = {
        pipeline,
        schema: pipeline.database,
        // Only MariaDB has a scale above 30.
        edges: MYSQL.filter(({ type }) => kind === 'mariadb' || type !== 'decimal(38, 37)'),
        insertNew: (table, rows) => `INSERT IGNORE INTO ${table} VALUES ${rows}`,
        logWholeRows: () => [],
        literal(text, reading, isRaw) {
          if (reading === 'bytes' || (reading === 'text' && isRaw)) return `X'${text}'`;
          // In quotes, a YEAR would read it as 2000.
          if (text === '0') return text;
          return quoted(reading === 'timestamptz' ? text.replace(/\+00(:00)?$/, '') : text);
        },
        comparable: (column, { reading }) =>
          reading === 'bytes' || reading === 'text' ? `HEX(${column})` : `CAST(${column} AS CHAR)`,
      };
      await replicateEdges(source, target, seed);
      expect(await rowsOf(pipeline.config, `SELECT * FROM _FIRN.${pipeline.database}_replica_REJECTS`)).toEqual([]);
    },
  );
});
