import { expect, test } from 'vitest';
import { firn } from '../../../support/firn.ts';
import { Folder } from '../../../support/folder.ts';
import { sample } from '../../../support/samples.ts';
import { goldenGate, lines } from '../../formats/records.ts';
import { BinaryWriter, peopleFile, person } from './binary-writer.ts';

test("stats counts Oracle's sample trail as Replicat does", async () => {
  const path = sample('goldengate/tr000000000');
  expect(JSON.parse((await firn(['trail', 'stats', '--json', path])).stdout)).toMatchObject({
    formats: ['GoldenGate binary'],
    changes: 16,
    transactions: 5,
    keyUpdateShare: 0,
    partialImageShare: 1,
    tables: [
      { table: 'QASOURCE.TCUSTMER', inserts: 5, updates: 1, deletes: 0 },
      { table: 'QASOURCE.TCUSTORD', inserts: 5, updates: 3, deletes: 2 },
    ],
    problems: [],
  });
  expect(await firn(['trail', 'stats', path])).toMatchObject({ exit: 0, stdout: expect.stringContaining('16 in 5') });
});

test('stats gives the shares of key updates and partial images, the largest value, and each kind of problem', async () => {
  using folder = new Folder();
  const records = lines(
    goldenGate('I', { after: { ID: 1, BODY: 'é'.repeat(500) } }),
    goldenGate('U', { before: { ID: 1 }, after: { ID: 2, BODY: '\uD800' } }),
    ...[{ ID: 2 }, { ID: 2 }, { BODY: 'b' }].map((after) => goldenGate('U', { after })),
    ...[goldenGate('X'), goldenGate('X', { op_ts: '13/05/2020' })],
  );
  const { exit, stdout } = await firn(['trail', 'stats', '--json', folder.write('a.json', records)]);
  expect(exit).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({
    warnings: [expect.stringContaining('op_ts')],
    keyUpdateShare: 0.25,
    partialImageShare: 0.75,
    largestLob: { table: 'APP.T', column: 'BODY', bytes: 1000 },
    problems: [
      { scope: 'value', count: 1 },
      { scope: 'record', count: 1, message: 'The update lacks a key column' },
      { scope: 'record', count: 2, table: 'APP.T', firstAt: expect.stringContaining('line 6') },
    ],
  });
});

test('stats goes on after a broken file and a missing one, and exits with 3', async () => {
  using folder = new Folder();
  folder.write('tr000000000', peopleFile(0, person(1), Buffer.from('junk')));
  folder.write('tr000000001', peopleFile(1, new BinaryWriter().record(116, 1, Buffer.from('lob')), person(2)));
  folder.write('tr000000003', peopleFile(3, person(3)));
  const { exit, stdout } = await firn(['trail', 'stats', '--json', folder.path('tr')]);
  const problems = ['file', 'record', 'file'].map((scope) => ({ scope }));
  expect([exit, JSON.parse(stdout)]).toMatchObject([3, { changes: 3, problems }]);
});

test('dump tells NULL from missing, shows positions, and exits with 3 after a bad record', async () => {
  using folder = new Folder();
  const first = lines(goldenGate('I', { after: { ID: 1, A: null } }));
  const path = folder.write('a.json', first + lines(goldenGate('X'), goldenGate('U', { after: { ID: 1 } })));
  const { exit, stdout } = await firn(['trail', 'dump', '--json', path]);
  const entries = JSON.parse(`[${stdout.trim().split('\n')}]`);
  expect([exit, entries.map(({ kind }: { kind: string }) => kind).join()]).toEqual([
    3,
    'table,insert,commit,error,commit,update,commit',
  ]);
  expect([entries[1].after, entries[5].after]).toEqual([{ ID: '1', A: null }, { ID: '1' }]);
  expect(entries[2].position).toBe(`a.json:${first.length - 1}`);
  expect((await firn(['trail', 'dump', path])).stdout).toContain('insert   APP.T {"ID":"1","A":null}');
  expect((await firn(['trail', 'dump', folder.path('typo')])).exit).toBe(2);
});
