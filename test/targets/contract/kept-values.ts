import { Decimal } from 'decimal.js';
import { describe, expect, test } from 'vitest';
import type { Cell } from '../../../src/core/image.ts';
import type { Table, ValueType } from '../../../src/core/table.ts';
import { copied, event, INT, insert, ROLL, remove, TEXT, update } from '../../support/events.ts';
import type { Rig } from '../../support/rig.ts';
import type { NewRig } from '../contract.ts';

const KEEP = { onBadValue: 'keep' } as const;
const NUMBER: ValueType = { kind: 'number' };
const DATE: ValueType = { kind: 'date' };
const ZERO_DATE = '0000-00-00';
const THIRD = '0.33333333333333333333';
const FINE = '0.123456789012345678';

/** SQL for the source's value of a column that has a raw column. */
const exact = (column: string) => `COALESCE(${column}_FIRN_RAW, CAST(${column} AS VARCHAR))`;
const plain = (number: string | null | undefined) => number && new Decimal(number).toFixed();

async function numbersOf(rig: Rig, query: string): Promise<Cell[]> {
  return (await rig.sql(query)).map(([number]) => plain(number));
}

/** A type, an odd value, and a condition on its column `@`. The value itself must be in the raw column. */
const ODD: [ValueType, string, string][] = [
  [NUMBER, '0.00000000000000000001', '@ = 0'],
  [NUMBER, THIRD, '@ BETWEEN 0.3333 AND 0.3334'],
  [NUMBER, '-Infinity', '@ < -99999999999999999999'],
  [{ kind: 'decimal', precision: 9, scale: 2 }, 'NaN', '@ IS NULL'],
  [DATE, ZERO_DATE, '@ IS NULL'],
  [DATE, '1980-05-00', '@ IS NULL'],
  [{ kind: 'timestamp' }, '294276-12-31 23:59:59', "@ > CAST('9999-12-31 00:00:00' AS TIMESTAMP)"],
  [{ kind: 'timestamp' }, '2025-12-31 23:59:59.9999999999', "CAST(@ AS DATE) = CAST('2025-12-31' AS DATE)"],
  [{ kind: 'timestamptz' }, '2021-11-07 01:30:00 US/Pacific', "@ = CAST('2021-11-07 08:30:00+00:00' AS TIMESTAMPTZ)"],
  [{ kind: 'json' }, '["\\ud800"]', '@ IS NOT NULL'],
  [{ kind: 'json' }, '{"a":', '@ IS NULL'],
];

