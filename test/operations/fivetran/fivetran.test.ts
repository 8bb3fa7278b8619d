import { appendFileSync, cpSync } from 'node:fs';
import { dirname } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import type { Start } from '../../../src/core/source.ts';
import { SERVERS, type Server } from '../../proof/servers.ts';
import { Replica } from '../../sources/database/replica.ts';
import { succeeded } from '../../sources/postgres/pipeline.ts';
import { startStandin } from '../../standin/index.ts';
import { installDbt } from '../../support/dbt.ts';
import { eventually, firn } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { KEYS, login } from '../../targets/snowflake/ingest/rig.ts';
import { expectSourceRows, FIVETRAN, pausedFivetran, TABLES, UNREAD } from './shop.ts';

const SLOT: Start = { kind: 'position', text: 'slot' };
const NOW: Start = { kind: 'now' };

let server: Server;
let dbt: Awaited<ReturnType<typeof installDbt>>;
beforeAll(async () => {
  [server, dbt] = await Promise.all([SERVERS.PostgreSQL(), installDbt()]);
});
afterAll(() => server?.[Symbol.asyncDispose]());

const values = async (replica: Replica, query: string) =>
  (await replica.target(query)).map((row) => Object.values(row));

/** Runs firn to the end of the log, and returns the tables that it copied. */
async function copiesOf(replica: Replica, start: Start): Promise<string[]> {
  const run = replica.start({ start, once: true });
  expect(await run.ended).toBeUndefined();
  return run.messages.filter((message) => message.startsWith('copying'));
}

/** What must hold once firn has taken over the shop and applied `UNREAD`. */
async function expectTakenOver(replica: Replica): Promise<void> {
  await expectSourceRows(replica);
  const isSynced = "CASE WHEN _fivetran_synced > '2025-01-01' THEN 'firn' ELSE 'fivetran' END AS by";
  expect(
    await values(replica, `SELECT id, _fivetran_deleted, ${isSynced} FROM pg_public.orderitem ORDER BY id`),
  ).toEqual([
    ['1', 'false', 'fivetran'],
    ['2', 'true', 'firn'],
    ['3', 'false', 'firn'],
    ['4', 'false', 'firn'],
    ['5', 'false', 'firn'],
    ['6', 'false', 'firn'],
    ['8', 'true', 'fivetran'],
    ['9', 'true', 'firn'],
  ]);
  const isOpen = "_fivetran_end = '9999-12-31 23:59:59.999+00:00' AS is_open";
  const versions = `SELECT name, _fivetran_active, ${isOpen}, ${isSynced} FROM pg_public.customers ORDER BY id, _fivetran_start`;
  expect(await values(replica, versions)).toEqual([
    ['Anne', 'false', 'false', 'fivetran'],
    ['Ann', 'true', 'true', 'fivetran'],
    ['Bo', 'false', 'false', 'firn'],
    ['Bob', 'false', 'false', 'firn'],
    ['Robert', 'true', 'true', 'firn'],
    ['Cy', 'false', 'false', 'firn'],
  ]);
  const adjoining = `SELECT b.name FROM pg_public.customers AS a JOIN pg_public.customers AS b
    ON a.name = 'Bo' AND a._fivetran_end + INTERVAL '1 millisecond' = b._fivetran_start`;
  expect(await values(replica, adjoining)).toEqual([['Bob']]);
  const ids =
    'COUNT(*) AS n, COUNT(DISTINCT _fivetran_id) AS ids, COUNT(CASE WHEN LENGTH(_fivetran_id) = 2 THEN 1 END) AS old';
  expect(await values(replica, `SELECT ${ids} FROM pg_public.clicks`)).toEqual([['8', '8', '5']]);
}

