import { appendFileSync, existsSync, readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, test } from 'vitest';
import { startStandin } from '../standin/index.ts';
import { eventually, FirnProcess, firn, rowsOf } from '../support/firn.ts';
import { Folder } from '../support/folder.ts';
import { snowflakeProperties } from '../support/rig.ts';
import { sample } from '../support/samples.ts';

const line = (id: number, more = '') =>
  `{"table":"shop.t","op_type":"I","op_ts":"2026-01-01 00:00:00.000000","primary_keys":["id"]${more},"after":{"id":${id}}}\n`;

function pipeline(folder: Folder, trail: string, properties = ''): string {
  folder.write('trail.json', trail);
  return folder.write('shop.properties', `firn.source=trail\nfirn.source.path=trail.json\n${properties}`);
}

const ids = async (config: string) =>
  (await rowsOf(config, 'SELECT id AS "id" FROM shop.t ORDER BY 1')).map(({ id }) => id);
const batches = (logs: Record<string, unknown>[]) => logs.filter(({ msg }) => msg === 'batch committed');

test.for(['duckdb', 'snowflake'])(
  "Oracle's sample trail gives 5 customers and 3 orders on %s, and a second run changes nothing",
  async (target) => {
    const trail = sample('goldengate/tr000000000');
    using folder = new Folder();
    await using standin = target === 'snowflake' ? await startStandin() : undefined;
    const config = folder.write(
      'gg.properties',
      `firn.source=trail\nfirn.source.path=${trail}\n${standin ? snowflakeProperties(standin.jdbcUrl) : ''}`,
    );
    const lines = async (sql: string) => (await rowsOf(config, sql)).map((row) => Object.values(row).join('|'));

    const first = await firn(['run', '-c', config, '--once']);
    expect(first).toMatchObject({ exit: 0, stdout: '' });
    expect(batches(first.logs)).toMatchObject([{ changes: 16, position: '0:5660', ms: { merge: expect.any(Number) } }]);
    const checkpoint = await lines('SELECT BATCHES, SOURCE_POSITION FROM _FIRN.gg_CHECKPOINT');
    const second = await firn(['run', '-c', config, '--once']);
    expect([second.exit, batches(second.logs)]).toEqual([0, []]);
    expect(await lines('SELECT BATCHES, SOURCE_POSITION FROM _FIRN.gg_CHECKPOINT')).toEqual(checkpoint);

    expect(await lines('SELECT * FROM QASOURCE.TCUSTMER ORDER BY 1')).toEqual([
      "ANN|ANN'S BOATS|NEW YORK|NY",
      "BILL|BILL'S USED CARS|DENVER|CO",
      "DAVE|DAVE'S PLANES INC.|TALLAHASSEE|FL",
      'JANE|ROCKY FLYER INC.|DENVER|CO',
      'WILL|BG SOFTWARE CO.|SEATTLE|WA',
    ]);
    const number = (whole: number) => `${whole}.${'0'.repeat(18)}`;
    expect(await lines('SELECT * FROM QASOURCE.TCUSTORD ORDER BY 1, 2')).toEqual([
      `BILL|1995-12-31 15:00:00|CAR|${number(765)}|14000.00|3|${number(100)}`,
      `BILL|1996-01-01 00:00:00|TRUCK|${number(333)}|25000.00|15|${number(100)}`,
      `WILL|1994-09-30 15:33:00|CAR|${number(144)}|16520.00|3|${number(100)}`,
    ]);
    expect(first.stderr).not.toContain('correct-horse');
  },
);

test('SIGTERM applies the whole transactions in hand, leaves an open one, and exits 0', async () => {
  using folder = new Folder();
  const trail = line(1, ',"txind":"WHOLE"') + line(2, ',"txind":"BEGIN"');
  const config = pipeline(folder, trail, 'gg.handler.snowflake.fileRollInterval=1h');
  await using daemon = new FirnProcess(['run', '-c', config]);
  await eventually(async () =>
    expect(JSON.parse((await firn(['status', '-c', config, '--json'])).stdout)).toMatchObject({ pendingChanges: 1 }),
  );
  expect((await daemon.stop()).exit).toBe(0);
  expect(await ids(config)).toEqual(['1']);
  expect(readdirSync(folder.path('firn-tmp/shop.batches'))).toEqual([]);

  appendFileSync(folder.path('trail.json'), line(3, ',"txind":"END"'));
  await firn(['run', '-c', config, '--once']);
  expect(await ids(config)).toEqual(['1', '2', '3']);
});