/** For every target. These tests only insert rows. */
export function keptValuesContract(newRig: NewRig): void {
  describe('kept values', () => {
    test('an odd value is exact in a raw column, which no other column gets', async () => {
      await using rig = newRig();
      const columns = Object.fromEntries(ODD.map(([type], index) => [`c${index}`, type]));
      const t = rig.table('t', { id: INT, ...columns, ends: { kind: 'timestamptz' }, zoned: { kind: 'timestamptz' } });
      const ordinary = (id: string) => insert(t, id, ...ODD.map(() => null), null, null);
      const odd = insert(
        t,
        '3',
        ...ODD.map(([, value]) => value),
        'infinity',
        '2021-01-01 10:00:00.123456000 US/Pacific',
      );
      await rig.run(
        [
          [ordinary('1'), ROLL],
          [ordinary('2'), odd, ordinary('4')],
        ],
        KEEP,
      );

      const raws = ODD.map((_, index) => `c${index}_FIRN_RAW`);
      const none = ODD.map(() => null);
      expect(await rig.sql(`SELECT ${raws} FROM @.t ORDER BY id`)).toEqual([
        none,
        none,
        ODD.map(([, value]) => value),
        none,
      ]);
      const conditions = [
        ...ODD.map(([, , condition], index) => condition.replaceAll('@', `c${index}`)),
        "ends > CAST('9999-01-01 00:00:00+00:00' AS TIMESTAMPTZ)",
        "zoned = CAST('2021-01-01 18:00:00.123456+00:00' AS TIMESTAMPTZ)",
      ];
      const [results = []] = await rig.sql(`SELECT ${conditions} FROM @.t WHERE id = 3`);
      expect(conditions.filter((_, index) => results[index] !== 'true')).toEqual([]);
      expect(Object.keys((await rig.columns('t')) ?? {}).filter((name) => /^(ID|ZONED)_/.test(name))).toEqual([]);
      expect(await rig.sql('SELECT * FROM @_REJECTS')).toEqual([]);
    });

    test('a number that outgrows its column makes room, and no stored or staged number loses a digit', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, wei: NUMBER, vast: NUMBER, small: { kind: 'integer', bits: 16 } });
      const wei = [FINE, `-${FINE}`, '250000000000000000000', '1.50', THIRD];
      const vast = [THIRD, '1.50', `1${'0'.repeat(50)}.5`, '2.50', `-${FINE}1`];
      const small = ['1', '2', '1000000', '0.25', '5'];
      const [a, b, c, d, e] = wei.map((_, id) => insert(t, String(id), wei[id], vast[id], small[id]));
      const script = [[a, ROLL], [b, c, d, ROLL], [e]] as Parameters<Rig['run']>[0];
      await rig.run(script.slice(0, 2), KEEP);
      await rig.run(script, KEEP);
      expect(await rig.columns('t')).toMatchObject({ WEI: 'decimal', VAST: 'text', SMALL: 'decimal' });
      expect(await numbersOf(rig, `SELECT ${exact('wei')} FROM @.t ORDER BY id`)).toEqual(wei.map(plain));
      expect(await numbersOf(rig, `SELECT ${exact('vast')} FROM @.t ORDER BY id`)).toEqual(vast.map(plain));
      expect(await numbersOf(rig, 'SELECT small FROM @.t ORDER BY id')).toEqual(small);
      expect(await numbersOf(rig, 'SELECT SUM(wei) FROM @.t WHERE wei_FIRN_RAW IS NULL')).toEqual([
        '250000000000000000001.5',
      ]);
    });

    test('a copy gains a raw column and a smaller scale between its batches', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, d: DATE, n: NUMBER });
      const rows = [
        ['1', '2020-01-01', FINE],
        ['2', '2020-01-02', '2'],
        ['3', ZERO_DATE, '3'],
        ['4', '2020-01-04', '250000000000000000000'],
      ];
      const [a, b, c, d] = rows.map((row) => copied(t, ...row));
      const script = [
        [event('copyStart', t), a, ROLL],
        [b, c, ROLL],
        [d, event('publish', t)],
      ];
      await rig.run(script as Parameters<Rig['run']>[0], KEEP);
      const stored = await rig.sql(`SELECT id, ${exact('d')}, ${exact('n')} FROM @.t ORDER BY id`);
      expect(stored.map(([id, day, number]) => [id, day, plain(number)])).toEqual(rows);
    });
  });
}

