import { DuckDBInstance } from '@duckdb/node-api';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RecordWriter } from '../../src/batch/record-writer.ts';
import { type Cell, imageOf } from '../../src/core/image.ts';
import { Folder } from '../support/folder.ts';

const FIELDS = ['always', 'never', 'sometimes', 'late'];

/** Lengths on both sides of each size at which a value is copied, or its length is written, in another way. */
const text = fc
  .constantFrom(0, 1, 7, 8, 9, 63, 64, 192, 193, 8192)
  .map((length) => 'éa'.repeat(length).slice(0, length));
const block = fc
  .array(fc.tuple(text, fc.option(text)), { minLength: 1, maxLength: 150, size: 'max' })
  .map((rows) => rows.map(([always, sometimes], row): Cell[] => [always, null, sometimes, row < 9 ? null : always]));

test('DuckDB reads every cell of a Parquet file, whatever its NULLs, lengths and row groups', async () => {
  using folder = new Folder();
  const instance = await DuckDBInstance.create(':memory:');
  const connection = await instance.connect();
  let files = 0;
  const property = fc.asyncProperty(fc.array(block, { minLength: 1, maxLength: 3 }), async (blocks) => {
    const path = folder.path(`${files++}.parquet`);
    const writer = new RecordWriter(path, FIELDS, 'parquet');
    for (const rows of blocks) {
      for (const image of rows.map(imageOf)) {
        writer.cells(image, 0, image.length);
        writer.endRecord();
      }
      await writer.flush();
    }
    await writer.finish();
    const read = await connection.runAndReadAll(`FROM read_parquet('${path}')`);
    expect(read.columnNames()).toEqual(FIELDS);
    expect(read.getRows()).toEqual(blocks.flat());
  });
  await fc.assert(property, { numRuns: 40 }).finally(() => instance.closeSync());
});
