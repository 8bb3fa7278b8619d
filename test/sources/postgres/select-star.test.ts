import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/firn.ts';
import { inLongRun, longTest } from '../../support/long.ts';
import { Pipeline, recopies, sharedServer, succeeded, TOASTED } from './pipeline.ts';

/** By table: how it is made, and the backlog that follows its copy. `@` is the table's name. */
type Cases = Record<string, readonly [setup: string, ...backlog: string[]]>;

const TREE = `CREATE TABLE @ (id int PRIMARY KEY, v text, n int); INSERT INTO @ VALUES (1, 'own', 1);
  CREATE TABLE chunks.@_1 (PRIMARY KEY (id)) INHERITS (@); INSERT INTO chunks.@_1 VALUES (11, 'a', 1), (12, 'b', 2)`;
const SHUFFLED = `CREATE TABLE chunks.@_2 (n int, extra text, v text, id int NOT NULL);
  ALTER TABLE chunks.@_2 REPLICA IDENTITY FULL, INHERIT @; INSERT INTO chunks.@_2 VALUES (3, 'x', 'c', 21)`;
const MOOD = `CREATE TYPE @_e AS ENUM ('a'); CREATE TYPE @_c AS (n int, e @_e, list @_e[]);
  CREATE TYPE @_r AS RANGE (subtype = @_e, multirange_type_name = @_m)`;
const NEW_LABEL = `ALTER TYPE @_e ADD VALUE 'b "(,'`;
const REFERENCE = `CREATE TABLE chunks.@ (); CREATE TABLE @ (id int PRIMARY KEY, v regclass)`;

const labelled = (type: string, value: string, ...after: string[]): Cases[string] => [
  `${MOOD}; CREATE TABLE @ (id int PRIMARY KEY, v ${type})`,
  NEW_LABEL,
  `INSERT INTO @ SELECT 1, ${value} FROM enum_last(NULL::@_e) e`,
  ...after,
];
const RENAME_LABEL = `ALTER TYPE @_e RENAME VALUE 'b "(,' TO 'c'`;

const FOLLOWED: Cases = {
  tree: [
    `${TREE}; ${SHUFFLED}; CREATE TABLE chunks.@_3 (more int, PRIMARY KEY (id)) INHERITS (chunks.@_1)`,
    "INSERT INTO chunks.@_3 VALUES (31, 'd', 4, 5); INSERT INTO chunks.@_2 VALUES (6, 'y', 'e', 22)",
    'UPDATE @ SET n = n + 1; UPDATE @ SET id = 13 WHERE id = 11; DELETE FROM @ WHERE id IN (12, 21)',
    'ALTER TABLE @ ADD later int DEFAULT 7',
    'UPDATE @ SET later = 8 WHERE id IN (22, 31)',
    'CREATE TABLE chunks.@_4 (PRIMARY KEY (id)) INHERITS (@)',
    'CREATE TEMP TABLE @_5 () INHERITS (@)',
  ],
  tree_renamed: [TREE, "UPDATE @ SET v = 'x'", 'ALTER TABLE @ RENAME v TO w', 'UPDATE @ SET n = 5'],
  hypertable: [
    `CREATE TABLE @ (id int PRIMARY KEY); CREATE SCHEMA _timescaledb_internal;
     CREATE TABLE _timescaledb_internal.chunk (PRIMARY KEY (id)) INHERITS (@)`,
    'INSERT INTO _timescaledb_internal.chunk VALUES (1)',
  ],
  tree_keyless: [
    `CREATE TABLE @ (v int); CREATE TABLE chunks.@_1 () INHERITS (@); ALTER TABLE @ REPLICA IDENTITY FULL;
     ALTER TABLE chunks.@_1 REPLICA IDENTITY FULL; INSERT INTO @ VALUES (1); INSERT INTO chunks.@_1 VALUES (1), (2)`,
    'DELETE FROM chunks.@_1 WHERE v = 1; UPDATE @ SET v = v + 1',
  ],
  computed: [
    `CREATE TABLE @ (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED, n int, title text, body text,
       digest text GENERATED ALWAYS AS (md5(title || body)) STORED, size int GENERATED ALWAYS AS (length(body)) STORED,
       third numeric(9, 2) GENERATED ALWAYS AS (n / 3.0) STORED);
     INSERT INTO @ (id, n, title, body) SELECT id, id, 't', ${TOASTED} FROM generate_series(1, 3) id`,
    "INSERT INTO @ (id, n, title, body) VALUES (4, 4, E'it''s \\\\ é', ''), (5, NULL, NULL, NULL)",
    "UPDATE @ SET title = 'new' WHERE id < 3",
    'UPDATE @ SET id = 9 WHERE id = 2; UPDATE @ SET n = 7 WHERE id = 3',
    'ALTER TABLE @ RENAME n TO m',
  ],
  computed_keyless: [
    `CREATE TABLE @ (n int, twice int GENERATED ALWAYS AS (n * 2) STORED); ALTER TABLE @ REPLICA IDENTITY FULL;
     INSERT INTO @ VALUES (1), (1), (2)`,
    'UPDATE @ SET n = 3 WHERE n = 1; DELETE FROM @ WHERE n = 2',
  ],
  computed_by_user: [
    `CREATE FUNCTION @(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';
     CREATE TABLE @ (id int PRIMARY KEY, v int GENERATED ALWAYS AS (@(id)) STORED)`,
    'INSERT INTO @ VALUES (1)',
    "CREATE OR REPLACE FUNCTION @(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 100'",
  ],
  computed_by_path: [
    `CREATE FUNCTION @_inner(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 + 1';
     CREATE FUNCTION @(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT @_inner($1)';
     CREATE TABLE @ (id int PRIMARY KEY, v int GENERATED ALWAYS AS (@(id)) STORED)`,
    'INSERT INTO @ VALUES (1)',
    'UPDATE @ SET id = 2',
  ],
  label_kept: labelled('@_c', 'ROW(1, e, ARRAY[e, NULL])::@_c'),
  label_kept_in_ranges: labelled('@_m', `@_m(@_r('a', e, '[]'))`),
  reference_filled: [`${REFERENCE}; INSERT INTO @ VALUES (1)`, "ALTER TABLE @ ADD w regclass DEFAULT 'chunks.@'"],
  reference_kept: [
    `${REFERENCE}; INSERT INTO @ VALUES (1, 'chunks.@'), (2, 0)`,
    "INSERT INTO @ VALUES (3, 'pg_class')",
  ],
};

