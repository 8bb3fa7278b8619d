import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { timestampOf } from '../../../../src/core/event.ts';
import { Folder } from '../../../support/folder.ts';
import { sample } from '../../../support/samples.ts';
import { allIn, BinaryWriter, type Orders, PEOPLE, peopleFile, person, type TablePlan } from './binary-writer.ts';
import { type Plan, readOnce } from './reading.ts';

const big = new BinaryWriter();

async function read(parts: Buffer[], plan?: Plan) {
  using folder = new Folder();
  return await readOnce(folder.write('tr000000000', Buffer.concat(parts)), plan);
}

describe("Oracle's sample trail", () => {
  test('holds 16 changes in 5 transactions, with exact values', async () => {
    const reading = await readOnce(sample('goldengate/tr000000000'));
    expect(reading.transactions.map((changes) => changes.length)).toEqual([4, 3, 3, 4, 2]);
    const order = ['WILL', '1994-09-30 15:33:00', 'CAR', '144', '17520.00', '3', '100'];
    expect(reading.changes[2]).toEqual(['insert', null, order]);
    expect(reading.changes[13]).toEqual([
      'update',
      ['ANN', "ANN'S BOATS", 'SEATTLE', 'WA'],
      ['ANN', undefined, 'NEW YORK', 'NY'],
    ]);
    const { table, transaction } = reading.transactions[0]?.[3] ?? expect.unreachable();
    expect(transaction).toMatchObject({ csn: '7824137832', id: '2.3.228025' });
    expect(timestampOf(transaction.time ?? 0)).toBe('2015-11-05 18:45:36.000000+00:00');
    expect(table).toMatchObject({ schema: 'QASOURCE', name: 'TCUSTORD', key: [0, 1, 2, 3], keyEnforced: false });
    const kinds = ['text', 'timestamp', 'text', 'number', 'decimal', 'integer', 'number'];
    expect(table.columns.map(({ type }) => type.kind)).toEqual(kinds);
    expect(reading.source.describe(reading.position ?? '')).toBe('0:5660');
  });

  test('resumes after each commit with exactly the rest', async () => {
    const path = sample('goldengate/tr000000000');
    const whole = await readOnce(path);
    for (const [index, { position }] of whole.commits.entries()) {
      const done = whole.transactions.slice(0, index + 1).flat().length;
      expect((await readOnce(path, { position })).changes).toEqual(whole.changes.slice(done));
    }
  });

  test('cut anywhere, gives whole transactions and later the rest', async () => {
    using folder = new Folder();
    const bytes = readFileSync(sample('goldengate/tr000000000'));
    const { changes } = await readOnce(folder.write('tr000000000', bytes));
    for (let cut = 1; cut < bytes.length; cut += 197) {
      const first = await readOnce(folder.write('tr000000000', bytes.subarray(0, cut)));
      const second = await readOnce(folder.write('tr000000000', bytes), { position: first.position });
      expect(first.error ?? second.error).toBeUndefined();
      expect([...first.changes, ...second.changes]).toEqual(changes);
    }
  });
});

test('the published little-endian fragments decode as their listings say', async () => {
  const little = new BinaryWriter(allIn('LE'));
  const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');
  const insert = little.record(5, 1, hex('0000 0600 0000 0000 0001 0100 0a00 0000 0600 696e 7365 7274'));
  // The listing prints the table index as zeros, so that part of the header stays as written.
  hex('450c 0041 1800 05ff 00a0 8d5a e816 f302 0700 0000 0000 0000 ea2e 0000 0352 0000 0001').copy(insert, 8);
  const reading = await read([
    little.fileHeader(0),
    little.table(PEOPLE, true),
    insert,
    little.record(15, 1, hex('0000 0600 0000 0000 0001 0100 0a00 0000 0600 7570 6461 7465')),
    little.record(3, 1, hex('0000 0600 0000 0000 0001')),
    little.record(115, 1, hex('0a00 0000 0600 0000 0000 000a 0000 0600 0000 0000 0009')),
  ]);
  expect(reading.changes).toEqual([
    ['insert', null, ['1', 'insert']],
    ['update', null, ['1', 'update']],
    ['delete', ['1', undefined], null],
    ['update', ['10', undefined], ['9', undefined]],
  ]);
  expect(timestampOf(reading.commits[0]?.time ?? 0)).toMatch(/^2022-/);
});

