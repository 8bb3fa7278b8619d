import { expect, test } from 'vitest';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import { IS_LONG_RUN, longTest } from '../../support/long.ts';
import type { Kind, MysqlServer, Sql } from '../../support/mysql.ts';
import type { Row } from '../../support/postgres.ts';
import { Lake } from '../../targets/iceberg/lake.ts';
import type { Properties } from '../postgres/pipeline.ts';
import { numbers, onAnyServer, Pipeline, Run, withUnloggedCascades } from './pipeline.ts';

/** A duplicate key, a missing parent, a row that is still referred to, or cascades that go too deep. */
const REFUSALS = [1062, 1451, 1452, 1761, 1762, 3008, 1296, 1030, 152, 6575];
const MODES = ['merge', 'softDelete', 'history', 'append'];
const CHILD = (name: string, parent: string, action = 'ON DELETE CASCADE') =>
  `CREATE TABLE ${name} (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES ${parent} (id) ${action})`;

function generator(seed: number): <T>(choices: readonly T[]) => T {
  let state = seed * 7919 + 1;
  return (choices) => {
    state = (state * 48271) % 2147483647;
    return choices[state % choices.length] as (typeof choices)[number];
  };
}

/** Tables with random foreign keys, cycles and self-references among them, and random statements on a few ids. */
class RandomGraph {
  readonly tables: string[];
  readonly #pick: ReturnType<typeof generator>;
  readonly #ids: string[];
  readonly #type: string;

  constructor(prefix: string, seed: number) {
    this.#pick = generator(seed);
    this.tables = [0, 1, 2, 3].map((index) => `${prefix}${index}`);
    this.#type = seed % 3 === 0 ? 'varchar(9)' : 'int';
    this.#ids = [...(seed % 3 === 0 ? 'abcdefgABCDEFG' : '1234567')].map((id) => `'${id}'`);
  }

  definitions(): string[] {
    const type = this.#type;
    const key = (column: string, parents: string[], actions: string[]) =>
      `FOREIGN KEY (${column}) REFERENCES ${this.#pick(parents)} (id) ON DELETE ${this.#pick(actions)} ON UPDATE ${this.#pick(actions)}`;
    const actions = ['CASCADE', 'CASCADE', 'SET NULL'];
    const tables = this.tables.map((table, index) => {
      const keys = [key('a', this.tables, actions), key('b', this.tables.slice(0, index || 1), actions)];
      // A change of this table's own key cascades further.
      if (index === 2) keys.push(key('id', this.tables.slice(0, 2), ['CASCADE']));
      return `CREATE TABLE ${table} (id ${type} PRIMARY KEY, a ${type}, b ${type}, v int, ${keys})`;
    });
    return ['SET foreign_key_checks = 0', ...tables, 'SET foreign_key_checks = 1'];
  }

  async write(sql: Sql, transactions: number): Promise<void> {
    for (let count = 0; count < transactions; count++) {
      await sql.run(`SET foreign_key_checks = ${this.#pick([0, ...Array(14).fill(1)])}; BEGIN`);
      for (let step = this.#pick([1, 2, 5]); step > 0; step--) {
        await sql.run(this.#statement()).catch((error) => {
          if (!REFUSALS.includes(error.errno)) throw error;
        });
      }
      await sql.run('COMMIT');
    }
    await sql.run('SET foreign_key_checks = 1');
  }

  #statement(): string {
    const table = this.#pick(this.tables);
    const id = () => this.#pick(this.#ids);
    const reference = () => this.#pick([id(), id(), 'NULL']);
    const row = () => `(${id()}, ${reference()}, ${reference()}, ${this.#pick([1, 2, 3])})`;
    return this.#pick([
      ...Array(4).fill(`INSERT IGNORE INTO ${table} VALUES ${row()}, ${row()}, ${row()}, ${row()}`),
      `REPLACE INTO ${table} VALUES ${row()}`,
      `DELETE FROM ${table} WHERE id = ${id()}`,
      `UPDATE ${table} SET id = ${id()} WHERE id = ${id()}`,
      `UPDATE ${table} SET ${this.#pick(['a', 'b'])} = ${id()} WHERE v = ${this.#pick([1, 2, 3])}`,
      `SAVEPOINT s; DELETE FROM ${table} WHERE id = ${id()}; ROLLBACK TO s`,
    ]);
  }
}

