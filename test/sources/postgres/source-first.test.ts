import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { startStandin } from '../../standin/index.ts';
import { eventually } from '../../support/firn.ts';
import { startPgBouncer } from '../../support/pgbouncer.ts';
import { PostgresServer, Sql } from '../../support/postgres.ts';
import { requirePrograms } from '../../support/tools.ts';
import { ending, Pipeline, sharedServer, succeeded } from './pipeline.ts';

// What firn does to the source, as the application and its administrator see it.

const server = sharedServer(15);
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY, at timestamptz); INSERT INTO t VALUES (1, now())';
const WAIT = 60_000;

const senders = (pipeline: Pipeline) =>
  pipeline.sql.value(`SELECT count(*) FROM pg_stat_activity WHERE application_name = '${pipeline.slot}'`);
const slots = async (pipeline: Pipeline) =>
  (await pipeline.sql.run('SELECT slot_name FROM pg_replication_slots WHERE database = current_database()')).map(
    ({ slot_name }) => slot_name,
  );
const isWaitingForLock = (pipeline: Pipeline) =>
  pipeline.sql.value(`SELECT count(*) FROM pg_stat_activity
    WHERE application_name = '${pipeline.slot}' AND wait_event_type = 'Lock'`);

test('through a pooler, firn leaves no setting on the connection that the application gets next', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(`ALTER DATABASE ${pipeline.database} SET TimeZone = 'Asia/Tokyo'`);
  await pipeline.sync(TABLE);
  await using pooler = await startPgBouncer(server());
  await using application = await Sql.open(pooler.url(pipeline.database));
  const settings = () => application.run('SELECT name, setting FROM pg_settings ORDER BY name');
  const before = await settings();

  pipeline.set({ 'firn.source.url': pooler.url(pipeline.database) });
  // The pooler replaces a connection whose client leaves in mid-transaction, and a new one would prove nothing.
  await eventually(async () => {
    const shared = await application.value('SELECT pg_backend_pid()');
    expect((await pipeline.firn('check')).stdout).toContain('tables selected: 1');
    expect(await application.value('SELECT pg_backend_pid()')).toBe(shared);
  });
  expect(await settings()).toEqual(before);
});

test('a stop while a snapshot waits for an open transaction leaves nothing, and the next start goes on', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(TABLE);
  await using application = await Sql.open(server().url(pipeline.database));
  const startAndStop = async (signal: NodeJS.Signals) => {
    await using firn = pipeline.start();
    await eventually(async () => expect(await isWaitingForLock(pipeline), firn.stderr).toBe('1'), WAIT);
    await firn.stop(signal);
    await eventually(async () => expect(await senders(pipeline)).toBe('0'), WAIT);
  };

  await application.run('BEGIN', 'INSERT INTO t VALUES (2)');
  await startAndStop('SIGTERM');
  expect(await slots(pipeline)).toEqual([]);
  await application.run('COMMIT');
  await pipeline.sync('CREATE TABLE later (id int PRIMARY KEY)', 'CREATE TABLE other (id int PRIMARY KEY)');

  await pipeline.sql.run('CREATE TABLE latest (id int PRIMARY KEY); INSERT INTO latest VALUES (1)');
  await application.run('BEGIN', 'INSERT INTO t VALUES (3)');
  await startAndStop('SIGKILL');
  expect(await slots(pipeline)).toEqual([pipeline.slot]);
  await application.run('COMMIT');
  await pipeline.sync();
  await pipeline.expectEqual('t', 'id');
  await pipeline.expectEqual('latest');
});

test('a restart at once, while the first snapshot still waits, goes on waiting', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(TABLE);
  await using application = await Sql.open(server().url(pipeline.database));
  await application.run('BEGIN', 'INSERT INTO t VALUES (2)');
  await using first = pipeline.start();
  await eventually(async () => expect(await isWaitingForLock(pipeline)).toBe('1'), WAIT);
  await first.stop('SIGKILL');
  await using second = pipeline.start('--once');
  await eventually(() => expect(second.stderr).toContain('taking a snapshot'), WAIT);
  await application.run('COMMIT');
  succeeded(await second.exited);
  await pipeline.expectEqual('t', 'id');
});

test('a second firn run leaves a healthy daemon alone, unless it is forced', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'gg.handler.snowflake.fileRollInterval': '1h' });
  await pipeline.sql.run(TABLE);
  await using daemon = pipeline.start();
  await eventually(() => expect(daemon.stderr).toContain('batch committed'), WAIT);
  expect(ending(await pipeline.firn('run'))).toEqual([2, 'ALREADY_RUNNING']);

  for (const id of [2, 3]) {
    await pipeline.sync(`INSERT INTO t VALUES (${id})`);
    await pipeline.expectEqual('t', 'id');
  }
  expect(daemon.child.exitCode).toBeNull();
  expect(statSync(pipeline.folder.path(`${pipeline.database}.duckdb`)).mode & 0o077).toBe(0);

  await using _successor = pipeline.start('--force');
  expect(ending(await daemon.exited)).toEqual([3, 'REPLACED']);
});

