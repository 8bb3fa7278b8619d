import { createHash } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import type { ValueType } from '../../../src/core/table.ts';
import { INT, insert, ROLL, TEXT, update } from '../../support/events.ts';
import type { NewRig } from '../contract.ts';

/** A type, a value, and a condition on the column `@` that holds only if the value arrived whole. */
const EXACT: [ValueType, string, string][] = [
  [INT, '-9223372036854775808', "CAST(@ AS VARCHAR) = '-9223372036854775808'"],
  [
    { kind: 'decimal', precision: 20, scale: 2 },
    '123456789012345678.91',
    "CAST(@ AS VARCHAR) = '123456789012345678.91'",
  ],
  [{ kind: 'number' }, '1.000000000000000001E+2', "CAST(@ AS VARCHAR) = '100.000000000000000100'"],
  [
    { kind: 'decimal', precision: 65, scale: 30 },
    `${'9'.repeat(35)}.${'1'.repeat(30)}`,
    `@ = '${'9'.repeat(35)}.${'1'.repeat(30)}'`,
  ],
  [{ kind: 'float' }, 'NaN', "@ = CAST('NaN' AS DOUBLE)"],
  [{ kind: 'float' }, '-Infinity', "@ = CAST('-inf' AS DOUBLE)"],
  [
    { kind: 'float' },
    '0.30000000000000004',
    "@ = CAST('0.30000000000000004' AS DOUBLE) AND @ <> CAST('0.3' AS DOUBLE)",
  ],
  [{ kind: 'boolean' }, 'false', 'NOT @'],
  [TEXT, '', "@ = ''"],
  [TEXT, '\\N', 'LENGTH(@) = 2'],
  [TEXT, ' é😀\n', 'LENGTH(@) = 4'],
  [{ kind: 'date' }, '0001-01-01', "@ = CAST('0001-01-01' AS DATE)"],
  [{ kind: 'time' }, '23:59:59.999999', "@ = CAST('23:59:59.999999' AS TIME)"],
  [{ kind: 'timestamp' }, '1970-01-01 00:00:00.000001', "@ = CAST('1970-01-01 00:00:00.000001' AS TIMESTAMP)"],
  [{ kind: 'timestamptz' }, '2026-06-01 12:00:00+05:30', "@ = CAST('2026-06-01 06:30:00+00:00' AS TIMESTAMPTZ)"],
];

const BAD: [ValueType, string][] = [
  [{ kind: 'decimal', precision: 12, scale: 2 }, 'NaN'],
  [{ kind: 'decimal', precision: 4, scale: 2 }, '99.995'],
  [{ kind: 'date' }, '0000-00-00'],
  [{ kind: 'timestamp' }, '-infinity'],
  [{ kind: 'timestamptz' }, '0001-12-31 23:40:28+00 BC'],
  [{ kind: 'json' }, '{"a":'],
];

const columnsOf = (cases: readonly (readonly [ValueType, ...string[]])[]) => ({
  id: INT,
  ...Object.fromEntries(cases.map(([type], index) => [`c${index}`, type])),
});

/** For every target. These tests only insert rows. */
export function valuesContract(newRig: NewRig): void {
  describe('values', () => {
    test('every type arrives exactly', async () => {
      await using rig = newRig();
      await rig.run([[insert(rig.table('t', columnsOf(EXACT)), '1', ...EXACT.map(([, value]) => value))]]);
      const conditions = EXACT.map(([, , condition], index) => condition.replaceAll('@', `c${index}`));
      const [results = []] = await rig.sql(`SELECT ${conditions.join(', ')} FROM @.t`);
      expect(conditions.filter((_, index) => results[index] !== 'true')).toEqual([]);
      expect(await rig.sql('SELECT * FROM @_REJECTS')).toEqual([]);
    });

    test('binary, a NUL character and a JSON null stay what they are', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, b: { kind: 'binary' }, s: TEXT, j: { kind: 'json' }, a: { kind: 'array' } });
      await rig.run([[insert(t, '1', '00ff5c', 'a\0b', 'null', '[1,null]'), insert(t, '2', '', null, null, null)]]);
      const rows = await rig.sql('SELECT b, s, j IS NULL, a FROM @.t ORDER BY id');
      expect(rows.map(([b, s, j, a]) => [b, s, j, a && JSON.parse(a)])).toEqual([
        ['00ff5c', 'a\0b', 'false', [1, null]],
        ['', null, 'true', null],
      ]);
    });

    test('a bad value stops firn when it is told to', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, d: { kind: 'date' } });
      const script = [[insert(t, '1', '2024-02-29')], [insert(t, '2', '2023-02-29')]];
      await expect(rig.run(script, { onBadValue: 'stop' })).rejects.toMatchObject({
        code: 'BAD_VALUE',
        place: 'script, offset 1',
      });
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['1', '2024-02-29']]);
    });

    test.for(['deflate', 'snappy'] as const)('files load with the codec %s', async (codec) => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, a: TEXT });
      await rig.run([Array.from({ length: 3000 }, (_, id) => insert(t, String(id), 'x'.repeat(id)))], { codec });
      expect(await rig.sql('SELECT COUNT(*) FROM @.t WHERE LENGTH(a) = id')).toEqual([['3000']]);
      const target = await rig.open();
      await target.close();
      const isCompressed = (rig.reports[0]?.bytes as number) < 1_000_000;
      expect(isCompressed).toBe(!target.rules.readsParquet);
    });
  });
}

/** For targets that merge changes by key. */
export function valuesMergeContract(newRig: NewRig): void {
  describe('values, merged', () => {
    test('a bad value becomes NULL or is rounded, and its original is kept in the same commit', async () => {
      await using rig = newRig();
      const t = rig.table('t', { ...columnsOf(BAD), r: { kind: 'decimal', precision: 4, scale: 2 } });
      await rig.run([[insert(t, '7', ...BAD.map(([, value]) => value), '-1.005')]]);
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['7', ...BAD.map(() => null), '-1.01']]);
      expect(
        await rig.sql('SELECT BATCH, UPPER(ROW_KEY), LOWER(COLUMN_NAME), ORIGINAL FROM @_REJECTS ORDER BY 3'),
      ).toEqual([
        ...BAD.map(([, value], index) => ['1', '{"ID":"7"}', `c${index}`, value]),
        ['1', '{"ID":"7"}', 'r', '-1.005'],
      ]);
    });

    test('a text of 20 MB stays in the batch, and follows its row through a key change', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, lob: TEXT });
      const lob = 'é0123456'.repeat(2_330_000);
      await rig.run([[insert(t, '1', 'short'), ROLL], [insert(t, '2', lob), ROLL], [update(t, ['2'], ['3'])]]);
      expect(await rig.sql('SELECT id, MD5(lob) FROM @.t WHERE id > 1')).toEqual([
        ['3', createHash('md5').update(lob).digest('hex')],
      ]);
    });
  });
}
