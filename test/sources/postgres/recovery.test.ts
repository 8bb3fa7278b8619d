import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { eventually } from '../../support/firn.ts';
import { longTest } from '../../support/long.ts';
import { PostgresServer, Sql } from '../../support/postgres.ts';
import { ending, Pipeline, recopies, sharedServer, succeeded } from './pipeline.ts';

const TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'one'), (2, 'two')";
const server = sharedServer(18);

/** A loopback relay to a server, which can hold back an answer that contains some text, or fall silent. */
async function relayTo(port: number) {
  const sockets: Socket[] = [];
  const state = { holdAt: undefined as string | undefined };
  const held: (() => void)[] = [];
  const relay = createServer((near) => {
    const far = connect(port, '127.0.0.1');
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}));
    near.pipe(far);
    far.on('end', () => near.end());
    far.on('data', (data) => {
      if (!state.holdAt || !data.includes(state.holdAt)) return void near.write(data);
      far.pause();
      held.push(() => near.write(data, () => far.resume()));
    });
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  return {
    state,
    url: (database: string) => `postgres://postgres@127.0.0.1:${(relay.address() as AddressInfo).port}/${database}`,
    restore() {
      state.holdAt = undefined;
      for (const release of held.splice(0)) release();
    },
    silence() {
      for (const socket of sockets) socket.unpipe().pause();
    },
    [Symbol.dispose]() {
      for (const socket of sockets) socket.destroy();
      relay.close();
    },
  };
}

test('a slot that is past the checkpoint, gone or made again stops firn, and the remedy works', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sync(TABLE);
  const expectStop = async (code: string, ...statements: string[]) => {
    await pipeline.sql.run(...statements);
    const outcome = await pipeline.firn('run', '--once');
    expect(ending(outcome)).toEqual([3, code]);
    expect(outcome.stderr).toContain('firn teardown, then firn run --begin earliest');
  };
  const advance = `SELECT pg_replication_slot_advance('${pipeline.slot}', pg_current_wal_lsn())`;
  await expectStop('POSTGRES_GAP', 'DELETE FROM t WHERE id = 1', advance);
  await expectStop('POSTGRES_SLOT_LOST', `SELECT pg_drop_replication_slot('${pipeline.slot}')`);
  await expectStop('POSTGRES_GAP', `SELECT pg_create_logical_replication_slot('${pipeline.slot}', 'pgoutput')`);
  succeeded(await pipeline.firn('teardown'));
  succeeded(await pipeline.firn('run', '--once', '--begin', 'earliest'));
  await pipeline.expectEqual('t');
  await expectStop('POSTGRES_SLOT_LOST', `DROP PUBLICATION ${pipeline.slot}`);
});

test('a planned restart neither hangs nor loses a change; an invalidated slot or another cluster stops firn', async () => {
  await using own = await PostgresServer.start(15);
  await using pipeline = await Pipeline.on(own);
  await pipeline.sql.run(TABLE);
  await using daemon = pipeline.start();
  await pipeline.becomesEqual('t');
  await own.run('CREATE TABLE elsewhere ()');
  await own.stop('fast');
  await own.start();
  await using sql = await Sql.open(own.url(pipeline.database));
  await sql.run('DELETE FROM t WHERE id = 1');
  await eventually(async () => expect(await pipeline.target('SELECT id FROM public.t')).toEqual([{ id: '2' }]));
  expect(recopies(succeeded(await daemon.stop()))).toEqual([]);

  await sql.run("ALTER SYSTEM SET max_slot_wal_keep_size = '1MB'", 'SELECT pg_reload_conf()');
  await eventually(async () => {
    await sql.run('INSERT INTO t SELECT max(id) + 1 FROM t', 'SELECT pg_switch_wal()', 'CHECKPOINT');
    expect(await sql.value('SELECT wal_status FROM pg_replication_slots')).toBe('lost');
  });
  expect(ending(await pipeline.firn('run', '--once'))).toEqual([3, 'POSTGRES_SLOT_LOST']);
  pipeline.set({ 'firn.source.url': server().url('postgres') });
  expect(ending(await pipeline.firn('run', '--once'))).toEqual([3, 'POSTGRES_OTHER_HISTORY']);
});

