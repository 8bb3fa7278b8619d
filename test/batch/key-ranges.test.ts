import { expect, test } from 'vitest';
import { rangesOf } from '../../src/batch/key-ranges.ts';
import { startStandin } from '../standin/index.ts';
import { INT, insert, ROLL, remove, TEXT, update } from '../support/events.ts';
import { Rig, snowflakeProperties } from '../support/rig.ts';

test('keys are split at their widest gaps, into at most eight ranges that hold them all', () => {
  expect(rangesOf([5, 900_001, 7, 900_000, 5])).toEqual([
    [5, 7],
    [900_000, 900_001],
  ]);
  const keys = Array.from({ length: 300 }, (_, index) => ((index * 7919) % 300) ** 4);
  const ranges = rangesOf(keys);
  expect(ranges).toHaveLength(8);
  expect(keys.filter((key) => !ranges.some(([least, greatest]) => least <= key && key <= greatest))).toEqual([]);
});

test.for(['DuckDB', 'Snowflake'])('on %s, changes to keys far apart find their rows', async (target) => {
  await using standin = target === 'Snowflake' ? await startStandin() : undefined;
  await using rig = new Rig(standin ? snowflakeProperties(standin.jdbcUrl) : '');
  const t = rig.table('t', { id: INT, a: TEXT });
  await rig.run([
    [...['-5', '1', '50000', '100000', '900000'].map((id) => insert(t, id, `was ${id}`)), ROLL],
    [update(t, ['1'], ['70000']), update(t, ['900000'], ['2']), remove(t, '100000'), ROLL],
    // A negative key is not among the numbers, so its segment must have one range.
    ['-5', '2', '70000'].map((id) => update(t, [id], [id, id === '-5' ? 'new' : undefined])),
  ]);
  expect(await rig.sql('SELECT id, a FROM @.t ORDER BY id')).toEqual([
    ['-5', 'new'],
    ['2', 'was 900000'],
    ['50000', 'was 50000'],
    ['70000', 'was 1'],
  ]);
  if (standin) expect(standin.statements.some(({ sql }) => sql.includes('BETWEEN 1 AND 2 OR'))).toBe(true);
});
