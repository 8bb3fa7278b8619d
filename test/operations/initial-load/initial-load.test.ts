import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { loadSettings } from '../../../src/config/settings.ts';
import { BinaryWriter, PEOPLE, peopleFile, person } from '../../sources/goldengate/trail/binary-writer.ts';
import { startStandin } from '../../standin/index.ts';
import { firn } from '../../support/firn.ts';
import { inLongRun, longTest } from '../../support/long.ts';
import { snowflakeProperties } from '../../support/rig.ts';
import { sample } from '../../support/samples.ts';
import { AS_OF_100, line, Site } from './site.ts';

const refusal = (code: string, text = '') => ({ code: `INITIAL_LOAD_${code}`, message: expect.stringContaining(text) });
const row = (ID: number, V: unknown = 'old') => line('I', { ID, V });
const REGISTER =
  'SELECT PIPELINE, KIND, TABLE_NAME, CSN, LOADED_ROWS, CASE WHEN COMPLETED_AT IS NULL THEN 0 ELSE 1 END FROM _FIRN.INSTANTIATIONS';

test("after a load as of CSN 7824137832, Oracle's sample trail applies only its later four transactions", async () => {
  using site = new Site();
  const trail = readFileSync(sample('goldengate/tr000000000'));
  const dump = await firn(['trail', 'dump', '--json', site.folder.write('sample', trail)]);
  const end = Number(/"position":"0:(\d+)"/.exec(dump.stdout)?.[1]);
  // The first transaction holds four inserts, and so can stand for the load.
  const load = site.add('load', 'firn.initialLoad=true\nfirn.initialLoad.csn=7824137832', trail.subarray(0, end));
  const changes = site.add('changes', 'firn.afterLoad=load', trail);

  const early = await firn(['run', '-c', changes, '--once']);
  expect([early.exit, early.logs.at(-1)?.code]).toEqual([3, 'INITIAL_LOAD_PENDING']);
  expect((await firn(['run', '-c', load, '--once'])).exit).toBe(0);
  expect((await firn(['check', '-c', changes])).stdout).toContain('load loaded 2 table(s) as of CSN 7824137832');
  expect((await firn(['run', '-c', changes, '--once', '--after-csn', '7824137832'])).exit).toBe(0);

  const counts = 'SELECT INSERTS, UPDATES, DELETES FROM _FIRN.changes_TABLES';
  expect(await site.rows(counts)).toEqual(['3|1|0', '3|3|2']);
  const customers = await site.rows('SELECT CUST_CODE, CITY FROM QASOURCE.TCUSTMER');
  expect([customers.length, customers[0]]).toEqual([5, 'ANN|NEW YORK']);
  expect(await site.rows('SELECT COUNT(*) FROM QASOURCE.TCUSTORD')).toEqual(['3']);
});

test.for(['Snowflake', ...inLongRun('DuckDB')])(
  'on %s, two loads fill one table side by side, and changes follow',
  async (kind) => {
    await using standin = kind === 'Snowflake' ? await startStandin() : undefined;
    using site = new Site(standin && snowflakeProperties(standin.jdbcUrl));
    site.add('low', AS_OF_100, peopleFile(0, person(1), person(2)));
    site.add('high', AS_OF_100, peopleFile(0, person(3)));
    const writer = new BinaryWriter();
    const changes = [
      writer.delete(PEOPLE, [1n], { csn: '100' }),
      writer.update(134, PEOPLE, [2n], [4n], { csn: '101' }),
      person(5, { csn: '102' }),
    ];
    site.add('changes', 'firn.afterLoad=low,high', peopleFile(0, ...changes));
    await Promise.all([site.run('low'), site.run('high')]);
    const verbs = standin?.statements.flatMap(({ sql }) => /^(\w+) (?:INTO|FROM) \S+"PEOPLE"/.exec(sql)?.[1] ?? []);
    if (standin) expect(verbs).toEqual(['INSERT', 'INSERT']);
    await site.run('changes');
    expect(await site.rows('SELECT * FROM APP.PEOPLE')).toEqual([
      '1|person 1',
      '3|person 3',
      '4|person 2',
      '5|person 5',
    ]);
    expect(await site.rows(REGISTER)).toEqual([
      'changes|changes|APP.PEOPLE|100|null|1',
      'high|load|APP.PEOPLE|100|1|1',
      'low|load|APP.PEOPLE|100|2|1',
    ]);
  },
);

