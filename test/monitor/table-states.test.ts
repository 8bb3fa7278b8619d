import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import { driftEntry } from '../../src/core/drift.ts';
import type { SourceEvent } from '../../src/core/event.ts';
import { type Log, silentLog } from '../../src/core/log.ts';
import type { TableReport } from '../../src/core/status.ts';
import { tableStateEntry } from '../../src/core/table-state.ts';
import { openPipeline } from '../../src/operations/run/pipeline.ts';
import { assertHealthy, statusReport } from '../../src/operations/status.ts';
import { TableReports } from '../../src/pipeline/status/table-reports.ts';
import { Daemon, Shop } from '../cli/service/daemon.ts';
import { ending, Pipeline } from '../sources/postgres/pipeline.ts';
import { INT, insert, tableOf } from '../support/events.ts';
import { rowsOf } from '../support/firn.ts';
import { PostgresServer } from '../support/postgres.ts';
import { Rig } from '../support/rig.ts';
import { Hook } from './hook.ts';
import { tableReport } from './observation.ts';

test('a blocked table shows everywhere, from the first start until it has been mended', async () => {
  await using server = await PostgresServer.start(18);
  await using pipeline = await Pipeline.on(server);
  using hook = await Hook.start();
  const status = () => statusReport(loadSettings(pipeline.config).settings, silentLog);
  pipeline.set({ 'firn.http.port': 0, 'firn.alert.webhook': hook.url });
  await pipeline.sync('CREATE TABLE good (id int PRIMARY KEY)', 'INSERT INTO good VALUES (1)');
  await pipeline.sql.run('CREATE TABLE loose (id int)', 'INSERT INTO loose VALUES (1)', 'INSERT INTO good VALUES (2)');

  const once = await pipeline.firn('run', '--once');
  const fix = expect.stringContaining('ALTER TABLE');
  expect(ending(once)).toEqual([3, 'TABLES_BLOCKED']);
  expect(once.logs).toContainEqual(
    expect.objectContaining({ level: 'warn', table: 'public.loose', state: 'blocked', fix }),
  );
  await pipeline.expectEqual('good');

  const stopped = await pipeline.firn('status', '--json', '--check');
  const tables = [
    { table: 'public.good', state: 'following', reason: null, fix: null, copied: 1, inserts: 1 },
    { table: 'public.loose', state: 'blocked', since: expect.stringMatching(/^\d{4}-.*Z$/), fix, changedAt: null },
  ];
  expect(ending(stopped)).toEqual([3, 'NOT_RUNNING']);
  expect(JSON.parse(stopped.stdout)).toMatchObject({ tables, source: { heldBytes: expect.any(Number) } });

  await using daemon = new Daemon(pipeline.config);
  await daemon.logged(/^public.loose is blocked/);
  const checked = await pipeline.firn('status', '--check');
  expect(ending(checked)).toEqual([3, 'TABLES_BLOCKED']);
  expect(checked.stdout).toMatch(/1 blocked, 1 following.*public\.loose is blocked since .*\n {2}fix: .*ALTER TABLE/s);
  const [, metrics] = await daemon.get('metrics');
  expect(metrics).toMatch(/^firn_table_state\{table="public.loose",state="blocked",.* 1$/m);
  expect(Number(/^firn_lag_seconds\S+ (.*)/m.exec(metrics)?.[1])).toBe(Number((await status()).lagMs) / 1000);

  await pipeline.sql.run('ALTER TABLE loose ADD PRIMARY KEY (id)');
  await daemon.logged(/^public.loose is following/);
  await hook.hears('blocked resolved');
  expect((await pipeline.firn('status', '--check')).exit).toBe(0);
  await daemon.stop();
  await pipeline.expectEqual('loose');
  expect(hook.events).toEqual(['blocked firing', 'blocked resolved', 'stopped firing']);
  expect(hook.messages[0]).toMatchObject({ tables: ['public.loose'], text: expect.stringContaining('public.loose') });
});

test("a drift shows until the table is copied again, and a target table has the worst of its sources' states", async () => {
  await using rig = new Rig();
  const target = { name: { text: 'both' } };
  const [a, b] = [tableOf('a', { id: INT }, { target }), tableOf('b', { id: INT }, { target })];
  const lines: string[] = [];
  const keep: Log['info'] = ({ state }, message) => void (state && lines.push(message));
  const script: SourceEvent[][] = [];
  const after = async (...events: SourceEvent[]) => {
    script.push(events);
    await rig.run(script, { log: { ...silentLog, info: keep, warn: keep } });
    const reader = await rig.open();
    const stored = await reader.peek().finally(() => reader.close());
    return new TableReports(stored?.checkpoint.state ?? new Map()).list(stored?.tables ?? []);
  };
  const follows = (since: number) => [a, b].map((table) => tableStateEntry(table, { state: 'following', since }));

  await after(insert(a, '1'), insert(b, '2'), ...follows(10));
  expect(await after(driftEntry(b, { since: 20, reason: '1 row differs', fix: 'Repair it.' }))).toMatchObject([
    { table: 'app.both', sources: ['app.a', 'app.b'], state: 'drifted', since: 20, reason: 'app.b: 1 row differs' },
  ]);
  expect(await after(...follows(30))).toMatchObject([{ state: 'following', inserts: 2 }]);
  expect(await after(tableStateEntry(a, null))).toMatchObject([{ state: 'following', sources: ['app.b'] }]);
  // Each run is a new start, and repeats the trouble that it finds.
  const drifted = 'app.b is drifted: 1 row differs';
  expect(lines).toEqual([
    'app.a is following',
    'app.b is following',
    drifted,
    drifted,
    'app.b is following',
    expect.stringMatching(/^app.a is dropped: .* no longer selected/),
  ]);
});

test('the check fails for a drifted table, and for a daemon that does not know its tables yet', async () => {
  using shop = new Shop();
  const report = { ...(await statusReport(loadSettings(shop.config).settings, silentLog)), running: true, epoch: 1 };
  const checkWith = (state: TableReport['state']) => () =>
    assertHealthy({ ...report, tables: [{ ...tableReport('t'), state, since: null, changedAt: null, equalAt: null }] });
  expect(checkWith('paused')).not.toThrow();
  expect(checkWith('drifted')).toThrow(expect.objectContaining({ code: 'TABLES_DRIFTED', exit: 3 }));
  expect(() => assertHealthy({ ...report, epoch: 0 })).toThrow(expect.objectContaining({ code: 'NOT_RUNNING' }));
});

test('the lag does not grow when an idle pipeline commits its position', async () => {
  using shop = new Shop();
  const { settings } = loadSettings(shop.config);
  shop.write('I', [1]);
  await (await openPipeline(settings, silentLog, { once: true })).run(new AbortController().signal);
  const before = await statusReport(settings, silentLog);
  await rowsOf(shop.config, 'UPDATE _FIRN.shop_CHECKPOINT SET COMMITTED_AT = to_timestamp(epoch(COMMITTED_AT) + 3600)');
  expect(before.lagMs).toBeGreaterThanOrEqual(60_000);
  expect((await statusReport(settings, silentLog)).lagMs).toBe(before.lagMs);
});

test("a trail's table follows only while it is selected", async () => {
  using shop = new Shop();
  const settings = () => loadSettings(shop.config).settings;
  shop.write('I', [1]);
  shop.write('I', [1], 'shop.items');
  await (await openPipeline(settings(), silentLog, { once: true })).run(new AbortController().signal);

  shop.configure('firn.source.tables=shop.orders');
  const tables = [
    { table: 'shop.items', state: 'dropped', inserts: 1 },
    { table: 'shop.orders', state: 'following', inserts: 1 },
  ];
  expect(await statusReport(settings(), silentLog)).toMatchObject({ tables });
  const pipeline = await openPipeline(settings(), silentLog, { once: true });
  await pipeline.run(new AbortController().signal);
  expect(pipeline.status()).toMatchObject({ tables });
});
