import { describe, expect, test } from 'vitest';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import { inLongRun } from '../../support/long.ts';
import { Migrations } from './migrations.ts';
import { Pipeline, recopies, sharedServer, succeeded } from './pipeline.ts';

const table = (name: string, rest = '') =>
  `CREATE TABLE ${name} (id int PRIMARY KEY, a int, b varchar(10)); ${rest};
   INSERT INTO ${name} VALUES (1, 10, 'one'), (2, 20, 'two')`;
const partitioned = (name: string) => `
  CREATE TABLE ${name} (id int PRIMARY KEY, a int) PARTITION BY LIST (id);
  CREATE TABLE ${name}_1 PARTITION OF ${name} FOR VALUES IN (1); CREATE TABLE ${name}_2 PARTITION OF ${name} FOR VALUES IN (2);
  INSERT INTO ${name} VALUES (1, 10), (2, 20)`;

/** By table, statements that run as one backlog. `@` is the table, and a name that ends in `_p` is partitioned. */
const FOLLOWED: Record<string, string[]> = {
  added: [
    "ALTER TABLE @ ADD c text NOT NULL DEFAULT 'UNKNOWN'",
    "ALTER TABLE @ ALTER c SET DEFAULT 'later'",
    'INSERT INTO @ VALUES (3)',
  ],
  added_quietly: ['ALTER TABLE @ ADD c int DEFAULT 7, ADD d int'],
  mid_transaction: [
    'BEGIN; INSERT INTO @ VALUES (3); ALTER TABLE @ ADD c int DEFAULT 7; INSERT INTO @ (id, c) VALUES (4, NULL); ALTER TABLE @ RENAME a TO z; UPDATE @ SET z = 1 WHERE id = 1; COMMIT',
  ],
  swapped: [
    'ALTER TABLE @ RENAME a TO x',
    'ALTER TABLE @ RENAME b TO a',
    'ALTER TABLE @ RENAME x TO b',
    'INSERT INTO @ VALUES (3, 3)',
  ],
  same_name_again: [
    "UPDATE @ SET b = 'old'",
    'ALTER TABLE @ DROP b',
    "ALTER TABLE @ ADD b varchar(20) DEFAULT 'new'",
    "INSERT INTO @ VALUES (3, 3, 'own')",
  ],
  widened: ['ALTER TABLE @ ALTER b TYPE text', "INSERT INTO @ VALUES (3, 3, repeat('x', 50))"],
  rekeyed: [
    'ALTER TABLE @ DROP CONSTRAINT @_pkey, ADD PRIMARY KEY (a)',
    'INSERT INTO @ VALUES (1, 30)',
    'DELETE FROM @ WHERE a = 10',
  ],
  made_full: ['ALTER TABLE @ REPLICA IDENTITY FULL', 'UPDATE @ SET id = 3 WHERE id = 1'],
  compacted: ['VACUUM FULL @', 'UPDATE @ SET a = 0'],
  grown_p: [
    'CREATE TABLE @_3 PARTITION OF @ FOR VALUES IN (3)',
    'CREATE TABLE @_4 (LIKE @); ALTER TABLE @ ATTACH PARTITION @_4 FOR VALUES IN (4)',
    'INSERT INTO @ VALUES (3, 30)',
    'ALTER TABLE @ ADD c int DEFAULT 7',
  ],
};

const COPIED_AGAIN: Record<string, string[]> = {
  recomputed: ['ALTER TABLE @ ALTER a TYPE int USING a + 1', 'INSERT INTO @ VALUES (3)'],
  retyped: ["ALTER TABLE @ ALTER a TYPE text USING 'no. ' || a"],
  volatile: ['ALTER TABLE @ ADD c int DEFAULT random() * 1000'],
  default_lost: ['ALTER TABLE @ ADD c int DEFAULT 7', 'VACUUM FULL @'],
  name_reused: [
    'BEGIN; ALTER TABLE @ RENAME b TO c; INSERT INTO @ VALUES (3, 3, 3); ALTER TABLE @ DROP c, ADD c varchar(10); COMMIT',
  ],
  same_name_and_type: ['ALTER TABLE @ DROP b, ADD b varchar(10)', "INSERT INTO @ VALUES (3, 3, 'own')"],
  republished: [
    'ALTER PUBLICATION firn DROP TABLE @',
    'DELETE FROM @ WHERE id = 1',
    'ALTER PUBLICATION firn ADD TABLE @',
  ],
  attached_p: [
    'CREATE TABLE @_3 (LIKE @); INSERT INTO @_3 VALUES (3, 30); ALTER TABLE @ ATTACH PARTITION @_3 FOR VALUES IN (3)',
  ],
  detached_p: ['ALTER TABLE @ DETACH PARTITION @_1'],
  truncated_p: ['TRUNCATE @_1'],
  unlogged_p: ['ALTER TABLE @_1 SET UNLOGGED', 'UPDATE @ SET a = 0', 'ALTER TABLE @_1 SET LOGGED'],
  fleeting_p: ['CREATE TABLE @_3 PARTITION OF @ FOR VALUES IN (3)', 'INSERT INTO @ VALUES (3, 30)', 'DROP TABLE @_3'],
};

