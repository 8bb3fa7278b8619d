import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Change, SourceEvent } from '../../src/core/event.ts';
import { type Cell, cellsOf } from '../../src/core/image.ts';
import {
  COMMITTED,
  change,
  columnNames,
  commit,
  insert,
  properties,
  remove,
  tableOf,
  transaction,
  truncate,
  update,
} from './harness.ts';

const t = tableOf('s.t', 'id:int, a, b', { id: '1' });
const append = () => properties('firn.mode=append');
const brief = (lines: string[]) => lines.map((line) => line.replace(`, ${COMMITTED}`, ''));
const copyOf = (...row: Cell[]): SourceEvent[] => [
  { kind: 'copyStart', table: t, transaction },
  change('copy', t, null, row),
  { kind: 'publish', table: t, transaction },
];

test('every change becomes a numbered row of a keyless table', () => {
  const mapper = append();
  expect(mapper.table(t)).toMatchObject({ key: [], target: { mode: 'append' } });
  expect(columnNames(mapper.table(t))).toBe('id, a, b, _FIRN_OP, _FIRN_SEQ, _FIRN_COMMITTED_AT');
  const events = [
    insert(t, '1', 'x', null),
    update(t, ['1', 'x', null], ['1', 'y']),
    update(t, ['1'], ['2', 'y', 'z']),
    remove(t, '2'),
    truncate(t),
  ];
  expect(brief(mapper.lines(...events))).toEqual([
    'insert (1, x, NULL, c, 1)',
    'insert (1, y, NULL, u, 2)',
    'insert (1, NULL, NULL, d, 3)',
    'insert (2, y, z, c, 4)',
    'insert (2, NULL, NULL, d, 5)',
    'insert (NULL, NULL, NULL, t, 6)',
  ]);
});

test('the sequence goes on after a restart and an abort, on one state entry a transaction and none when idle', () => {
  const mapper = append();
  const row = insert(t, '1', 'x', 'y');
  mapper.events(row, commit, row);
  expect(mapper.events(row, row, commit, commit).map(({ kind }) => kind)).toEqual([
    'insert',
    'insert',
    'state',
    'commit',
    'commit',
  ]);
  expect(brief(mapper.lines(row, { kind: 'abort' }, commit, row))).toEqual([
    'insert (1, x, y, c, 4)',
    'abort',
    'insert (1, x, y, c, 4)',
  ]);
});

test('_FIRN_PARTIAL appears with the first row that needs it, and then stays', () => {
  const mapper = append();
  expect(brief(mapper.lines(update(t, ['1'], ['2', null]), commit))).toEqual([
    'insert (1, NULL, NULL, d, 1)',
    'insert (2, NULL, NULL, c, 2, {"present":["id","a"],"ids":["1","2"],"origin":1})',
  ]);
  expect(brief(mapper.lines(insert(t, '3', 'x', 'y')))).toEqual(['insert (3, x, y, c, 3, NULL)']);
});

test('an update from a source without schemas counts as whole once an insert has shown the columns', () => {
  const mapper = append();
  const change = update({ ...t, shape: 'fragment' }, null, ['1', 'x', 'y']);
  expect(mapper.lines(change).join()).toContain('"present"');
  mapper.events(insert({ ...t, shape: 'inserted' }, '1', 'x', 'x'), commit);
  expect(brief(mapper.lines(change))).toEqual(['insert (1, x, y, u, 2)']);
});

test('a second copy starts with a t row, and the first does not', () => {
  const mapper = append();
  expect(brief(mapper.lines(...copyOf('1', 'x', 'y'), commit))).toEqual([
    'copyStart',
    'copy (1, x, y, r, 1)',
    'publish',
  ]);
  expect(brief(mapper.lines(...copyOf('1', 'x', 'z'), remove(t, '1')))).toEqual([
    'copyStart',
    'copy (NULL, NULL, NULL, t, 2)',
    'copy (1, x, z, r, 3)',
    'publish',
    'insert (1, NULL, NULL, d, 4)',
  ]);
});

test("a keyless table's update is the removal of one row and the arrival of another", () => {
  expect(brief(append().lines(update({ ...t, key: [] }, ['1', 'x', 'y'], ['1', 'z'])))).toEqual([
    'insert (1, x, y, d, 1)',
    'insert (1, z, y, c, 2)',
  ]);
});

function rebuild(log: readonly Change[]): Map<Cell, Cell[]> {
  const state = new Map<Cell, Cell[]>();
  const deleted = new Map<Cell, Cell[] | undefined>();
  for (const { after } of log) {
    const [id, a, b, operation, sequence, , partial] = cellsOf(after as Buffer);
    const { present = ['a', 'b'], origin } = JSON.parse(partial ?? '{}');
    const base = origin ? deleted.get(String(origin)) : state.get(id);
    if (operation === 't') state.clear();
    else if (operation === 'd') {
      deleted.set(sequence, base);
      state.delete(id);
    } else state.set(id, [present.includes('a') ? a : base?.[0], present.includes('b') ? b : base?.[1]]);
  }
  return state;
}

test('the table can be rebuilt from its log alone, through partial images, key changes and restarts', () => {
  const id = fc.constantFrom('1', '2', '3', '4');
  const cell = fc.constantFrom('x', 'y', null, undefined);
  const step = fc.record({ id, to: id, a: cell, b: cell, roll: fc.nat(19) });
  const holds = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
    const source = new Map<Cell, Cell[]>();
    const events = steps.map(({ id, to, a, b, roll }): Change => {
      const old = source.get(id);
      source.delete(id);
      if (roll === 0) source.clear();
      if (roll === 0 || (old && roll < 4)) return roll === 0 ? truncate(t) : remove(t, id);
      const key = !old || source.has(to) ? id : to;
      const row = [a === undefined ? (old?.[0] ?? null) : a, b === undefined ? (old?.[1] ?? null) : b];
      source.set(key, row);
      return old ? update(t, key === id ? null : [id], [key, a, b]) : insert(t, key, ...row);
    });
    const mapper = append();
    const log = [events.slice(0, 9), events.slice(9)].flatMap((read) => mapper.events(...read, commit));
    expect(rebuild(log.filter((event): event is Change => event.kind === 'insert'))).toEqual(source);
  });
  fc.assert(holds, { seed: 7, numRuns: 100 });
});
