import { once } from 'node:events';
import { appendFileSync, readdirSync, statSync } from 'node:fs';
import { get } from 'node:http';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { Daemon, Shop } from '../cli/service/daemon.ts';
import { eventually, firn, rowsOf } from '../support/firn.ts';

test('metrics, firn status and the tables in the target tell the same story', async () => {
  using shop = new Shop('firn.http.port=0', 'firn.onBadRecord=record');
  shop.write('I', [1, 2, 3]);
  shop.write('U', [1, 1, 2]);
  appendFileSync(shop.trail, '{"table": not JSON}\n');
  await using daemon = new Daemon(shop.config);
  await daemon.committed(6);
  shop.write('D', [3]);
  await daemon.committed(7);

  const metrics = await daemon.metrics();
  const [sums] = await rowsOf(
    shop.config,
    'SELECT count(*) n, sum(STAGED_ROWS) staged, sum(REJECTS) rejects, min(LAG_MS) lag, sum(BUSY_MS - DDL_MS - UPLOAD_MS - LOAD_MS - MERGE_MS) rest FROM _FIRN.shop_BATCHES',
  );
  expect(sums).toMatchObject({ rejects: '1', rest: '0' });
  expect(metrics).toMatchObject({
    'firn_state{state="running"}': 1,
    'firn_changes_total{table="shop.orders",operation="insert"}': 3,
    'firn_changes_total{table="shop.orders",operation="update"}': 3,
    'firn_changes_total{table="shop.orders",operation="delete"}': 1,
    'firn_oldest_trail_file_info{file="changes1.json"}': 1,
    firn_batches_total: Number(sums?.n),
    firn_staged_rows_total: Number(sums?.staged),
    firn_batch_changes_total: 7,
    firn_rejects_total: 1,
    firn_pending_changes: 0,
    firn_pending_seconds: 0,
    firn_source_backlog_bytes: 0,
  });
  for (const lag of [metrics.firn_lag_seconds, Number(sums?.lag) / 1000])
    expect(lag).toSatisfy((s) => s >= 60 && s < 600);
  expect(metrics['firn_step_seconds_total{step="merge"}']).toBeGreaterThan(0);
  // A trail that nobody writes to any more must not look the same as a live one.
  expect((await daemon.metrics()).firn_source_silence_seconds).toBeGreaterThan(
    Number(metrics.firn_source_silence_seconds),
  );
  const scratch = ['.', ...readdirSync(shop.folder.path('firn-tmp'))];
  expect(scratch.filter((name) => statSync(shop.folder.path('firn-tmp', name)).mode & 0o077)).toEqual([]);

  const usage = async (count: 'batches' | 'statements') => {
    const { usage }: { usage: Record<string, number>[] } = JSON.parse(
      (await firn(['status', '-c', shop.config, '--json'])).stdout,
    );
    return usage.reduce((sum, hour) => sum + Number(hour[count]), 0);
  };
  expect(await usage('statements')).toBe(metrics.firn_statements_total);
  await daemon.stop();
  expect(await usage('batches')).toBe(metrics.firn_batches_total);
});

test('a paused table shows in the metrics, on the page and in firn status', async () => {
  using shop = new Shop('firn.http.port=0');
  shop.write('I', [1]);
  await using daemon = new Daemon(shop.config);
  await daemon.committed(1);
  expect((await firn(['pause', 'shop.orders', '-c', shop.config])).exit).toBe(0);
  expect(await daemon.metrics()).toMatchObject({
    'firn_table_paused{table="shop.orders"}': 1,
    'firn_table_state{table="shop.orders",state="paused"}': 1,
  });
  expect((await daemon.get(''))[1]).toContain('shop.orders is paused');
  await daemon.stop();
  expect((await firn(['status', '-c', shop.config])).stdout).toMatch(
    /^paused +shop\.orders$.*^shop\.orders is paused since 2/ms,
  );
});

test('/healthz fails while the target cannot be had, not while idle, and recovers', async () => {
  using shop = new Shop('firn.http.port=0', 'firn.http.stuckAfter=1s');
  shop.write('I', [1]);
  await using daemon = new Daemon(shop.config);
  await daemon.committed(1);
  await eventually(async () => expect((await daemon.metrics()).firn_source_silence_seconds).toBeGreaterThan(3));
  expect([await daemon.get('healthz'), await daemon.get('readyz')]).toEqual([
    [200, 'ok\n'],
    [200, 'ok\n'],
  ]);

  const holder = await eventually(() => DuckDBInstance.create(shop.folder.path('shop.duckdb')));
  shop.write('I', [2]);
  await eventually(async () =>
    expect(await daemon.get('healthz')).toEqual([503, expect.stringContaining('the target')]),
  );
  expect((await daemon.get('readyz'))[0]).toBe(503);
  const metrics = await daemon.metrics();
  expect(metrics).toMatchObject({ firn_stuck: 1, firn_pending_changes: 1 });
  expect(metrics.firn_pending_seconds).toBeGreaterThan(1);

  holder.closeSync();
  await daemon.committed(2);
  expect(await daemon.get('healthz')).toEqual([200, 'ok\n']);
});

test('the server is read-only and local, and a second process on its port leaves the first alone', async () => {
  using shop = new Shop('firn.http.port=0');
  await using daemon = new Daemon(shop.config);
  const url = await daemon.url();
  expect((await fetch(url, { method: 'POST' })).status).toBe(405);
  expect((await daemon.get('constructor'))[0]).toBe(404);
  const statusAs = async (host: string) =>
    (await once(get(url, { headers: { host } }), 'response'))[0].resume().statusCode;
  expect([await statusAs('localhost:80'), await statusAs('[::1]'), await statusAs('shop.example')]).toEqual([
    200, 200, 403,
  ]);

  shop.configure(`firn.http.port=${new URL(url).port}`);
  const second = await firn(['run', '--force', '-c', shop.config]);
  expect([second.exit, second.logs.at(-1)?.code]).toEqual([2, 'HTTP_UNAVAILABLE']);
  shop.write('I', [1]);
  await daemon.committed(1);
});