/** For targets that merge changes by key. */
export function keptValuesMergeContract(newRig: NewRig): void {
  describe('kept values, merged', () => {
    test.for(['merge', 'softDelete', 'history'] as const)(
      'odd values and odd keys follow their rows in mode %s',
      async (mode) => {
        await using rig = newRig();
        const t = rig.table('t', { k: DATE, v: DATE, note: TEXT }, { target: { mode } });
        const [x, y, z] = [ZERO_DATE, '1980-05-00', '1980-00-00'];
        await rig.run(
          [
            [insert(t, '2020-01-01', '2020-01-01', 'a'), insert(t, '2020-01-02', '2020-01-02', 'b'), ROLL],
            [
              update(t, null, ['2020-01-01', x]),
              insert(t, x, y, 'c'),
              insert(t, y, y, 'd'),
              insert(t, z, z, 'e'),
              ROLL,
            ],
            [update(t, null, [x, undefined, 'C']), update(t, [y], ['1981-00-00']), remove(t, z)],
            [update(t, null, ['2020-01-01', '2021-01-01']), update(t, ['2020-01-02'], [y])],
          ],
          KEEP,
        );
        const current = { merge: 'TRUE', softDelete: 'NOT _FIRN_DELETED', history: '_FIRN_VALID_TO IS NULL' }[mode];
        const rows = (where: string) =>
          rig.sql(`SELECT ${exact('k')}, ${exact('v')}, note FROM @.t WHERE ${where} ORDER BY 1`);
        expect(await rows(current)).toEqual([
          [x, y, 'C'],
          [y, '2020-01-02', 'b'],
          ['1981-00-00', y, 'd'],
          ['2020-01-01', '2021-01-01', 'a'],
        ]);
        if (mode !== 'merge') expect(await rows("note = 'e'")).toEqual([[z, z, 'e']]);
        expect(await rig.columns('t')).toMatchObject({ K: 'date', V: 'date' });
      },
    );

    test('rows are found by numbers that their column rounded, before and after it becomes text', async () => {
      await using rig = newRig();
      const tables = [rig.table('keyed', { n: NUMBER }), rig.table('keyless', { n: NUMBER }, { key: [] })];
      const vast = `1${'0'.repeat(40)}`;
      const add = (...numbers: string[]) => tables.flatMap((t) => numbers.map((number) => insert(t, number)));
      const take = (...numbers: string[]) => tables.flatMap((t) => numbers.map((number) => remove(t, number)));
      const script = [
        [...add('1.50', '2.50', '3.50', THIRD, `${THIRD}3`, `${THIRD}4`, 'NaN'), ROLL],
        [...take('1.50', THIRD), ...add('4.50', vast, `${vast}.10`), ROLL],
        take('2.50', '4.50', `${THIRD}3`, 'NaN', `${vast}.10`),
      ];
      await rig.run(script.slice(0, 2), KEEP);
      await rig.run(script, KEEP);
      for (const { name } of tables)
        expect(await rig.sql(`SELECT ${exact('n')} FROM @.${name} ORDER BY 1`)).toEqual([
          [`${THIRD}4`],
          [vast],
          ['3.5'],
        ]);
      expect(await rig.sql('SELECT * FROM @_REJECTS')).toEqual([]);
    });

    test('an update that was staged before its column got a smaller scale replaces the raw value too', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, n: NUMBER, note: TEXT });
      const vast = '250000000000000000000';
      await rig.run(
        [
          [insert(t, '1', FINE), insert(t, '2', FINE), ROLL],
          [update(t, null, ['1', '5']), update(t, null, ['2', undefined, 'b']), insert(t, '3', vast)],
        ],
        KEEP,
      );
      expect(await numbersOf(rig, `SELECT ${exact('n')} FROM @.t ORDER BY id`)).toEqual(['5', FINE, vast]);
    });

    test("a new column's default keeps its digits when the same batch makes the scale smaller", async () => {
      await using rig = newRig();
      const [t, added] = [rig.table('t', { id: INT }), rig.table('t', { id: INT, n: NUMBER })];
      const vast = '250000000000000000000';
      const fill = { kind: 'fill', table: added, column: 1, value: FINE } as const;
      await rig.run(
        [
          [insert(t, '1'), ROLL],
          [fill, insert(added, '2', vast)],
        ],
        KEEP,
      );
      expect(await numbersOf(rig, `SELECT ${exact('n')} FROM @.t ORDER BY id`)).toEqual([FINE, vast]);
    });

    test('a key keeps one spelling when the source declares it too wide for a number', async () => {
      await using rig = newRig();
      const [narrow, wide] = [10, 60].map((precision) =>
        rig.table('t', { k: { kind: 'decimal', precision, scale: 2 } }),
      ) as [Table, Table];
      await rig.run(
        [
          [insert(narrow, '1.50'), insert(narrow, '2.00'), ROLL],
          [remove(wide, '1.50'), insert(wide, '2.00')],
        ],
        KEEP,
      );
      expect(await rig.sql('SELECT k FROM @.t')).toEqual([['2']]);
    });

    test('a raw column takes a default, and follows its column through a swap of names and a drop', async () => {
      await using rig = newRig();
      const version = (names: Record<string, string>): Table => ({
        ...rig.table('t', {}),
        columns: Object.entries(names).map(([id, name]) => ({ id, name, type: name === 'id' ? INT : DATE })),
      });
      const [first, added] = [version({ 1: 'id', 2: 'a' }), version({ 1: 'id', 2: 'a', 3: 'b' })];
      const [swapped, dropped] = [version({ 1: 'id', 2: 'b', 3: 'a' }), version({ 1: 'id', 2: 'b' })];
      const script = [
        [insert(first, '1', ZERO_DATE), ROLL],
        [{ kind: 'fill', table: added, column: 2, value: '1980-05-00' } as const, ROLL],
        [event('define', swapped), ROLL],
        [event('define', dropped)],
      ];
      await rig.run(script.slice(0, 3), KEEP);
      expect(await rig.sql('SELECT a_FIRN_RAW, b_FIRN_RAW FROM @.t')).toEqual([['1980-05-00', ZERO_DATE]]);
      await rig.run(script, { ...KEEP, dropsColumns: true });
      expect(await rig.columns('t')).toEqual({ ID: 'decimal', B: 'date', B_FIRN_RAW: 'text' });
    });

    test('a table with no key finds the rows that record stored as NULL or rounded', async () => {
      await using rig = newRig();
      const t = rig.table('t', { n: NUMBER, d: DATE, note: TEXT }, { key: [] });
      const [tiny, vast, day] = ['0.00000000000000000001', '250000000000000000000', '2020-01-01'];
      const odd = [
        [tiny, day, 'rounded'],
        [vast, ZERO_DATE, 'two'],
        ['1', 'infinity', 'endless'],
      ];
      const twin = ['1', ZERO_DATE, 'twin'];
      const add = (...rows: Cell[][]) => rows.map((row) => insert(t, ...row));
      const take = (...rows: Cell[][]) => rows.map((row) => remove(t, ...row));
      const script = [
        [...add(...odd, twin, twin, ['1', null, 'twin'], ['1', null, 'null']), ROLL],
        [...add(twin, ['1', ZERO_DATE, 'null']), ROLL],
        [...take(twin, twin, ['1', ZERO_DATE, 'null']), ROLL],
        [...take(...odd.slice(1)), update(t, [tiny, day, 'rounded'], ['2', day, 'updated']), ROLL],
        take(twin, ['3', ZERO_DATE, 'absent']),
      ];
      await rig.run(script.slice(0, 1), { onBadValue: 'record' });
      await rig.run(script, KEEP);
      expect(await rig.sql('SELECT note, d_FIRN_RAW FROM @.t ORDER BY 1')).toEqual([
        ['null', null],
        ['twin', null],
        ['updated', null],
      ]);
      const missed = await rig.sql("SELECT original FROM @_REJECTS WHERE kind = 'row'");
      expect(missed).toEqual([[expect.stringContaining('absent')]]);
    });

    test('a raw value is cleared even after a change to record', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, d: DATE });
      const script = [[insert(t, '1', ZERO_DATE)], [update(t, null, ['1', '2020-01-01'])]];
      await rig.run(script.slice(0, 1), KEEP);
      await rig.run(script, { onBadValue: 'record' });
      expect(await rig.sql('SELECT d, d_FIRN_RAW FROM @.t')).toEqual([['2020-01-01', null]]);
    });
  });
}

