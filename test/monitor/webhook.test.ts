import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadSettings } from '../../src/config/settings.ts';
import type { KeptLog } from '../../src/core/kept-log.ts';
import { silentLog } from '../../src/core/log.ts';
import type { PipelineStatus } from '../../src/core/status.ts';
import type { AlertMessage } from '../../src/monitor/alerts/alert.ts';
import { Announcer } from '../../src/monitor/alerts/announcer.ts';
import { AlertRules } from '../../src/monitor/alerts/rules.ts';
import { readKeptLog } from '../../src/operations/kept-log.ts';
import { Daemon, Shop } from '../cli/service/daemon.ts';
import { Pipeline } from '../sources/postgres/pipeline.ts';
import { eventually, firn } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { longTest } from '../support/long.ts';
import { MysqlServer } from '../support/mysql.ts';
import { PostgresServer } from '../support/postgres.ts';
import { Hook } from './hook.ts';
import { NOW, observationOf, tableReport } from './observation.ts';

const MINUTE = 60_000;

test('an error is told once however often firn restarts, with no value in it, and again when it is over', async () => {
  using hook = await Hook.start();
  using shop = new Shop(`firn.alert.webhook=${hook.url}`);
  const run = (...command: string[]) => firn([...command, '-c', shop.config]);
  shop.write('I', [1]);
  const good = readFileSync(shop.trail);
  appendFileSync(shop.trail, '{"table":"shop.orders","op_type":"private value"}\n');
  const [first, second] = [await run('run'), await run('run')];
  const { code, msg, fix } = first.logs.at(-1) ?? {};
  expect([first.exit, second.exit, msg]).toEqual([3, 3, expect.stringContaining('private value')]);
  expect(hook.messages).toMatchObject([{ pipeline: 'shop', alert: 'failed', status: 'firing', code }]);
  expect(JSON.stringify(hook.messages)).not.toContain('private value');
  expect(JSON.parse((await run('status', '--json')).stdout).lastError).toMatchObject({ code, message: msg, fix });

  writeFileSync(shop.trail, good);
  expect((await run('run', '--once')).exit).toBe(0);
  expect(hook.events).toEqual(['failed firing', 'failed resolved']);
  expect(JSON.parse((await run('status', '--json')).stdout).lastError).toBeNull();
});

test('batches go on while the hook refuses and hangs, and its URL stays out of the log', async () => {
  using hook = await Hook.start();
  // Each change is a minute old when it is written.
  using shop = new Shop(`firn.alert.webhook=${hook.url}`, 'firn.alert.maxLag=50s');
  hook.answer = 500;
  shop.write('I', [1]);
  await using daemon = new Daemon(shop.config);
  await daemon.logged(/^the webhook did not take an alert: it answered 500/);
  hook.answer = 200;
  await hook.hears('behind firing');

  hook.answer = null;
  const requests = hook.requests;
  const now = new Date().toISOString().replace('T', ' ').slice(0, -1);
  const record = { table: 'shop.orders', op_type: 'I', op_ts: now, primary_keys: ['id'], after: { id: 2 } };
  appendFileSync(shop.trail, `${JSON.stringify(record)}\n`);
  await eventually(() => expect(hook.requests).toBeGreaterThan(requests));
  shop.write('I', [3]);
  await daemon.committed(3);
  expect((await daemon.stop()).exit).toBe(0);
  expect(hook.events).toEqual(['behind firing']);
  expect(daemon.stderr).toContain('an alert has not been sent');
  expect(daemon.stderr).not.toContain('T0KEN');
});

test('a webhook that is no URL is refused, and is not quoted', () => {
  using shop = new Shop('firn.alert.webhook=hooks.example/T0KEN');
  expect(() => loadSettings(shop.config)).toThrow(
    expect.objectContaining({
      message: 'firn.alert.webhook has a value firn cannot use',
      fix: expect.stringMatching(/^(?!.*T0KEN).*an http or https URL/),
    }),
  );
});

/** Returns a function that shows the rules one status, and gives the messages that come of it. */
function observer() {
  const sent: AlertMessage[] = [];
  const rules = new AlertRules(10 * MINUTE);
  const send = async (message: AlertMessage) => void sent.push(message);
  const announcer = new Announcer({ pipeline: 'shop', memo: { async write() {} }, log: silentLog, send }, []);
  return async (changes: Partial<PipelineStatus>, { keptLog, now = NOW }: { keptLog?: KeptLog; now?: number } = {}) => {
    const { status } = observationOf(changes);
    await announcer.announce(rules.holding(announcer.open, status, keptLog, now), new AbortController().signal);
    return sent.splice(0).map(({ text }) => text);
  };
}

