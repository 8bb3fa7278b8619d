import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Column } from '../../src/core/table.ts';
import type { ColumnType } from '../../src/core/target-table.ts';
import { coercerFor, safeAsciiBytes } from '../../src/schema/coerce/column.ts';
import { parseType as duckdbType } from '../../src/targets/duckdb/dialect.ts';
import { parseType as snowflakeType } from '../../src/targets/snowflake/dialect.ts';
import { Rig } from '../support/rig.ts';

const UNTYPED: Column = { name: 'c', type: { kind: 'text' }, inferred: true };

/** The stored text, after `~` if something was lost. */
function stored(sql: string, value: string | Buffer, canonical = false): string {
  const type = duckdbType(sql).kind === 'other' ? snowflakeType(sql) : duckdbType(sql);
  const bytes = Buffer.concat([Buffer.from('9'), Buffer.from(value), Buffer.from('9')]);
  const coerced = coercerFor(UNTYPED, type, canonical)(bytes, 1, bytes.length - 1) ?? { text: value };
  return `${coerced.reason ? '~' : ''}${coerced.text}`;
}

test.for([
  ['BIGINT', '9223372036854775807', '9223372036854775807'],
  ['BIGINT', '9223372036854775808', '~null'],
  ['UTINYINT', '-1', '~null'],
  ['BIGINT', '1e999999999', '~null'],
  ['BIGINT', '', '~null'],
  ['NUMBER(5,2)', '1.2300', '1.23'],
  ['NUMBER(5,2)', '-0.004', '~0'],
  ['NUMBER(5,2)', '0.005', '~0.01'],
  ['NUMBER(2,2)', '0.5', '0.5'],
  ['DOUBLE', '1e400', '~null'],
  ['DOUBLE', '9007199254740993', '~9007199254740992'],
  ['DOUBLE', 'Infinity', 'inf'],
  ['BOOLEAN', 'Y', 'true'],
  ['BOOLEAN', '2', '~null'],
  ['VARCHAR(2)', 'é😀', 'é😀'],
  ['VARCHAR(2)', 'abc', '~null'],
  ['BLOB', 'AP8=', '00ff'],
  ['BLOB', 'not base64', '~null'],
  ['BINARY(1)', 'AP8=', '~null'],
  ['DATE', '1994-09-30:15:33:00', '~null'],
  ['DATE', '2023-00-15', '~null'],
  ['DATE', '1900-02-29', '~null'],
  ['DATE', '01/02/2024', '~null'],
  ['TIME', '24:00:00', '~23:59:59.999999'],
  ['TIME', '838:59:59', '~null'],
  ['TIMESTAMP', '1994-09-30:15:33:00', '1994-09-30 15:33:00'],
  ['TIMESTAMP', '1999-12-31 23:59:59.9999996', '~2000-01-01 00:00:00'],
  ['TIMESTAMP', '0099-01-01T01:00:00+02:00', '0098-12-31 23:00:00'],
  ['TIMESTAMP', '15000-01-01 00:00:00', '~null'],
  ['TIMESTAMP_TZ(9)', '2026-01-01T00:00:00.123456789-0330', '2026-01-01 00:00:00.123456789-03:30'],
  ['VARIANT', 'plain', '"plain"'],
  ['VARIANT', '"\\u0000"', '~null'],
  ['VARIANT', '"\\\\u0000"', '"\\\\u0000"'],
  ['VARIANT', '["\\ud800"]', '~null'],
  ['VARIANT', '[1.2345678901234567890e3]', '~[1.2345678901234567890e3]'],
  ['VARIANT', '["1.2345678901234567890e3",12345678901234567890]', '["1.2345678901234567890e3",12345678901234567890]'],
  ['ARRAY', '{}', '~null'],
])('%s takes %j as %s', ([sql = '', value = '', expected]) => {
  expect(stored(sql, value)).toBe(expected);
});

test('text that is not UTF-8 is a bad value', () => {
  expect(stored('VARCHAR', Buffer.from([0x61, 0xe9]))).toBe('~null');
});

test("decimals round and overflow as DuckDB's own cast does, and equal ones get one spelling as keys", async () => {
  await using rig = new Rig();
  const texts = fc.sample(fc.stringMatching(/^-?[019]{1,5}(\.[04599]{1,4})?$/), { numRuns: 2000, seed: 1 });
  const rows = await rig.sql(
    `SELECT v, TRY_CAST(v AS DECIMAL(5,2)), CAST(v AS DECIMAL(20,5)) <> TRY_CAST(v AS DECIMAL(5,2)) FROM (VALUES ('${texts.join("'), ('")}')) AS t(v)`,
  );
  const expected = rows.map(([, cast, lost]) =>
    cast ? `${lost === 'true' ? '~' : ''}${cast.replace(/\.?0+$/, '')}` : '~null',
  );
  expect(rows.map(([text]) => stored('DECIMAL(5,2)', text ?? '', true))).toEqual(expected);
});

test('a coercer passes every value that is said to need no check', () => {
  const types: ColumnType[] = [
    ...['TINYINT', 'UTINYINT', 'INTEGER', 'BIGINT', 'DECIMAL(5,2)', 'DECIMAL(2,2)', 'DOUBLE', 'DATE'].map(duckdbType),
    { sql: 'VARCHAR(3)', kind: 'text', maxBytes: 12, maxCharacters: 3 },
    { sql: 'VARCHAR', kind: 'text', maxBytes: 5 },
  ];
  const integers = [
    '0',
    ...[...Array(20).keys()].flatMap((digits) => ['', '-'].map((sign) => `${sign}9${'9'.repeat(digits)}`)),
  ];
  const values = [
    ...integers.map((text) => ({ text, type: { kind: 'integer', bits: 64 } as const })),
    ...['', 'a', '1.5', '007', 'abcd', 'abcdef'].map((text) => ({ text, type: { kind: 'text' } as const })),
  ];
  const unchecked = types
    .flatMap((to) => values.map(({ text, type }) => ({ text, to, column: { name: 'c', type, nullable: true } })))
    .filter(({ text, to, column }) => text.length <= safeAsciiBytes(column, to));
  expect(unchecked.length).toBeGreaterThan(50);
  const changed = unchecked.filter(({ text, to, column }) =>
    coercerFor(column, to, true)(Buffer.from(text), 0, text.length),
  );
  expect(changed).toEqual([]);
});