describe('a load', () => {
  test('is not complete while a record is half written, and goes on from there', async () => {
    using site = new Site();
    site.add('load', AS_OF_100, row(1) + row(2).slice(0, 20));
    site.add('changes', 'firn.afterLoad=load', line('U', { ID: 2, V: 'new' }, 101));
    await expect(site.run('load')).rejects.toMatchObject(refusal('CUT_SHORT', 'middle of the record'));
    await expect(site.run('changes')).rejects.toMatchObject(refusal('PENDING', 'not complete'));
    site.append('load', row(2).slice(20));
    await site.run('load');
    await site.run('changes');
    expect(await site.rows()).toEqual(['1|old', '2|new']);
  });

  test('takes more rows until it is followed, and none after', async () => {
    using site = new Site();
    site.add('load', AS_OF_100, row(1));
    site.add('changes', 'firn.afterLoad=load', line('D', { ID: 3 }, 101));
    await site.run('load');
    site.append('load', row(2));
    const stop = new AbortController();
    site.configure('load', `${AS_OF_100}\ngg.handler.snowflake.fileRollInterval=10ms`);
    await site.run('load', { once: false, onBatch: () => stop.abort() }, stop.signal);
    await expect(site.run('changes')).rejects.toMatchObject(refusal('PENDING'));
    await site.run('load');
    await site.run('changes');
    site.append('load', row(3));
    await expect(site.run('load')).rejects.toMatchObject(refusal('TABLE_TAKEN', 'changes has already taken over'));
    site.add('late', AS_OF_100, row(3));
    await expect(site.run('late')).rejects.toMatchObject(refusal('TABLE_TAKEN', 'changes has already taken over'));
    expect(await site.rows()).toEqual(['1|old', '2|old']);
    expect(await site.rows(REGISTER)).toEqual(['changes|changes|APP.T|100|null|1', 'load|load|APP.T|100|2|1']);
  });

  test('stops at an update, and at rows that no load wrote', async () => {
    using site = new Site();
    site.add('load', AS_OF_100, row(1) + line('U', { ID: 1, V: 'new' }));
    await expect(site.run('load')).rejects.toMatchObject(refusal('NOT_AN_INSERT', 'APP.T'));
    await site.teardown('load');
    site.add('again', AS_OF_100, row(1));
    const start = { kind: 'earliest' } as const;
    await expect(site.run('again', { start })).rejects.toMatchObject(refusal('TABLE_TAKEN', 'no initial load wrote'));
    expect(await site.rows()).toEqual(['1|old']);
  });

  test('shares a table of untyped JSON only if it was made beforehand, and is not complete with a key doubled', async () => {
    using site = new Site();
    site.add('a', AS_OF_100, row(1, 1));
    site.add('b', AS_OF_100, row(1, 1.5) + row(2, 2.5));
    await site.run('a');
    await expect(site.run('b')).rejects.toMatchObject(refusal('TYPES_DIFFER', 'guessed'));

    await site.teardown('a');
    await site.rows('CREATE OR REPLACE TABLE APP.T (ID INTEGER, V DECIMAL(5, 1))');
    await site.run('a');
    await expect(site.run('b')).rejects.toMatchObject(refusal('DUPLICATE_KEY', '{"ID":"1"}'));
    site.add('changes', 'firn.afterLoad=a', '');
    await expect(site.run('changes')).rejects.toMatchObject(refusal('PENDING', 'load b is'));
    await site.rows('DELETE FROM APP.T WHERE V = 1.5');
    await site.run('b');
    await expect(site.run('changes')).rejects.toMatchObject(refusal('MISMATCH', 'b loaded APP.T too'));
    expect(await site.rows()).toEqual(['1|1.0', '2|2.5']);
  });
});

