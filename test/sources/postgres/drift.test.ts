import { expect, test } from 'vitest';
import { longTest } from '../../support/long.ts';
import { Sql } from '../../support/postgres.ts';
import { statesOf } from '../database/replica.ts';
import { ending, Pipeline, recopies, sharedServer, TOASTED } from './pipeline.ts';

const server = sharedServer(15);

const plain = (name: string) => `CREATE TABLE ${name} (id int PRIMARY KEY, v int); INSERT INTO ${name} VALUES (1, 1)`;
const partitioned = (name: string, key = 'PRIMARY KEY') => `
  CREATE TABLE ${name} (id int ${key}, v int) PARTITION BY RANGE (id);
  CREATE TABLE ${name}_0 PARTITION OF ${name} FOR VALUES FROM (-10) TO (0);
  CREATE TABLE ${name}_1 PARTITION OF ${name} FOR VALUES FROM (0) TO (10); INSERT INTO ${name} VALUES (1, 1)`;

test('a table that needs a new copy gets its backlog first, and ends equal to the source', async () => {
  await using p = await Pipeline.on(server());
  p.set({
    'firn.postgres.publication': 'dba',
    'firn.table.public.versions.mode': 'history',
    'firn.table.public.log*.mode': 'append',
  });
  await p.sync(
    ...['moved', 'log'].map(plain),
    ...['versions', 'phantom', 'refilled'].map((name) => partitioned(name)),
    ...['heap', 'log_heap'].map(
      (name) => `${partitioned(name, '')}; INSERT INTO ${name} VALUES (1, 1), (2, 2);
        ALTER TABLE ${name}_0 REPLICA IDENTITY FULL; ALTER TABLE ${name}_1 REPLICA IDENTITY FULL`,
    ),
    `CREATE TABLE nul (id int PRIMARY KEY, j json); INSERT INTO nul VALUES (1, '{"a":"x\\u0000y"}')`,
    'CREATE SCHEMA other; CREATE PUBLICATION dba FOR TABLES IN SCHEMA public WITH (publish_via_partition_root)',
  );
  const run = await p.sync(
    'ALTER TABLE moved SET SCHEMA other',
    'UPDATE other.moved SET v = 2',
    'ALTER TABLE other.moved SET SCHEMA public',
    ...['UPDATE versions SET v = 2', 'UPDATE versions SET v = 3', 'DROP TABLE versions_0'],
    ...['UPDATE log SET v = 2', 'INSERT INTO log VALUES (2, 2)', 'DELETE FROM log WHERE id = 2', 'VACUUM FULL log'],
    ...['DELETE FROM heap WHERE id = 2', 'DELETE FROM log_heap WHERE id = 2', 'DROP TABLE log_heap_0'],
    ...['TRUNCATE refilled_1', 'INSERT INTO refilled VALUES (1, 5)'],
    `BEGIN; SAVEPOINT s; CREATE TABLE phantom_2 PARTITION OF phantom FOR VALUES FROM (10) TO (20);
     INSERT INTO phantom VALUES (11, 1); TRUNCATE phantom_2; INSERT INTO phantom VALUES (12, 1); COMMIT`,
    'INSERT INTO nul SELECT 2, j FROM nul',
  );

  for (const name of ['moved', 'phantom', 'refilled', 'heap', 'nul']) await p.expectEqual(name);
  const column = async (sql: string) => (await p.target(sql)).map((row) => Object.values(row)[0]).join(' ');
  expect(await column('SELECT v FROM public.versions ORDER BY _firn_valid_from')).toMatch(/^1 2 3( 3)?$/);
  expect(await column('SELECT _firn_op FROM public.log ORDER BY _firn_seq')).toBe('r u c d t r');
  expect(await column('SELECT _firn_op FROM public.log_heap ORDER BY _firn_seq')).toBe('r r r d t r r');
  expect(recopies(run).join()).not.toMatch(/public\.(heap|nul) /);
});

