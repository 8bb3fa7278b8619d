import {
  Binary,
  BSON,
  BSONRegExp,
  BSONSymbol,
  Code,
  Decimal128,
  Double,
  Long,
  MaxKey,
  MinKey,
  ObjectId,
  Timestamp,
  UUID,
} from 'mongodb';
import { expect, test } from 'vitest';
import { Type } from '../../../src/sources/mongodb/bson/elements.ts';
import { startStandin } from '../../standin/index.ts';
import type { MongoServer } from '../../support/mongodb.ts';
import { login } from '../../targets/snowflake/ingest/rig.ts';
import { binary, bsonOf, canonical, date, fields, items, readBack, runRaw, text, type Value } from './bson.ts';
import { Pipeline } from './pipeline.ts';

const NOT_UTF8 = Buffer.of(0x61, 0xff, 0xed, 0xa0, 0x80);
const DOUBLES = [0, -0, 1, 0.1, 0.1 + 0.2, 1e-7, 1.2345678901234567e-20, 5e-324, 2 ** 53, 1e20, 1e21, Number.MAX_VALUE];
const DECIMALS = ['1.10', '-0', 'NaN', '-Infinity', '9.999999999999999999999999999999999E+6144', '1E-6176'];
/** A vector of floats that lacks its padding byte. A server stores it, and the driver refuses to write it. */
const MALFORMED_VECTOR = binary(9, Buffer.of(0x27));
const OID = new ObjectId('65a1b2c3d4e5f60718293a4b');

const VALUES: Value[] = [
  ...[...DOUBLES, Number.NaN, Number.NEGATIVE_INFINITY].map((each) => bsonOf(new Double(each))),
  ...[1n, 2n ** 31n, 2n ** 53n + 1n, -(2n ** 63n)].map((each) => bsonOf(Long.fromBigInt(each))),
  ...DECIMALS.map((each) => bsonOf(Decimal128.fromString(each))),
  ...[0n, -1n, -62_135_596_800_001n, 253_402_300_800_000n, 2n ** 63n - 1n].map(date),
  ...[1, -(2 ** 31), '', 'é😀"\\\n\u2028', 'a\0b', true, null, {}, [], OID, new MinKey(), new MaxKey()].map(bsonOf),
  ...[new UUID(), new Binary(Buffer.of(1, 2), 2), new Timestamp({ t: 1, i: 2 }), new BSONRegExp('^a"', 'ix')].map(
    bsonOf,
  ),
  ...[new Code('f()'), new Code('f(x)', { x: 1 }), new BSONSymbol('s'), { $oid: 'no', $types: 1, 'a.b': 1 }].map(
    bsonOf,
  ),
  binary(0x80, Buffer.of(0, 255)),
  MALFORMED_VECTOR,
  text(NOT_UTF8),
  { type: Type.undefined, value: Buffer.alloc(0) },
  { type: Type.dbPointer, value: Buffer.concat([text(Buffer.from('a.b')).value, OID.id]) },
  fields(['a', bsonOf(1)], ['a', bsonOf(new Double(2))], ['A', bsonOf(3)], [NOT_UTF8, bsonOf(4)], ['', bsonOf(5)]),
  items(bsonOf(1), bsonOf(Long.fromInt(1)), items(bsonOf(new Double(1)))),
];

const IDS: Value[] = [
  ...[1, '1', '"1"', 1.5, 0.1, Decimal128.fromString('0.1'), OID, OID.toHexString(), 'a', 'A', 'a ', '', null].map(
    bsonOf,
  ),
  ...[true, new Date(1), new UUID(), Long.fromString('9007199254740993'), { a: 1, b: 2 }, { b: 2, a: 1 }].map(bsonOf),
  text(NOT_UTF8),
  MALFORMED_VECTOR,
  date(2n ** 62n),
  fields(['b', bsonOf(1)], ['2', bsonOf(1)]),
];