test.each(['had', 'lacked'])('after a failover to a standby that %s the last change, firn knows it', async (state) => {
  await using primary = await PostgresServer.start(18);
  await using standby = await primary.standby({ hot_standby_feedback: 'on', sync_replication_slots: 'on' });
  await using pipeline = await Pipeline.on(primary);
  const caughtUp = async () => {
    const lsn = await pipeline.sql.value('SELECT pg_current_wal_lsn()');
    await eventually(async () =>
      expect(await standby.run(`SELECT pg_last_wal_replay_lsn() >= '${lsn}' AS v`)).toEqual([{ v: 't' }]),
    );
  };
  await pipeline.sql.run(TABLE);
  // The standby keeps its copy of the slot only once the original has caught up with where that copy began.
  await eventually(async () => {
    await pipeline.sync('SELECT pg_log_standby_snapshot()');
    await standby.run('SELECT pg_reload_conf()');
    expect(await standby.run('SELECT temporary FROM pg_replication_slots')).toEqual([{ temporary: 'f' }]);
  });
  if (state === 'lacked') await standby.run('SELECT pg_promote()');
  await pipeline.sync("INSERT INTO t VALUES (3, 'the last change')");
  if (state === 'had') await caughtUp().then(() => standby.run('SELECT pg_promote()'));

  await using promoted = await Sql.open(standby.url(pipeline.database));
  await promoted.run('INSERT INTO t SELECT n FROM generate_series(4, 2000) n');
  pipeline.set({ 'firn.source.url': standby.url(pipeline.database) });
  const outcome = await pipeline.firn('run', '--once');
  expect(ending(outcome)).toEqual(state === 'had' ? [0, undefined] : [3, 'POSTGRES_OTHER_HISTORY']);
  expect(recopies(outcome)).toEqual([]);
  expect(await pipeline.target('SELECT count(*) AS n FROM public.t')).toEqual([{ n: state === 'had' ? '2000' : '3' }]);
});

test('firn reconnects when the network falls silent, and a second process takes the slot over', async () => {
  using relay = await relayTo(server().port);
  await using pipeline = await Pipeline.on(server());
  pipeline.set({
    'firn.source.url': relay.url(pipeline.database),
    'firn.postgres.timeout': '2s',
    'firn.postgres.schemaInterval': '1h',
  });
  await pipeline.sql.run(TABLE);
  await using first = pipeline.start();
  await pipeline.becomesEqual('t');
  relay.silence();
  await pipeline.sql.run('INSERT INTO t VALUES (3)');
  await pipeline.becomesEqual('t');
  await eventually(() => expect(first.stderr).toContain('silent for 2 s'));

  pipeline.set({ 'firn.dir': 'another-machine' });
  await using _second = pipeline.start();
  expect(ending(await first.exited)).toEqual([3, 'REPLACED']);
  await pipeline.sql.run('INSERT INTO t VALUES (4)');
  await pipeline.becomesEqual('t');
});

test('after a crash in mid-copy finished tables are kept, and nobody saw the unfinished one', async () => {
  using relay = await relayTo(server().port);
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'firn.source.url': relay.url(pipeline.database) });
  await pipeline.sql.run(
    TABLE,
    "CREATE TABLE big AS SELECT id, 'row ' || id || repeat('.', 200) AS v FROM generate_series(1, 50000) id",
  );
  await pipeline.sql.run('ALTER TABLE big ADD PRIMARY KEY (id)');
  relay.state.holdAt = 'row 4000';
  await using daemon = pipeline.start();
  await eventually(() => expect(daemon.stderr).toContain('public.t is copied'));
  await pipeline.sql.run('INSERT INTO t VALUES (3); DELETE FROM big WHERE id < 10');
  await pipeline.becomesEqual('t');
  const readers =
    "SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'firn%' AND backend_type = 'client backend'";
  await eventually(async () => expect(Number(await pipeline.sql.value(readers))).toBeGreaterThan(4));
  expect(await pipeline.target('SELECT id FROM public.big LIMIT 1').catch(() => [])).toEqual([]);
  await daemon.stop('SIGKILL');

  relay.state.holdAt = undefined;
  const run = await pipeline.sync();
  expect(run.logs.flatMap(({ msg }) => /^copying \S+$/.exec(String(msg)) ?? [])).toEqual(['copying public.big']);
  await pipeline.expectEqual('big', 'id');
});

test('a crash while the slot is being made needs no explicit start', async () => {
  await using pipeline = await Pipeline.on(server());
  await pipeline.sql.run(TABLE);
  await using slow = await Sql.open(server().url(pipeline.database));
  await slow.run('BEGIN; INSERT INTO t VALUES (3)');
  await using daemon = pipeline.start();
  await eventually(async () => expect(await pipeline.slotValue('active')).toBe('t'));
  await daemon.stop('SIGKILL');
  await slow.run('COMMIT');
  await pipeline.sync();
  await pipeline.expectEqual('t');
});