/** A query for the rows that a table of the target holds as current. */
function current(table: string, mode: string): string {
  if (mode === 'softDelete') return `SELECT id, a, b, v FROM @.${table} WHERE NOT _FIRN_DELETED`;
  if (mode === 'history') return `SELECT id, a, b, v FROM @.${table} WHERE _FIRN_VALID_TO IS NULL`;
  if (mode === 'merge') return `SELECT id, a, b, v FROM @.${table}`;
  // A record that a cascade wrote carries the keys alone.
  const last = `SELECT * FROM @.${table} QUALIFY row_number() OVER (PARTITION BY id ORDER BY _FIRN_SEQ DESC) = 1`;
  return `SELECT id, a, b FROM (${last}) WHERE _FIRN_OP <> 'd'`;
}

async function expectCurrent(pipeline: Pipeline, table: string, mode: string): Promise<void> {
  const source = await pipeline.sql.run(`SELECT id, a, b${mode === 'append' ? '' : ', v'} FROM ${table}`);
  const target = await pipeline.target(current(table, mode));
  // Snowflake names the columns in upper case.
  const values = (rows: Row[]) => rows.map((row) => JSON.stringify(Object.values(row))).sort();
  expect(values(target), `${table} in ${mode}`).toEqual(values(source));
}

async function followRandomGraphs(server: MysqlServer, seed: number, target: Properties = {}): Promise<void> {
  const modes: Properties = Object.fromEntries(MODES.map((mode) => [`firn.table.*.${mode.toLowerCase()}*.mode`, mode]));
  await using pipeline = await Pipeline.on(server, { ...modes, ...target });
  const graphs = MODES.map((mode, index) => ({ mode, graph: new RandomGraph(mode.toLowerCase(), seed * 5 + index) }));
  for (const { graph } of graphs) await pipeline.sql.run(...graph.definitions());
  for (let round = 0; round < 3; round++) {
    for (const { graph } of graphs) await graph.write(pipeline.sql, 60);
    expect((await pipeline.once()).recopies).toEqual([]);
    for (const { graph, mode } of graphs) for (const table of graph.tables) await expectCurrent(pipeline, table, mode);
  }
}

