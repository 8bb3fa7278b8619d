import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { eventually } from '../../support/firn.ts';
import { inLongRun } from '../../support/long.ts';
import { Sql } from '../../support/postgres.ts';
import { sample } from '../../support/samples.ts';
import { Pipeline, recopies, sharedServer, sorted, succeeded, TOASTED } from './pipeline.ts';

describe.each([...inLongRun(15), 18] as const)('PostgreSQL %i', (version) => {
  const server = sharedServer(version);

  test('Chinook comes out equal, by copy and by stream', async () => {
    const script = readFileSync(sample('chinook/Chinook_PostgreSql.sql'), 'utf8').split('\\c chinook;')[1] ?? '';
    await using pipeline = await Pipeline.on(server());
    const [definitions, rows] = [
      script.slice(0, script.indexOf('INSERT INTO')),
      script.slice(script.indexOf('INSERT INTO')),
    ];
    await pipeline.sync(script, 'CREATE SCHEMA streamed', 'SET search_path = streamed', definitions);
    await pipeline.sync(rows);
    const tables = await pipeline.sql.run("SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
    expect(tables).toHaveLength(11);
    for (const { tablename } of tables) {
      const source = sorted(await pipeline.sql.run(`SELECT * FROM public.${tablename}`));
      expect(sorted(await pipeline.target(`SELECT * FROM public.${tablename}`))).toEqual(source);
      expect(sorted(await pipeline.target(`SELECT * FROM streamed.${tablename}`))).toEqual(source);
    }
  });

  test('large values that an update leaves alone survive it, and key changes, under every replica identity', async () => {
    await using pipeline = await Pipeline.on(server());
    const identities = { by_key: 'DEFAULT', by_row: 'FULL', by_index: 'USING INDEX by_index_code_key' };
    const onEach = (...statements: string[]) =>
      Object.keys(identities).flatMap((name) => statements.map((statement) => statement.replace('@', name)));
    await pipeline.sync(
      ...onEach('CREATE TABLE @ (id int PRIMARY KEY, code int NOT NULL UNIQUE, small int, large text)'),
      ...Object.entries(identities).map(([name, identity]) => `ALTER TABLE ${name} REPLICA IDENTITY ${identity}`),
      ...onEach(`INSERT INTO @ SELECT n, n, 0, n || ${TOASTED} FROM generate_series(1, 6) n`),
      `CREATE TABLE large_key (id text PRIMARY KEY, small int); ALTER TABLE large_key ALTER id SET STORAGE EXTERNAL`,
      `INSERT INTO large_key VALUES (left(${TOASTED}, 2500), 0)`,
    );
    const run = await pipeline.sync(
      ...onEach(
        'UPDATE @ SET small = 1 WHERE id = 1',
        'UPDATE @ SET id = 50, code = 50 WHERE id = 2',
        'UPDATE @ SET id = -id, code = -code WHERE id IN (3, 4)',
        'UPDATE @ SET id = 7 + id, code = 7 + code WHERE id < 0',
        'DELETE FROM @ WHERE id = 5',
        'UPDATE @ SET large = NULL WHERE id = 6',
        `INSERT INTO @ VALUES (9, 9, 0, ${TOASTED})`,
        'UPDATE @ SET small = 2 WHERE id = 9',
      ),
      'UPDATE large_key SET small = 1',
    );
    for (const name of [...Object.keys(identities), 'large_key']) await pipeline.expectEqual(name);
    expect(recopies(run)).toEqual([]);
  });

  test('tables with no key, or a deferrable one, keep their duplicates and NULLs; truncates apply in order', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(
      'CREATE TABLE bag (a int, b text, large text); ALTER TABLE bag REPLICA IDENTITY FULL',
      `INSERT INTO bag SELECT 1, NULL, ${TOASTED} FROM generate_series(1, 3); INSERT INTO bag VALUES (NULL, NULL), (NULL, NULL)`,
      'CREATE TABLE late (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE late REPLICA IDENTITY FULL',
      "INSERT INTO late VALUES (1, 'a'), (2, 'b'), (3, 'c')",
      'CREATE TABLE one (id int PRIMARY KEY); CREATE TABLE two (id int PRIMARY KEY REFERENCES one)',
      'INSERT INTO one VALUES (1), (2); INSERT INTO two VALUES (1)',
    );
    const run = await pipeline.sync(
      'DELETE FROM bag WHERE ctid = (SELECT min(ctid) FROM bag WHERE a IS NULL)',
      "UPDATE bag SET b = 'x' WHERE ctid = (SELECT min(ctid) FROM bag WHERE a = 1)",
      'UPDATE late SET id = id + 1',
      'BEGIN; INSERT INTO one VALUES (3); TRUNCATE one CASCADE; INSERT INTO one VALUES (2), (4); COMMIT',
      'BEGIN; INSERT INTO one VALUES (5); SAVEPOINT s; INSERT INTO one VALUES (6); ROLLBACK TO s; COMMIT',
      "SELECT pg_logical_emit_message(true, 'another', 'tool')",
      'SET synchronous_commit = off; INSERT INTO two VALUES (4)',
    );
    for (const name of ['bag', 'late', 'one', 'two']) await pipeline.expectEqual(name);
    expect(recopies(run)).toEqual([]);
  });

  test('a partitioned table is one target, and an inheriting table is its own', async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(
      'CREATE TABLE parts (id int PRIMARY KEY, v text, large text) PARTITION BY RANGE (id)',
      'CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10); ALTER TABLE low REPLICA IDENTITY FULL',
      'CREATE TABLE high (large text, gone int, v text, id int NOT NULL); ALTER TABLE high DROP gone',
      'ALTER TABLE parts ATTACH PARTITION high FOR VALUES FROM (10) TO (20)',
      `INSERT INTO parts SELECT n, 'v' || n, ${TOASTED} FROM generate_series(5, 14) n`,
      'CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)',
      'INSERT INTO parent VALUES (1); INSERT INTO child VALUES (2)',
    );
    const run = await pipeline.sync(
      'UPDATE parts SET id = 15 WHERE id = 5',
      "UPDATE parts SET v = 'new' WHERE id IN (6, 12)",
      'DELETE FROM parts WHERE id IN (7, 13)',
      'INSERT INTO child VALUES (3)',
    );
    for (const name of ['parts', 'child']) await pipeline.expectEqual(name);
    expect(await pipeline.target('SELECT id FROM public.parent')).toEqual([{ id: '1' }]);
    expect(
      await pipeline.target("SELECT 1 FROM information_schema.tables WHERE table_name IN ('low', 'high')"),
    ).toEqual([]);
    expect(recopies(run)).toEqual([]);
  });

  test('generated columns come by both paths, in their places', async () => {
    await using pipeline = await Pipeline.on(server());
    const virtual = version >= 18 ? 'next int GENERATED ALWAYS AS (v + 1) VIRTUAL,' : '';
    await pipeline.sync(
      `CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED, ${virtual} v int)`,
      'INSERT INTO t (id, v) VALUES (1, 1)',
    );
    expect(recopies(await pipeline.sync('INSERT INTO t (id, v) VALUES (2, 2)'))).toEqual([]);
    const query = 'SELECT * FROM public.t ORDER BY id';
    expect(await pipeline.target(query)).toEqual(await pipeline.sql.run(query));
  });

  test('a copy taken under constant writes ends equal, and so do a later table and a resync', async () => {
    await using pipeline = await Pipeline.on(server());
    pipeline.set({ 'firn.source.tables': 'public.busy_*' });
    const create = (name: string) => `CREATE TABLE ${name} (id int PRIMARY KEY, n int, pad text);
      INSERT INTO ${name} SELECT n, 0, repeat('x', 200) FROM generate_series(1, 40000) n`;
    await pipeline.sql.run(create('busy_a'), create('later'));
    await using writer = await Sql.open(server().url(pipeline.database));
    const tables = ['busy_a', 'later_view'];
    await writer.run('CREATE VIEW later_view AS SELECT * FROM later');
    let isWriting = true;
    const writing = (async () => {
      for (let turn = 1; isWriting; turn++) {
        const id = (turn * 7919) % 40000;
        const statements = tables.map(
          (name) => `UPDATE ${name} SET n = n + 1 WHERE id = ${id}; DELETE FROM ${name} WHERE id = ${id + 1};
            UPDATE ${name} SET id = ${-turn} WHERE id = ${id + 2}; INSERT INTO ${name} VALUES (${40000 + turn}, 0, '');`,
        );
        await writer.run(`${statements.join('')} SELECT pg_sleep(0.003)`);
      }
    })();
    writing.catch(() => {});

    await using daemon = pipeline.start();
    await eventually(() => expect(daemon.stderr).toContain('public.busy_a is copied'));
    await pipeline.sql.run('ALTER TABLE later RENAME TO busy_b');
    await eventually(() => expect(daemon.stderr).toContain('public.busy_b is copied'));
    succeeded(await pipeline.firn('resync', 'busy_a'));
    isWriting = false;
    await writing;
    for (const name of ['busy_a', 'busy_b']) await pipeline.becomesEqual(name, 'id, n');
    expect(recopies(succeeded(await daemon.stop()))).toEqual(['public.busy_a again: a resync was asked for']);
    expect(await pipeline.rejects()).toEqual([]);
  });
});
