import { expect, test } from 'vitest';
import { INT, insert, ROLL } from '../../../support/events.ts';
import { Rig } from '../../../support/rig.ts';
import { ICEBERG, LAKE, VOLUME } from '../stage/iceberg.ts';
import { startPair, WHOLE_GROUP } from './pair.ts';

const SOUND = 'firn.failover.group=dr\nfirn.failover.holdBack=30m\n';

async function audit(rig: Rig): Promise<string[]> {
  const target = await rig.open();
  const findings = await target.check().finally(() => target.close());
  return findings
    .filter(({ subject, message }) => subject !== 'stage' && !message.includes('password logins'))
    .flatMap(({ level, message }) => (level === 'ok' ? [] : `${level}: ${message}`));
}

test.each([
  ['nothing in a sound group', WHOLE_GROUP, '', null],
  [
    'a group that is not there',
    WHOLE_GROUP,
    'firn.failover.group=other',
    /^error: failover group OTHER does not exist/,
  ],
  ['a database left out', WHOLE_GROUP.replace('= db', '= other'), '', /^error: database DB is not in DR/],
  ['users left out', WHOLE_GROUP.replace('USERS, ', ''), '', /^warning: DR does not replicate USERS$/],
  ['a volume left out', WHOLE_GROUP, ICEBERG, /^error: .* external volume LAKE/],
  ['a hold shorter than the lag', WHOLE_GROUP, 'firn.failover.holdBack=15m', /^warning: DR refreshes every 10 MINUTE/],
  ['no hold', WHOLE_GROUP, 'firn.failover.holdBack=', /^warning: the source may forget/],
  ['kept files that stay behind', WHOLE_GROUP, 'firn.stage.retention=1d', /^warning: .* no directory table/],
  ['batches over the cap', WHOLE_GROUP, 'firn.failover.stageFiles=true\nfirn.batch.maxSize=6g', /^error: .* 5 GB/],
])('check finds %s', async (_, group, more, expected) => {
  await using pair = await startPair(group, { buckets: [LAKE] });
  await pair.east.query(VOLUME);
  await using rig = new Rig(pair.properties + SOUND + more);
  expect(await audit(rig)).toEqual(expected ? [expect.stringMatching(expected)] : []);
});

test('check finds a table in another database, and a pipe apart from its table', async () => {
  await using pair = await startPair(WHOLE_GROUP, { databases: ['DB', 'OTHER'] });
  await using rig = new Rig(pair.properties + SOUND);
  await rig.run([[insert(rig.table('t', { id: INT }, { target: { database: { text: 'other' } } }), '1')]]);
  await pair.east.query('CREATE STAGE db.public.s');
  await pair.east.query(
    `CREATE OR REPLACE PIPE db.public.p AS COPY INTO other.${rig.name}.t FROM @db.public.s
    FILE_FORMAT = (TYPE = JSON) MATCH_BY_COLUMN_NAME = CASE_SENSITIVE`,
  );
  expect(await audit(rig)).toEqual([
    expect.stringMatching(/^error: database OTHER is not in DR/),
    expect.stringMatching(/^error: pipe DB.PUBLIC.P and its table in OTHER/),
  ]);
});

test('check reads the checkpoint in each account that is listed', async () => {
  await using pair = await startPair();
  await using rig = new Rig(`${pair.properties}firn.failover.accounts=${pair.west.url}`);
  await rig.run([[insert(rig.table('t', { id: INT }), '1')]]);
  expect(await audit(rig)).toEqual([`warning: ${pair.west.url} shows no checkpoint`]);
  await pair.refresh(pair.west);
  expect(await audit(rig)).toEqual([]);
});

test.each([
  [true, 2],
  [false, 0],
])('with stageFiles=%s, %i kept files reach the secondary, and no orphan', async (stageFiles, count) => {
  await using pair = await startPair();
  await using rig = new Rig(`${pair.properties}firn.stage.retention=1d\nfirn.failover.stageFiles=${stageFiles}`);
  const table = rig.table('t', { id: INT });
  pair.east.faults.add({ match: /^COPY/, skip: 1, action: 'kill-session' });
  await rig.run([[insert(table, '1'), ROLL], [insert(table, '2')]], { retries: 1 });
  await pair.refresh(pair.west);
  expect(pair.east.stagedFiles().length).toBe(2);
  expect(pair.west.stagedFiles().length).toBe(count);
});
