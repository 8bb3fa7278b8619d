import { expect, test } from 'vitest';
import type { SliceDriver } from '../../../src/sources/database/slices/driver.ts';
import { SlicedCopy } from '../../../src/sources/database/slices/sliced-copy.ts';
import type { TrackedTable } from '../../../src/sources/database/table-state.ts';
import { copied, INT, tableOf, update } from '../../support/events.ts';

const table = tableOf('t', { id: INT }, { id: 't' });

function newCopy(): SlicedCopy {
  const progress = { definition: '', key: ['id'], rows: 0, estimate: null };
  return new SlicedCopy({ sliceRows: 1000 } as SliceDriver<unknown>, {} as TrackedTable, table, progress);
}

test('once a last slice has given way, the changed keys are revised before the next, however few they are', () => {
  const copy = newCopy();
  copy.pass([copied(table, '1')]);
  copy.endRows(1, 0);
  copy.noteChange(update(table, null, ['1']));
  expect(copy.nextSlice).toBe('last');
  copy.interruptLastSlice();
  expect(copy.nextSlice).toBe('revision');
  copy.endRevision();
  expect([copy.nextSlice, copy.cannotFinish]).toEqual(['last', false]);
  for (let times = 0; times < 3; times++) copy.interruptLastSlice();
  expect(copy.cannotFinish).toBe(true);
});

test('the pause after a slice that ended early grows to a minute only while the copy gets no further', () => {
  const copy = newCopy();
  const pause = () => {
    copy.rest(0);
    return copy.restsUntil / 1000;
  };
  expect(Array.from({ length: 8 }, pause)).toEqual([1, 2, 4, 8, 16, 32, 60, 60]);
  copy.pass([copied(table, '1')]);
  expect([pause(), pause()]).toEqual([5, 10]);
  copy.passRevised(0);
  expect(pause()).toBe(5);
});
