import { describe, expect, test } from 'vitest';
import { ending, Pipeline, sharedServer } from '../../sources/postgres/pipeline.ts';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import { inLongRun, longTest } from '../../support/long.ts';
import { Sql } from '../../support/postgres.ts';
import { keepWriting, tamper, verify } from './reports.ts';

const server = sharedServer(15);

const TABLES = `
  CREATE TABLE typed (id int PRIMARY KEY, amount numeric(12,4), free numeric, ratio float8, small real, ok bool,
    note text, pad char(4), bytes bytea, day date, clock time, at timestamp, zoned timestamptz, doc jsonb, raw json,
    list int[], span interval, uid uuid);
  INSERT INTO typed VALUES
    (1, 1.5, 10.500, 0.1::float8 + 0.2, 0.1, true, E'tab\\t''q'' \\\\ é', 'a', '\\x00ff', '0099-01-02', '01:02:03.400', '2024-01-02 03:04:05.6',
     '2024-01-02 03:04:05.678+05:30', '{"b": 1.50, "aa": [12345678901234567890, null]}', '{"z":1,  "a":"\\u00e9"}', '{1,NULL}', '1 mon 2 days', gen_random_uuid()),
    (2, -0.0001, 'NaN', 'NaN', '-Infinity', false, '', NULL, '', 'infinity', '24:00:00', NULL, NULL, 'null', '[]', '{}', NULL, NULL),
    (3, 0, 0.1234567890123456789012, 1e-300, 3e38, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
  CREATE TABLE plain (shop text, id int, v text, PRIMARY KEY (shop, id));
  CREATE TABLE soft (id int PRIMARY KEY, v text);
  CREATE TABLE past (id int PRIMARY KEY, v text);
  CREATE TABLE bag (a int, b text); ALTER TABLE bag REPLICA IDENTITY FULL;
  INSERT INTO plain SELECT 's', n, 'v' FROM generate_series(1, 6) n;
  INSERT INTO soft SELECT id, v FROM plain; INSERT INTO past SELECT id, v FROM plain;
  INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (2, NULL), (3, 'y')`;
const MODES = { 'firn.table.public.soft.mode': 'softDelete', 'firn.table.public.past.mode': 'history' };
const DAMAGE = [
  ...['plain', 'soft', 'past'].flatMap((table) => [
    `DELETE FROM public.${table} WHERE id = 1`,
    `UPDATE public.${table} SET v = NULL WHERE id = 2`,
    `INSERT INTO public.${table} SELECT * FROM public.${table} WHERE id IN (3, 4)`,
    `INSERT INTO public.${table} SELECT * FROM public.${table} WHERE id = 3`,
    `DELETE FROM public.${table} WHERE id = 4`,
  ]),
  "INSERT INTO public.plain VALUES ('s', 99, 'v')",
  "INSERT INTO public.soft (id, v) VALUES (99, 'v')",
  "INSERT INTO public.past (id, v) VALUES (99, 'v')",
  'DELETE FROM public.bag WHERE a = 1',
  "INSERT INTO public.bag VALUES (2, NULL), (2, NULL), (9, 'z')",
  "UPDATE public.typed SET amount = 1.5001, note = note || ' ' WHERE id = 1",
];
const keyed = (table: string, shop = '') =>
  [`missing ${shop}1`, `differing ${shop}2 v`, `duplicated ${shop}3`, `missing ${shop}4`, `extra ${shop}99`].map(
    (difference) => `${table} ${difference}`,
  );
const FOUND = [
  ...keyed('plain', 's,'),
  ...keyed('soft'),
  ...keyed('past'),
  ...['bag missing 1,x', 'bag duplicated 2,null', 'bag extra 9,z', 'typed differing 1 amount note'],
].sort();

