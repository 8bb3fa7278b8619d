import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { loadSettings } from '../../../../src/config/settings.ts';
import type { SourceEvent } from '../../../../src/core/event.ts';
import { silentLog } from '../../../../src/core/log.ts';
import type { Table, ValueType } from '../../../../src/core/table.ts';
import { teardown } from '../../../../src/operations/teardown.ts';
import { copied, event, INT, insert, ROLL, remove, TEXT, truncate, update } from '../../../support/events.ts';
import { eventually } from '../../../support/firn.ts';
import { IS_LONG_RUN } from '../../../support/long.ts';
import { play, type Row, type Steps, sorted, steps } from '../../history.ts';
import { sharedStandin } from '../ingest/rig.ts';
import { LiveRig } from './rig.ts';

const standin = sharedStandin();
// A view is evaluated in its reader's session, which need not be in UTC as firn's are.
beforeAll(() => standin().query("ALTER SESSION SET TIMEZONE = 'Asia/Tokyo'"));

/** A key change that leaves values out forces a merge. Without those, most of a history is read from the journal. */
const withWholeMoves = (given: Steps): Steps =>
  given.map((step) =>
    step.op === 'move' ? { ...step, values: [step.values[0] ?? null, step.values[1] ?? 'b'] } : step,
  );

describe.concurrent('after each transaction of any history, the view equals applying it row by row', () => {
  const softDelete = { target: { mode: 'softDelete' } } as const;
  const variants: [string, Partial<Table>, (given: Steps) => Steps][] = [
    ['with a key', {}, withWholeMoves],
    ['with key changes that leave values out', {}, (given) => given],
    ['with no key', { key: [] }, (given) => given],
    ['with soft deletes', softDelete, withWholeMoves],
  ];
  for (const [number, [name, shape, adapt]] of variants.entries()) {
    test(name, { timeout: 3_600_000 }, async () => {
      let overlaid = 0;
      const property = fc.asyncProperty(steps, async (given) => {
        await using rig = new LiveRig(standin());
        const table = rig.table('t', { id: INT, a: TEXT, b: TEXT }, shape);
        const { script, states, restarts, lastRows } = play(table, adapt(given));
        const query = `SELECT id, a, b FROM @.t_live${shape.target ? ' WHERE NOT _FIRN_DELETED' : ''}`;
        const readings: { shown: number; rows: string[] }[] = [];
        // The transaction that makes the table comes first, so the history's indexes are one higher here.
        for (const end of restarts) {
          await rig.step([[event('define', table), ROLL], ...script.slice(0, end)], async (index) => {
            if (script[index - 1]?.length === 0) return;
            if ((await rig.readAt(index, query, (reading) => readings.push(reading))).isOverlaid) overlaid++;
            if (shape.target && index === script.length)
              expect(await rig.rows('SELECT id, a, b FROM @.t_live')).toEqual(sorted(lastRows));
          });
          expect(await rig.rows(query.replace('_live', ''))).toEqual(sorted(states[end - 1]));
        }
        for (const { shown, rows } of readings) expect(rows, `after ${shown}`).toEqual(sorted(states[shown - 1]));
      });
      const numRuns = Number(process.env.FIRN_RUNS ?? (IS_LONG_RUN ? 15 : 1));
      await fc.assert(property, { seed: Number(process.env.FIRN_SEED ?? 1) + number, numRuns, endOnFailure: true });
      expect(overlaid).toBeGreaterThan(0);
    });
  }
});