test('firn.schema=stop stops all tables at one transaction, and each mode goes on once it is accepted', async () => {
  await using p = await Pipeline.on(server());
  p.set({
    'firn.schema': 'stop',
    'firn.table.public.soft.mode': 'softDelete',
    'firn.table.public.versions.mode': 'history',
  });
  await p.sync(partitioned('orders'), ...['lines', 'soft', 'versions'].map(plain));
  await p.sql.run(
    'INSERT INTO orders VALUES (2, 2); INSERT INTO lines VALUES (2, 2); UPDATE versions SET v = 2',
    'ALTER TABLE orders ALTER v TYPE bigint',
    'INSERT INTO lines VALUES (3, 3); INSERT INTO orders VALUES (3, 3); DELETE FROM soft',
    'INSERT INTO lines VALUES (4, 4); UPDATE versions SET v = 3',
    partitioned('heap', ''),
    'ALTER TABLE heap_0 REPLICA IDENTITY FULL; ALTER TABLE heap_1 REPLICA IDENTITY FULL',
  );
  expect(ending(await p.firn('run', '--once'))).toEqual([3, 'SCHEMA_CHANGED']);
  for (const name of ['orders', 'lines'])
    expect(await p.target(`SELECT id FROM public.${name} ORDER BY id`), name).toEqual([{ id: '1' }, { id: '2' }]);

  expect(ending(await p.firn('run', '--once', '--accept-schema-change'))).toEqual([3, 'TABLES_BLOCKED']);
  for (const name of ['orders', 'lines']) await p.expectEqual(name);
  expect(await p.target('SELECT id, _firn_deleted AS gone FROM public.soft')).toEqual([{ id: '1', gone: 'true' }]);
  expect(await p.target('SELECT v, _firn_valid_to IS NULL AS open FROM public.versions ORDER BY v')).toEqual([
    { v: '1', open: 'false' },
    { v: '2', open: 'false' },
    { v: '3', open: 'true' },
  ]);

  // A partition does not inherit FULL, so this update would fail had firn published the table.
  const reason = expect.stringContaining('is partitioned and has no usable primary key');
  expect((await statesOf(p.config)).heap).toMatchObject({ state: 'blocked', reason });
  await p.sql.run('CREATE TABLE heap_2 PARTITION OF heap DEFAULT; INSERT INTO heap VALUES (11); UPDATE heap SET v = 2');
});

longTest('a write lands in the right one of two columns of one name, whichever transaction began first', async () => {
  await using p = await Pipeline.on(server());
  await using other = await Sql.open(server().url(p.database));
  const names = ['waited', 'overtook', 'nested'];
  const replace = (name: string) => `ALTER TABLE ${name} DROP v, ADD v int`;
  await p.sync(...names.map(plain));

  await other.run('BEGIN; SELECT pg_current_xact_id()');
  await p.sql.run(replace('waited'));
  await other.run('INSERT INTO waited VALUES (2, 2); COMMIT', 'BEGIN; SELECT pg_current_xact_id()');
  await p.sql.run('INSERT INTO waited VALUES (3, 3); INSERT INTO overtook VALUES (2, 2)');
  await other.run(`${replace('overtook')}; COMMIT`);
  await p.sync(`BEGIN; SAVEPOINT s; ${replace('nested')}; RELEASE s; UPDATE nested SET v = 2; COMMIT`);

  for (const name of names) await p.expectEqual(name);
});

longTest('old rows are not taken for whole ones from a partition that was made FULL only later', async () => {
  await using p = await Pipeline.on(server());
  await p.sync(`
    CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (0) TO (10); ALTER TABLE t_1 REPLICA IDENTITY FULL`);
  await p.sync(
    'CREATE TABLE t_2 PARTITION OF t DEFAULT',
    `INSERT INTO t VALUES (11, ${TOASTED})`,
    'UPDATE t SET id = 12',
    'ALTER TABLE t_2 REPLICA IDENTITY FULL',
  );
  await p.expectEqual('t', 'id, md5(v) AS v');
});

longTest('a large table is copied by a role that may read only some of its columns', async () => {
  await using p = await Pipeline.on(server());
  p.set({ 'firn.source.url': server().url(p.database, 'narrow'), 'firn.postgres.publication': 'dba' });
  await p.sync(`
    CREATE TABLE t (id int PRIMARY KEY, secret text) WITH (fillfactor = 10);
    INSERT INTO t SELECT n, repeat('x', 900) FROM generate_series(1, 600) n;
    CREATE ROLE narrow LOGIN REPLICATION; GRANT SELECT (id) ON t TO narrow; CREATE PUBLICATION dba FOR TABLE t (id)`);
  await p.expectEqual('t', 'id');
});