describe.each(['DuckDB', ...inLongRun('Snowflake')])('on %s', (kind) => {
  test('every type and mode verifies clean; damage is named by key and column; repair mends it', async () => {
    await using pipeline = await Pipeline.on(server());
    await using standin = kind === 'Snowflake' ? await startStandin() : undefined;
    if (standin) pipeline.writeTo(standin);
    pipeline.set(MODES);
    await pipeline.sync(TABLES);
    await pipeline.sync(
      ...['plain', 'soft', 'past'].map((t) => `DELETE FROM ${t} WHERE id = 6; UPDATE ${t} SET v = 'w' WHERE id = 5`),
    );
    const clean = await verify(pipeline.config);
    expect([clean.exit, clean.found]).toEqual([0, []]);
    expect(clean.tables.map((t) => [t.status, t.sourceRows, t.targetRows, t.badValues, t.inFlight])).toEqual([
      ['equal', 4, 4, 0, 0],
      ...Array(3).fill(['equal', 5, 5, 0, 0]),
      ['equal', 3, 3, 0, 0],
    ]);

    if (standin) for (const statement of DAMAGE) await standin.query(statement);
    else await tamper(pipeline.config, DAMAGE.join('; '));
    const damaged = await verify(pipeline.config);
    expect([damaged.exit, damaged.found]).toEqual([4, FOUND]);

    const repair = await verify(pipeline.config, '--repair');
    expect([repair.exit, repair.found]).toEqual([0, FOUND]);
    for (const table of ['plain', 'bag']) await pipeline.expectEqual(table);
    const rows = await pipeline.sql.run('SELECT id, v FROM soft ORDER BY id');
    expect(await pipeline.target('SELECT id, v FROM public.soft WHERE NOT _FIRN_DELETED ORDER BY id')).toEqual(rows);
    expect(await pipeline.target('SELECT id, v FROM public.past WHERE _FIRN_VALID_TO IS NULL ORDER BY id')).toEqual(
      rows,
    );
    expect(await pipeline.target('SELECT amount FROM public.typed WHERE id = 1')).toEqual([{ amount: '1.5000' }]);
  }, 300_000);

  test('--against compares with another copy, in pieces, whatever its types and order of columns', async () => {
    await using pipeline = await Pipeline.on(server());
    await using standin = kind === 'Snowflake' ? await startStandin() : undefined;
    if (standin) pipeline.writeTo(standin);
    pipeline.set({ 'firn.memory': '16m' });
    await pipeline.sync(`
      CREATE TABLE a (id int PRIMARY KEY, price numeric(6,2), v text); CREATE TABLE b (id text PRIMARY KEY, v text);
      INSERT INTO a SELECT n, 1.5, repeat('x', 2000) FROM generate_series(1, 3000) n; INSERT INTO b SELECT id, v FROM a`);
    const statements = [
      'CREATE SCHEMA old',
      'CREATE TABLE old.a (v VARCHAR, price DECIMAL(20,6), id BIGINT, loaded_by VARCHAR)',
      "INSERT INTO old.a SELECT v, CASE WHEN id = 2999 THEN 1.500001 ELSE price END, id, 'x' FROM public.a WHERE id <> 7",
      'CREATE TABLE old.b (id VARCHAR, v VARCHAR)',
      'INSERT INTO old.b SELECT id, v FROM public.b',
    ];
    if (standin) for (const statement of statements) await standin.query(statement);
    else await tamper(pipeline.config, statements.join('; '));
    const { exit, found, tables } = await verify(pipeline.config, '--against', standin ? 'db.old' : 'old');
    expect([exit, found]).toEqual([4, ['a differing 2999 price', 'a extra 7']]);
    expect(tables.map(({ targetRows }) => targetRows)).toEqual([3000, 3000]);
  }, 300_000);
});

longTest(
  'under live writes it finds the one changed cell and nothing else, and repair makes it clean',
  async () => {
    await using pipeline = await Pipeline.on(server());
    await pipeline.sync(`
    CREATE TABLE t (id int PRIMARY KEY, n int, v text); CREATE TABLE bag (n int); ALTER TABLE bag REPLICA IDENTITY FULL;
    INSERT INTO t SELECT n, 0, md5(n::text) FROM generate_series(1, 20000) n`);
    await tamper(pipeline.config, "UPDATE public.t SET v = 'wrong' WHERE id = 19999");
    // Nothing but verify itself ends a batch.
    pipeline.set({ 'gg.handler.snowflake.fileRollInterval': '1h' });
    await using daemon = pipeline.start();
    await using open = await Sql.open(server().url(pipeline.database));
    await open.run('BEGIN', 'UPDATE t SET n = -1 WHERE id = 19998');
    // Row 1 flips between two values and row 0 comes and goes, so that equal reads prove nothing about the time between.
    const write = (
      n: number,
    ) => `UPDATE t SET n = ${n % 2} WHERE id = 1; UPDATE t SET n = n + 1 WHERE id = ${2 + ((n * 7919) % 9000)};
    ${n % 2 ? 'DELETE FROM t WHERE id = 0; DELETE FROM bag WHERE n = 0' : "INSERT INTO t VALUES (0, 0, ''); INSERT INTO bag VALUES (0)"};
    INSERT INTO bag VALUES (${1 + (n % 50)}); UPDATE t SET id = -id WHERE id = ${10000 + (n % 5000)}`;
    await using writer = await keepWriting(server().url(pipeline.database), write, 5);
    await eventually(() => expect(daemon.stderr).toContain('resuming from the checkpoint'));

    const before = writer.written();
    const first = await verify(pipeline.config);
    expect([first.exit, first.found]).toEqual([4, ['t differing 19999 v']]);
    expect(writer.written()).toBeGreaterThan(before + 10);
    const repair = await verify(pipeline.config, '--repair');
    expect([repair.exit, repair.found]).toEqual([0, ['t differing 19999 v']]);
    await writer.stop();
    await open.run('COMMIT');
    const last = await verify(pipeline.config);
    expect([last.exit, last.found, last.tables.map(({ inFlight }) => inFlight)]).toEqual([0, [], [0, 0]]);
    await pipeline.expectEqual('t');
    await pipeline.expectEqual('bag');
  },
  300_000,
);

