import { describe, expect, test } from 'vitest';
import { FirnError } from '../../../src/core/error.ts';
import { copied, event, INT, insert, ROLL, remove, TEXT, truncate, update } from '../../support/events.ts';
import type { NewRig } from '../contract.ts';

const COLUMNS = { id: INT, a: TEXT, b: TEXT };

/** For every target. These tests only insert rows. */
export function rowsContract(newRig: NewRig): void {
  describe('rows', () => {
    test.for([2 ** 28, 1])('an aborted transaction adds no rows, with a memory budget of %i', async (memory) => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      const aborted = [insert(t, '2', 'a', 'b'), { kind: 'abort' } as const, insert(t, '3', 'a', 'b')];
      await rig.run([[insert(t, '1', 'a', 'b')], aborted], { memory });
      expect((await rig.sql('SELECT id FROM @.t ORDER BY id')).flat()).toEqual(['1', '3']);
    });
  });
}

/** For targets that merge changes by key. */
export function rowsMergeContract(newRig: NewRig): void {
  describe('rows, merged', () => {
    test('an insert replaces a row that the source does not know of, also in a table that firn copied', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS, { keyEnforced: true });
      // The source then loses all three rows without logging it.
      const copy = [
        event('copyStart', t),
        ...['1', '2', '3'].map((id) => copied(t, id, 'old', 'x')),
        event('publish', t),
      ];
      const inserts = [insert(t, '1', 'new', 'y'), insert(t, '4', 'new', 'y'), ROLL];
      const comesAndGoes = [insert(t, '2', 'new', 'y'), remove(t, '2'), update(t, ['4'], ['3', 'moved', 'z'])];
      await rig.run([[...copy, ROLL], inserts, comesAndGoes]);
      expect(await rig.sql('SELECT id, a FROM @.t ORDER BY id')).toEqual([
        ['1', 'new'],
        ['3', 'moved'],
      ]);
    });

    test('two rows swap keys through partial images, and each keeps its own columns', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      await rig.run([
        [insert(t, '1', 'one', 'x'), insert(t, '2', 'two', 'y'), ROLL],
        [update(t, ['1'], ['9']), update(t, ['2'], ['1', undefined, null]), update(t, ['9'], ['2'])],
      ]);
      expect(await rig.sql('SELECT * FROM @.t ORDER BY id')).toEqual([
        ['1', 'two', null],
        ['2', 'one', 'x'],
      ]);
      expect(rig.reports.map(({ changes, rows }) => [changes, rows])).toEqual([
        [2, 2],
        [3, 3],
      ]);
    });

    test('a key of several columns is matched by value, not by spelling', async () => {
      await using rig = newRig();
      const t = rig.table(
        't',
        { n: { kind: 'decimal', precision: 8, scale: 2 }, at: { kind: 'timestamptz' }, a: TEXT },
        { key: [0, 1] },
      );
      await rig.run([
        [
          insert(t, '1.50', '2026-01-01 01:00:00+01:00', 'first'),
          update(t, null, ['01.5', '2026-01-01T00:00:00.000Z', 'second']),
          ROLL,
        ],
        [update(t, null, ['15e-1', '2025-12-31 19:00:00-05', 'third'])],
      ]);
      expect(await rig.sql('SELECT a FROM @.t')).toEqual([['third']]);
    });

    test('a partial update that finds no row is rejected, never padded', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      await rig.run([
        [
          update(t, null, ['1', 'it"s']),
          remove(t, '2'),
          update(t, null, ['2', undefined, null]),
          update(t, null, ['3', 'whole', 'row']),
        ],
      ]);
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['3', 'whole', 'row']]);
      const rejects = await rig.sql(
        "SELECT UPPER(ROW_KEY), UPPER(ORIGINAL) FROM @_REJECTS WHERE KIND = 'row' ORDER BY 1",
      );
      expect(rejects).toEqual([
        ['{"ID":"1"}', '{"ID":"1","A":"IT\\"S"}'],
        ['{"ID":"2"}', '{"ID":"2","B":NULL}'],
      ]);
      expect(await rig.sql('SELECT UPDATES, DELETES, REJECTS FROM @_TABLES')).toEqual([['3', '1', '2']]);
    });

    test('an update in a table whose columns are not all known is never taken for a whole row', async () => {
      await using rig = newRig();
      await rig.run([[update(rig.table('t', { id: INT, a: TEXT }, { shape: 'fragment' }), null, ['1', 'x'])]]);
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([]);
      expect(await rig.sql('SELECT KIND FROM @_REJECTS')).toEqual([['row']]);
    });

    test.for([
      ['an update with no row', 'MISSING_ROW', ['7'], ['7', 'x', 'y']],
      ['a key change onto a row in the target', 'KEY_COLLISION', ['2'], ['1']],
      ['a key change onto a row in the batch', 'KEY_COLLISION', ['2'], ['3']],
      ['a key that its column cannot hold', 'BAD_KEY', ['2'], ['2.5']],
    ] as const)('%s stops firn, with all before it committed and nothing after', async ([, code, before, after]) => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      const script = [
        [insert(t, '1', 'a', 'a'), insert(t, '2', 'b', 'b'), ROLL],
        [insert(t, '3', 'c', 'c')],
        [insert(t, '4', 'd', 'd')],
        [update(t, before, after), insert(t, '5', 'e', 'e')],
        [insert(t, '6', 'f', 'f')],
      ];
      await expect(rig.run(script, { stopsOnMissingRow: true })).rejects.toMatchObject({
        code,
        exit: 3,
        place: 'script, offset 3',
      });
      expect((await rig.sql('SELECT id FROM @.t ORDER BY id')).flat()).toEqual(['1', '2', '3', '4']);
      expect(await rig.position()).toBe('3');
    });

    test('a partial image stops firn where a setting promised whole ones', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      const script = [[insert(t, '1', 'a', 'b')], [update(t, null, ['1', 'c'])]];
      await expect(rig.run(script, { wholeImages: true })).rejects.toMatchObject({ code: 'PARTIAL_IMAGE' });
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['1', 'a', 'b']]);
    });

    test('with no key, exactly as many copies go as the source deleted, and a delete that finds none is rejected', async () => {
      await using rig = newRig();
      const t = rig.table('t', { n: { kind: 'number' }, j: { kind: 'json' } }, { key: [] });
      await rig.run([
        [insert(t, '1', null), insert(t, '1.0', null), insert(t, '1', null), insert(t, '2', '[1]'), ROLL],
        [remove(t, '1.00', null), remove(t, '1', null), remove(t, '2', '[1]'), remove(t, '3', null)],
      ]);
      expect(await rig.sql('SELECT CAST(n AS INTEGER), j FROM @.t')).toEqual([['1', null]]);
      expect(await rig.sql('SELECT UPPER(ORIGINAL) FROM @_REJECTS')).toEqual([['{"N":"3","J":NULL}']]);
    });

    test('with no key, a change with part of its old row stops firn', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS, { key: [] });
      await expect(rig.run([[insert(t, '1', 'a', 'b')], [remove(t, '1')]])).rejects.toMatchObject({
        code: 'PARTIAL_IMAGE',
      });
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([['1', 'a', 'b']]);
    });

    test('a truncate of a table that neither side has described creates nothing', async () => {
      await using rig = newRig();
      await rig.run([[truncate(rig.table('t', {}, { key: undefined, shape: 'fragment' }))]]);
      expect(await rig.columns('t')).toBeNull();
      expect(await rig.position()).toBe('1');
    });

    test.for([2 ** 28, 1])('an aborted transaction leaves nothing, with a memory budget of %i', async (memory) => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      await rig.run(
        [
          [insert(t, '1', 'a', 'b')],
          [insert(t, '2', 'a', 'b'), remove(t, '1'), { kind: 'abort' }, insert(t, '3', 'a', 'b')],
        ],
        { memory },
      );
      expect((await rig.sql('SELECT id FROM @.t ORDER BY id')).flat()).toEqual(['1', '3']);
    });

    test('a copy shows nothing until it is published, and then replaces the rows', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS, { keyEnforced: true });
      const script = [
        [insert(t, '9', 'old', 'old'), ROLL],
        [event('copyStart', t), copied(t, '1', 'a', null), ROLL],
        [copied(t, '2', 'b', ''), ROLL],
        [copied(t, '3', 'c', 'c'), event('publish', t), update(t, ['1'], ['4'])],
      ];
      await rig.run(script.slice(0, 3));
      expect(await rig.sql('SELECT id FROM @.t')).toEqual([['9']]);

      await rig.run([...script.slice(0, 3), ...script.slice(1)]);
      expect(await rig.sql('SELECT * FROM @.t ORDER BY id')).toEqual([
        ['2', 'b', ''],
        ['3', 'c', 'c'],
        ['4', 'a', null],
      ]);
    });

    test('a copy of a slice replaces the rows of that slice, and no others', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS, { keyEnforced: true });
      const publish = { kind: 'publish', table: t, transaction: { time: null }, partial: true } as const;
      await rig.run([
        [...['1', '2', '9'].map((id) => insert(t, id, 'old', null)), ROLL],
        [event('copyStart', t), copied(t, '2', 'new', null), ROLL],
        [copied(t, '3', 'new', null), { ...publish, clears: ['id < 5'] }],
      ]);
      expect((await rig.sql('SELECT id, a FROM @.t ORDER BY id')).join(' ')).toBe('2,new 3,new 9,old');
    });

    test('after a record is rejected, an insert is no longer taken as new', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS, { keyEnforced: true });
      const lost = {
        kind: 'badRecord',
        error: new FirnError('BAD_KEY', 'unreadable'),
        raw: 'the delete of 1',
      } as const;
      const copy = [event('copyStart', t), copied(t, '1', 'old', null), event('publish', t), ROLL];
      await rig.run([copy, [insert(t, '2', 'new', null), lost, insert(t, '1', 'new', null)]], {
        onBadRecord: 'record',
      });
      expect((await rig.sql('SELECT a FROM @.t')).flat()).toEqual(['new', 'new']);
    });

    test('a soft-deleted row outlasts a repeated delete and a stray update', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS, { target: { mode: 'softDelete' } });
      await rig.run([
        [insert(t, '1', 'a', 'b'), insert(t, '2', 'a', 'b'), truncate(t), ROLL],
        [remove(t, '1'), update(t, null, ['2', 'x'])],
      ]);
      expect((await rig.sql('SELECT id, a, _FIRN_DELETED FROM @.t ORDER BY id')).map(String)).toEqual([
        '1,a,true',
        '2,a,true',
      ]);
    });

    test('a default that is added to one of two tables that share a target stops firn', async () => {
      await using rig = newRig();
      const target = { name: { text: 't' } };
      const [a, b] = [rig.table('a', COLUMNS, { target }), rig.table('b', COLUMNS, { target })];
      const fill = { kind: 'fill', table: a, column: 1, value: 'new' } as const;
      await expect(rig.run([[insert(a, '1'), insert(b, '2')], [fill]])).rejects.toMatchObject({
        code: 'CHANGE_UNMAPPABLE',
      });
      expect(await rig.sql('SELECT id, a FROM @.t ORDER BY id')).toEqual([
        ['1', null],
        ['2', null],
      ]);
    });

    test('a truncate of one of two tables that share a target stops firn', async () => {
      await using rig = newRig();
      const target = { name: { text: 't' } };
      const [a, b] = [rig.table('a', COLUMNS, { target }), rig.table('b', COLUMNS, { target })];
      await expect(rig.run([[insert(a, '1'), insert(b, '2')], [truncate(a)]])).rejects.toMatchObject({
        code: 'SHARED_TRUNCATE',
      });
      expect((await rig.sql('SELECT id FROM @.t ORDER BY id')).flat()).toEqual(['1', '2']);
    });

    test('a copy whose declared key is not unique stops firn', async () => {
      await using rig = newRig();
      const t = rig.table('t', COLUMNS);
      const script = [[event('copyStart', t), copied(t, '1', 'a', 'a'), copied(t, '1', 'b', 'b'), event('publish', t)]];
      await expect(rig.run(script)).rejects.toMatchObject({ code: 'KEY_COLLISION' });
      expect(await rig.sql('SELECT * FROM @.t')).toEqual([]);
    });

    test.for([
      ['softDelete', 'SELECT id, a, _FIRN_DELETED FROM @.t ORDER BY 1, 2', ['1 new false', '2 old true']],
      [
        'history',
        'SELECT id, a, _FIRN_VALID_TO IS NULL FROM @.t ORDER BY 1, 2',
        ['1 new true', '1 old false', '2 old false'],
      ],
    ] as const)('a second copy in mode %s keeps the rows that are gone', async ([mode, query, expected]) => {
      await using rig = newRig();
      const t = rig.table('t', { id: INT, a: TEXT }, { target: { mode } });
      await rig.run([
        [event('copyStart', t), copied(t, '1', 'old'), copied(t, '2', 'old'), event('publish', t), ROLL],
        [event('copyStart', t), copied(t, '1', 'new'), ROLL],
        [event('publish', t)],
      ]);
      expect((await rig.sql(query)).map((row) => row.join(' '))).toEqual(expected);
    });
  });
}