test('a dbt project on DuckDB goes on unchanged through the cutover', async () => {
  await using replica = await Replica.on(server, { ...FIVETRAN, 'firn.duckdb.path': 'warehouse.duckdb' });
  const project = dirname(replica.config);
  cpSync(new URL('dbt', import.meta.url), project, { recursive: true });
  await pausedFivetran(replica, 'DuckDB');
  await dbt(project, 'run');
  await replica.sql.run(...UNREAD);

  const { stdout } = succeeded(await firn(['check', '-c', replica.config]));
  expect(stdout).toContain('public.customers takes over pg_public.customers, in mode history');
  expect(stdout).toContain('public.Never Synced gets the new table pg_public.never_synced, in mode softDelete');
  const { stderr } = succeeded(await firn(['run', '--once', '--begin', 'slot', '-c', replica.config]));
  expect(stderr).not.toContain('copying');
  await expectTakenOver(replica);

  await dbt(project, 'build');
  const expectModel = async (model: string, source: string) =>
    expect(await replica.target(`${model} ORDER BY 1`)).toEqual(await replica.sql.run(`${source} ORDER BY 1`));
  await expectModel('SELECT id, note FROM marts.items WHERE NOT _fivetran_deleted', 'SELECT id, note FROM "OrderItem"');
  await expectModel('SELECT * FROM marts.current_customers', 'SELECT * FROM customers');
  await expectModel('SELECT * FROM marts.page_views', 'SELECT page, count(*) AS views FROM clicks GROUP BY page');

  await replica.sql.run(
    'CREATE TABLE "Later" (v int); ALTER TABLE "Later" REPLICA IDENTITY FULL; INSERT INTO "Later" VALUES (1), (1)',
    'ALTER PUBLICATION fivetran_pub ADD TABLE "Later"',
    'TRUNCATE clicks, customers',
    "INSERT INTO customers VALUES (1, 'Back')",
  );
  await copiesOf(replica, SLOT);
  await expectSourceRows(replica);
  const later =
    'SELECT COUNT(DISTINCT _fivetran_id), COUNT(_fivetran_synced) FROM pg_public.later WHERE NOT _fivetran_deleted';
  expect(await values(replica, later)).toEqual([['2', '2']]);

  await replica.target('UPDATE pg_public.orderitem SET _fivetran_deleted = FALSE WHERE id = 8');
  await replica.target("UPDATE pg_public.customers SET _fivetran_active = FALSE WHERE name = 'Back'");
  await replica.target("UPDATE pg_public.clicks SET _fivetran_deleted = FALSE WHERE _fivetran_id = 'e='");
  const verified = await firn(['verify', '--json', '-c', replica.config]);
  const different = [...verified.stdout.matchAll(/"table": ?"pg_public\.(\w+)",\s*"status": ?"different"/g)];
  expect(different.map(([, table]) => table).sort(), verified.stdout).toEqual(['clicks', 'customers', 'orderitem']);
});

test('on Snowflake the tables are taken over, and their live views follow the same conventions', async () => {
  const standin = await startStandin({ user: 'firn', publicKey: KEYS.publicKey });
  await using _closing = { [Symbol.asyncDispose]: () => standin.close() };
  const properties = { ...FIVETRAN, ...login(standin, true), 'firn.live': 'true' };
  await using replica = await Replica.on(server, { ...properties, 'gg.handler.snowflake.fileRollInterval': '1h' });
  await pausedFivetran(replica, 'Snowflake');
  await replica.sql.run(...UNREAD);
  expect(await copiesOf(replica, SLOT)).toEqual([]);
  await expectTakenOver(replica);

  const live = TABLES.filter((table) => table !== 'customers');
  {
    await using run = replica.start({ start: SLOT });
    await replica.sql.run(
      'DELETE FROM "OrderItem" WHERE id = 1; INSERT INTO "OrderItem" (id) VALUES (2); DELETE FROM "LineNote"',
      "DELETE FROM clicks WHERE ctid = (SELECT min(ctid) FROM clicks WHERE page = 'pay')",
      "INSERT INTO clicks VALUES ('home', 1)",
    );
    await eventually(() => expectSourceRows(replica, live, '_live'));
    expect(await values(replica, 'SELECT id FROM pg_public.line_note'), run.messages.join('\n')).toEqual([['2']]);
    const filled =
      'SELECT COUNT(*) AS n, COUNT(_fivetran_id) AS ids, COUNT(_fivetran_synced) AS times FROM pg_public.clicks_live';
    expect(await values(replica, filled)).toEqual([['9', '9', '9']]);
  }
  await copiesOf(replica, SLOT);
  await expectSourceRows(replica);
});

