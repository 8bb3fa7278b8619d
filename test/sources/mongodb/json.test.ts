import fc from 'fast-check';
import { Decimal128, Double, Int32, Long, ObjectId, Timestamp } from 'mongodb';
import { expect, test } from 'vitest';
import { Type } from '../../../src/sources/mongodb/bson/elements.ts';
import { idOf } from '../../../src/sources/mongodb/bson/ids.ts';
import { JsonWriter } from '../../../src/sources/mongodb/bson/json-writer.ts';
import { libraryJson } from '../../../src/sources/mongodb/bson/library-json.ts';
import { binary, bsonOf, canonical, date, fields, items, readBack, text, type Value } from './bson.ts';

const bytes = fc.uint8Array({ maxLength: 6 }).map((array) => Buffer.from(array));
const texts = fc.oneof(
  bytes,
  fc.string({ unit: 'binary', maxLength: 6 }).map((each) => Buffer.from(each)),
);
// "Aa" and "BB" have one hash.
const names = fc.oneof(
  fc.constantFrom('a', 'Aa', 'BB', '', '0', '$oid', '$types', '$2:a', '$hex:ff', 'a.b', '"', 'constructor'),
  texts.filter((name) => !name.includes(0)),
);
const scalars = fc.oneof(
  fc.integer().map((n) => bsonOf(new Int32(n))),
  fc.oneof(fc.double(), fc.float(), fc.integer()).map((n) => bsonOf(new Double(n))),
  fc.oneof(fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(-(2n ** 32n), 2n ** 32n)).chain((n) => {
    return fc.constantFrom(bsonOf(Long.fromBigInt(n)), date(n), date(BigInt.asIntN(49, n)));
  }),
  fc.tuple(fc.bigInt(-(10n ** 33n), 10n ** 33n), fc.integer({ min: -6000, max: 6000 })).map(([digits, exponent]) => {
    return bsonOf(Decimal128.fromString(`${digits}E${exponent}`));
  }),
  fc.tuple(texts, fc.constantFrom(Type.string, Type.symbol, Type.code)).map(([each, type]) => text(each, type)),
  fc.tuple(fc.oneof(fc.nat(9), fc.nat(255)), bytes).map(([subtype, each]) => binary(subtype, each)),
  fc.tuple(fc.constantFrom(0x03, 0x10, 0x27), bytes).map(([of, each]) => binary(9, Buffer.of(of, ...each))),
  fc.constantFrom(...[true, null, new ObjectId(), new Timestamp({ t: 2 ** 32 - 1, i: 7 }), /a\/"/im].map(bsonOf)),
);
const { document } = fc.letrec<{ document: Value; value: Value }>((tie) => ({
  document: fc.array(fc.tuple(names, tie('value')), { maxLength: 8 }).map((members) => fields(...members)),
  value: fc.oneof(
    { maxDepth: 3 },
    { arbitrary: scalars, weight: 4 },
    tie('document'),
    fc.array(tie('value'), { maxLength: 4 }).map((values) => items(...values)),
  ),
}));

test('any document reads back exactly from its JSON, and the JSON for verify is the same', () => {
  const writer = new JsonWriter();
  fc.assert(
    fc.property(document, (given) => {
      const json = writer.document(given.value).toString();
      expect(canonical(readBack(json))).toBe(canonical(given));
      expect(libraryJson(given.value)).toBe(json);
    }),
    { numRuns: 1000 },
  );
});

test('the JSON for verify is also the same for values that a server stores and no driver writes', () => {
  const anyBytes = (type: number, size: number) =>
    fc.uint8Array({ minLength: size, maxLength: size }).map((each) => ({ type, value: Buffer.from(each) }));
  const cString = texts.filter((each) => !each.includes(0)).map((each) => Buffer.of(...each, 0));
  const value = fc.oneof(
    anyBytes(Type.decimal, 16),
    ...[Type.double, Type.date, Type.timestamp].map((type) => anyBytes(type, 8)),
    fc.tuple(cString, cString).map((parts) => ({ type: Type.regex, value: Buffer.concat(parts) })),
    fc.constantFrom('\ufeff', '\ufeffa', '\ufffd').map((each) => text(Buffer.from(each))),
    fc.constantFrom(Type.string, Type.symbol, Type.code).map((type) => text(Buffer.from('\ufeff'.repeat(30)), type)),
  );
  const writer = new JsonWriter();
  const property = fc.property(value, (given) => {
    const bson = fields(['v', given]).value;
    expect(libraryJson(bson)).toBe(writer.document(bson).toString());
  });
  fc.assert(property, { numRuns: 1000 });
});

test('a repeated name is found among many', () => {
  const many = Array.from({ length: 200 }, (_, index) => [`f${index % 150}`, bsonOf(index)] as const);
  const json = JSON.parse(new JsonWriter().document(fields(...many).value).toString());
  expect([Object.keys(json).length, json.f7, json['$2:f7']]).toEqual([200, 7, 157]);
});

test('two ids have one text exactly where MongoDB takes them for one, and the text can be queried', () => {
  const decimal = Decimal128.fromString;
  const hex = '123456789012345678901234';
  const groups: [string, ...unknown[]][] = [
    ['1', 1, new Double(1), Long.fromInt(1), decimal('1.00')],
    ['0', 0, new Double(-0), decimal('-0E+5')],
    ['"1"', '1'],
    ['0.5', 0.5, decimal('0.50')],
    ['0.1', decimal('0.1')],
    ['0.1000000000000000055511151231257827021181583404541015625', 0.1],
    ['9007199254740993', Long.fromString('9007199254740993')],
    ['1152921504606846976', 2 ** 60, Long.fromBigInt(2n ** 60n)],
    ['{"$numberDouble":"NaN"}', Number.NaN, decimal('NaN')],
    [hex, new ObjectId(hex)],
    [`"${hex}"`, hex],
    ['1.23456789012345678901234e+23', decimal(hex)],
    ['null', null],
    ['{"$date":"1969-12-31T23:59:59.999Z"}', new Date(-1)],
    ['{"a":1,"b":[2]}', { a: 1, b: [2] }, { a: new Double(1), b: [Long.fromInt(2)] }],
    ['{"b":[2],"a":1}', { b: [2], a: 1 }],
  ];
  const writer = new JsonWriter();
  for (const [expected, ...ids] of groups) {
    expect(ids.map((id) => writer.key(bsonOf(id)))).toEqual(ids.map(() => expected));
    expect(writer.key(bsonOf(idOf(expected, writer)))).toBe(expected);
  }
  // An object would put these fields in another order.
  expect(idOf('{"b":1,"2":1}', writer)).toBeUndefined();
});