test('the DuckDB file is free between batches, and firn waits while someone else holds it', async () => {
  using folder = new Folder();
  const config = pipeline(folder, line(1), 'gg.handler.snowflake.fileRollInterval=100ms');
  await using daemon = new FirnProcess(['run', '-c', config]);
  await eventually(() => expect(batches(daemon.logs)).toHaveLength(1));
  const holder = await eventually(() => DuckDBInstance.create(folder.path('shop.duckdb')));
  appendFileSync(folder.path('trail.json'), line(2));
  await eventually(() => expect(daemon.stderr).toContain('waiting for another process'));
  holder.closeSync();
  await eventually(() => expect(batches(daemon.logs)).toHaveLength(2));
  expect(await ids(config)).toEqual(['1', '2']);
});

test('an idle pipeline sends Snowflake nothing, and logs in afresh when its session is gone', async () => {
  using folder = new Folder();
  await using standin = await startStandin();
  const config = pipeline(
    folder,
    line(1),
    `${snowflakeProperties(standin.jdbcUrl)}gg.handler.snowflake.fileRollInterval=100ms`,
  );
  await using daemon = new FirnProcess(['run', '-c', config]);
  await eventually(() => expect(batches(daemon.logs)).toHaveLength(1));
  const sent = standin.statements.length;
  await sleep(1500);
  expect(standin.statements.slice(sent)).toEqual([]);

  await standin.killSessions();
  appendFileSync(folder.path('trail.json'), line(2));
  await eventually(() => expect(batches(daemon.logs)).toHaveLength(2));
  expect(await standin.query('SELECT ID FROM SHOP.T ORDER BY 1')).toEqual([{ ID: '1' }, { ID: '2' }]);
  expect(standin.logins).toHaveLength(2);
});

test('wrong credentials exit 2 at once, and an outage exits 1 after its retries', async () => {
  using folder = new Folder();
  await using standin = await startStandin({ password: 'another' });
  const retries =
    'gg.eventhandler.snowflake.connectionRetries=2\ngg.eventhandler.snowflake.connectionRetryIntervalSeconds=0';
  const config = pipeline(folder, line(1), snowflakeProperties(`${standin.jdbcUrl}&loginTimeout=5`) + retries);
  const attempts = (logs: Record<string, unknown>[]) => logs.flatMap(({ attempt }) => attempt ?? []);
  const refused = await firn(['run', '-c', config]);
  expect([refused.exit, attempts(refused.logs)]).toEqual([2, []]);
  standin.faults.down = true;
  const outage = await firn(['run', '-c', config]);
  expect([outage.exit, attempts(outage.logs)]).toEqual([1, [1, 2]]);
  expect(refused.stderr + outage.stderr).not.toContain('correct-horse');
});

test('a bad record stops firn after the transactions before it, or goes to the rejects if so configured', async () => {
  using folder = new Folder();
  const bad = '{"table":"shop.t","op_type":"X","after":{"id":2}}';
  const config = pipeline(folder, `${line(1)}${bad}\n${line(3)}`);
  const stopped = await firn(['run', '-c', config, '--once']);
  expect(stopped.exit).toBe(3);
  expect(stopped.logs.at(-1)).toMatchObject({
    code: expect.any(String),
    place: expect.stringContaining('trail.json'),
    fix: expect.any(String),
  });
  expect(await ids(config)).toEqual(['1']);

  appendFileSync(config, 'firn.onBadRecord=record\n');
  expect((await firn(['run', '-c', config, '--once'])).exit).toBe(0);
  expect(await ids(config)).toEqual(['1', '3']);
  expect(await rowsOf(config, 'SELECT KIND, ORIGINAL FROM _FIRN.shop_REJECTS')).toEqual([
    { KIND: 'record', ORIGINAL: bad },
  ]);
});

test('a table with no key keeps its equal rows after one of its columns is dropped', async () => {
  using folder = new Folder();
  const insert = (after: object) =>
    `${JSON.stringify({ table: 'shop.t', op_type: 'I', primary_keys: Object.keys(after), after })}\n`;
  const config = pipeline(folder, insert({ id: 1, b: 'b', c: 'c' }) + insert({ id: 2, b: 'b' }).repeat(2));
  await firn(['run', '-c', config, '--once']);
  expect(await ids(config)).toEqual(['1', '2', '2']);
});

test('keys=* keeps the equal rows of a table that the trail says has a key', async () => {
  using folder = new Folder();
  const config = pipeline(folder, line(1) + line(1), 'firn.table.shop.t.keys=*');
  await firn(['run', '-c', config, '--once']);
  expect(await ids(config)).toEqual(['1', '1']);
});

test('a dry run prints SQL and leaves no file behind', async () => {
  using folder = new Folder();
  const { exit, stdout } = await firn(['run', '-c', pipeline(folder, line(1)), '--dry-run']);
  expect(exit).toBe(0);
  expect(stdout).toMatch(
    /^CREATE TABLE .*"shop"\."t" \("id" BIGINT\);$[\s\S]*^INSERT INTO .*"shop"\."t"[\s\S]*^COMMIT;$/m,
  );
  expect(['shop.duckdb', 'firn-tmp'].filter((name) => existsSync(folder.path(name)))).toEqual([]);
});
