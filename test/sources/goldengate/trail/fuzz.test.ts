import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Folder } from '../../../support/folder.ts';
import { debezium, lines, Records, withSchema } from '../../formats/records.ts';
import { allIn, BinaryWriter, PEOPLE } from './binary-writer.ts';
import { insert, readOnce } from './reading.ts';

const runs = Number(process.env.FIRN_FUZZ_RUNS ?? 300);
const PUNCTUATION = [...Buffer.from('{}[]",:\\\n0-.eun/*')];

function mutations(original: Buffer): fc.Arbitrary<Buffer> {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 1, 0xff, ...PUNCTUATION));
  const edit = fc.tuple(
    fc.noBias(fc.nat(original.length)),
    fc.constantFrom(1, 1, 1, 0, 5),
    fc.option(byte, { freq: 9 }),
  );
  return fc.array(edit, { minLength: 1, maxLength: 3 }).map((edits) => {
    const bytes = [...original];
    for (const [at, remove, add] of edits) bytes.splice(at, remove, ...(add === null ? [] : [add]));
    return Buffer.from(bytes);
  });
}

function binary(order: 'BE' | 'LE'): Buffer {
  const writer = new BinaryWriter(allIn(order));
  return Buffer.concat([
    ...[writer.fileHeader(0), writer.database(), writer.table(PEOPLE), writer.reference('APP.B', PEOPLE)],
    writer.insert(PEOPLE, [1n, 'a'], { place: 'first', csn: '1', userTokens: 'A\0b\0' }),
    writer.update(134, PEOPLE, [1n, 'a'], [2n, null], { place: 'last' }),
    writer.record(160, 0, Buffer.from(",B4='PEOPLE',,C1='truncate table people',")),
  ]);
}

const typed = withSchema(
  [
    { field: 'a', type: 'bytes', name: 'org.apache.kafka.connect.data.Decimal', parameters: { scale: '2' } },
    { field: 'b', type: 'struct', name: 'io.debezium.data.VariableScaleDecimal' },
    { field: 'c', type: 'array', items: { type: 'int64', name: 'io.debezium.time.MicroTimestamp' } },
  ],
  debezium('u', { a: 'AQ==' }, { a: 'AQ==', b: { scale: 10, value: 'AQ==' }, c: [1700000000, null] }),
);
const untyped = insert(1, {
  pos: '1'.repeat(20),
  txind: 3,
  tokens: { a: 'b' },
  after: { ID: -1.5e30, N: ['é\n', {}] },
});

test.for([
  ['big-endian', binary('BE')],
  ['little-endian', binary('LE')],
  ['JSON', Buffer.from(`/* c */${lines(untyped, null, typed, untyped)}`)],
] as const)('a mutated %s trail is read, or refused with a code and a place', async ([, original]) => {
  using folder = new Folder();
  let refused = 0;
  const property = fc.asyncProperty(mutations(original), async (bytes) => {
    // `readOnce` rejects if anything but a coded error is thrown.
    const { error, badRecords } = await readOnce(folder.write('trail', bytes));
    for (const found of [error ?? [], badRecords.map((record) => record.error)].flat()) {
      expect([found.exit, found.place]).toEqual([3, expect.stringContaining('trail')]);
      refused++;
    }
  });
  await fc.assert(property, { seed: 1, numRuns: runs });
  expect(refused).toBeGreaterThan(runs / 4);
});

test.for([untyped, typed])('the scanner accepts exactly the mutations that JSON.parse does: %#', (record) => {
  const property = fc.property(mutations(Buffer.from(JSON.stringify(record))), (bytes) => {
    let valid = true;
    try {
      JSON.parse(bytes.toString());
    } catch {
      valid = false;
    }
    expect(new Records().refusal(bytes)?.includes('not valid JSON') ?? false).toBe(!valid);
  });
  fc.assert(property, { seed: 1, numRuns: runs * 4 });
});

test('any row comes out with the names and values that went in', () => {
  const text = fc.string({ unit: 'binary' });
  const records = new Records();
  const name = fc.oneof(
    fc.constantFrom('a', 'b', 'ab', 'abcd', 'abcde', '__proto__', 'é"'),
    fc.string({ maxLength: 1 }),
  );
  const row = fc.dictionary(name, fc.oneof(text, fc.string(), fc.constant(null), fc.integer()), { minKeys: 1 });
  const property = fc.property(row, fc.constantFrom(0, 2), (after, indent) => {
    const change = records.change(JSON.stringify({ table: 'T', op_type: 'I', after }, null, indent));
    const expected = Object.entries(after).map(([key, value]) => [key, value === null ? null : String(value)] as const);
    expect(new Map(Object.entries(change.after ?? {}))).toEqual(new Map(expected));
  });
  fc.assert(property, { seed: 1, numRuns: runs });
});
