import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SERVERS, type Server } from '../../proof/servers.ts';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { Lake } from '../../targets/iceberg/lake.ts';
import { KEYS, login, propertiesOf } from '../../targets/snowflake/ingest/rig.ts';
import { Replica, statesOf } from './replica.ts';

const NOT_ALLOWED = { action: 'fail', code: '003001', times: Number.POSITIVE_INFINITY } as const;

describe.for(Object.entries(SERVERS))('%s', ([source, start]) => {
  let server: Server;
  beforeAll(async () => {
    server = await start();
  }, 600_000);
  afterAll(() => server?.[Symbol.asyncDispose]());

  test('tables that the target refuses are blocked, from a first start on, and come back once mended', async () => {
    await using replica = await Replica.on(server);
    await replica.createTables('checked', 'filled', 'good', 'indexed');
    await replica.target('CREATE SCHEMA @');
    await replica.target('CREATE TABLE @.checked (id int, v int CHECK (v < 10))');
    await replica.target('CREATE TABLE @.filled AS SELECT 7 AS id, 7 AS v');
    expect(await replica.sync()).toBeUndefined();
    const first = { checked: 'following', filled: 'blocked START_REQUIRED', good: 'following', indexed: 'following' };
    expect(await replica.states()).toEqual(first);
    await replica.expectEqual('checked', 'good', 'indexed');
    const { filled } = await statesOf(replica.config);

    // DuckDB refuses to change the type of a column that has an index.
    await replica.target('CREATE INDEX by_v ON @.indexed (v)');
    const ended = await replica.sync(
      'UPDATE checked SET v = 10 WHERE id = 1',
      source === 'MySQL' ? 'ALTER TABLE indexed MODIFY v varchar(20)' : 'ALTER TABLE indexed ALTER v TYPE text',
      "INSERT INTO indexed VALUES (3, 'three')",
      'ALTER TABLE filled ADD w int',
      'ALTER TABLE good ADD w int',
      'INSERT INTO good VALUES (3, 3, 3)',
    );
    expect(ended).toBeUndefined();
    const refused = 'blocked DUCKDB_STATEMENT';
    expect(await replica.states()).toEqual({ ...first, checked: refused, indexed: refused });
    expect((await statesOf(replica.config)).filled).toEqual(filled);
    expect(await replica.target('SELECT * FROM @.filled')).toEqual([{ id: '7', v: '7' }]);
    await replica.expectEqual('good');

    await replica.target('DROP INDEX @.by_v');
    await replica.target('DELETE FROM @.filled');
    expect(await replica.sync('DELETE FROM checked WHERE id = 1', 'DROP TABLE good')).toBeUndefined();
    expect(await replica.states()).toEqual({ ...first, filled: 'following', good: 'dropped' });
    await replica.expectEqual('checked', 'filled', 'indexed');
  });

  test('a daemon goes on without tables that it may not write, and catches them up when it may', async () => {
    await using standin = await startStandin();
    await using replica = await Replica.on(server, { 'gg.handler.snowflake.fileRollInterval': '1h' }, standin);
    await replica.createTables('good', 'locked', 'unmade');
    const noCreate = standin.faults.add({ ...NOT_ALLOWED, match: /^CREATE TABLE .*"UNMADE"/ });
    await using run = replica.start();
    await replica.reaches({ good: 'following', locked: 'following', unmade: 'blocked SNOWFLAKE_NOT_ALLOWED' });

    const noAlter = standin.faults.add({ ...NOT_ALLOWED, match: /^ALTER TABLE .*"LOCKED"/ });
    await replica.sql.run(
      'ALTER TABLE locked RENAME COLUMN v TO w',
      'UPDATE locked SET w = 5',
      'UPDATE good SET v = 5',
    );
    const blocked = 'blocked SNOWFLAKE_NOT_ALLOWED';
    await replica.reaches({ good: 'following', locked: blocked, unmade: blocked });
    await expect((await (await run.source()).resync(['locked'])).copied).rejects.toMatchObject({
      code: 'SNOWFLAKE_NOT_ALLOWED',
    });
    await eventually(() => replica.expectEqual('good'));

    noCreate.remove();
    noAlter.remove();
    await replica.reaches({ good: 'following', locked: 'following', unmade: 'following' });
    await replica.expectEqual('good', 'locked', 'unmade');
    expect(Object.keys((await replica.target('SELECT * FROM @.locked'))[0] ?? {})).toEqual(['ID', 'W']);
  });

  longTest('on Iceberg, a table with a bad key is blocked, and one that was dropped is made again', async () => {
    await using lake = await Lake.start();
    await using replica = await Replica.on(server, { ...propertiesOf(lake.properties()), 'firn.onBadValue': 'record' });
    await replica.createTables('dropped', 'good');
    expect(await replica.sync('CREATE TABLE odd (day date PRIMARY KEY)')).toBeUndefined();
    await replica.target('DROP TABLE @.dropped');
    const oddKey =
      source === 'MySQL' ? "INSERT IGNORE INTO odd VALUES ('0000-00-00')" : "INSERT INTO odd VALUES ('infinity')";
    expect(await replica.sync('UPDATE good SET v = 5', oddKey, 'UPDATE dropped SET v = 5')).toBeUndefined();
    expect(await replica.states()).toMatchObject({ good: 'following', odd: 'blocked BAD_KEY' });
    await replica.expectEqual('good');

    expect(await replica.sync('DELETE FROM odd', "INSERT INTO odd VALUES ('2020-01-01')")).toBeUndefined();
    expect(await replica.states()).toEqual({ dropped: 'following', good: 'following', odd: 'following' });
    await replica.expectEqual('dropped', 'good', 'odd');
  });

  longTest('with Snowpipe Streaming, a refused table stops firn, and then gets every change', async () => {
    await using standin = await startStandin({ user: 'firn', publicKey: KEYS.publicKey });
    await using replica = await Replica.on(server, {
      ...login(standin, true),
      'firn.delivery': 'streaming',
      'firn.mode': 'append',
    });
    await replica.createTables('good', 'locked');
    expect(await replica.sync()).toBeUndefined();
    const noAlter = standin.faults.add({ ...NOT_ALLOWED, match: /^ALTER TABLE .*"LOCKED"/ });
    const changes = [
      'ALTER TABLE locked ADD w int',
      'UPDATE locked SET w = 5 WHERE id = 1',
      'DELETE FROM locked WHERE id = 1',
    ];
    expect(await replica.sync(...changes)).toBe('SNOWFLAKE_NOT_ALLOWED');

    noAlter.remove();
    expect(await replica.sync()).toBeUndefined();
    const logged = await replica.target('SELECT _FIRN_OP AS "op" FROM @.locked WHERE id = 1 ORDER BY _FIRN_SEQ');
    expect(logged.map(({ op }) => op)).toEqual(['r', 'u', 'd']);
    expect(await replica.states()).toEqual({ good: 'following', locked: 'following' });
  });

  test.for([
    ['in history mode', { 'firn.mode': 'history' }, 'TABLE_VANISHED'],
    ['in append mode', { 'firn.mode': 'append' }, 'TABLE_VANISHED'],
    ['that shares its target', { 'firn.targetTable': 't' }, 'TABLE_VANISHED'],
  ] as const)(
    'a fault in a table %s stops firn, since a copy could not make up for it',
    async ([, properties, code]) => {
      await using replica = await Replica.on(server, properties);
      await replica.createTables('t');
      await replica.sql.run('CREATE TABLE u (id int PRIMARY KEY, v int)', 'INSERT INTO u VALUES (9, 9)');
      expect(await replica.sync()).toBeUndefined();
      await replica.target('DROP TABLE @.t CASCADE');
      expect(await replica.sync('UPDATE t SET v = 3')).toBe(code);
      expect(await replica.states()).toEqual({ t: 'following', u: 'following' });
    },
  );

  test.runIf(source === 'MySQL')('a cascade into a table that the target has lost holds up no other', async () => {
    await using replica = await Replica.on(server);
    await replica.createTables('parent', 'child');
    const cascade = 'ALTER TABLE child ADD FOREIGN KEY (v) REFERENCES parent (id) ON DELETE CASCADE';
    expect(await replica.sync(cascade)).toBeUndefined();
    await replica.target('DROP TABLE @.child');
    expect(await replica.sync('DELETE FROM parent WHERE id = 1')).toBeUndefined();
    await replica.expectEqual('parent');
    expect(await replica.sync()).toBeUndefined();
    await replica.expectEqual('child');
  });

  test.runIf(source === 'PostgreSQL')(
    'a failing copy blocks its table, and so does leaving a publication',
    async () => {
      await using replica = await Replica.on(server, { 'firn.postgres.publication': 'theirs' });
      await replica.createTables('damaged', 'good', 'removed');
      await replica.sql.run('CREATE PUBLICATION theirs FOR TABLE damaged, good, removed', 'CHECKPOINT');
      const [file] = await replica.sql.run(
        "SELECT current_setting('data_directory') || '/' || pg_relation_filepath('damaged') AS path",
      );
      // The file gains a second page, whose header is not valid.
      await replica.sql.run(`COPY (SELECT repeat('x', 16383)) TO '${file?.path}'`);
      expect(await replica.sync()).toBeUndefined();
      expect(await replica.states()).toEqual({
        damaged: 'blocked POSTGRES_REFUSED',
        good: 'following',
        removed: 'following',
      });

      const mend = 'TRUNCATE damaged; INSERT INTO damaged VALUES (5, 5)';
      expect(await replica.sync(mend, 'ALTER PUBLICATION theirs DROP TABLE removed')).toBeUndefined();
      expect(await replica.states()).toEqual({ damaged: 'following', good: 'following', removed: 'blocked' });
      await replica.expectEqual('damaged', 'good');
    },
  );

  test.runIf(source === 'PostgreSQL')(
    'the catalog blocks, skips and frees tables, and a wait names its process',
    async () => {
      await using standin = await startStandin();
      const tables = { 'firn.source.tables': 'public.*, public.wanted', 'gg.handler.snowflake.fileRollInterval': '1h' };
      await using replica = await Replica.on(server, tables, standin);
      await replica.createTables('good', 'unkeyed');
      await replica.sql.run(
        'CREATE TABLE keyless AS SELECT 1 AS id',
        'CREATE UNLOGGED TABLE cache (id int PRIMARY KEY)',
        'CREATE UNLOGGED TABLE wanted (id int PRIMARY KEY)',
      );
      await using _run = replica.start();
      const first = {
        cache: 'skipped',
        good: 'following',
        keyless: 'blocked',
        unkeyed: 'following',
        wanted: 'blocked',
      };
      await replica.reaches(first);
      expect((await statesOf(replica.config)).keyless).toMatchObject({
        fix: expect.stringContaining('ALTER TABLE "public"."keyless" REPLICA IDENTITY FULL;'),
      });

      await replica.sql.run('ALTER TABLE unkeyed DROP CONSTRAINT unkeyed_pkey');
      await replica.reaches({ ...first, unkeyed: 'blocked' });
      await using other = await replica.database.connect();
      const [session] = await other.run('BEGIN', 'INSERT INTO good VALUES (3, 3)', 'SELECT pg_backend_pid() AS pid');
      await replica.sql.run('INSERT INTO unkeyed VALUES (3, 3)', 'ALTER TABLE unkeyed ADD PRIMARY KEY (id)');
      const waiting = { state: 'waiting', reason: expect.stringContaining(`process ${session?.pid} `) };
      await eventually(async () => expect((await statesOf(replica.config)).unkeyed).toMatchObject(waiting));

      await other.run('COMMIT');
      await replica.sql.run('DROP TABLE cache, wanted', 'ALTER TABLE keyless REPLICA IDENTITY FULL');
      await replica.reaches({ good: 'following', keyless: 'following', unkeyed: 'following' });
      await replica.expectEqual('good', 'keyless', 'unkeyed');
    },
  );
});