const COPIED_AGAIN: Cases = {
  child_added: [TREE, SHUFFLED],
  child_dropped: [TREE, 'UPDATE @ SET n = 0', 'DROP TABLE chunks.@_1'],
  child_released: [TREE, 'ALTER TABLE chunks.@_1 NO INHERIT @', 'INSERT INTO chunks.@_1 VALUES (13)'],
  child_truncated: [TREE, 'TRUNCATE chunks.@_1', 'INSERT INTO chunks.@_1 VALUES (13)'],
  child_merged: [`${TREE}; ${SHUFFLED}`, 'ALTER TABLE @ ADD extra text'],
  child_swapped: [
    `${TREE}; ${SHUFFLED}`,
    "UPDATE chunks.@_2 SET v = 'x'",
    'ALTER TABLE @ RENAME v TO x; ALTER TABLE @ RENAME n TO v; ALTER TABLE @ RENAME x TO n',
  ],
  key_shared_briefly: [TREE, "INSERT INTO chunks.@_1 VALUES (1, 'moved')", 'DELETE FROM ONLY @'],
  label_in_composite: labelled('@_c', 'ROW(1, e, NULL)::@_c', RENAME_LABEL),
  label_in_nested_array: labelled('@_c', 'ROW(1, NULL, ARRAY[e])::@_c', RENAME_LABEL),
  label_in_range: labelled('@_r', `@_r('a', e)`, RENAME_LABEL),
  label_in_ranges: labelled('@_m', '@_m(@_r(e, NULL))', RENAME_LABEL),
  label_reused: labelled('@_e', 'e', RENAME_LABEL, NEW_LABEL),
  field_briefly: [
    'CREATE TYPE @_c AS (a int); CREATE TABLE @ (id int PRIMARY KEY, v @_c)',
    'ALTER TYPE @_c ADD ATTRIBUTE b int',
    "INSERT INTO @ VALUES (1, '(1,2)')",
    'ALTER TYPE @_c DROP ATTRIBUTE b',
  ],
  reference_copied: [`${REFERENCE}; INSERT INTO @ VALUES (1, 'chunks.@')`, 'ALTER TABLE chunks.@ RENAME TO @_2'],
  reference_dropped: [REFERENCE, "INSERT INTO @ VALUES (1, 'chunks.@')", 'DROP TABLE chunks.@'],
  reference_replaced: [
    REFERENCE,
    "INSERT INTO @ VALUES (1, 'chunks.@')",
    'ALTER TABLE chunks.@ RENAME TO @_2; CREATE TABLE chunks.@ ()',
  ],
};

async function pipelineOn(server: Parameters<typeof Pipeline.on>[0], options?: string): Promise<Pipeline> {
  const pipeline = await Pipeline.on(server, options);
  pipeline.set({ 'firn.source.tables': 'public.*, _timescaledb_internal.*' });
  await pipeline.sql.run('CREATE SCHEMA chunks');
  return pipeline;
}

const named = (name: string, sql: string) => sql.replaceAll('@', name);
const copiedAgain = (run: Parameters<typeof recopies>[0]) =>
  recopies(run).map((line) => line.replace(/^public\.| .*/g, ''));