test("Fivetran's tables without the setting, and a start that would skip its changes, are stops", async () => {
  const { 'firn.conventions': _, ...unaware } = FIVETRAN;
  await using replica = await Replica.on(server, { ...unaware, 'firn.mode': 'softDelete' });
  await pausedFivetran(replica, 'DuckDB');
  await replica.sql.run(...UNREAD);
  const slot = () =>
    replica.sql.run("SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = 'fivetran_slot'");
  const before = await slot();
  const stop = (start?: Start) => replica.start({ start, once: true }).ended;

  for (const start of [undefined, NOW])
    expect(await stop(start)).toMatchObject({ code: 'POSTGRES_START', fix: expect.stringContaining('--begin slot') });
  expect(await stop(SLOT)).toMatchObject({ code: 'CONVENTIONS_DIFFER', fix: 'Set firn.conventions=fivetran.' });
  const checked = await firn(['check', '-c', replica.config]);
  expect([checked.exit, checked.stdout]).toEqual([2, expect.stringContaining('firn.conventions=fivetran')]);
  expect(await slot()).toEqual(before);
});

test('changes that Fivetran has applied and not confirmed leave no second row, and no versions that overlap', async () => {
  await using replica = await Replica.on(server, { ...FIVETRAN, 'firn.postgres.slot': 'firn_copy' });
  await pausedFivetran(replica, 'DuckDB');
  await replica.sql.run("INSERT INTO clicks VALUES ('pay', 4)", "UPDATE customers SET name = 'Bob' WHERE id = 2");
  await replica.target(`INSERT INTO pg_public.clicks VALUES ('f=', 'pay', 4, FALSE, now());
    UPDATE pg_public.customers SET _fivetran_active = FALSE, _fivetran_end = now() - INTERVAL '1 millisecond' WHERE id = 2;
    INSERT INTO pg_public.customers VALUES (2, 'Bob', now(), '9999-12-31 23:59:59.999+00', TRUE, now())`);
  await replica.sql.run("SELECT pg_copy_logical_replication_slot('fivetran_slot', 'firn_copy')");
  expect(await copiesOf(replica, SLOT)).toEqual([]);
  await expectSourceRows(replica);
  const versions = 'SELECT name, _fivetran_active FROM pg_public.customers WHERE id = 2 ORDER BY _fivetran_start';
  expect(await values(replica, versions)).toEqual([
    ['Bo', 'false'],
    ['Bob', 'false'],
    ['Bob', 'true'],
  ]);
  await replica.target(`CREATE SCHEMA theirs; CREATE TABLE theirs.clicks AS FROM pg_public.clicks;
    DELETE FROM theirs.clicks WHERE _fivetran_id = 'e='; INSERT INTO theirs.clicks VALUES ('z=', 'gone', 0, TRUE, NULL)`);
  succeeded(await firn(['verify', 'clicks', '--against', 'theirs', '-c', replica.config]));
  // The way back: Fivetran's own slot still has all that it had not read.
  const unread = `SELECT count(*) AS n FROM pg_logical_slot_peek_binary_changes('fivetran_slot', NULL, NULL,
    'proto_version', '1', 'publication_names', 'fivetran_pub') WHERE chr(get_byte(data, 0)) IN ('I', 'U')`;
  expect(await replica.sql.run(unread)).toEqual([{ n: '2' }]);
});

test('a column that Fivetran blocked or hashed is never written in the clear unasked', async () => {
  await using replica = await Replica.on(server, { 'firn.conventions': 'fivetran', 'firn.schemaPrefix': 'pg' });
  await replica.sql.run(
    "CREATE TABLE t (id int PRIMARY KEY, ssn text, email text); INSERT INTO t VALUES (1, '123', 'a@b')",
  );
  await replica.target(`CREATE SCHEMA pg_public;
    CREATE TABLE pg_public.t (id INT PRIMARY KEY, email VARCHAR, _fivetran_deleted BOOLEAN, _fivetran_synced TIMESTAMPTZ);
    INSERT INTO pg_public.t VALUES (1, to_base64(unhex(sha256('salted'))), FALSE, NULL)`);
  expect(await replica.start({ start: NOW, once: true }).ended).toMatchObject({
    code: 'TAKEOVER_EXPOSES',
    message: expect.stringContaining('lacks ssn, and seems to hold hashes of email'),
  });
  appendFileSync(
    replica.config,
    'firn.source.excludeColumns=public.t.ssn\nfirn.hash.columns=public.t.email\nfirn.hash.key=0123456789abcdef0123\n',
  );
  expect((await replica.start({ start: NOW, once: true }).ended)?.code).toBe('CLEAR_VALUES_STORED');
  expect(await replica.start({ start: NOW, once: true, eraseProtected: true }).ended).toBeUndefined();
  expect(await replica.target('SELECT * EXCLUDE (_fivetran_synced) FROM pg_public.t')).toEqual([
    { id: '1', email: expect.stringMatching(/^[0-9a-f]{32,}$/), _fivetran_deleted: 'false' },
  ]);
});