/** For each server. The targets take turns. */
const SEEDS = Number(process.env.FIRN_MIGRATION_SEEDS ?? 1);

describe.each([...inLongRun(15), 18] as const)('PostgreSQL %i', (version) => {
  const server = sharedServer(version);

  async function migrate(pipeline: Pipeline, cases: Record<string, string[]>): Promise<string[]> {
    const names = Object.keys(cases);
    pipeline.set({ 'firn.postgres.publication': 'firn' });
    await pipeline.sync(...names.map((name) => (name.endsWith('_p') ? partitioned(name) : table(name))));
    const run = await pipeline.sync(
      ...names.flatMap((name) => cases[name]?.map((sql) => sql.replaceAll('@', name)) ?? []),
    );
    for (const name of names) await pipeline.expectEqual(name);
    return recopies(run).map((line) => line.replace(/^public\.| .*/g, ''));
  }

  test('changes that the stream can carry are followed with no new copy', async () => {
    await using pipeline = await Pipeline.on(server());
    expect(await migrate(pipeline, FOLLOWED)).toEqual([]);
  });

  test('changes that the stream cannot carry have the table compared or copied, and the log says so', async () => {
    await using pipeline = await Pipeline.on(server());
    expect((await migrate(pipeline, COPIED_AGAIN)).sort()).toEqual(Object.keys(COPIED_AGAIN).sort());
  });

  test('tables are followed through renames, a swap and a drop, and so are enums and composites', async () => {
    await using pipeline = await Pipeline.on(server());
    const types = {
      renamed_label: "ENUM ('a')",
      new_label: "ENUM ('a')",
      brief_label: "ENUM ('a')",
      fields: '(x int)',
    };
    await pipeline.sync(
      ...['old_name', 'live', 'staging', 'remade', 'dropped'].map((name) => table(name)),
      ...Object.entries(types).map(
        ([name, type]) => `CREATE TYPE ${name}_t AS ${type}; CREATE TABLE ${name} (id int PRIMARY KEY, v ${name}_t);
          INSERT INTO ${name} VALUES (1, '${name === 'fields' ? '(1)' : 'a'}')`,
      ),
    );
    const run = await pipeline.sync(
      'UPDATE old_name SET a = 1; ALTER TABLE old_name RENAME TO new_name; INSERT INTO new_name VALUES (3)',
      'UPDATE staging SET a = 5',
      'ALTER TABLE live RENAME TO spare; ALTER TABLE staging RENAME TO live; ALTER TABLE spare RENAME TO staging',
      'INSERT INTO live VALUES (3)',
      "INSERT INTO remade VALUES (3); DROP TABLE remade; CREATE TABLE remade (id int PRIMARY KEY, z text); INSERT INTO remade VALUES (9, 'z')",
      'INSERT INTO dropped VALUES (3)',
      'DROP TABLE dropped',
      "ALTER TYPE renamed_label_t RENAME VALUE 'a' TO 'b'; ALTER TYPE fields_t ADD ATTRIBUTE y int",
      "ALTER TYPE new_label_t ADD VALUE 'b'; ALTER TYPE brief_label_t ADD VALUE 'b'",
      "INSERT INTO new_label VALUES (2, 'b'); INSERT INTO brief_label VALUES (2, 'b')",
      "ALTER TYPE brief_label_t RENAME VALUE 'b' TO 'c'",
    );
    for (const name of ['new_name', 'live', 'staging', 'remade', ...Object.keys(types)])
      await pipeline.expectEqual(name);
    expect(await pipeline.target('SELECT count(*) AS n FROM public.dropped')).toEqual([{ n: '3' }]);
    expect(
      recopies(run)
        .map((line) => line.split(' ')[0])
        .sort(),
    ).toEqual(['public.brief_label', 'public.fields', 'public.renamed_label']);
  });

  const targets = ['DuckDB', 'the Snowflake stand-in'];
  const runs = Array.from({ length: SEEDS }, (_, index) => ({
    seed: version + 100 * index,
    target: targets[(version + index + 1) % 2],
  }));
  test.each(runs)(
    'random DDL and DML end equal to the source on $target (seed $seed)',
    async ({ seed, target }) => {
      await using pipeline = await Pipeline.on(server());
      await using standin = target === 'DuckDB' ? undefined : await startStandin();
      if (standin) pipeline.writeTo(standin);
      const migrations = new Migrations(pipeline.sql, seed);
      const expectAllEqual = async () => {
        for (const name of await migrations.tables()) await pipeline.expectEqual(name);
      };
      await migrations.prepare();
      await pipeline.sync();

      for (let backlog = 0; backlog < 2; backlog++) {
        await migrations.run(25);
        await pipeline.sync();
        await expectAllEqual();
      }
      for (const signal of ['SIGKILL', 'SIGTERM'] as const) {
        await using daemon = pipeline.start();
        await eventually(async () => expect(await pipeline.slotValue('active')).toBe('t'));
        await migrations.run(40, 30);
        const outcome = await daemon.stop(signal);
        if (outcome.exit !== null) succeeded(outcome);
      }
      await pipeline.sync();
      await expectAllEqual();
    },
    300_000,
  );
});
