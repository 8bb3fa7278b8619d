import { expect, test } from 'vitest';
import type { Workers } from '../../../../src/core/workers.ts';
import type { DebeziumChanges } from '../../../../src/sources/goldengate/trail/debezium-predecoded.ts';
import {
  FIELD_COUNT as BINARY_FIELD_COUNT,
  type PackedImages,
} from '../../../../src/sources/goldengate/trail/packed-images.ts';
import { FIELD_COUNT, type PackedChanges } from '../../../../src/sources/goldengate/trail/predecoded.ts';
import { debezium, goldenGate, KEYED_BY_ID, lines, withSchema } from '../../formats/records.ts';
import { allIn, BinaryWriter, PEOPLE, person, type TablePlan } from './binary-writer.ts';
import { type Plan, readOnce } from './reading.ts';
import { Site } from './site.ts';

const ROWS = 9000;
const UNAVAILABLE = '__debezium_unavailable_value';
/** Makes the file about 19 MB, which is a backlog of many chunks. */
const PADDING = 'x'.repeat(1900);

/** Ten records make a transaction. */
function change(number: number, op: string, members: object): object {
  const pos = String(number).padStart(20, '0');
  const header = { pos, op_ts: `2024-01-01 00:00:00.${pos.slice(-6)}`, xid: `1.${Math.floor(number / 10)}` };
  return goldenGate(op, { ...header, tokens: { R: `row ${number}` }, padding: PADDING, ...members });
}

const insert = (id: number, columns: object = {}) =>
  change(id, 'I', { after: { ID: id, NAME: `row ${id}`, AMOUNT: id, ...columns } });

function insertsBetween(first: number, last: number, columns?: object): object[] {
  return Array.from({ length: last - first + 1 }, (_, index) => insert(first + index, columns));
}

const latin1 = (record: object) => Buffer.from(`${JSON.stringify(record)}\n`, 'latin1');

/** Each thing that changes what is known of the table is followed by enough records for the workers to catch up. */
const RECORDS = [
  ...insertsBetween(1, 3000),
  insert(3001, { NAME: 'a "quote",\ta tab, a \\ and Zoë' }),
  Buffer.from('{"table":"APP.T","op_type":"I","after":{"ID":3002,}}\n'),
  latin1(insert(3003, { NAME: 'Zoë' })),
  insert(3004, { NAME: '\ud800' }),
  change(3005, 'U', { before: { ID: 1 }, after: { ID: 1, NAME: null } }),
  change(3006, 'U', { before: { ID: 2 }, after: { ID: -2 } }),
  change(3007, 'D', { before: { ID: 3 }, txind: 'W' }),
  insert(3),
  ...insertsBetween(3008, 3500),
  insert(3501, { AMOUNT: 0.5 }),
  ...insertsBetween(3502, 5200),
  ...insertsBetween(5201, 7000, { CITY: 'Oslo' }),
  change(7001, 'DDL', { ddl: 'ALTER TABLE APP.T DROP COLUMN AMOUNT' }),
  ...insertsBetween(7002, ROWS, { AMOUNT: undefined, CITY: 'Rome' }),
];

test('a backlog that worker threads decode gives the same events as on the main thread, and the right rows', async () => {
  using site = new Site('firn.onBadRecord=record\nfirn.threads=1').append(...RECORDS);
  await site.run();
  expect(
    await site.rows(
      'SELECT ID, NAME, CITY FROM APP.T WHERE ID IN (-2, 1, 2, 3, 3001, 3002, 3003, 3004, 3501, 5201, 9000)',
      'SELECT CITY, COUNT(*) FROM APP.T GROUP BY CITY',
    ),
  ).toEqual([
    [
      '-2|row 2|null',
      '1|null|null',
      '3001|a "quote",\ta tab, a \\ and Zoë|null',
      '3004|null|null',
      '3501|row 3501|null',
      '5201|row 5201|Oslo',
      '9000|row 9000|Rome',
    ],
    ['Oslo|1800', 'Rome|1999', 'null|5194'],
  ]);

  const packed = await expectSameOnWorkers<PackedChanges>(site.path('dirdat/tr'));
  expect(sum(packed.map(({ fields }) => fields.length / FIELD_COUNT))).toBeGreaterThan(ROWS * 0.6);
  expect(await expectSameOnWorkers(site.write('small.json', lines(...insertsBetween(1, 1000))))).toEqual([]);
}, 60_000);

const sum = (numbers: readonly number[]) => numbers.reduce((total, number) => total + number, 0);

/** Reads the trail with workers and without, and returns the results of their jobs. */
async function expectSameOnWorkers<Result>(path: string, plan: Plan = {}): Promise<Result[]> {
  const results: Result[] = [];
  const workers: Workers = {
    threads: 2,
    async run(job, input) {
      const result = structuredClone(await job.run(structuredClone(input)));
      results.push(result as unknown as Result);
      return result;
    },
  };
  async function eventsOf(settings: Plan): Promise<string[]> {
    const { events, error } = await readOnce(path, settings);
    expect(error).toBeUndefined();
    return events.map((event) => JSON.stringify(event, (_, value) => (value instanceof Map ? [...value] : value)));
  }
  expect(await eventsOf({ ...plan, workers })).toEqual(await eventsOf(plan));
  return results;
}