test("a copy keeps Fivetran's values of a column that the source has dropped, and those of an excluded one must go", async () => {
  const properties = { 'firn.conventions': 'fivetran', 'firn.source.excludeColumns': 'ssn' };
  await using replica = await Replica.on(server, {
    ...properties,
    'firn.schemaPrefix': 'pg',
    'firn.postgres.sliceRows': 1,
  });
  await replica.target('CREATE SCHEMA pg_public');
  const tables = { marking: ', _fivetran_deleted BOOLEAN', merged: '' };
  for (const [name, system] of Object.entries(tables)) {
    await replica.sql.run(`CREATE TABLE ${name} (id int PRIMARY KEY, ssn text); INSERT INTO ${name} VALUES (1), (2)`);
    await replica.target(`CREATE TABLE pg_public.${name} (id INT, ssn VARCHAR, fax VARCHAR, _fivetran_synced TIMESTAMPTZ${system});
      INSERT INTO pg_public.${name} (id, ssn, fax) VALUES (1, '123', 'old')`);
  }
  expect(await replica.start({ start: NOW, once: true }).ended).toMatchObject({
    code: 'CLEAR_VALUES_STORED',
    message: expect.stringContaining('ssn (now excluded)'),
  });
  expect(await replica.start({ start: NOW, once: true, eraseProtected: true }).ended).toBeUndefined();
  for (const name of Object.keys(tables)) {
    succeeded(await firn(['resync', `public.${name}`, '-c', replica.config]));
    expect(await values(replica, `SELECT id, ssn, fax FROM pg_public.${name} ORDER BY id`)).toEqual([
      ['1', null, 'old'],
      ['2', null, null],
    ]);
  }
});

test("rules find the old values of their columns under Fivetran's names", async () => {
  await using replica = await Replica.on(server, {
    'firn.conventions': 'fivetran',
    'firn.schemaPrefix': 'pg',
    'firn.source.excludeColumns': 'unit-price, /.*größe/, имя',
  });
  await replica.sql.run(`CREATE TABLE t (id int PRIMARY KEY, "unit-price" text, größe text); INSERT INTO t VALUES (1);
    CREATE TABLE dropped (id int PRIMARY KEY); INSERT INTO dropped VALUES (1);
    CREATE TABLE named (id int PRIMARY KEY, имя text)`);
  await replica.target('CREATE SCHEMA pg_public');
  for (const name of ['t', 'dropped', 'named']) {
    await replica.target(`CREATE TABLE pg_public.${name} AS SELECT 1 AS id, 'old' AS unit_price, 'old' AS grosse,
      'old' AS imya, now() AS _fivetran_synced`);
  }
  expect((await replica.start({ start: NOW, once: true }).ended)?.code).toBe('CLEAR_VALUES_STORED');
  expect(await replica.start({ start: NOW, once: true, eraseProtected: true }).ended).toBeUndefined();
  expect(await values(replica, 'SELECT unit_price, grosse, imya FROM pg_public.t')).toEqual([[null, null, 'old']]);
  expect(await values(replica, 'SELECT unit_price FROM pg_public.dropped')).toEqual([[null]]);
  expect((await replica.states()).named).toBe('blocked TAKEOVER_UNCLEAR');
});

