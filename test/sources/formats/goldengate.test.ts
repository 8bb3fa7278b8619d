import { describe, expect, test } from 'vitest';
import { timestampOf } from '../../../src/core/event.ts';
import { debezium, goldenGate, Records, withSchema } from './records.ts';

const inserting = (after: string) => `{"table":"APP.T","op_type":"I","after":${after}}`;
const WHOLE = { kind: 'decimal', precision: 38, scale: 0 };

test.for([
  [['null'], { kind: 'unknown' }],
  [['null', '1', '-9223372036854775808', '9223372036854775807'], { kind: 'integer', bits: 64 }],
  [['1', '9223372036854775808'], WHOLE],
  [['9'.repeat(38), '1.2e32'], WHOLE],
  [['9'.repeat(39)], { kind: 'text' }],
  [['9'.repeat(20), '17520.00', '1E3', `0.${'1'.repeat(18)}000`], { kind: 'number' }],
  [['9'.repeat(21), '0.5'], { kind: 'text' }],
  [[`0.${'1'.repeat(19)}`], { kind: 'text' }],
  [['1e-19'], { kind: 'text' }],
  [['1e999999999999'], { kind: 'text' }],
  [['true', 'false'], { kind: 'boolean' }],
  [['{"a":[1.10,{"b":{"c":1}}]}', '[]'], { kind: 'json' }],
  [['1', 'true'], { kind: 'text' }],
  [['"007"', '1'], { kind: 'text' }],
] as const)('the values %j keep every digit, in a column of type %j', ([values, type]) => {
  const records = new Records();
  const changes = values.map((value) => records.change(inserting(`{"V":${value}}`)));
  const texts = values.map((value) => (value === 'null' ? null : value.replace(/^"(.*)"$/, '$1')));
  expect(changes.map(({ after }) => after?.V)).toEqual(texts);
  expect(changes.at(-1)?.table.columns).toEqual([{ name: 'V', type, inferred: true }]);
});

test('a table is a new object only when its definition changes, and its columns keep their order', () => {
  const records = new Records();
  const tableOf = (op: string, after: object) => records.change(goldenGate(op, { after })).table;
  const fragment = tableOf('U', { ID: 1, B: 1 });
  const inserted = tableOf('I', { A: 'x', B: 2, ID: 2 });
  expect([fragment.shape, inserted.shape]).toEqual(['fragment', 'inserted']);
  expect(inserted.columns.map(({ name }) => name)).toEqual(['ID', 'B', 'A']);
  expect(tableOf('U', { B: null, ID: 3, A: 7 })).toBe(inserted);
  expect(tableOf('U', { ID: 1, B: 1.5 })).not.toBe(inserted);
  expect(records.change({ table: 'APP.T', op_type: 'T' })).toMatchObject({ kind: 'truncate', table: { key: [0] } });
});

test('DDL that removes rows is applied or refused', () => {
  const records = new Records();
  const ddl = (ddl: string) => ({ table: 'APP.T', op_type: 'DDL', ddl });
  expect(records.change(ddl('truncate table t'))).toMatchObject({ kind: 'truncate', table: { name: 'T' } });
  const refusal = (reason: string) => ({ actions: [{ kind: 'unsupported', reason: expect.stringContaining(reason) }] });
  expect(records.decode(ddl('ALTER TABLE t DROP PARTITION p1')).event).toMatchObject(refusal('rows of a partition'));
  expect(records.decode({ op_type: 'DDL', ddl: 'TRUNCATE TABLE t' }).event).toMatchObject(refusal('name the schema'));
});

test('a column that is left out, or flagged as missing, is not NULL', () => {
  const records = new Records();
  records.change(goldenGate('I', { after: { ID: 1, A: 1, B: 1, C: 1 } }));
  const after = { ID: 1, A: null, A_isMissing: true, B: null, B_isMissing: false };
  const change = records.change(goldenGate('U', { before: {}, after }));
  expect([change.before, change.after, change.table.columns.length]).toEqual([null, { ID: '1', B: null }, 4]);
});

test('the key comes from the record, from outside it, or is unknown', () => {
  const record = { table: 'T', op_type: 'I', after: { A: 1, B: 2 } };
  expect(new Records().change(record).table.key).toBeUndefined();
  expect(new Records().change(record, { keys: ['B'] }).table.key).toEqual([1]);
  expect(new Records().change({ ...record, primary_keys: ['A'] }).table.key).toEqual([0]);
});

test('a key of all the columns is no key, and a state entry tells that to the next run', () => {
  const row = { A: 1, B: 2 };
  const { stateEntry, event } = new Records().decode(goldenGate('I', { primary_keys: ['A', 'B'], after: row }));
  expect(event).toMatchObject({ table: { key: [] } });
  const deleting = goldenGate('D', { primary_keys: ['A', 'B'], before: row });
  expect(new Records().change(deleting).table.key).toEqual([0, 1]);
  expect(new Records({ state: new Map([[stateEntry?.key ?? '', 'true']]) }).change(deleting).table.key).toEqual([]);
});