/** For targets whose tables people make and change with SQL. */
export function keptValuesByHandContract(newRig: NewRig): void {
  describe('kept values, in tables that people make and change', () => {
    const toText = async (rig: Rig, column: string) => {
      await rig.sql('ALTER TABLE @.t ADD COLUMN spare VARCHAR');
      await rig.sql(`UPDATE @.t SET spare = CAST(${column} AS VARCHAR)`);
      await rig.sql(`ALTER TABLE @.t DROP COLUMN ${column}`);
      await rig.sql(`ALTER TABLE @.t RENAME COLUMN spare TO ${column}`);
    };

    test.for(['record', 'keep'] as const)(
      'key columns that are made text keep one spelling, after %s',
      async (onBadValue) => {
        await using rig = newRig();
        const columns = { wall: { kind: 'timestamp' }, zoned: { kind: 'timestamptz' }, n: NUMBER, v: TEXT } as const;
        const t = rig.table('t', columns, { key: [0, 1, 2] });
        const keyOf = (clock: string) => [`2020-01-01 ${clock}`, `2020-01-01 ${clock}+02:00`, '1.50'];
        const [whole, half, odd] = [
          keyOf('10:00:00.000'),
          keyOf('10:00:00.500'),
          [`${ZERO_DATE} 00:00:00`, '-infinity', THIRD],
        ];
        const first = [insert(t, ...whole, 'old'), insert(t, ...half, 'gone')];
        if (onBadValue === 'keep') first.push(insert(t, ...odd, 'old'));
        await rig.run([first], { onBadValue });
        for (const column of ['wall', 'zoned', 'n']) await toText(rig, column);
        await rig.run([first, [insert(t, ...whole, 'whole'), remove(t, ...half), insert(t, ...odd, 'odd')]], KEEP);
        expect(await rig.sql('SELECT v FROM @.t ORDER BY v')).toEqual([['odd'], ['whole']]);
      },
    );

    test('a float key that is made text stops its table, since SQL cannot spell it as the source does', async () => {
      await using rig = newRig();
      const t = rig.table('t', { k: { kind: 'float' }, v: TEXT });
      const script = [[insert(t, '1', 'a')], [remove(t, '1')]];
      await rig.run(script.slice(0, 1), KEEP);
      await toText(rig, 'k');
      await expect(rig.run(script, KEEP)).rejects.toMatchObject({ code: 'SCHEMA_CONFLICT' });
    });

    test("someone else's table keeps its types, and its own raw column is used", async () => {
      await using rig = newRig();
      await rig.sql('CREATE SCHEMA @');
      await rig.sql('CREATE TABLE @.t (id INT, n DECIMAL(3,1), s VARCHAR(2), d DATE, d_FIRN_RAW VARCHAR)');
      const t = rig.table('t', { id: INT, n: NUMBER, s: TEXT, d: { kind: 'timestamp' } });
      await rig.run([[insert(t, '1', '-5000', 'longer', '2020-01-01 10:00:00')]], KEEP);
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([
        ['1', '-99.9', 'longer', '2020-01-01', '2020-01-01 10:00:00', '-5000'],
      ]);
    });

    test('a JSON key that is only spelled anew stays one row, and a float that becomes text keeps its digits', async () => {
      await using rig = newRig();
      const [t, later] = [{ kind: 'float' } as const, TEXT].map((f) => rig.table('t', { k: { kind: 'json' }, f })) as [
        Table,
        Table,
      ];
      const f = '0.30000000000000004';
      await rig.run(
        [
          [insert(t, '{"a": 1.0}', f), ROLL],
          [update(t, ['{"a": 1.0}'], ['{"a": 1}', f]), ROLL],
          [event('define', later)],
        ],
        KEEP,
      );
      expect((await rig.sql('SELECT f FROM @.t')).map(([text]) => Number(text))).toEqual([Number(f)]);
    });

    test('firn.schema=stop stops before a raw column is added', async () => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, d: DATE });
      const script = [[insert(t, '1', '2020-01-01'), ROLL], [insert(t, '2', ZERO_DATE)]];
      await expect(rig.run(script, { ...KEEP, onSchemaChange: 'stop' })).rejects.toMatchObject({
        code: 'SCHEMA_CHANGED',
      });
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['1', '2020-01-01']]);
    });
  });
}
