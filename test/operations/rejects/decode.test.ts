import { expect, test } from 'vitest';
import type { ColumnType } from '../../../src/core/target-table.ts';
import { decodeValueReject } from '../../../src/operations/rejects/decode.ts';
import { coercerFor } from '../../../src/schema/coerce/column.ts';

const DECIMAL: ColumnType = { kind: 'decimal', precision: 3, scale: 1, sql: 'DECIMAL(3,1)' };
const FLOAT: ColumnType = { kind: 'float', single: true, sql: 'FLOAT' };
const DATE: ColumnType = { kind: 'date', sql: 'DATE' };
const TIME: ColumnType = { kind: 'time', fraction: 0, sql: 'TIME(0)' };

test.each<[string, ColumnType]>([
  ['5000', DECIMAL],
  ['1.25', DECIMAL],
  ['NaN', DECIMAL],
  ['1e60', FLOAT],
  ['0.123456789012', FLOAT],
  ['0000-00-00', DATE],
  ['2024-01-02 03:04:05', DATE],
  ['25:00:00', TIME],
  ['01:02:03.5', TIME],
  ['abc', { kind: 'text', maxBytes: 2, sql: 'VARCHAR(2)' }],
  ['abc', { kind: 'text', maxBytes: 8, maxCharacters: 2, sql: 'VARCHAR(2)' }],
])('the reject of %s tells what the coercer stored', (original, type) => {
  const bytes = Buffer.from(original);
  const coerced = coercerFor({ name: 'c', type: { kind: 'text' } }, type, false)(bytes, 0, bytes.length);
  const storedAs = coerced?.text === null ? 'null' : 'rounded';
  expect(decodeValueReject({ reason: coerced?.reason ?? '', original })).toEqual({ text: original, storedAs });
});

test.each([
  ['too large for NUMBER(3,0)', 'null'],
  ['rounded to fit NUMBER(3,0)', 'rounded'],
  ['longer than the 16777216 bytes that VARCHAR holds', 'null'],
  ['not a date that DATE can hold', 'null'],
  ['DATE cannot hold its time of day', 'null'],
  ['longer than the 16777216 bytes that VARCHAR holds (part 1 of 2)', undefined],
  ['is not valid UTF-8', undefined],
])('a stored row with the reason "%s" decodes as %s', (reason, storedAs) => {
  expect(decodeValueReject({ reason, original: 'x' })?.storedAs).toBe(storedAs);
});
