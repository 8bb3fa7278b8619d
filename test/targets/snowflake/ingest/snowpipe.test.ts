import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { systemClock } from '../../../../src/core/clock.ts';
import type { CloudBucket } from '../../../standin/external-stage.ts';
import { type Cloud, integrationFor, type TestBucket } from '../../../support/cloud.ts';
import { INT, insert, remove, ScriptedSource, TEXT, update } from '../../../support/events.ts';
import { eventually } from '../../../support/firn.ts';
import { startS3 } from '../../../support/seaweedfs.ts';
import { ingestionSuite, lostCheckpoint } from './ingestion.ts';
import { DeliveryRig, login, propertiesOf, sharedStandin } from './rig.ts';

const buckets: CloudBucket[] = [];
const standin = sharedStandin(buckets);
let cloud: Cloud;
let bucket: TestBucket;
beforeAll(async () => {
  cloud = await startS3();
  bucket = await cloud.bucket();
  buckets.push(bucket);
  await standin().query(integrationFor(bucket).sql);
});
afterAll(() => cloud?.[Symbol.asyncDispose]());
afterEach(() => {
  standin().faults.clear();
  Object.assign(standin().snowpipe, { paused: false, reportMs: 600_000 });
  vi.restoreAllMocks();
});

const open = (properties = {}) =>
  new DeliveryRig(standin(), {
    ...propertiesOf(bucket.properties + integrationFor(bucket).properties),
    'firn.delivery': 'snowpipe',
    ...properties,
  });

describe('Snowpipe', () => {
  ingestionSuite(standin, open);

  test('the source is acknowledged, and the file removed, only after the load history confirms it', async () => {
    await using rig = open();
    const source = new ScriptedSource([[insert(rig.table('t', { id: INT }), '1')]]);
    standin().snowpipe.paused = true;
    const polled = standin().faults.add({ match: /insertReport/, action: 'fail', code: '429', skip: 1 });
    const run = rig.run([], { source });
    await polled.struck;
    expect([source.acknowledged, (await bucket.keys(`DB/${rig.name}/`)).length]).toEqual([[], 1]);
    standin().snowpipe.paused = false;
    await run;
    expect([source.acknowledged, await bucket.keys(`DB/${rig.name}/`)]).toEqual([[1], []]);
  });

  test('a replay loads rows twice under the same numbers, and the current state has them once', async () => {
    await using rig = open({ 'firn.current': 'view' });
    const table = rig.table('t', { id: INT, a: TEXT });
    const script = [
      [insert(table, '1', 'a'), insert(table, '3', 'c'), update(table, null, ['3'])],
      [update(table, ['1'], ['2']), insert(table, '1', 'b'), remove(table, '3')],
    ];
    await rig.run(script.slice(0, 1));
    standin().faults.add(lostCheckpoint);
    await expect(rig.run(script)).rejects.toMatchObject({ code: 'SNOWFLAKE_SESSION_LOST' });
    await rig.run(script, { memory: 1 });
    expect(await rig.column('SELECT _FIRN_SEQ FROM @.t ORDER BY 1')).toBe('1 2 3 4 4 5 5 6 6 7 7');
    expect(await rig.rows('SELECT id, a FROM @.t_current')).toEqual(['["1","b"]', '["2","a"]']);
  });

  test('a file that fails stops firn, and loads once the cause is gone', async () => {
    await using rig = open();
    const script = [[insert(rig.table('t', { id: INT, a: TEXT }), '1', null)]];
    await rig.sql('CREATE SCHEMA @');
    await rig.sql('CREATE TABLE @.t (id NUMBER, a VARCHAR NOT NULL)');
    await expect(rig.run(script)).rejects.toMatchObject({
      code: 'ROWS_DROPPED',
      message: expect.stringContaining('non-nullable'),
    });
    await rig.sql('ALTER TABLE @.t ALTER COLUMN a DROP NOT NULL');
    await bucket.write(`DB/${rig.name}/pipes/notes.txt`, "not firn's");
    await rig.run(script);
    expect(await rig.column('SELECT id FROM @.t')).toBe('1');
    expect(await bucket.keys(`DB/${rig.name}/`)).toEqual([`DB/${rig.name}/pipes/notes.txt`]);
  });

  test('a load that the quick report has forgotten is found by a scan', async () => {
    await using rig = open();
    standin().snowpipe.reportMs = -1000;
    const run = rig.run([[insert(rig.table('t', { id: INT }), '1')]]);
    await eventually(async () => expect(await rig.column('SELECT id FROM @.t')).toBe('1'));
    vi.spyOn(systemClock, 'now').mockImplementation(() => Date.now() + 300_000);
    await run;
    expect(rig.reports).toHaveLength(1);
  });

  test('under auto-ingest no file is submitted, and the pipe names the SNS topic', async () => {
    const topic = 'arn:aws:sns:us-west-2:001234567890:files';
    await using rig = open();
    const table = rig.table('t', { id: INT });
    const script = [[insert(table, '1')], [insert(table, '2')]];
    await rig.run(script.slice(0, 1));
    rig.set({ ...login(standin(), true), 'firn.snowpipe.snsTopic': topic });
    const submitted = standin().faults.add({ match: /insertFiles/, action: 'fail', code: '400' });
    await rig.run(script);
    expect([await rig.column('SELECT id FROM @.t ORDER BY id'), submitted.hits]).toEqual(['1 2', 0]);
    expect((await rig.sql(`SHOW PIPES LIKE '${rig.name}%'`)).map(([, channel]) => channel)).toEqual([topic]);
  });
});
