import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { displayName, type TargetTable } from '../../../src/core/target-table.ts';
import { ComparedTable } from '../../../src/operations/verify/compared-table.ts';
import { checkpointOf } from '../../../src/operations/verify/recheck.ts';
import { storedTargetTables } from '../../../src/schema/schema-plan.ts';
import { quote } from '../../../src/sql/engine.ts';
import { rowHashSql } from '../../../src/sql/slice.ts';
import * as mysql from '../../sources/mysql/pipeline.ts';
import * as postgres from '../../sources/postgres/pipeline.ts';
import { startStandin } from '../../standin/index.ts';
import { IS_LONG_RUN, inLongRun } from '../../support/long.ts';
import { Running } from './running.ts';
import * as specimens from './specimens.ts';

const PLANTS = ['missing', 'extra', 'duplicated', 'neighbour', 'nulled', 'filled', 'swapped'] as const;
const SEED = Number(process.env.FIRN_SEED ?? 20);

interface Source {
  readonly config: string;
  readonly sql: { run(...statements: string[]): Promise<unknown> };
  set(properties: postgres.Properties): void;
}

type Specimens = readonly specimens.Specimen[];

describe('from PostgreSQL', () => {
  const server = postgres.sharedServer(15);
  test.each(['DuckDB', ...inLongRun('Snowflake')])(
    'to %s, every planted difference is found',
    async (target) => {
      await using pipeline = await postgres.Pipeline.on(server());
      await plantEverywhere(
        pipeline,
        target,
        specimens.POSTGRES_SUMMED,
        specimens.POSTGRES_DOCUMENTS,
        specimens.POSTGRES_OTHERS,
      );
    },
    900_000,
  );
});

describe.each(['mariadb', ...inLongRun('mysql')] as const)('from %s', (kind) => {
  const server = mysql.sharedServer(kind);
  test.each(['DuckDB', ...inLongRun('Snowflake')])(
    'to %s, every planted difference is found',
    async (target) => {
      await using pipeline = await mysql.Pipeline.on(server());
      await pipeline.sql.run("SET sql_mode = ''");
      await plantEverywhere(
        pipeline,
        target,
        specimens.MYSQL_SUMMED,
        specimens.MYSQL_DOCUMENTS,
        specimens.MYSQL_OTHERS,
      );
    },
    900_000,
  );
});

/** Each type has a table of its own, so that no other difference draws attention to the planted one. */
async function plantEverywhere(
  source: Source,
  target: string,
  summed: Specimens,
  documents: Specimens,
  others: Specimens,
) {
  await using standin = target === 'Snowflake' ? await startStandin() : undefined;
  if (standin) {
    const login = { connectionURL: standin.jdbcUrl, UserName: 'firn', Password: 'stand-in-password' };
    for (const [key, value] of Object.entries(login)) source.set({ [`gg.eventhandler.snowflake.${key}`]: value });
  }
  const all = [...summed, ...documents, ...others];
  const names = all.map((_, index) => `t${String(index).padStart(2, '0')}`);
  for (const [index, [type, ...values]] of all.entries()) {
    const rows = ['NULL', ...values].map((value, id) => `(${id}, ${value})`);
    await source.sql.run(
      `CREATE TABLE ${names[index]} (id int PRIMARY KEY, v ${type})`,
      `INSERT INTO ${names[index]} VALUES ${rows}`,
    );
  }
  await using running = await Running.start(source.config);
  const { state } = await checkpointOf(running.pipeline.target);
  const tables = storedTargetTables(state).sort((a, b) => (displayName(a.name) < displayName(b.name) ? -1 : 1));

  for (const [index, { id }] of tables.slice(0, summed.length + (standin ? 0 : documents.length)).entries()) {
    const sql = await (await ComparedTable.of(running.examiner, state, { targetTable: id })).sqlSides();
    expect(sql?.unsummed, all[index]?.[0]).toEqual([]);
    const hashes = [];
    for (const side of sql ? [sql.source, sql.target] : [])
      hashes.push((await side.query(`SELECT ${rowHashSql(side, ['v'])} AS h ${side.from([])} ORDER BY id`)).flat());
    expect(hashes[1], all[index]?.[0]).toEqual(hashes[0]);
    expect(new Set(hashes[0]).size, all[index]?.[0]).toBe(all[index]?.length);
  }
  const found = async (repair = false) =>
    (await running.verify({ repair })).map(({ status, differences }, index) => [
      all[index]?.[0],
      status,
      differences.map(({ kind, key }) => `${kind} ${Object.values(key)}`).sort(),
    ]);
  expect(await found()).toEqual(all.map(([type]) => [type, 'equal', []]));

  // The long run gives every type every kind of difference, and repairs each. The stand-in is too slow for that.
  const isThorough = IS_LONG_RUN && !standin;
  for (let round = 0; round < (isThorough ? PLANTS.length : 1); round++) {
    const draws = fc.sample(fc.nat(), { seed: SEED + round, numRuns: all.length });
    const expected = [];
    for (const [index, [type, ...values]] of all.entries()) {
      const kind = PLANTS[(index + round + SEED) % PLANTS.length] as (typeof PLANTS)[number];
      const planted = await plant(
        running,
        tables[index] as TargetTable,
        kind,
        1 + ((draws[index] ?? 0) % values.length),
      );
      expected.push([type, isThorough ? 'repaired' : 'different', planted.sort()]);
    }
    expect(await found(isThorough)).toEqual(expected);
  }
}

/** Row 0 holds NULL, and `id` is any other. Returns the differences that verify must report. */
async function plant(
  running: Running,
  table: TargetTable,
  kind: (typeof PLANTS)[number],
  id: number,
): Promise<string[]> {
  const name = running.examiner.dialect.table(table.name);
  const values = table.mappedColumns.slice(1).map((column) => quote(column.name));
  const copy = (from: number, to: number) =>
    `INSERT INTO ${name} (id, ${values}) SELECT ${to}, ${values} FROM ${name} WHERE id = ${from}`;
  const remove = (row: number) => `DELETE FROM ${name} WHERE id = ${row}`;
  const overwrite = (from: number, to: number) => [remove(to), copy(from, to)];
  const plants = {
    missing: [[remove(id)], [`missing ${id}`]],
    extra: [[copy(id, 99)], ['extra 99']],
    duplicated: [[copy(id, id)], [`duplicated ${id}`]],
    neighbour: [overwrite(id - 1, id), [`differing ${id}`]],
    nulled: [overwrite(0, id), [`differing ${id}`]],
    filled: [overwrite(id, 0), ['differing 0']],
    swapped: [
      [`UPDATE ${name} SET id = ${2 * id - 1} - id WHERE id IN (${id - 1}, ${id})`],
      [`differing ${id - 1}`, `differing ${id}`],
    ],
  };
  const [statements = [], differences = []] = plants[kind];
  await running.target(...statements);
  return differences;
}