test('each layer may have either byte order', async () => {
  const table: TablePlan = {
    index: 2,
    name: 'PDB.APP."Odd.Name"',
    columns: [
      { name: 'ID', code: 134, key: true },
      { name: 'PRICE', code: 134, scale: 2 },
      { name: 'RATIO', subtype: 2 },
      { name: 'AT', code: 192 },
      { name: 'RAW', subtype: 4 },
      { name: 'NATIONAL', subtype: 1 },
      { name: 'PADDED', code: 0 },
      { name: 'LÄNGE' },
    ],
  };
  const long = `${'é'.repeat(126)}x`;
  const national = Buffer.from('雪😀', 'utf16le').swap16();
  const values = [2n ** 63n - 1n, -5n, '-.5', '2024-02-29:23:59:59.123456789', Buffer.of(0, 255), national, 'a ', long];
  const row = ['9223372036854775807', '-0.05', '-0.5', '2024-02-29 23:59:59.123456789', '00ff', '雪😀', 'a ', long];
  const layers = Object.keys(allIn('BE'));
  for (let mask = 0; mask < 32; mask++) {
    const orders = Object.fromEntries(layers.map((layer, bit) => [layer, mask & (1 << bit) ? 'LE' : 'BE']));
    const writer = new BinaryWriter(orders as unknown as Orders);
    const reading = await read([
      writer.fileHeader(0),
      writer.database(),
      writer.table(table, mask % 3 === 0),
      writer.insert(table, values, { place: 'first', csn: '9', userTokens: 'WHO\0me\0' }),
      writer.update(134, table, [1n, 1n], [1n, null], { place: 'middle' }),
      writer.update(115, table, [1n], [2n], { place: 'middle' }),
      writer.record(100, 2, undefined, { place: 'last' }),
    ]);
    const cells = (...known: (string | null)[]) => row.map((_, index) => known[index]);
    expect(reading.changes, JSON.stringify(orders)).toEqual([
      ['insert', null, row],
      ['update', cells('1', '0.01'), cells('1', null)],
      ['update', cells('1'), cells('2')],
      ['truncate', null, null],
    ]);
    expect(reading.transactions[0]?.[0]).toMatchObject({
      table: { catalog: 'PDB', schema: 'APP', name: 'Odd.Name' },
      transaction: { csn: '9', time: Date.UTC(2024, 0, 1) * 1000 },
      tokens: new Map([['WHO', 'me']]),
    });
  }
});

test('a table whose key is all its columns has no key', async () => {
  const table = { ...PEOPLE, columns: PEOPLE.columns.map((column) => ({ ...column, key: true })) };
  const reading = await read([big.fileHeader(0), big.table(table), person(1)]);
  expect(reading.transactions[0]?.[0]?.table.key).toEqual([]);
});

test('a reference definition takes the next index, and a changed definition is a new table object', async () => {
  const wider = { ...PEOPLE, columns: [...PEOPLE.columns, { name: 'CITY' }] };
  const reading = await read([
    peopleFile(0, person(1), big.reference('APP.STAFF', PEOPLE), big.insert({ ...PEOPLE, index: 2 }, [2n, 'b'])),
    ...[big.table(PEOPLE), person(3), big.table(wider), big.insert(wider, [4n, 'd', 'Oslo'])],
  ]);
  const [first, staff, same, changed] = reading.transactions.flat().map((change) => change.table);
  expect(staff?.name).toBe('STAFF');
  expect(same).toBe(first);
  expect(changed?.columns).toHaveLength(3);
});

test('RestartAbend discards the open transaction', async () => {
  const again = [person(2, { place: 'first' }), person(3, { place: 'last' })];
  const restart = [person(2, { place: 'first' }), big.record(150, 0), ...again, big.record(151, 0)];
  expect((await read([peopleFile(0, person(1), ...restart)])).ids).toEqual([[1], [2, 3]]);
});

test('a before image in a record of its own joins the update after it', async () => {
  const before = big.record(15, 1, big.image(PEOPLE, [1n, 'old']), { place: 'first', before: true });
  const after = big.record(15, 1, big.image(PEOPLE, [1n, 'new']), { place: 'last' });
  expect((await read([peopleFile(0, before, after)])).changes).toEqual([['update', ['1', 'old'], ['1', 'new']]]);
});