export function cascadeCases(server: () => MysqlServer, kind: Kind): void {
  const seeds = IS_LONG_RUN ? [0, 1, 2, 3, 4, 5] : [0];
  test.each(seeds)('random foreign keys are followed in every mode, with no new copy (seed %i)', (seed) =>
    followRandomGraphs(server(), seed),
  );

  if (kind === 'mariadb') {
    longTest('random foreign keys are followed on Snowflake', async () => {
      await using standin = await startStandin();
      await followRandomGraphs(server(), 6, {
        'gg.eventhandler.snowflake.connectionURL': standin.jdbcUrl,
        'gg.eventhandler.snowflake.UserName': 'firn',
        'gg.eventhandler.snowflake.Password': 'stand-in-password',
      });
    });

    longTest('random foreign keys are followed on Iceberg', async () => {
      await using lake = await Lake.start();
      const lines = lake.properties().trim().split('\n');
      await followRandomGraphs(server(), 6, Object.fromEntries(lines.map((line) => line.split('='))));
    });
  }

  onAnyServer(kind)('a table is copied once, though cascades from its parent and from itself keep coming', async () => {
    await using pipeline = await Pipeline.on(server());
    const tree = 'up int, FOREIGN KEY (up) REFERENCES b (id) ON DELETE CASCADE, p int';
    await pipeline.sync(
      `CREATE TABLE a (id int PRIMARY KEY); ${CHILD('b', 'a').replace('p int', tree)}`,
      `INSERT INTO a SELECT n FROM ${numbers(5000)}`,
      `INSERT INTO b SELECT n, IF(n % 3 = 1, NULL, n - 1), n % 5000 + 1 FROM ${numbers(20_000)} ORDER BY n`,
    );
    await using run = new Run(pipeline.config, {}, ['b']);
    for (let id = 1; !run.messages.some((message) => message.endsWith('b is copied')); id += 2) {
      await pipeline.sql.run(
        `DELETE FROM a WHERE id = ${id}; DELETE FROM b WHERE id = ${id + 10_000}`,
        `INSERT IGNORE INTO a VALUES (${id}); INSERT IGNORE INTO b VALUES (${-id}, NULL, ${id}); DO SLEEP(0.01)`,
      );
    }
    await pipeline.becomesEqual('b');
    expect(run.recopies).toEqual([expect.stringContaining('resync')]);
  });

  test.each(seeds)('cascades that come during copies, or with partial images, arrive (seed %i)', async (seed) => {
    await using pipeline = await Pipeline.on(server());
    const graph = new RandomGraph('t', seed + 100);
    await pipeline.sql.run(...graph.definitions());
    await graph.write(pipeline.sql, 40);
    await using run = pipeline.start();
    while (!run.messages.some((message) => message.endsWith('is copied'))) await graph.write(pipeline.sql, 5);
    await pipeline.sql.run('SET binlog_row_image = MINIMAL');
    await graph.write(pipeline.sql, 60);
    await eventually(async () => {
      for (const table of graph.tables) await expectCurrent(pipeline, table, 'merge');
    });
  });

  onAnyServer(kind)('a thousand deletes down a chain take as many queries of the target as one', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(
      `CREATE TABLE a (id int PRIMARY KEY); ${CHILD('b', 'a')}; ${CHILD('c', 'b', 'ON DELETE SET NULL')}`,
      ...['a SELECT n', 'b SELECT n, n', 'c SELECT n, n'].map((rows) => `INSERT INTO ${rows} FROM ${numbers(2000)}`),
    );
    const queriesFor = async (from: number, count: number) => {
      await pipeline.sql.run(
        Array.from({ length: count }, (_, at) => `DELETE FROM a WHERE id = ${from + at}`).join(';'),
      );
      const run = await pipeline.once();
      expect(run.recopies).toEqual([]);
      for (const table of ['b', 'c']) await pipeline.expectEqual(table);
      return run.targetQueries;
    };
    expect(await queriesFor(2, 1000)).toBe(await queriesFor(1, 1));
  });

  withUnloggedCascades(kind)(
    'a child whose cascades cannot be worked out is copied again, and no other table',
    async () => {
      await using pipeline = await Pipeline.on(server(), {
        'firn.source.excludeTables': '*.middle',
        'firn.source.excludeColumns': '*.excluded.p',
        'firn.hash.columns': '*.hashed.p',
        'firn.hash.key': 'a key that is long enough to be taken as one',
      });
      const children = ['plain', 'middle', 'excluded', 'hashed'];
      await pipeline.sync(
        'CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE word (id varchar(9) PRIMARY KEY)',
        ...children.map((name) => CHILD(name, 'a')),
        CHILD('below', 'middle'),
        CHILD('keyless', 'a').replace('PRIMARY KEY', ''),
        CHILD('accented', 'word').replace('p int', 'p varchar(9)'),
        "INSERT INTO a VALUES (1), (2); INSERT INTO word VALUES ('e'), ('f'); INSERT INTO accented VALUES (1, 'É'), (2, 'f')",
        ...[...children, 'below', 'keyless'].map((name) => `INSERT INTO ${name} VALUES (1, 1), (2, 2)`),
      );
      const { recopies } = await pipeline.sync("DELETE FROM a WHERE id = 1; DELETE FROM word WHERE id = 'e'");
      const copied = recopies.map((line) => line.split(' ')[0]).sort();
      expect(copied).toEqual(['accented', 'below', 'excluded', 'hashed', 'keyless']);
      for (const table of ['plain', ...copied]) await pipeline.expectEqual(table as string, 'id');
    },
  );

  test('foreign keys are followed through DDL, XA and a start from now', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sql.run(
      `CREATE TABLE a (id int PRIMARY KEY); ${CHILD('b', 'a')}; CREATE TABLE c (id int PRIMARY KEY, p int)`,
    );
    await pipeline.once({ start: { kind: 'now' } });
    const run = await pipeline.sync(
      ...['a SELECT n', 'b SELECT n, n', 'c SELECT n, n'].map((rows) => `INSERT INTO ${rows} FROM ${numbers(9)}`),
      'DELETE FROM a WHERE id = 1; DELETE FROM c WHERE id = 1',
      'ALTER TABLE c ADD CONSTRAINT late FOREIGN KEY (p) REFERENCES b (id) ON DELETE CASCADE',
      'DELETE FROM a WHERE id = 2',
      'RENAME TABLE a TO z; ALTER TABLE b RENAME COLUMN p TO q',
      "XA START 'c'; DELETE FROM z WHERE id = 3; XA END 'c'; XA PREPARE 'c'; XA COMMIT 'c'",
      'ALTER TABLE c DROP FOREIGN KEY late',
      'DELETE FROM z WHERE id = 4',
    );
    expect(run.recopies).toEqual([]);
    for (const table of ['z', 'b', 'c']) await pipeline.expectEqual(table);
  });
}
