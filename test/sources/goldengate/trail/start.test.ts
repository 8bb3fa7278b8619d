import { appendFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { Folder } from '../../../support/folder.ts';
import { sample } from '../../../support/samples.ts';
import { lines } from '../../formats/records.ts';
import { peopleFile, person } from './binary-writer.ts';
import { insert, readOnce } from './reading.ts';

test.for([
  [{ kind: 'earliest' }, 5],
  [{ kind: 'now' }, 0],
  [{ kind: 'afterCsn', csn: '7824137832' }, 4],
  [{ kind: 'atCsn', csn: '7824137832' }, 5],
  [{ kind: 'atCsn', csn: '7824137918' }, 2],
  [{ kind: 'afterCsn', csn: '999' }, 5],
  [{ kind: 'time', time: Date.parse('2015-11-05T18:45:39Z') * 1000 }, 4],
  [{ kind: 'position', text: '0:0' }, 5],
  [{ kind: 'position', text: '0:1956' }, 5],
  [{ kind: 'position', text: '0:4300' }, 2],
  [{ kind: 'position', text: '0:5660' }, 0],
] as const)("Oracle's sample trail from %j holds %i transactions", async ([start, count]) => {
  const path = sample('goldengate/tr000000000');
  const reading = await readOnce(path, { start });
  expect(reading.error).toBeUndefined();
  expect(reading.transactions.map((changes) => changes.length)).toEqual([4, 3, 3, 4, 2].slice(5 - count));
});

test.for([
  ['0:2126', 'middle of a transaction'],
  ['0:2264', 'middle of a transaction'],
  ['0:4301', 'inside the record that begins at 4300'],
  ['0:9999', 'ends at 5660'],
  ['3:4300', 'sequence number'],
  ['yesterday', 'SEQNO:RBA'],
] as const)('the position %s is refused, and nothing is stored', async ([text, reason]) => {
  const reading = await readOnce(sample('goldengate/tr000000000'), { start: { kind: 'position', text } });
  const error = { code: 'TRAIL_START', exit: 2, message: expect.stringContaining(reason) };
  expect(reading).toMatchObject({ error, events: [] });
});

test('the top of a file is refused if a transaction runs over it', async () => {
  using folder = new Folder();
  folder.write('tr000000000', peopleFile(0, person(1, { place: 'first' })));
  folder.write('tr000000001', peopleFile(1, person(2, { place: 'last' })));
  const reading = await readOnce(folder.root, { start: { kind: 'position', text: '1:0' } });
  expect(reading).toMatchObject({ error: { code: 'TRAIL_START' }, events: [] });
});

test('a JSON position is written as describe gives it', async () => {
  using folder = new Folder();
  const path = folder.write('a.json', lines(insert(1), insert(2)));
  const { source, commits } = await readOnce(path);
  const text = source.describe(commits[0]?.position ?? '');
  expect((await readOnce(path, { start: { kind: 'position', text } })).ids).toEqual([[2]]);
});

test('now is stored at once, before a transaction that is still being written', async () => {
  using folder = new Folder();
  folder.write('tr000000000', peopleFile(0, person(1), person(2, { place: 'first' })));
  const last = folder.write('tr000000001', peopleFile(1, person(3, { place: 'middle' })));
  const { events, ids } = await readOnce(folder.root, { start: { kind: 'now' } });
  expect([events[0], ids]).toMatchObject([{ kind: 'commit', urgent: true }, []]);
  appendFileSync(last, person(4, { place: 'last' }));
  const position = events[0]?.kind === 'commit' ? events[0].position : null;
  expect((await readOnce(folder.root, { position })).ids).toEqual([[2, 3, 4]]);
});

test('now on an empty folder misses nothing that comes later', async () => {
  using folder = new Folder();
  const { position } = await readOnce(folder.root, { start: { kind: 'now' } });
  folder.write('a.json', lines(insert(1)));
  expect((await readOnce(folder.root, { position, start: { kind: 'now' } })).ids).toEqual([[1]]);
});

test('a start that has not been reached survives a restart, and filters nothing once it has', async () => {
  using folder = new Folder();
  const path = folder.write('tr000000000', peopleFile(0, person(1, { csn: '8' })));
  const first = await readOnce(path, { start: { kind: 'afterCsn', csn: '9' } });
  expect(first.commits[0]?.urgent).toBe(true);
  appendFileSync(path, Buffer.concat([person(2, { csn: '9' }), person(3, { csn: '10' }), person(4)]));
  for (const { position } of first.commits) expect((await readOnce(path, { position })).ids).toEqual([[3], [4]]);
});

test('the state entry that a table has no key is kept from a transaction before the start', async () => {
  using folder = new Folder();
  const keyless = (id: number) => insert(id, { csn: String(id), primary_keys: ['ID', 'NAME'] });
  const path = folder.write('a.json', lines(keyless(1), keyless(2)));
  const { ids, events } = await readOnce(path, { start: { kind: 'afterCsn', csn: '1' } });
  expect([ids, events.filter(({ kind }) => kind === 'state').length]).toEqual([[[2]], 1]);
});

test('a start time never splits a transaction', async () => {
  using folder = new Folder();
  const at = (id: number, xid: string) => insert(id, { xid, op_ts: `2024-01-01 00:00:0${id}` });
  const path = folder.write('a.json', lines(at(1, 'a'), at(2, 'a'), at(3, 'b')));
  const start = { kind: 'time', time: Date.parse('2024-01-01T00:00:02Z') * 1000 } as const;
  expect((await readOnce(path, { start })).ids).toEqual([[3]]);
});

test('CSNs in parts compare by value, and a trail with none refuses a CSN', async () => {
  using folder = new Folder();
  const path = folder.write('a.json', lines(insert(1, { csn: '0/FF' }), insert(2, { csn: '00000001/00000002' })));
  expect((await readOnce(path, { start: { kind: 'afterCsn', csn: '1/1' } })).ids).toEqual([[2]]);
  const { error } = await readOnce(folder.write('b.json', lines(insert(1))), { start: { kind: 'atCsn', csn: '1' } });
  expect(error).toMatchObject({ code: 'TRAIL_START', message: expect.stringContaining('no CSN') });
});