test('DDL is reported, with what it does', async () => {
  const ddl = (verb: string, statement: string) =>
    big.record(160, 0, Buffer.from(`,B3='APP',,B4='PEOPLE',,B5='TABLE',,B6='${verb}',,C1='${statement}',`));
  const add = "alter table people add c varchar2(9) default 'x'";
  const partition = ddl('ALTER', 'alter table people drop partition p1');
  const reading = await read([peopleFile(0, ddl('ALTER', add), ddl('TRUNCATE', 'truncate table people'), partition)]);
  expect(reading.events[0]).toMatchObject({ kind: 'ddl', statement: add, object: { schema: 'APP', name: 'PEOPLE' } });
  expect(reading.events.flatMap((event) => (event.kind === 'ddl' ? event.actions : []))).toMatchObject([
    { kind: 'alter', columns: [{ kind: 'add', name: 'C', value: 'x' }] },
    { kind: 'truncate', table: { schema: 'APP', name: 'PEOPLE' } },
    { kind: 'unsupported' },
  ]);
});

describe('text', () => {
  const file = (charset: number) => [
    ...[big.fileHeader(0), big.database(charset), big.table(PEOPLE), person(1)],
    big.insert(PEOPLE, [2n, Buffer.from([0x80, 0xe9])]),
  ];

  test.for([0, 99])('that is not valid in character set %i is refused, with the setting that helps', async (id) => {
    const reading = await read(file(id));
    expect(reading.ids).toEqual([[1]]);
    expect(reading.badRecords[0]?.error.fix).toContain('firn.source.charset');
  });

  test("follows the override, by Oracle's name too", async () => {
    expect((await read(file(99), { charset: 'WE8MSWIN1252' })).changes[1]).toEqual(['insert', null, ['2', '€é']]);
    await expect(read(file(0), { charset: 'klingon' })).rejects.toMatchObject({ code: 'TRAIL_SETTING' });
  });
});

describe('what the format description does not cover', () => {
  const zoned = {
    index: 2,
    name: 'APP.Z',
    columns: [
      { name: 'ID', key: true },
      { name: 'SPAN', code: 195 },
    ],
  };
  const start = peopleFile(0, big.table(zoned), person(1));

  test.for([
    ['a piece of a LOB', big.record(116, 1, Buffer.from('lob'))],
    ['type 77', big.record(77, 1)],
    ['partition flags 0x4c', person(2, { flags: 0x4c })],
    ['several segments', person(2, { continued: true })],
    ['SPAN, of type 195', big.insert(zoned, ['1', 'x'])],
    ['damaged or encrypted', big.record(5, 1, Buffer.from('9f86d081884c7d65', 'hex'))],
    ['an upsert that leaves columns out', big.record(140, 1, big.image(PEOPLE, [2n]))],
  ] as const)('is a bad record, with its offset: %s', async ([message, record]) => {
    const reading = await read([start, record, person(3)]);
    expect(reading.ids).toEqual([[1], [3]]);
    expect(reading.badRecords).toMatchObject([{ raw: record.toString('hex') }]);
    expect(reading.badRecords[0]?.error.message).toContain(message);
    expect(reading.badRecords[0]?.error.place).toMatch(new RegExp(`tr000000000, offset ${start.length}$`));
  });

  test('does no harm in a table or a column that is left out', async () => {
    const file = [start, big.insert(zoned, ['2', 'x']), big.record(116, 1, Buffer.from('lob'))];
    const selection = { table: ({ name }: { name: string }) => name === 'Z', column: () => false };
    const reading = await read(file, { selection });
    expect([reading.changes, reading.badRecords]).toEqual([[['insert', null, ['2', null]]], []]);
  });

  test.for([
    ['does not begin as a record does', Buffer.from('junk that is long enough')],
    ['has no trailer', Buffer.concat([person(2).subarray(0, -4), Buffer.alloc(4)])],
    ['does not define table number 9', big.record(5, 9, big.image(PEOPLE, [2n]))],
    ['begins before the one before it ends', Buffer.concat([person(2, { place: 'first' }), person(3)])],
    ['whose start is missing', person(2, { place: 'last' })],
  ] as const)('stops the read after what came before: %s', async ([message, bytes]) => {
    const reading = await read([start, bytes]);
    expect(reading.ids).toEqual([[1]]);
    expect(reading.error).toMatchObject({ exit: 3, message: expect.stringContaining(message) });
    expect(reading.error?.place).toMatch(/tr000000000, offset \d+$/);
  });

  test('includes trails from before release 12.2', async () => {
    expect((await read([big.fileHeader(0, { level: 3 })])).error?.fix).toContain('FORMAT RELEASE 12.2');
  });
});