describe.each([15, ...inLongRun(18)] as const)('PostgreSQL %i', (version) => {
  const server = sharedServer(version);

  test('a table holds what SELECT * shows, and is copied again only where the stream cannot tell', async () => {
    await using p = await pipelineOn(server());
    const cases = Object.entries({ ...FOLLOWED, ...COPIED_AGAIN });
    await p.sync(...cases.map(([name, [setup]]) => named(name, setup)));
    const run = await p.sync(...cases.flatMap(([name, [, ...backlog]]) => backlog.map((sql) => named(name, sql))));
    expect(copiedAgain(run).sort(), recopies(run).join('\n')).toEqual(Object.keys(COPIED_AGAIN).sort());

    const later = await p.sync(
      'INSERT INTO chunks.tree_4 VALUES (41); UPDATE child_added SET n = 9',
      'ALTER TABLE chunks.reference_filled RENAME TO other',
    );
    expect(copiedAgain(later)).toEqual(['reference_filled']);
    for (const [name] of cases) await p.expectEqual(name);
    succeeded(await p.firn('verify'));
  });

  test('a tree that cannot be carried is blocked alone, and comes back once it is mended', async () => {
    await using p = await pipelineOn(server());
    const names = ['collided', 'bare', 'unlogged', 'compressed', 'sound'];
    // The view stands in for TimescaleDB's.
    await p.sync(
      ...names.map((name) => named(name, TREE)),
      `CREATE SCHEMA timescaledb_information;
       CREATE TABLE timescaledb_information.chunks (hypertable_schema name, hypertable_name name, is_compressed bool)`,
    );
    await p.sql.run(
      'INSERT INTO chunks.collided_1 VALUES (1); UPDATE sound SET n = 9',
      'CREATE TABLE chunks.bare_2 () INHERITS (bare); INSERT INTO chunks.bare_2 VALUES (21)',
      'CREATE UNLOGGED TABLE chunks.unlogged_2 (PRIMARY KEY (id)) INHERITS (unlogged)',
      "INSERT INTO timescaledb_information.chunks VALUES ('public', 'compressed', true)",
    );
    expect((await p.firn('run', '--once')).exit).toBe(3);
    await p.expectEqual('sound');
    const { tables } = JSON.parse((await p.firn('status', '--json')).stdout);
    const blocked = tables.filter(({ state }: { state: string }) => state === 'blocked');
    expect(blocked.map(({ reason }: { reason: string }) => reason).sort()).toEqual([
      expect.stringMatching(/bare has rows in chunks.bare_2, which has no usable replica identity/),
      expect.stringMatching(/collided and the tables that inherit from it hold two rows with one key/),
      expect.stringMatching(/compressed has compressed chunks/),
      expect.stringMatching(/unlogged has rows in chunks.unlogged_2, which is unlogged/),
    ]);

    await p.sync(
      // This would fail had firn published the child.
      'UPDATE bare SET n = 0',
      'ALTER TABLE chunks.bare_2 REPLICA IDENTITY FULL; ALTER TABLE chunks.unlogged_2 SET LOGGED',
      'DELETE FROM ONLY collided; DELETE FROM timescaledb_information.chunks',
    );
    for (const name of names) await p.expectEqual(name);
  });

  test('a running pipeline notices a shared key and a renamed object, which change nothing that it polls', async () => {
    await using p = await pipelineOn(server());
    await p.sync(named('t', TREE), named('r', `${REFERENCE}; INSERT INTO @ VALUES (1, 'chunks.@')`));
    await using daemon = p.start();
    await p.sql.run('ALTER TABLE chunks.r RENAME TO other');
    await eventually(() => expect(daemon.stderr).toContain('public.r is copied'), 30_000);
    await p.sql.run('INSERT INTO chunks.t_1 VALUES (1)');
    await eventually(() => expect(daemon.stderr).toContain('hold two rows with one key'), 30_000);
    await p.sql.run('DELETE FROM ONLY t');
    for (const name of ['r', 't']) await p.becomesEqual(name);
  });

  longTest('children that come and go under constant writes end equal', async () => {
    await using p = await pipelineOn(server());
    await p.sync(named('t', TREE), 'ALTER TABLE t ADD twice int GENERATED ALWAYS AS (n * 2) STORED');
    await using daemon = p.start();
    for (let child = 2; child < 8; child++) {
      await p.sql.run(`CREATE TABLE chunks.t_${child} (PRIMARY KEY (id)) INHERITS (t)`);
      for (let row = 0; row < 100; row++) {
        await p.sql.run(
          `INSERT INTO chunks.t_${child} VALUES (${child * 1000 + row}, 'v', 0)`,
          `UPDATE t SET n = n + 1 WHERE id % 17 = ${row % 17}; SELECT pg_sleep(0.005)`,
        );
      }
      if (child % 3 === 0) await p.sql.run(`DROP TABLE chunks.t_${child - 1}`);
    }
    succeeded(await daemon.stop('SIGTERM'));
    await p.sync();
    await p.expectEqual('t');
  });
});
