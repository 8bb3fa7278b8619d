import { isAscii } from 'node:buffer';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Arena } from '../../src/batch/arena.ts';
import { readBlocks } from '../../src/batch/avro/reader.ts';
import { KeyBounds, keyOf } from '../../src/batch/key.ts';
import { writeSegment } from '../../src/batch/segment.ts';
import { AppendFold } from '../../src/batch/unkeyed.ts';
import { Lens, viewOf } from '../../src/core/bytes.ts';
import { Cells, cellsOf, ImageWriter, imageOf } from '../../src/core/image.ts';
import { scaled } from '../../src/sources/formats/value-text.ts';
import { BIG } from '../../src/sources/goldengate/trail/binary/tokens.ts';
import { columnDecoderOf } from '../../src/sources/goldengate/trail/binary/values.ts';
import { parseType } from '../../src/targets/duckdb/dialect.ts';
import { Folder } from '../support/folder.ts';

const row = (...cells: (string | null)[]) => new Cells().load(imageOf(cells));

test('a lens copies and judges exactly the bytes that it is given, whichever buffer they are in', () => {
  const lens = new Lens();
  const memories = [0, 1, 2].map((seed) => Buffer.alloc(600).map((_, at) => ((at + seed) % 41 ? at % 128 : 0x80)));
  fc.assert(
    fc.property(fc.nat(2), fc.nat(9), fc.nat(99), fc.oneof(fc.nat(12), fc.nat(300)), (which, skip, start, length) => {
      const source = (memories[which] as Buffer).subarray(skip);
      const wanted = source.subarray(start, start + length);
      for (let twice = 0; twice < 2; twice++) {
        const target = Buffer.alloc(400, '.').subarray(3);
        expect(lens.copy(source, start, start + length, target, viewOf(target), 5)).toBe(5 + length);
        expect(target.equals(Buffer.concat([Buffer.alloc(5, '.'), wanted, Buffer.alloc(392 - length, '.')]))).toBe(
          true,
        );
        expect(lens.isAscii(source, start, start + length)).toBe(isAscii(wanted));
        lens.focus(source);
      }
    }),
    { numRuns: 2000 },
  );
});

test('keys that differ in any byte stay apart, also where a number could not tell them apart', () => {
  const texts = ['0', '00', '-0', '', '1', '01', '1.0', '1e0', ' 1', '9007199254740992', '9007199254740993', null];
  expect(new Set(texts.map((text) => keyOf(row(text), [0]))).size).toBe(texts.length);
  expect(keyOf(row('1', '2'), [0, 1])).not.toBe(keyOf(row('1', '3'), [0, 1]));
});

test.for([
  ['BIGINT', ['9', '10', '999999999999999'], '9', '999999999999999'],
  ['BIGINT', ['9', '-3', '1000000000000000000'], '-3', '1000000000000000000'],
  ['VARCHAR', ['9', '10', '5x'], '10', '9'],
] as const)('the bounds of %s keys %j follow the order of their column', ([type, keys, min, max]) => {
  const range = new KeyBounds([0], [parseType(type)]);
  for (const key of keys) range.add(keyOf(row(key), [0]));
  expect(range.bounds()).toMatchObject([{ min, max }]);
});

test.for(['null', 'deflate'] as const)(
  'blocks that are written side by side with %s keep their rows and order',
  async (codec) => {
    using folder = new Folder();
    const values = Array.from({ length: 90 }, (_, index) => `${index},`.repeat(index === 50 ? 900_000 : 30_000));
    const fold = new AppendFold(new Arena());
    for (const value of values) fold.insert(row(value));
    const { file } = await writeSegment(fold, [parseType('VARCHAR')], {
      id: 1,
      file: folder.path('1.avro'),
      encoding: codec,
    });
    const read: unknown[] = [];
    for await (const { cells } of readBlocks(file)) read.push(...cellsOf(cells).filter((_, index) => index % 6 === 5));
    expect(read.map((value) => values.indexOf(value as string))).toEqual([...values.keys()]);
  },
);

test("a binary trail's integer is spelled the same whether or not it is small", () => {
  const edges = fc.constantFrom(0n, 1n, -1n, 2n ** 31n - 1n, 2n ** 31n, 2n ** 32n);
  const values = fc.oneof(edges, fc.bigInt(0n, 2n ** 31n), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n));
  fc.assert(
    fc.property(values, fc.nat(38), (value, scale) => {
      const [writer, data] = [new ImageWriter(), Buffer.alloc(8)];
      data.writeBigInt64BE(value);
      columnDecoderOf({ name: 'N', code: 134, subtype: 0, nativeType: 0, scale, encoding: 'utf8' }).read(
        data,
        0,
        8,
        BIG,
        writer,
      );
      expect(cellsOf(writer.finish())).toEqual([scaled(value, scale)]);
    }),
    { numRuns: 1000 },
  );
});