test('a table that is rewritten between its snapshot and its turn is copied from a new snapshot', async () => {
  using relay = await relayTo(server().port);
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'firn.source.url': relay.url(pipeline.database), 'firn.postgres.copyConnections': 1 });
  await pipeline.sql.run("CREATE TABLE first (id text PRIMARY KEY); INSERT INTO first VALUES ('hold here')", TABLE);
  relay.state.holdAt = 'hold here';
  await using run = pipeline.start('--once');
  await eventually(() => expect(run.stderr).toContain('copying public.first'));
  await pipeline.sql.run('ALTER TABLE t ALTER id TYPE bigint');
  relay.restore();
  expect(recopies(succeeded(await run.exited))).toEqual([]);
  await pipeline.expectEqual('t');
});

test('the slot lets go of the log when only other databases are busy, even after a filtered change', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.folder.write('r.prm', 'MAP public.t, TARGET *.*, FILTER (id > 0);');
  pipeline.set({ 'firn.postgres.idleLogLimit': '2m', 'firn.params': 'r.prm' });
  await pipeline.sync(TABLE);
  await using _daemon = pipeline.start();
  await eventually(async () => expect(await pipeline.slotValue('active')).toBe('t'));
  await pipeline.sql.run('INSERT INTO t VALUES (-1)');
  const start = await pipeline.sql.value('SELECT pg_current_wal_lsn()');
  await eventually(async () => {
    await server().run("SELECT pg_logical_emit_message(true, 'noise', repeat('x', 1500000))", 'CHECKPOINT');
    expect(await pipeline.slotValue(`restart_lsn > '${start}'`)).toBe('t');
  });
});

test('a stalled target pauses the socket, and the connection outlasts wal_sender_timeout', async () => {
  await using pipeline = await Pipeline.on(server());
  pipeline.set({ 'firn.batch.maxSize': '1m', 'firn.memory': '16m' });
  await pipeline.sql.run(TABLE, `ALTER DATABASE ${pipeline.database} SET wal_sender_timeout = '3s'`);
  await using _daemon = pipeline.start();
  await pipeline.becomesEqual('t');
  const sender = await pipeline.slotValue('active_pid');

  const lock = await eventually(() => DuckDBInstance.create(pipeline.folder.path(`${pipeline.database}.duckdb`)));
  for (let batch = 1; batch <= 32; batch++) {
    await pipeline.sql.run(`INSERT INTO t SELECT ${batch * 100} + n, repeat('x', 50000) FROM generate_series(1, 50) n`);
  }
  const waitEvent = () => pipeline.sql.value(`SELECT wait_event FROM pg_stat_activity WHERE pid = ${sender}`);
  const senderIsBlocked = () => eventually(async () => expect(await waitEvent()).toBe('WalSenderWriteData'));
  try {
    await senderIsBlocked();
    // The stall must last longer than wal_sender_timeout. A slow machine only makes it longer.
    await sleep(5000);
    await senderIsBlocked();
  } finally {
    lock.closeSync();
  }
  await pipeline.becomesEqual('t', 'id, length(v)');
  expect(await pipeline.slotValue('active_pid')).toBe(sender);
});

longTest(
  'one transaction of growing rows, far larger than the memory budget, is applied in less than its size',
  async () => {
    const rows = Number(process.env.FIRN_GROWING_ROWS ?? 42_000);
    await using pipeline = await Pipeline.on(server());
    pipeline.set({ 'firn.memory': '32m', 'firn.duckdb.memory': '256m' });
    await pipeline.sql.run(TABLE);
    await using daemon = pipeline.start();
    await eventually(() => expect(daemon.stderr).toContain('public.t is copied'));
    const commits = () => daemon.logs.filter(({ msg }) => msg === 'batch committed').length;
    await eventually(() => expect(commits()).toBe(1));
    await pipeline.sql.run(`INSERT INTO t SELECT n, repeat('x', n) FROM generate_series(3, ${rows}) n`);
    await eventually(() => expect(commits()).toBe(2), 280_000);
    const peak = 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${daemon.child.pid}/status`, 'utf8'))?.[1]);
    expect(peak).toBeLessThan(rows ** 2 / 2);
    await pipeline.expectEqual('t', 'count(*) AS n, sum(length(v)) AS bytes');
  },
  300_000,
);
