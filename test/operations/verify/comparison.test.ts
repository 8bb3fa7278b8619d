import fc from 'fast-check';
import { expect, test } from 'vitest';
import { normalizerFor } from '../../../src/operations/verify/canonical.ts';
import { DigestComparison } from '../../../src/operations/verify/digest-comparison.ts';
import { type Row, RowShape } from '../../../src/operations/verify/shape.ts';
import { wholeFloat } from '../../../src/operations/verify/stored-table.ts';
import { parseType as duckdb } from '../../../src/targets/duckdb/dialect.ts';
import { parseType as snowflake } from '../../../src/targets/snowflake/dialect.ts';
import { Folder } from '../../support/folder.ts';

/** Each inner list spells one value. */
const VALUES: Record<string, string[][]> = {
  'NUMBER(38,18)': [
    ['1.5', '1.500', '15e-1'],
    ['0', '-0', '0.000', '-0.0'],
    ['100', '100.00'],
    ['10'],
    ['0.5', '.50'],
    ['9007199254740993'],
    ['9007199254740992'],
  ],
  FLOAT: [
    ['inf', 'Infinity'],
    ['-inf', '-Infinity'],
    ['NaN'],
    ['0.3'],
    ['0.30000000000000004'],
    ['1e+21', '1000000000000000000000'],
  ],
  'TIMESTAMP_TZ(9)': [
    ['2024-01-01 00:00:00.1+00', '2024-01-01 05:30:00.100+05:30', '2023-12-31 23:00:00.1-01'],
    ['2024-01-01 00:00:00.100000001+00:00'],
    ['2024-01-01 00:00:10+00', '2024-01-01 00:00:10.000+00:00'],
  ],
  VARIANT: [
    ['{"a":1.0,"b":"é"}', '{ "b": "\\u00e9",\n "a": 1 }', '{"a":2,"b":"é","a":1}'],
    ['{"a":"1","b":"é"}'],
    ['[12345678901234567890]'],
    ['[12345678901234567891]'],
    ['[1e-7]', '[1.000000000000000e-07]'],
    ['"n1"'],
    ['1'],
    ['null'],
    ['"null"'],
    ['{"__proto__":1}'],
    ['{}'],
  ],
  'VARCHAR(10)': [['a'], ['a '], ['A'], ['1.0'], ['1']],
};

test.each(Object.entries(VALUES))('in %s, the spellings of one value agree and two values never do', (type, values) => {
  const normalize = normalizerFor(snowflake(type)) as (text: string) => string;
  const spelled = values.map((spellings) => [...new Set(spellings.map(normalize))]);
  expect(spelled.filter((texts) => texts.length > 1)).toEqual([]);
  expect(new Set(spelled.flat()).size).toBe(values.length);
});

test('a float is restored exactly from ten digits of it and ten of the rest', () => {
  const doubles = fc.double({ min: -1e308, max: 1e308, noNaN: true });
  fc.assert(
    fc.property(doubles, (value) => {
      const text = value.toPrecision(10);
      return wholeFloat(`${text} ${(value - Number(text)).toPrecision(10)}`) === String(value);
    }),
    { numRuns: 5000 },
  );
});

test('the comparison of digests suspects exactly the keys whose rows differ, also when its parts are split again', async () => {
  const columns = ['k', 'v'].map((name) => ({ name, type: duckdb('VARCHAR') }));
  const shape = new RowShape(columns, [0]);
  const side = fc.array(
    fc.tuple(fc.constantFrom('a', 'a b', 'line\n', '+', 'é😀', '', null), fc.constantFrom('1', '', null)),
  );
  async function* chunks(rows: Row[]) {
    yield rows;
  }
  const check = async (source: Row[], target: Row[], partBytes: number) => {
    using folder = new Folder();
    const digests = new DigestComparison(folder.root, shape);
    await digests.add('+', chunks(source));
    await digests.add('-', chunks(target));
    const suspects: string[] = [];
    for await (const identity of digests.suspects(partBytes)) suspects.push(identity);
    const of = (rows: Row[], key: Row[number]) =>
      String(
        rows
          .filter(([k]) => k === key)
          .map((row) => JSON.stringify(row))
          .sort(),
      );
    const differing = [...new Set([...source, ...target].map(([key]) => key))].filter(
      (key) => of(source, key) !== of(target, key),
    );
    expect(suspects.sort()).toEqual(differing.map((key) => JSON.stringify([key])).sort());
  };
  await fc.assert(fc.asyncProperty(side, side, fc.constantFrom(1, 1 << 20), check), { numRuns: 25 });
});