test('with firn stopped, waiting changes are no differences, and mapping, hashes and logs are honoured', async () => {
  await using pipeline = await Pipeline.on(server());
  const params = `
    MAP public.people, TARGET public.folk, COLMAP (USEDEFAULTS, shout = @STRUP(name)), FILTER (age >= 18);
    MAP public.log, TARGET public.log;
    IGNOREDELETES
    MAP public.kept, TARGET public.kept;`;
  pipeline.set({
    'firn.params': pipeline.folder.write('rep.prm', params),
    'firn.hash.columns': 'public.people.email',
    'firn.hash.key': 'a-key-of-at-least-thirty-two-characters',
    'firn.source.excludeColumns': 'public.people.secret',
    'firn.commitTimeColumn': 'changed_at',
    'firn.table.public.log.mode': 'append',
  });
  await pipeline.sync(`
    CREATE TABLE people (email text PRIMARY KEY, name text, age int, secret text);
    INSERT INTO people SELECT n || '@example.org', 'p' || n, 14 + n, 's' FROM generate_series(1, 8) n;
    CREATE TABLE log (id int PRIMARY KEY, v text); INSERT INTO log VALUES (1, 'a'), (2, 'b'), (3, 'c');
    CREATE TABLE kept (id int PRIMARY KEY); INSERT INTO kept VALUES (1)`);
  await pipeline.sync("UPDATE log SET v = 'z' WHERE id = 1; DELETE FROM log WHERE id = 2; DELETE FROM kept");
  await tamper(
    pipeline.config,
    "UPDATE public.folk SET shout = 'x' WHERE age = 20; UPDATE public.log SET v = 'x' WHERE id = 3",
  );
  await pipeline.sql.run("UPDATE people SET name = 'new' WHERE age = 21; DELETE FROM people WHERE age = 22");
  const flushed = await pipeline.slotValue('confirmed_flush_lsn');

  const { exit, stdout } = await pipeline.firn('verify');
  expect(stdout.replace(/[0-9a-f]{64}/, 'HASH').split('\n')).toEqual([
    'public.kept: exempt: its MAP drops or converts changes, so it is not meant to equal the source',
    'public.log: different: 2 rows, 1 differing',
    '  differing {"id":"3"}; v is "x", not "c"',
    '  columns not compared: changed_at',
    'public.folk: different: 4 rows, 1 differing',
    '  differing {"email":"HASH"}; shout is "x", not "P6"',
    '  2 rows not compared: firn is not running, and changes to them wait at the source',
    '  columns not compared: changed_at',
    '3 tables: 2 different, 1 exempt',
    '',
  ]);
  expect([exit, await pipeline.slotValue('confirmed_flush_lsn')]).toEqual([4, flushed]);

  const repair = await verify(pipeline.config, '--repair');
  expect([repair.exit, repair.tables.map(({ status }) => status)]).toEqual([4, ['exempt', 'different', 'repaired']]);
  const shouts = await pipeline.target('SELECT shout FROM public.folk ORDER BY age');
  expect(shouts.map(({ shout }) => shout)).toEqual(['P4', 'P5', 'P6', 'NEW']);
  expect(await pipeline.target('SELECT id FROM public.kept')).toEqual([{ id: '1' }]);
  expect(ending(await pipeline.firn('verify', 'nothing'))).toEqual([2, 'NO_SUCH_TABLE']);
}, 300_000);
