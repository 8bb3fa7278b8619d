import { expect, test } from 'vitest';
import type { SourceEvent } from '../../src/core/event.ts';
import type { CloudBucket } from '../standin/external-stage.ts';
import { integrationFor } from '../support/cloud.ts';
import { copied, event, INT, insert, ROLL, TEXT, update } from '../support/events.ts';
import { startS3 } from '../support/seaweedfs.ts';
import { DeliveryRig, login, propertiesOf, sharedStandin } from '../targets/snowflake/ingest/rig.ts';
import { parsesInSqlfluff } from './support/sqlfluff.ts';

const buckets: CloudBucket[] = [];
const standin = sharedStandin(buckets);

test("every statement of the deliveries and the current states parses in sqlfluff's grammar", {
  timeout: 900_000,
}, async () => {
  await using cloud = await startS3();
  const bucket = await cloud.bucket();
  buckets.push(bucket);
  await standin().query(integrationFor(bucket).sql);
  const pipe = { ...propertiesOf(bucket.properties + integrationFor(bucket).properties), 'firn.delivery': 'snowpipe' };

  await using rig = new DeliveryRig(standin(), { 'firn.delivery': 'streaming', 'firn.current.warehouse': 'wh' });
  const [keyed, plain] = [rig.table('t', { id: INT, a: TEXT }), rig.table('p', { id: INT })];
  const bare = rig.table('b', { id: INT }, { key: [] });
  rig.set({ [`firn.table.${rig.name}.p.mode`]: 'merge' });
  const script: SourceEvent[][] = [
    [insert(keyed, '1', 'a'), insert(bare, '1'), ROLL],
    [update(keyed, ['1'], ['2']), { kind: 'fill', table: keyed, column: 1, value: 'old' }],
    ...Array.from({ length: 8 }, () => [event('copyStart', plain), copied(plain, '1'), ROLL]),
  ];
  for (const kind of ['task', 'dynamicTable', 'view', 'task']) {
    rig.set({ 'firn.current': kind });
    await rig.run(script);
  }
  await using piped = new DeliveryRig(standin(), pipe);
  await piped.sql('CREATE SCHEMA @');
  await piped.sql('CREATE TABLE @.t (id NUMBER)');
  const rows = [1, 2, 3].map((id) => [insert(piped.table('t', { id: INT }), String(id))]);
  await piped.run(rows.slice(0, 1));
  piped.set({ ...login(standin(), true), 'firn.snowpipe.snsTopic': 'arn:aws:sns:us-west-2:001234567890:files' });
  await piped.run(rows.slice(0, 2));
  piped.set({ 'firn.snowpipe.snsTopic': '', 'firn.snowpipe.integration': 'queue' });
  await piped.run(rows);
  const target = await piped.open();
  await target.teardown().finally(() => target.close());

  const shapeOf = (sql: string) => sql.replace(/[\dA-F]{10,}|state-\w+/gi, 'X');
  const statements = [...new Map(standin().statements.map(({ sql }) => [shapeOf(sql), sql])).values()];
  const verbs = [
    'GET',
    'REMOVE',
    'TRUNCATE',
    'UPDATE',
    'USE',
    'COMMENT',
    'DROP PIPE',
    'DROP DYNAMIC',
    'SELECT FILE_NAME',
  ];
  for (const verb of [
    ...verbs,
    ...['PIPE', 'TASK', 'STREAM', 'VIEW', 'DYNAMIC'].map((kind) => `CREATE OR REPLACE ${kind}`),
  ])
    expect(
      statements.some((sql) => sql.startsWith(verb)),
      verb,
    ).toBe(true);
  // The grammar lacks Snowflake's form of ALTER SESSION with several parameters, which every login sends.
  expect(await parsesInSqlfluff(statements.filter((sql) => !sql.startsWith('ALTER SESSION')))).toEqual([]);
});