describe.concurrent('live views', { timeout: 180_000 }, () => {
  test('show what the merge then stores, for every type and for updates that find no row, with no SQL sent', async () => {
    await using rig = new LiveRig(standin(), { 'firn.source.excludeColumns': '*.t.secret' });
    const cases: [ValueType, string][] = [
      [INT, '9223372036854775807'],
      [{ kind: 'decimal', precision: 38, scale: 9 }, '-12345678901234567890123456789.123456789'],
      [{ kind: 'float' }, '-Infinity'],
      [{ kind: 'boolean' }, 'false'],
      [TEXT, 'a\n"b"\\N \u2028😀'],
      [TEXT, 'null'],
      [{ kind: 'binary' }, '00ff10'],
      [{ kind: 'date' }, '0001-01-01'],
      [{ kind: 'time' }, '23:59:59.123456789'],
      [{ kind: 'timestamp' }, '1970-01-01 00:00:00.000001'],
      [{ kind: 'timestamptz' }, '2026-03-04 05:06:07+02:00'],
      [{ kind: 'timestamptz' }, '2026-03-04 05:06:07'],
      [{ kind: 'json' }, '{"a": 12345678901234567890123}'],
      [{ kind: 'json' }, 'null'],
      [{ kind: 'array' }, '[1, null]'],
    ];
    const columns = Object.fromEntries(cases.map(([type], index) => [`c${index}`, type]));
    const table = rig.table('t', { id: INT, secret: TEXT, ...columns });
    const row = (id: string) => [id, 'hunter2', ...cases.map(([, value]) => value)];
    const script = [
      [...['1', '2', '3'].map((id) => insert(table, ...row(id))), ROLL],
      [
        insert(table, ...row('4')),
        update(table, null, ['1', 'hunter2', null]),
        update(table, ['2'], row('20')),
        remove(table, '3'),
        update(table, null, ['3', undefined, '7']),
        update(table, null, ['5', undefined, '7']),
        update(table, null, row('6')),
        insert(table, '7'),
      ],
    ];
    const sentByFirn = () => standin().statements.filter(({ queryTag }) => queryTag.includes(rig.name)).length;
    let [live, statements] = [[] as string[], 0];
    await rig.step(script, async (index) => {
      if (index === 0) {
        await eventually(async () => expect(await rig.column('SELECT COUNT(*) FROM @_JOURNAL')).toBe('1'));
        await eventually(() => expect(rig.reports).toHaveLength(1));
        statements = sentByFirn();
        return;
      }
      live = (await rig.readAt(index, 'SELECT * FROM @.t_live')).rows;
      expect(statements).toBeGreaterThan(0);
      expect(sentByFirn()).toBe(statements);
      expect(await rig.column('SELECT id FROM @.t ORDER BY id')).toBe('1 2 3');
      expect(await rig.column('SELECT CELLS FROM @_JOURNAL')).not.toContain('hunter2');
    });
    expect(await rig.column('SELECT id FROM @.t ORDER BY id')).toBe('1 4 6 7 20');
    expect(live).toEqual(await rig.rows('SELECT * FROM @.t'));
  });

  test('follow new columns, defaults, swapped names, raw columns and a new copy', async () => {
    await using rig = new LiveRig(standin());
    const DATE = { kind: 'date' } as const;
    const version = (...columns: [string, string, ValueType][]): Table => ({
      ...rig.table('t', {}, { id: '1' }),
      columns: [{ name: 'id', id: 'k', type: INT }, ...columns.map(([name, id, type]) => ({ name, id, type }))],
    });
    const first = version(['a', '1', TEXT]);
    const wider = version(['a', '1', TEXT], ['b', '2', TEXT], ['day', '3', DATE]);
    const swapped = version(['b', '1', TEXT], ['a', '2', TEXT], ['day', '3', DATE]);
    const fill: SourceEvent = { kind: 'fill', table: wider, column: 2, value: 'B' };
    const [ab, raw] = ['a, b', 'day_firn_raw'];
    const story: [SourceEvent[], string, Row[], isOverlaid: boolean][] = [
      [[insert(first, '1', 'A')], 'a', [['A']], false],
      [[update(first, null, ['1', 'A1'])], 'a', [['A1']], true],
      [[event('define', wider), fill], ab, [['A1', 'B']], false],
      [[update(wider, null, ['1', 'A2'])], ab, [['A2', 'B']], true],
      [[event('define', swapped)], ab, [['B', 'A2']], false],
      [[update(swapped, null, ['1', 'A3'])], ab, [['B', 'A3']], true],
      [[update(swapped, null, ['1', undefined, undefined, 'infinity'])], raw, [['infinity']], false],
      [[update(swapped, null, ['1', undefined, undefined, '-infinity'])], raw, [['-infinity']], true],
      [
        [event('copyStart', swapped), copied(swapped, '2', 'x', 'y', null), event('publish', swapped)],
        ab,
        [['y', 'x']],
        false,
      ],
      [[truncate(swapped), insert(swapped, '3', 'p', 'q', null)], ab, [['q', 'p']], true],
    ];
    const check = async (index: number) => {
      const [, columns, rows, isOverlaid] = story[index] ?? [];
      // A merge commits a moment before its views are replaced.
      await eventually(() =>
        expect(rig.reports.length).toBe(story.slice(0, index + 1).filter((step) => !step[3]).length),
      );
      expect((await rig.readAt(index, `SELECT ${columns} FROM @.t_live`)).rows, `step ${index}`).toEqual(sorted(rows));
      if (isOverlaid) expect(await rig.rows(`SELECT ${columns} FROM @.t`)).not.toEqual(sorted(rows));
    };
    await rig.step(
      story.map(([events]) => events),
      check,
      { onBadValue: 'keep' },
    );
  });

  test('can be turned on and off with no copy, never show an old journal, and go at a teardown', async () => {
    await using rig = new LiveRig(standin(), { 'firn.live': 'false' });
    const table = rig.table('t', { id: INT, a: TEXT });
    const script = ['a', 'b', 'c'].map((value) => [insert(table, '1', value)]);
    await rig.step(script.slice(0, 1), async () => {});
    expect(await rig.sql(`SHOW TABLES LIKE '${rig.name}_JOURNAL'`)).toEqual([]);

    rig.set({ 'firn.live': 'true' });
    await rig.step(script.slice(0, 2), async (index) => {
      expect(await rig.readAt(index, 'SELECT a FROM @.t_live')).toMatchObject({ isOverlaid: true, rows: ['["b"]'] });
    });
    const journal = await rig.sql('SELECT EPOCH, SEQ, OP, SHAPE, CELLS FROM @_JOURNAL');
    expect(journal).toHaveLength(2);
    rig.set({ 'firn.live': 'false' });
    await rig.step(script, async () => {});
    expect(await rig.sql('SELECT * FROM @_JOURNAL')).toEqual([]);
    // The process before may still be streaming, and its next rows have the next numbers.
    for (const [epoch, seq, ...texts] of journal) {
      const values = [epoch, Number(seq) + 2, ...texts.map((text) => (text === null ? 'NULL' : `'${text}'`))];
      await rig.sql(`INSERT INTO @_JOURNAL (EPOCH, SEQ, OP, SHAPE, CELLS) VALUES (${values})`);
    }
    expect(await rig.column('SELECT a FROM @.t_live')).toBe('c');

    rig.set({ 'firn.live': 'true' });
    for await (const _ of teardown(loadSettings(rig.config).settings, silentLog, {}));
    const objectsIn = (schema: string) => rig.column(`SHOW OBJECTS IN SCHEMA DB.${schema}`);
    expect(await objectsIn(rig.name)).toBe('T');
    expect(await objectsIn('_FIRN')).not.toContain(rig.name.toUpperCase());
  });

  test('leave alone a name that is taken, and go without a table that has a policy', async () => {
    await using rig = new LiveRig(standin());
    await rig.sql('CREATE SCHEMA DB.@');
    await rig.sql('CREATE TABLE @.taken_live (mine INT)');
    const script = [['taken', 'masked'].map((name) => insert(rig.table(name, { id: INT, a: TEXT }), '1', 'x'))];
    const objects = async () => (await rig.column(`SHOW OBJECTS IN SCHEMA DB.${rig.name}`)).split(' ').sort();
    await rig.step(script, async () => {});
    expect(await objects()).toEqual(['MASKED', 'MASKED_LIVE', 'TAKEN', 'TAKEN_LIVE']);
    expect(await rig.sql('SELECT mine FROM @.taken_live')).toEqual([]);

    await rig.sql(
      "CREATE MASKING POLICY shown AS (v VARCHAR) RETURNS VARCHAR -> IFF(CURRENT_ROLE() IN ('ACCOUNTADMIN'), v, NULL)",
    );
    await rig.sql('ALTER TABLE @.masked MODIFY COLUMN a SET MASKING POLICY shown');
    await rig.step(script, async () => {});
    expect(await objects()).toEqual(['MASKED', 'TAKEN', 'TAKEN_LIVE']);
  });
});

test('firn.live merges once an hour, and is refused where it cannot work', async () => {
  const settingsWith = async (properties: Record<string, string>) => {
    await using rig = new LiveRig(standin(), properties);
    return loadSettings(rig.config).settings;
  };
  expect((await settingsWith({})).apply.rollInterval).toBe(3_600_000);
  expect((await settingsWith({ 'firn.batch.interval': '10m' })).apply.rollInterval).toBe(600_000);
  for (const [key, value] of Object.entries({ 'firn.delivery': 'streaming', 'firn.apply.atomic': 'false' }))
    await expect(settingsWith({ [key]: value })).rejects.toThrow(`firn.live cannot be used with ${key}=${value}`);
});