export function valueCases(server: () => MongoServer): void {
  const write = (pipeline: Pipeline, verb: string, collection: string, list: string, values: Value[]) =>
    runRaw(
      server().url(),
      fields([verb, bsonOf(collection)], [list, items(...values)], ['$db', bsonOf(pipeline.database)]),
    );
  const documentsOf = (...more: [string, Value][]) => [
    ...VALUES.map((value, index) => fields(['_id', bsonOf(100 + index)], ['v', value], ...more)),
    ...IDS.map((id) => fields(['_id', id], ...more)),
  ];

  test.for(['DuckDB', 'the stand-in'])('every value and id reads back exactly from %s', async (target) => {
    await using standin = target === 'DuckDB' ? undefined : await startStandin();
    using pipeline = new Pipeline(server(), standin && login(standin, true));
    const expectExact = async (name: string, documents: Value[]) => {
      const rows = await pipeline.target(`SELECT doc FROM @.${name}`);
      const found = rows.map((row) => canonical(readBack(Object.values(row)[0] ?? '')));
      expect(found.sort(), name).toEqual(documents.map(canonical).sort());
    };
    for (const name of ['copied', 'streamed', 'imaged']) await pipeline.create(name);
    await pipeline.create('looked_up', [], {});
    for (const name of ['copied', 'imaged', 'looked_up'])
      await write(pipeline, 'insert', name, 'documents', documentsOf());
    await pipeline.once();

    await write(pipeline, 'insert', 'streamed', 'documents', documentsOf());
    for (const name of ['imaged', 'looked_up']) await pipeline.collection(name).updateMany({}, { $set: { z: 1 } });
    expect((await pipeline.once()).recopies).toEqual([]);
    for (const name of ['copied', 'streamed']) await expectExact(name, documentsOf());
    for (const name of ['imaged', 'looked_up']) await expectExact(name, documentsOf(['z', bsonOf(1)]));
    expect(await pipeline.target(`SELECT REASON FROM _FIRN.${pipeline.database}_replica_REJECTS`)).toEqual([]);
    expect(Object.keys((await pipeline.target('SELECT * FROM @.streamed'))[0] ?? {})).toHaveLength(2);
    const verified = await pipeline.firn('verify');
    expect(verified.exit, verified.stdout + verified.stderr).toBe(0);

    // A replacement may give an id another numeric type.
    await pipeline.collection('copied').replaceOne({ _id: 1 }, { _id: new Double(1) });
    await pipeline.collection('copied').deleteMany({ _id: { $ne: '1' } });
    await pipeline.once();
    await expectExact('copied', [fields(['_id', bsonOf('1')])]);
  });

  test('an ordinary document is plain to query, and verify finds and repairs a changed type', async () => {
    using pipeline = new Pipeline(server());
    const order = { _id: OID, qty: Long.fromInt(3), price: new Double(10), at: new Date(0), lines: [{ sku: 'x' }] };
    await pipeline.create('orders', [order]);
    await pipeline.once();
    const query = `SELECT _id, (doc->>'qty')::int * (doc->>'price')::double AS total, doc->>'/at/$date' AS "at",
      doc->>'$.lines[0].sku' AS sku FROM @.orders`;
    const expected = [{ _id: OID.toHexString(), total: '30', at: '1970-01-01T00:00:00.000Z', sku: 'x' }];
    expect(await pipeline.target(query)).toEqual(expected);

    await pipeline.target(`UPDATE @.orders SET doc = replace(doc::text, '"qty":"long",', '')`);
    expect(await pipeline.firn('verify', '--repair')).toMatchObject({ stdout: expect.stringMatching(/1 differing/) });
    expect((await pipeline.documents('orders'))[OID.toHexString()]?.$types).toEqual({ qty: 'long', price: 'double' });
  });

  test('a document of 16 MB is copied, inserted and updated, also with a long _id', async () => {
    using pipeline = new Pipeline(server());
    const large = (_id: string) => {
      const room = 2 ** 24 - 1 - BSON.calculateObjectSize({ _id, n: 0, text: '' });
      return { _id, n: 0, text: _id.charAt(0).repeat(room) };
    };
    const collection = await pipeline.create('large', [large('a')]);
    await pipeline.once();
    await collection.insertOne(large('b'.repeat(7000)));
    await collection.updateOne({ _id: 'a' }, { $set: { text: large('c').text, n: 1 } });
    await pipeline.once();
    const query = `SELECT doc->>'n' AS n, left(doc->>'text', 1) AS letter, length(doc->>'text') AS size FROM @.large ORDER BY 1`;
    expect(await pipeline.target(query)).toEqual([
      { n: '0', letter: 'b', size: String(large('b'.repeat(7000)).text.length) },
      { n: '1', letter: 'c', size: String(large('c').text.length) },
    ]);
  });
}
