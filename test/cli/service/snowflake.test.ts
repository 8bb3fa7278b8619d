import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { warehouseFindings } from '../../../src/targets/snowflake/warehouses.ts';
import { type Standin, startStandin } from '../../standin/index.ts';
import { copied, event, INT, insert, ROLL, TEXT, truncate, update } from '../../support/events.ts';
import { eventually, firn } from '../../support/firn.ts';
import { Rig, snowflakeProperties } from '../../support/rig.ts';
import { Daemon, Shop } from './daemon.ts';

let standin: Standin;
let login: string;
beforeAll(async () => {
  standin = await startStandin({ warehouses: ['WH', 'BIG'] });
  login = snowflakeProperties(standin.jdbcUrl);
});
afterAll(() => standin[Symbol.asyncDispose]());

const sentBy = (name: string) =>
  standin.statements.filter(({ queryTag }) => queryTag === `firn:${name}`).map(({ sql }) => sql);

test('a long merge is healthy, a failed statement is reported by its query id, and watching an idle firn costs nothing', async () => {
  using shop = new Shop(login, 'firn.http.port=0', 'firn.http.stuckAfter=2s');
  await using daemon = new Daemon(shop.config);
  shop.write('I', [1]);
  await daemon.committed(1);

  standin.faults.add({ match: /^COPY/, action: 'fail', code: '000604', message: 'SQL execution canceled' });
  const slow = standin.faults.add({ match: /^MERGE INTO \S*ORDERS/, action: 'hang' });
  shop.write('U', [1]);
  await slow.struck;
  const waited = Number((await daemon.metrics()).firn_pending_seconds);
  await eventually(async () => expect((await daemon.metrics()).firn_pending_seconds).toBeGreaterThan(waited + 3));
  expect([await daemon.get('healthz'), await daemon.get('readyz')]).toEqual([
    [200, 'ok\n'],
    [200, 'ok\n'],
  ]);
  const failed = standin.statements.find(({ outcome }) => outcome === '000604');
  expect(await daemon.logged(/trying again/)).toMatchObject({ place: `query ${failed?.queryId}` });
  expect((await daemon.get(''))[1]).toContain(`query ${failed?.queryId}`);
  expect(await daemon.metrics()).toMatchObject({ firn_retries_total: 1, firn_pending_changes: 1 });

  // The statement never returns, so only a second interrupt ends firn before its own deadline. Nothing is lost.
  const interrupts = setInterval(() => daemon.child.kill('SIGINT'), 300);
  const { exit, logs } = await daemon.exited.finally(() => clearInterval(interrupts));
  expect([exit, logs.at(-1)?.code]).toEqual([1, 'SHUTDOWN_TIMEOUT']);
  await using next = new Daemon(shop.config);
  await next.committed(1);
  expect(await standin.query('SELECT note FROM shop.orders')).toEqual([{ NOTE: 'record 2' }]);

  const sent = standin.statements.length;
  for (const path of ['', 'metrics', 'healthz', 'readyz']) expect((await next.get(path))[0]).toBe(200);
  expect((await firn(['status', '-c', shop.config])).stdout).toMatch(/statements │ busy seconds/);
  expect(standin.statements.slice(sent)).toEqual([]);
  await next.stop();
  const { usage } = JSON.parse((await firn(['status', '-c', shop.config, '--json'])).stdout);
  expect(usage.reduce((sum: number, { batches }: { batches: number }) => sum + batches, 0)).toBe(2);
  const untagged = standin.statements.filter(
    ({ session, queryTag }) => session === failed?.session && queryTag !== 'firn:shop',
  );
  expect(untagged.filter(({ sql }) => !/^ALTER SESSION SET .*QUERY_TAG = 'firn:shop'/.test(sql))).toEqual([]);
});

test('copies and full batches run on the second warehouse, and other batches do not', async () => {
  await using rig = new Rig(`${login}firn.snowflake.bulkWarehouse=big`);
  const table = rig.table('t', { id: INT, note: TEXT });
  const script = [
    [event('copyStart', table), copied(table, '1', 'a'), event('publish', table), ROLL],
    [insert(table, '2', 'b'), ROLL],
    [insert(table, '3', 'c')],
  ];
  await rig.run(script.slice(0, 2));
  await rig.run(script, { maxBatchSize: 1 });
  const steps = sentBy(rig.name).flatMap((sql) => /^(COPY|USE WAREHOUSE .*)/.exec(sql)?.[0] ?? []);
  const onBig = ['USE WAREHOUSE "BIG"', 'COPY', 'USE WAREHOUSE "WH"'];
  expect(steps).toEqual([...onBig, 'COPY', ...onBig]);
  expect(await rig.sql('SELECT note FROM @.t ORDER BY id')).toEqual([['a'], ['b'], ['c']]);
});