test('a table whose names or rows firn cannot be sure of is blocked, and the others are taken over', async () => {
  await using replica = await Replica.on(server, { 'firn.conventions': 'fivetran', 'firn.schemaPrefix': 'pg' });
  await replica.createTables('plain', 'заказы', 'rekeyed', 'log1', 'log_1');
  await replica.sql.run('CREATE TABLE named (id int PRIMARY KEY, имя text)');
  const system = '_fivetran_deleted BOOLEAN, _fivetran_synced TIMESTAMPTZ';
  await replica.target(`CREATE SCHEMA pg_public;
    CREATE TABLE pg_public.plain (ctid_fivetran_id VARCHAR PRIMARY KEY, id INT, v INT, ${system});
    CREATE TABLE pg_public.log_1 (id INT PRIMARY KEY, v INT, ${system});
    CREATE TABLE pg_public.named (id INT PRIMARY KEY, imya VARCHAR, ${system});
    CREATE TABLE pg_public.rekeyed (_fivetran_id VARCHAR PRIMARY KEY, id INT, v INT, ${system});
    INSERT INTO pg_public.rekeyed VALUES ('a', 1, 0, TRUE, NULL), ('b', 1, 1, FALSE, NULL)`);
  const { stdout } = await firn(['check', '-c', replica.config]);
  expect(stdout).toContain('public.log1 gets the new table pg_public.log1');
  await copiesOf(replica, NOW);
  expect(await replica.states()).toEqual({
    plain: 'following',
    заказы: 'blocked TAKEOVER_UNCLEAR',
    named: 'blocked TAKEOVER_UNCLEAR',
    rekeyed: 'blocked SCHEMA_CONFLICT',
    log1: 'following',
    log_1: 'following',
  });
  await replica.sync('INSERT INTO log1 VALUES (3, 3)');
  const counts = 'SELECT (SELECT COUNT(*) FROM pg_public.log1) AS a, (SELECT COUNT(*) FROM pg_public.log_1) AS b';
  expect(await values(replica, counts)).toEqual([['3', '2']]);
  expect(await values(replica, 'SELECT COUNT(DISTINCT ctid_fivetran_id) FROM pg_public.plain')).toEqual([['2']]);
});

test('a table that comes after another has taken over its name is blocked', async () => {
  await using replica = await Replica.on(server, { 'firn.conventions': 'fivetran', 'firn.schemaPrefix': 'pg' });
  await replica.createTables('log1');
  await replica.target(
    'CREATE SCHEMA pg_public; CREATE TABLE pg_public.log_1 (id INT, v INT, _fivetran_synced TIMESTAMPTZ)',
  );
  await copiesOf(replica, NOW);
  await replica.createTables('log_1');
  await copiesOf(replica, NOW);
  expect(await replica.states()).toEqual({ log1: 'following', log_1: 'blocked TAKEOVER_UNCLEAR' });
});

test('any table whose name differs only in case is taken over, and compared with the source', async () => {
  const standin = await startStandin({ user: 'firn', publicKey: KEYS.publicKey });
  await using _closing = { [Symbol.asyncDispose]: () => standin.close() };
  await using replica = await Replica.on(server, login(standin, true));
  await replica.createTables('"OrderItem"', 'lower');
  await replica.target('CREATE SCHEMA IF NOT EXISTS public');
  for (const name of ['orderitem', '"Lower"']) {
    await replica.target(`CREATE TABLE public.${name} (id NUMBER(38,0), v NUMBER(38,0))`);
    await replica.target(`INSERT INTO public.${name} VALUES (1, 1), (3, 3)`);
  }
  expect(await copiesOf(replica, NOW)).toEqual([]);
  const tables = await replica.target('SHOW TABLES IN SCHEMA public');
  expect(tables.map(({ name }) => name).sort()).toEqual(['Lower', 'ORDERITEM']);
  for (const name of ['orderitem', '"Lower"'])
    expect(await values(replica, `SELECT v FROM public.${name} ORDER BY id`)).toEqual([['1'], ['2']]);
});

longTest("a MySQL database's tables are taken over with --begin now", async () => {
  await using mysql = await SERVERS.MySQL();
  await using replica = await Replica.on(mysql, { 'firn.conventions': 'fivetran', 'firn.schemaPrefix': 'my' });
  await replica.createTables('OrderItem');
  const table = `my_${replica.database.schema}.orderitem`;
  await replica.target(`CREATE SCHEMA my_${replica.database.schema};
    CREATE TABLE ${table} (id INT PRIMARY KEY, v INT, _fivetran_deleted BOOLEAN, _fivetran_synced TIMESTAMPTZ);
    INSERT INTO ${table} VALUES (1, 1, FALSE, NULL), (3, 3, FALSE, NULL)`);
  expect(await copiesOf(replica, NOW)).toEqual([]);
  expect(await replica.sync('DELETE FROM OrderItem WHERE id = 1')).toBeUndefined();
  expect(await values(replica, `SELECT id, _fivetran_deleted FROM ${table} ORDER BY id`)).toEqual([
    ['1', 'true'],
    ['2', 'false'],
    ['3', 'true'],
  ]);
});
