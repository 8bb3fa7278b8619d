import { expect, test } from 'vitest';
import { systemClock } from '../../../../src/core/clock.ts';
import { silentLog } from '../../../../src/core/log.ts';
import type { Start } from '../../../../src/core/source.ts';
import {
  type Committed,
  DelayedAcknowledger,
  type DelayOptions,
} from '../../../../src/pipeline/delayed-acknowledger.ts';
import { snowflakeError } from '../../../../src/targets/snowflake/errors.ts';
import { ScriptedSource } from '../../../support/events.ts';

/** A target's side of a held-back source, on a clock that the test sets. */
function harness(options: Partial<DelayOptions>) {
  const inner = new ScriptedSource(Array(20).fill([]));
  const state = new Map<string, string>();
  const history: Committed[] = [];
  let now = 0;
  let acknowledger: DelayedAcknowledger | undefined;
  return {
    acknowledged: inner.acknowledged,
    async restart(at: number, position: string | null, start: Start = { kind: 'default' }) {
      now = at;
      const clock = { ...systemClock, now: () => now };
      const defaults = { accounts: [], pollInterval: 0, history: async () => history, clock, log: silentLog };
      acknowledger = new DelayedAcknowledger(inner, { ...defaults, ...options });
      const request = { position, start, state, once: true, dryRun: false, signal: new AbortController().signal };
      for (const { key, value } of await acknowledger.begin(request)) state.set(key, value ?? '');
    },
    async commit(at: number, position: string) {
      now = at;
      history.push({ position, at });
      await acknowledger?.committed(position);
    },
  };
}

test('a position is released by the first commit that comes the set time after it, restarts included', async () => {
  const it = harness({ time: 100 });
  await it.restart(0, null);
  await it.commit(10, '1');
  await it.commit(50, '2');
  await it.commit(109, '3');
  await it.restart(5000, '3');
  expect(it.acknowledged).toEqual([]);
  await it.restart(120, '3');
  await it.commit(150, '4');
  expect(it.acknowledged).toEqual([2]);
});

test('positions from before a forced start are never released', async () => {
  const it = harness({ time: 100 });
  await it.restart(0, null);
  await it.commit(10, '9');
  const forced: Start = { kind: 'position', text: '1' };
  await it.restart(200, null, forced);
  await it.commit(210, '2');
  await it.restart(220, '2', forced);
  await it.commit(230, '3');
  expect(it.acknowledged).toEqual([]);
  await it.commit(310, '4');
  expect(it.acknowledged).toEqual([2]);
});

test('the account furthest behind decides, and one that is down or on another history releases nothing', async () => {
  let shown: (string | null | Error)[] = [null, null];
  const accounts = [0, 1].map((index) => ({
    name: String(index),
    position: async () => (shown[index] instanceof Error ? Promise.reject(shown[index]) : (shown[index] ?? null)),
  }));
  const it = harness({ accounts });
  await it.restart(0, null);
  await it.commit(1, '1');
  shown = ['2', snowflakeError('SNOWFLAKE_UNREACHABLE', 'down')];
  await it.commit(2, '2');
  shown = ['3', '15'];
  await it.commit(3, '3');
  expect(it.acknowledged).toEqual([]);
  await it.restart(4, '3');
  shown = ['4', '2'];
  await it.commit(5, '4');
  expect(it.acknowledged).toEqual([2]);
});