test('many tables in trouble make one message, and a table is not clear while it is being caught up', async () => {
  const see = observer();
  const all = (state: 'blocked' | 'drifted' | 'copying' | 'following') => ({
    tables: Array.from({ length: 3000 }, (_, n) => tableReport(`t${n}`, { state, reason: 'private value' })),
  });
  const names = 't0, t1, t2, t3, t4 and 2,995 more';
  expect(await see(all('blocked'))).toEqual([
    `firn shop has blocked ${names}. firn status has the reason and the fix.`,
  ]);
  for (const status of [all('copying'), all('blocked'), { checkpoint: null, tables: [] }])
    expect(await see(status)).toEqual([]);
  expect(await see(all('following'))).toEqual([`firn shop no longer blocks ${names}.`]);
  expect(await see(all('drifted'))).toEqual([expect.stringContaining(`has found drift in ${names}`)]);
});

test('a pipeline is behind when changes wait or retries go on, and not between two retries', async () => {
  const see = observer();
  expect(await see({ pendingSince: NOW - 9 * MINUTE })).toEqual([]);
  expect(await see({ pendingSince: NOW - 11 * MINUTE })).toEqual([expect.stringContaining('has waited 11 min')]);
  expect(await see({})).toEqual(['firn shop has caught up.']);

  const now = NOW + 11 * MINUTE;
  const lastError = { code: 'POSTGRES_UNREACHABLE', message: 'private value', at: now - 1000 };
  expect(await see({ state: 'retrying', lastError }, { now })).toEqual([expect.stringContaining(lastError.code)]);
  expect(await see({ state: 'running', lastError }, { now })).toEqual([]);
  expect(await see({ state: 'running', lastError }, { now: now + 2 * MINUTE })).toEqual(['firn shop has caught up.']);
});

test.for<[string, (share: number) => KeptLog]>([
  ['size', (share) => ({ bytes: share * 1000, limit: { bytes: 1000 } })],
  ['age', (share) => ({ bytes: 1, limit: { ageMs: 1900 / share } })],
  ['disk', (share) => ({ bytes: share * 10 * 2 ** 30 })],
])("the source's log alerts near its limit of %s, and does not flap", async ([, keptAt]) => {
  const see = observer();
  const counts = [];
  for (const share of [0.7, 0.8, 0.7, undefined, 0.8, 0.4])
    counts.push((await see({}, { keptLog: share === undefined ? undefined : keptAt(share) })).length);
  expect(counts).toEqual([0, 1, 0, 0, 0, 1]);
});

longTest("the hook hears of a PostgreSQL slot that nears the server's limit", async () => {
  await using server = await PostgresServer.start(18, { max_slot_wal_keep_size: '32MB' });
  await using pipeline = await Pipeline.on(server);
  using hook = await Hook.start();
  await pipeline.sync('CREATE TABLE t (id int PRIMARY KEY)');
  await pipeline.sql.run("SELECT pg_logical_emit_message(true, 'other', repeat('x', 25 * 1024 * 1024))");
  // A target that cannot be opened keeps the slot where it is.
  pipeline.set({ 'firn.alert.webhook': hook.url });
  const { DuckDBInstance } = await import('@duckdb/node-api');
  const holder = await DuckDBInstance.create(pipeline.folder.path(`${pipeline.database}.duckdb`));
  await using _daemon = pipeline.start();
  await hook.hears('sourceLog firing').finally(() => holder.closeSync());
  expect(hook.messages[0]?.text).toContain('gives it up at 32 MiB');
});

longTest("MySQL's log can expire only once the server has left the checkpoint's file", async () => {
  await using server = await MysqlServer.start('mysql');
  using folder = new Folder();
  await server.run('CREATE DATABASE shop', 'CREATE TABLE shop.t (id int PRIMARY KEY)');
  await server.run('SET GLOBAL binlog_expire_logs_seconds = 3600');
  const config = folder.write('shop.properties', `firn.source=mysql\nfirn.source.url=${server.url('shop')}`);
  await firn(['run', '--once', '-c', config]);
  const { stdout } = await firn([
    'sql',
    '--json',
    '-c',
    config,
    'SELECT SOURCE_POSITION AS p FROM _FIRN.shop_CHECKPOINT',
  ]);
  const kept = () => readKeptLog(loadSettings(config).settings, JSON.parse(stdout).p, new AbortController().signal);
  expect(await kept()).toEqual({ bytes: 0, limit: undefined });
  await server.run('INSERT INTO shop.t VALUES (1)', 'FLUSH BINARY LOGS');
  expect(await kept()).toEqual({ bytes: expect.toSatisfy((bytes) => bytes > 0), limit: { ageMs: 3_600_000 } });
});