test.for(['with', 'without'])(
  "Debezium's records %s schemas are the same from worker threads",
  { timeout: 60_000 },
  async (how) => {
    const types: Record<string, string> = { id: 'int64', name: 'string', amount: 'double', city: 'string' };
    let lsn = 0;
    function record(op: string, before: object | null, after: object | null, listed = after ?? before): object {
      const source = { name: 'shop', lsn: ++lsn, txId: Math.floor(lsn / 10), padding: PADDING };
      const payload = debezium(op, before, after, op === 'r' ? { ...source, lsn: 0, snapshot: 'true' } : source);
      const fields = Object.keys(listed ?? {}).map((field) => ({ field, type: types[field], optional: true }));
      return how === 'with' ? withSchema(fields, payload) : payload;
    }
    const row = (id: number, columns: object = {}) => ({ id, name: `row ${id}`, amount: id, ...columns });
    const run = (op: string, first: number, last: number, rowOf: (id: number) => object = row) =>
      Array.from({ length: last - first + 1 }, (_, index) => record(op, null, rowOf(first + index)));
    /** Its two halves have one LSN. */
    function keyChange(): object[] {
      const deleted = record('d', row(4), null);
      lsn--;
      return [deleted, record('c', null, row(-4, { name: UNAVAILABLE }))];
    }
    const repeated = (each: object) => [each, each];

    using site = new Site('firn.onBadRecord=record\nfirn.threads=2\nfirn.table.public.t.keys=id').append(
      ...run('r', 1, 2500),
      ...run('c', 2501, 3000),
      record('u', null, row(1, { name: UNAVAILABLE, amount: -1 })),
      record('u', row(2), row(2, { name: 'a "quote" and Zoë' })),
      record('d', { id: 3, name: null, amount: null }, null),
      ...keyChange(),
      ...repeated(record('c', null, row(3001))),
      record('c', null, row(3002, { name: '\ud800' })),
      Buffer.from('{"op":"c","after":{"id":3003,}}\n'),
      ...run('c', 3004, 4000),
      record('c', null, row(4001, { amount: 0.5 })),
      ...run('c', 4002, 5500),
      ...run('c', 5501, 7000, (id) => row(id, { city: 'St. John' })),
      ...run('c', 7001, 8500, (id) => ({ id, name: `row ${id}`, city: 'St. Paul' })),
      record('c', null, { id: 8501, name: 'unlisted', city: 'St. Paul', more: 1 }, { id: 0, name: 0, city: 0 }),
      ...run('c', 8502, ROWS, (id) => ({ id, name: `row ${id}`, city: 'St. Paul' })),
    );
    await site.run();
    expect(
      await site.rows(
        'SELECT id, name FROM public.t WHERE id IN (-4, 1, 2, 3, 4, 3001, 3003, 9000)',
        'SELECT city, COUNT(*) FROM public.t GROUP BY city',
      ),
    ).toEqual([
      ['-4|row 4', '1|row 1', '2|a "quote" and Zoë', '3001|row 3001', '9000|row 9000'],
      ['St. John|1500', 'St. Paul|2000', 'null|5498'],
    ]);

    const results = await expectSameOnWorkers<DebeziumChanges>(site.path('dirdat/tr'), { selection: KEYED_BY_ID });
    expect(sum(results.map(({ changes }) => changes.length))).toBeGreaterThan(ROWS / 4);
  },
);

test("a binary trail's rows are the same from worker threads", { timeout: 60_000 }, async () => {
  const writer = new BinaryWriter();
  const otherOrder = new BinaryWriter({ ...allIn('BE'), images: 'LE' });
  const wider: TablePlan = { ...PEOPLE, columns: [...PEOPLE.columns, { name: 'PHOTO', subtype: 4 }] };
  /** It takes over the index. Its records look the same as those before it, but their second column is binary. */
  const pictures: TablePlan = { ...PEOPLE, name: 'APP.PICTURES', columns: wider.columns.toSpliced(1, 1) };
  const inserts = (first: number, last: number, table = PEOPLE, by = writer, ...more: Buffer[]) =>
    Array.from({ length: last - first + 1 }, (_, index) =>
      by.insert(table, [BigInt(first + index), PADDING, ...more], { csn: String(first + index) }),
    );
  const file = Buffer.concat([
    ...[writer.fileHeader(0), writer.database(), writer.table(PEOPLE), ...inserts(1, 3500)],
    writer.update(134, PEOPLE, [1n, PADDING], [1n, 'Zoë']),
    writer.update(115, PEOPLE, [2n], [-2n, 'moved']),
    writer.delete(PEOPLE, [3n]),
    writer.insert(PEOPLE, [3501n, Buffer.of(0xff)]),
    ...inserts(3502, 5000),
    ...inserts(5001, 6500, PEOPLE, otherOrder),
    // Wherever a chunk begins, a value is likely to come first that looks like a record.
    ...[writer.table(wider), ...inserts(6501, 8500, wider, writer, person(0))],
    ...[writer.table(pictures), ...inserts(1, 1500, pictures)],
  ]);
  using site = new Site('firn.onBadRecord=record\nfirn.threads=2');
  site.write('dirdat/tr000000000', file);
  await site.run();
  expect(
    await site.rows(
      'SELECT ID, LEFT(NAME, 5), PHOTO IS NULL FROM APP.PEOPLE WHERE ID IN (-2, 0, 1, 2, 3, 3501, 5001, 8500)',
      'SELECT COUNT(*), COUNT(PHOTO) FROM APP.PEOPLE',
      'SELECT COUNT(*), MAX(octet_length(PHOTO)) FROM APP.PICTURES',
    ),
  ).toEqual([['-2|moved|true', '1|Zoë|true', '5001|xxxxx|true', '8500|xxxxx|false'], ['8498|2000'], ['1500|1900']]);

  const results = await expectSameOnWorkers<PackedImages>(site.path('dirdat/tr'));
  expect(sum(results.map(({ fields }) => fields.length / BINARY_FIELD_COUNT))).toBeGreaterThan(ROWS / 3);
});
