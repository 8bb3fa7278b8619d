import { expect, test } from 'vitest';
import { rollTime } from '../../src/pipeline/roll-time.ts';

const at = (time: string) => Date.parse(`2026-01-01T${time}Z`);

test.each([
  ['10:00:01', 900, false, '10:15:00'],
  ['10:14:59', 900, false, '10:15:00'],
  ['10:15:00', 900, false, '10:30:00'],
  ['10:14:59', 900, true, '10:29:59'],
  ['10:14:59', 30, false, '10:15:29'],
])('a batch that begins at %s, with an interval of %i s and once %s, rolls at %s', (begins, seconds, once, rolls) => {
  expect(rollTime(at(begins), seconds * 1000, once)).toBe(at(rolls));
});
