import { expect, test } from 'vitest';
import type { Clock } from '../../../src/core/clock.ts';
import { FlushTimer } from '../../../src/sources/database/flush-timer.ts';

test('a batch is due after five seconds, which begin again once a slow target has held the copies up', () => {
  let now = 0;
  const timer = new FlushTimer({ now: () => now } as Clock);
  const isDueAfter = (waitMs: number, workMs: number) => {
    now += waitMs;
    timer.eventsTaken(now - waitMs);
    now += workMs;
    return timer.isDue(0);
  };
  expect([isDueAfter(100, 4800), isDueAfter(100, 0)]).toEqual([false, true]);
  expect([isDueAfter(60_000, 0), isDueAfter(100, 4800), isDueAfter(100, 0)]).toEqual([false, false, true]);
});
