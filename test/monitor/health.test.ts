import { expect, test } from 'vitest';
import type { Activity, PipelineStatus } from '../../src/core/status.ts';
import { Watchdog } from '../../src/monitor/health.ts';
import { NOW, observationOf } from './observation.ts';

const MINUTE = 60_000;
const watchdog = () => new Watchdog({ stuckAfter: 10 * MINUTE, statement: 30 * MINUTE });
const statusOf = (step: Activity['step'], rest: Partial<PipelineStatus> = {}) =>
  observationOf({ activity: { step, since: NOW }, source: {}, ...rest }).status;

test.each([
  ['read', 100_000, null],
  ['statement', 39, null],
  ['statement', 41, 'a statement has been running for 2460 s'],
  ['target', 9, null],
  ['target', 11, 'the target has run no statement of the work in hand for 660 s'],
  ['fold', 11, 'folding changes has made no progress for 660 s'],
] as const)('a wait for %s of %i minutes is judged %j', (step, minutes, stuck) => {
  expect(watchdog().judge(statusOf(step), NOW + minutes * MINUTE)).toEqual({ stuck, unready: stuck });
});

test.each(['starting', 'retrying', 'stopping'] as const)('a pipeline that is %s is live and not ready', (state) => {
  expect(watchdog().judge(statusOf('read', { state }), NOW + 60 * MINUTE)).toEqual({ stuck: null, unready: state });
});

test('a backlog that grows unread is a stuck reader; one that stands still is half a record', () => {
  const dog = watchdog();
  const stuck = (minutes: number, backlogBytes: number, lastHeardAt = NOW) =>
    dog.judge(statusOf('read', { source: { backlogBytes, lastHeardAt } }), NOW + minutes * MINUTE).stuck;
  expect([stuck(1, 80), stuck(60, 80)]).toEqual([null, null]);
  expect(stuck(61, 5000)).toMatch(/has more to read/);
  expect(stuck(62, 9000, NOW + 62 * MINUTE)).toBeNull();
});