test('teardown lists what it would drop, asks on a terminal, and drops only what firn made', async () => {
  requirePrograms('script');
  await using pipeline = await Pipeline.on(server());
  await pipeline.sync(TABLE);
  const { stdout } = succeeded(await pipeline.firn('teardown', '--dry-run'));
  expect(stdout).toContain(`would drop replication slot ${pipeline.slot}`);
  expect(stdout).toContain(`would drop _FIRN.${pipeline.database}_CHECKPOINT`);
  const command = `${process.execPath} ${process.env.FIRN_TEST_BINARY} teardown -c ${pipeline.config}`;
  const answered = (input: string) => execFileSync('script', ['-qec', command, '/dev/null'], { input }).toString();
  expect(answered('n\n')).toContain('nothing dropped');
  expect(await slots(pipeline)).toEqual([pipeline.slot]);
  expect(answered('y\n')).toContain(`dropped replication slot ${pipeline.slot}`);
  expect(await slots(pipeline)).toEqual([]);

  await pipeline.sql.run("SELECT pg_create_logical_replication_slot('theirs', 'pgoutput')");
  await using standin = await startStandin();
  pipeline.writeTo(standin);
  pipeline.set({ 'firn.postgres.slot': 'theirs' });
  expect(succeeded(await pipeline.firn('teardown')).stderr).toContain("pg_drop_replication_slot('theirs')");
  succeeded(await pipeline.firn('run', '--once', '--begin', 'earliest'));
  {
    await using _daemon = pipeline.start();
    const isRead = "SELECT active FROM pg_replication_slots WHERE slot_name = 'theirs'";
    await eventually(async () => expect(await pipeline.sql.value(isRead)).toBe('t'), WAIT);
    // With another folder it cannot see the daemon, as on another host.
    pipeline.set({ 'firn.dir': 'elsewhere' });
    expect(ending(await pipeline.firn('teardown'))[1]).toBe('POSTGRES_SLOT_BUSY');
  }
  expect(succeeded(await pipeline.firn('teardown')).stdout).not.toContain('slot');
  expect(await slots(pipeline)).toEqual(['theirs']);
});

test('off loopback, a server that declines TLS is refused unless the URL allows that', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(TABLE);
  // firn does not take this short form for a loopback address, though the system resolves it to one.
  const url = server().url(pipeline.database).replace('127.0.0.1', '127.1');
  pipeline.set({ 'firn.source.url': url });
  const refused = await pipeline.firn('run', '--once');
  expect(ending(refused)).toEqual([2, 'POSTGRES_TLS']);
  expect(refused.stderr).toMatch(/sslrootcert=FILE.*sslmode=require/);
  pipeline.set({ 'firn.source.url': `${url}?sslmode=prefer` });
  await pipeline.sync();
  await pipeline.expectEqual('t', 'id');
});

test('with any standby counting as synchronous, firn never counts as one, and its slot still advances', async () => {
  await using primary = await PostgresServer.start(15, { synchronous_commit: 'local' });
  await using pipeline = await Pipeline.on(primary);
  await pipeline.sync(TABLE);
  await using _daemon = pipeline.start();
  // firn connects first, so that the server would prefer it to the standby.
  await eventually(async () => expect(await pipeline.slotValue('active')).toBe('t'), WAIT);
  await using _standby = await primary.standby();
  await primary.run("ALTER SYSTEM SET synchronous_standby_names = '*'", 'SELECT pg_reload_conf()');
  await pipeline.sql.run('SET synchronous_commit = on');

  const isCandidate = `SELECT flush_lsn IS NOT NULL FROM pg_stat_replication WHERE application_name = '${pipeline.slot}'`;
  for (const id of [2, 3, 4]) {
    const before = await pipeline.sql.value('SELECT pg_current_wal_lsn()');
    await pipeline.sql.run(`INSERT INTO t VALUES (${id})`);
    await eventually(async () => expect(await pipeline.slotValue(`confirmed_flush_lsn > '${before}'`)).toBe('t'), WAIT);
    expect(await pipeline.sql.value(isCandidate)).toBe('f');
  }
  await pipeline.expectEqual('t', 'id');
});

test('while only other tables are written, firn keeps its slot within the limit on kept log', async () => {
  await using own = await PostgresServer.start(15, { max_slot_wal_keep_size: '80MB' });
  await using pipeline = await Pipeline.on(own);
  pipeline.set({ 'firn.source.tables': 'public.t', 'gg.handler.snowflake.fileRollInterval': '1h' });
  await pipeline.sync(TABLE, 'CREATE TABLE other (id int)');
  await using daemon = pipeline.start();
  // Each round moves the log on by a segment of 16 MB, and its checkpoint would invalidate a slot that is too far behind.
  for (let round = 0; round < 8; round++) {
    await pipeline.sql.run('INSERT INTO other VALUES (1)', 'SELECT pg_switch_wal()', 'CHECKPOINT');
    const isClose = () => pipeline.slotValue("pg_current_wal_lsn() - confirmed_flush_lsn < pg_size_bytes('12MB')");
    await eventually(async () => expect(await isClose(), daemon.stderr).toBe('t'), WAIT);
  }
  await pipeline.sync('INSERT INTO t VALUES (2)');
  await pipeline.expectEqual('t', 'id');
  expect(await pipeline.slotValue('wal_status')).not.toBe('lost');
});