test.each(['duckdb', 'snowflake'])(
  'on %s, one batch in 101 removes the batches that have passed their retention',
  async (kind) => {
    await using rig = new Rig(`${kind === 'snowflake' ? login : ''}firn.batch.retention=7d`);
    const table = rig.table('t', { id: INT });
    const script = ['1', '2', '3', '4'].map((id) => [insert(table, id), ROLL]);
    const batches = async () => (await rig.sql('SELECT BATCH FROM @_BATCHES ORDER BY BATCH')).join();
    await rig.run(script.slice(0, 2));
    for (const [batch, days] of [
      [1, 8],
      [2, 6],
    ] as const) {
      await rig.sql(
        `UPDATE @_BATCHES SET COMMITTED_AT = '${new Date(Date.now() - days * 86_400_000).toISOString()}' WHERE BATCH = ${batch}`,
      );
    }
    await rig.sql('UPDATE @_CHECKPOINT SET BATCHES = 99');
    await rig.run(script.slice(0, 3));
    expect(await batches()).toBe('1,2,100');
    await rig.run(script);
    expect(await batches()).toBe('2,100,101');
  },
);

test('docs/operate/production.md lists the privilege for every kind of statement that a pipeline sends', async () => {
  await using rig = new Rig(login);
  const [table, wider] = [rig.table('t', { id: INT }), rig.table('t', { id: INT, note: TEXT })];
  await rig.run([
    [insert(table, '1'), ROLL],
    [update(wider, null, ['1', 'a']), ROLL],
    [truncate(wider), ROLL],
  ]);
  const target = await rig.open();
  await target.teardown().finally(() => target.close());
  const kindOf = (sql: string) =>
    /^((CREATE|ALTER|DROP|SHOW)( TEMPORARY)? )?\w+/.exec(sql.replace(/ (OR REPLACE|TERSE)/, ''))?.[0];
  const kinds = new Set(sentBy(rig.name).map(kindOf));
  expect(kinds.size).toBeGreaterThan(15);
  const page = readFileSync('docs/operate/production.md', 'utf8');
  expect([...kinds].filter((kind) => !page.includes(`\`${kind}\``))).toEqual([]);
});

test('firn check warns of a short roll and a warehouse that stays up, and refuses a second warehouse that is not there', async () => {
  using shop = new Shop(login, 'firn.name=checked', 'firn.snowflake.bulkWarehouse=huge');
  const { exit, stdout } = await firn(['check', '-c', shop.config]);
  expect(stdout).toMatch(
    /warning target: a batch every 0.2 s.*warning target: warehouse WH suspends after 600 s.*error +target: warehouse HUGE does not/s,
  );
  expect(exit).toBe(2);
});

test.each([
  [180, '60', 'true', []],
  [180, '600', 'true', [/keep it running ALTER WAREHOUSE "WH" SET AUTO_SUSPEND = 60;$/]],
  [60, '60', 'true', [/keep it running Raise .* or more\.$/]],
  [45, '10', 'true', [/each resume is billed as 60 s/]],
  [900, null, 'true', [/never suspends/]],
  [900, '0', 'false', [/AUTO_RESUME = TRUE/, /never suspends/]],
])(
  'a roll of %i s, with auto-suspend %s and auto-resume %s, gets the right advice',
  (roll, suspend, resume, expected) => {
    const columns = ['name', 'is_current', 'auto_suspend', 'auto_resume'];
    const rows = [
      ['WH', 'Y', suspend, resume],
      ['OTHER', 'N', null, 'false'],
    ];
    const findings = warehouseFindings({ columns, rows }, roll * 1000, undefined);
    expect(findings.map(({ message, fix }) => `${message} ${fix}`)).toEqual(
      expected.map((text) => expect.stringMatching(text)),
    );
  },
);