test('a key of all the columns is no key under a Kafka Connect schema either', () => {
  const fields = ['A', 'B'].map((field) => ({ field, type: 'int32' }));
  const keyOf = (op: string, primary_keys: string[]) => {
    const payload = goldenGate(op, { primary_keys, before: { A: 1, B: 2 }, after: { A: 1, B: 2 } });
    return new Records().change(withSchema(fields, payload)).table.key;
  };
  expect([keyOf('I', ['A', 'B']), keyOf('D', ['A', 'B']), keyOf('I', ['B'])]).toEqual([[], [], [1]]);
  const junction = withSchema(fields, debezium('c', null, { A: 1, B: 2 }));
  expect(new Records().change(junction, { keys: ['A', 'B'] }).table.key).toEqual([0, 1]);
});

test('tokens are passed on, and give the CSN', () => {
  const change = new Records().change(goldenGate('I', { tokens: { L: '42', WHO: 'me' }, after: { ID: 1 } }));
  expect([change.tokens?.get('WHO'), change.transaction.csn]).toEqual(['me', '42']);
});

test('a Kafka Connect envelope is opened, and its types are used', () => {
  const payload = goldenGate('I', { after: { ID: 1, RAW: 'AP8=' } });
  const fields = [
    { field: 'ID', type: 'int32' },
    { field: 'RAW', type: 'bytes' },
  ];
  expect(new Records().change(withSchema(fields, payload))).toMatchObject({
    after: { RAW: '00ff' },
    table: { key: [0] },
  });
  expect(new Records().change({ payload, schema: {} }).after).toEqual({ ID: '1', RAW: 'AP8=' });
});

test('escapes are decoded in names and values, and half a surrogate pair is a flaw', () => {
  const change = new Records().change(inserting(String.raw`{"\u0041":"\ud83d\ude00\/\u0000","B":"\ud83d"}`));
  expect(change).toMatchObject({ after: { A: '😀/\0', B: null }, invalidValues: [{ column: 1, original: '\\ud83d' }] });
});

describe('op_ts', () => {
  const timesOf = (records: Records, ...texts: unknown[]) =>
    texts.map((op_ts) => timestampOf(records.change(goldenGate('T', { op_ts })).transaction.time ?? 0).slice(0, 26));

  test('is read in its usual spellings', () => {
    const spellings = ['2024-07-01 12:00:05.25', '2024-07-01 12:00:05.250000', '2024-07-01T14:00:05.250+02:00'];
    const times = timesOf(new Records(), ...spellings, '2024-07-01:12:00:05.250000000', 1_719_835_205_250);
    expect(new Set(times)).toEqual(new Set(['2024-07-01 12:00:05.250000']));
  });

  test('follows the zone through summer time', () => {
    const times = timesOf(new Records({ timeZone: 'Europe/Oslo' }), '2024-01-01 12:00:00', '2024-07-01 12:00:00');
    expect(times).toEqual(['2024-01-01 11:00:00.000000', '2024-07-01 10:00:00.000000']);
    expect(() => new Records({ timeZone: 'Mars/Olympus' })).toThrow('not a time zone');
  });

  test('is not guessed at', () => {
    const records = new Records();
    expect(records.change(goldenGate('T', { op_ts: '01/02/2024 10:00' })).transaction.time).toBeNull();
    expect(records.warnings).toEqual([expect.stringContaining('op_ts')]);
  });
});

test.for([
  ['occurs twice', inserting(String.raw`{"A":1,"\u0041":2}`)],
  ['occurs twice', '{"table":"A","table":"B","op_type":"T"}'],
  ['not UTF-8', Buffer.from(inserting('{"A":"\xc3\x28"}'), 'latin1')],
  ['nested more than', inserting(`{"A":${'['.repeat(100_000)}}`)],
  ['more than 4096 columns', inserting(`{${Array.from({ length: 5000 }, (_, index) => `"C${index}":1`)}}`)],
  ['longer than', inserting(`{"${'x'.repeat(2000)}":1}`)],
  ['op_type is "X"', goldenGate('X')],
  ['txind is "9"', goldenGate('T', { txind: 9 })],
  ['"after"', goldenGate('I', { ID: 1 })],
  ['"before"', goldenGate('D', { after: { ID: 1 } })],
  ['"table"', { op_type: 'T' }],
  ['not a table name', goldenGate('T', { table: 'a..b' })],
  ['primary_keys', goldenGate('T', { primary_keys: 'ID' })],
  ['names no column', goldenGate('I', { after: { id: 1 } })],
  ['not a change', { id: 1, status: 'paid' }],
] as const)('a bad record is refused, and leaves its table as it was: %s', ([message, record]) => {
  const records = new Records();
  expect(records.refusal(record)).toContain(message);
  expect(records.change(inserting('{"Z":1}')).table.columns.map(({ name }) => name)).toEqual(['Z']);
});