describe('the pipeline that follows', () => {
  test('keeps to the CSN before its first batch, and does not apply its changes again after a teardown', async () => {
    using site = new Site();
    site.add('load', AS_OF_100, row(1));
    site.configure('changes', 'firn.afterLoad=load\nfirn.source.path=absent/tr');
    await site.run('load');
    await expect(site.run('changes')).rejects.toMatchObject({ code: expect.stringMatching(/^TRAIL_/) });
    await expect(site.run('changes', { start: { kind: 'now' } })).rejects.toMatchObject(refusal('MISMATCH', 'CSN 100'));
    site.add('changes', 'firn.afterLoad=load', line('U', { ID: 1, V: 'new' }, 101));
    await site.run('changes');
    await site.teardown('changes');
    await site.rows("UPDATE APP.T SET V = 'later'");
    await expect(site.run('changes')).rejects.toMatchObject(refusal('TABLE_TAKEN', 'applied twice'));
    await site.run('changes', { start: { kind: 'afterCsn', csn: '101' }, force: true });
    expect(await site.rows()).toEqual(['1|later']);
  });

  test('stops at the table of a load that it does not follow', async () => {
    using site = new Site();
    site.add('listed', AS_OF_100, row(1).replace('APP.T', 'APP.U'));
    site.add('forgotten', AS_OF_100, row(1));
    site.add('changes', 'firn.afterLoad=listed', line('D', { ID: 1 }, 101));
    await site.run('listed');
    await site.run('forgotten');
    await expect(site.run('changes')).rejects.toMatchObject(refusal('MISMATCH', 'loaded by forgotten'));
    expect(await site.rows()).toEqual(['1|old']);
  });

  test('knows from the load that a table has no key, and deletes one of two equal rows', async () => {
    using site = new Site();
    const keyless = (text: string) => text.replace('["ID"]', '["ID","V"]');
    site.add('load', AS_OF_100, keyless(row(1)) + keyless(row(1)));
    site.add('changes', 'firn.afterLoad=load', keyless(line('D', { ID: 1, V: 'old' }, 101)));
    await site.run('load');
    await site.run('changes');
    expect(await site.rows()).toEqual(['1|old']);
  });

  test('widens the types that the load chose, and needs the load no more', async () => {
    using site = new Site();
    site.add('load', AS_OF_100, line('I', { ID: 1, V: 1, W: 'kept' }));
    site.add('changes', 'firn.afterLoad=load', line('U', { ID: 1, V: 1.25 }, 101));
    await site.run('load');
    const statements: string[] = [];
    await site.run('changes', { dryRun: (sql) => statements.push(...sql) });
    expect([statements.some((sql) => sql.startsWith('MERGE')), (await site.rows(REGISTER)).length]).toEqual([true, 1]);
    await site.run('changes');
    await site.teardown('load');
    site.append('changes', line('I', { ID: 2, V: 2, W: 'new' }, 102));
    await site.run('changes');
    expect(await site.rows('SELECT ID, CAST(V AS DOUBLE), W FROM APP.T')).toEqual(['1|1.25|kept', '2|2|new']);
    site.configure('changes', 'firn.afterLoad=load,other');
    await expect(site.run('changes')).rejects.toMatchObject(refusal('MISMATCH', 'not after other'));
  });

  longTest("refuses another start than the load's CSN, and loads with two CSNs", async () => {
    using site = new Site();
    site.add('a', AS_OF_100, row(1));
    site.add('b', 'firn.initialLoad=true', line('I', { ID: 1 }, undefined, { table: 'APP.U' }));
    await Promise.all([site.run('a'), site.run('b')]);
    site.add('changes', 'firn.afterLoad=a', line('D', { ID: 1 }, 100, { table: 'APP.U' }));
    const start = { kind: 'atCsn', csn: '100' } as const;
    await expect(site.run('changes', { start })).rejects.toMatchObject(refusal('MISMATCH', 'taken at CSN 100'));
    site.configure('changes', 'firn.afterLoad=a,b');
    await expect(site.run('changes')).rejects.toMatchObject(refusal('MISMATCH', 'a has 100, b has none'));
    site.configure('changes', 'firn.afterLoad=b');
    await expect(site.run('changes')).rejects.toMatchObject({ code: 'START_REQUIRED' });
    await site.run('changes', { start });
    expect(await site.rows('SELECT * FROM APP.U')).toEqual([]);
  });

  test.for([
    ['history', 'SELECT V, _FIRN_VALID_TO > _FIRN_VALID_FROM FROM APP.T', ['new|null', 'old|true']],
    ...inLongRun(
      ['append', 'SELECT V, _FIRN_SEQ FROM APP.T', ['new|2', 'old|1']],
      ['softDelete', 'SELECT V, _FIRN_DELETED FROM APP.T', ['new|false']],
    ),
  ] as const)(
    'in mode %s puts its changes after the load, although they committed before it was written',
    async (given) => {
      const [mode, sql, expected] = given;
      using site = new Site();
      const at = (day: number) => ({ op_ts: `2025-01-0${day} 00:00:00` });
      site.add('load', `${AS_OF_100}\nfirn.mode=${mode}`, line('I', { ID: 1, V: 'old' }, undefined, at(2)));
      site.add('changes', `firn.afterLoad=load\nfirn.mode=${mode}`, line('U', { ID: 1, V: 'new' }, 101, at(1)));
      await site.run('load');
      await site.run('changes');
      expect(await site.rows(sql)).toEqual(expected);
    },
  );
});

test('--begin SEQNO:RBA takes over the tables of a stopped Replicat, but not in mid-transaction', async () => {
  using site = new Site();
  const applied = peopleFile(7, person(1));
  const first = person(2, { place: 'first' });
  site.add('changes', '', Buffer.concat([applied, first, person(3, { place: 'last' })]));
  await site.rows("CREATE SCHEMA APP; CREATE TABLE APP.PEOPLE AS SELECT 1 AS ID, 'from Replicat' AS NAME");
  const from = (offset: number) => site.run('changes', { start: { kind: 'position', text: `7:${offset}` } });
  await expect(site.run('changes')).rejects.toMatchObject({ code: 'START_REQUIRED' });
  await expect(from(applied.length + first.length)).rejects.toMatchObject({ code: 'TRAIL_START' });
  await from(applied.length);
  expect(await site.rows('SELECT * FROM APP.PEOPLE')).toEqual(['1|from Replicat', '2|person 2', '3|person 3']);
});

test.for([
  ['firn.initialLoad.csn=5', 'firn.initialLoad.csn is for an initial load'],
  ['firn.initialLoad=true\nfirn.initialLoad.csn=7,824', 'cannot be "7,824"'],
  ['firn.initialLoad=true\nfirn.afterLoad=a', 'is for the change pipeline'],
  ['firn.afterLoad=p', 'names this pipeline'],
])('the settings %j are refused', ([properties = '', message]) => {
  using site = new Site();
  expect(() => loadSettings(site.configure('p', properties))).toThrow(message);
});
