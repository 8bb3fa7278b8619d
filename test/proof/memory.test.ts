import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from 'vitest';
import type { SourceEvent } from '../../src/core/event.ts';
import { INT, insert, ScriptedSource, TEXT } from '../support/events.ts';
import { eventually } from '../support/firn.ts';
import { Rig } from '../support/rig.ts';

const MIB = 2 ** 20;

/** The bytes that the process can still reach. */
function held(): number {
  setFlagsFromString('--expose-gc');
  const collect: () => void = runInNewContext('gc');
  // Buffers are freed on another thread, which the next collection waits for.
  collect();
  collect();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

test('a transaction of 64 MiB is read with a budget of 4 MiB, and holds less than a third of its size', async () => {
  await using rig = new Rig();
  const t = rig.table('t', { id: INT, v: TEXT });
  const growth: number[] = [];
  async function* read(): AsyncGenerator<SourceEvent[]> {
    let before = 0;
    for (let id = 0; id < 1024; id++) {
      yield [insert(t, String(id), 'x'.repeat(MIB / 16))];
      if (id === 0) before = held();
      if (id % 512 === 511) growth.push(held() - before);
    }
    yield [{ kind: 'commit', position: '1', time: null }];
  }
  await rig.run([], { memory: 4 * MIB, source: Object.assign(new ScriptedSource([]), { read }) });
  expect(Math.max(...growth)).toBeLessThan(20 * MIB);
  expect(await rig.sql('SELECT COUNT(*), SUM(LENGTH(v)) FROM @.t')).toEqual([['1024', String(64 * MIB)]]);
});

test('while the target holds up one batch, the source is read for one more and no further', async () => {
  await using rig = new Rig();
  const t = rig.table('t', { id: INT });
  let taken = 0;
  async function* read(): AsyncGenerator<SourceEvent[]> {
    while (taken < 6)
      yield [insert(t, String(++taken)), { kind: 'commit', position: String(taken), time: null, urgent: true }];
  }
  const target = await rig.open();
  const apply = target.apply.bind(target);
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  target.apply = (batch) => released.then(() => apply(batch));
  const run = rig.run([], { target, source: Object.assign(new ScriptedSource([]), { read }) });
  await eventually(() => expect(taken).toBeGreaterThan(1));
  await sleep(300);
  const whileHeld = taken;
  release();
  await run;
  expect(whileHeld).toBe(2);
  expect(await rig.sql('SELECT COUNT(*) FROM @.t')).toEqual([['6']]);
});
