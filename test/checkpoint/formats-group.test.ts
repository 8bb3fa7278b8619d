import { expect, test } from 'vitest';
import { FORMAT_VERSION } from '../../src/checkpoint/format.ts';
import { loadSettings } from '../../src/config/settings.ts';
import type { SourceEvent } from '../../src/core/event.ts';
import { silentLog } from '../../src/core/log.ts';
import type { ReadRequest } from '../../src/core/source.ts';
import { openTarget } from '../../src/operations/open.ts';
import { INT, insert, ScriptedSource, tableOf } from '../support/events.ts';
import { Rig } from '../support/rig.ts';
import { FORMATS, fixtureAt } from './fixture.ts';
import { Stored } from './stored.ts';

/** With no key, a repeated row shows. */
const VISITS = tableOf('visits', { part: INT, n: INT }, { key: [] });

/** Runs a member that holds one partition, up to the offset `end`. */
async function member(stored: Stored, partition: number, end: number): Promise<void> {
  async function* read({ position }: ReadRequest): AsyncGenerator<readonly SourceEvent[]> {
    const [offsets, name] = [JSON.parse(position ?? '{}'), `visits:${partition}`];
    for (let n = Number(offsets[name] ?? 0) + 1; n <= end; n++) {
      const position = JSON.stringify({ ...offsets, [name]: String(n) });
      yield [insert(VISITS, String(partition), String(n)), { kind: 'commit', position, time: null }];
    }
  }
  const { settings } = loadSettings(stored.configure('group', 'firn.source=trail', 'firn.source.path=.'));
  const target = await openTarget({ ...settings, scale: { shared: true, connections: 1 } }, silentLog);
  await using rig = new Rig();
  await rig.run([], { source: Object.assign(new ScriptedSource([]), { read }), target });
}

test.for(FORMATS)('each member of a group goes on from its own part of a checkpoint in %s', async (format) => {
  const path = await fixtureAt(`${format}/group`, async (path) => {
    using original = new Stored();
    await member(original, 0, 2);
    await member(original, 1, 1);
    await original.save(path, []);
  });
  using stored = new Stored();
  await stored.restore(path);
  const epoch = () => stored.rows('SELECT EPOCH FROM _FIRN.group_CHECKPOINT');
  const before = await epoch();
  await member(stored, 1, 2);
  await member(stored, 0, 3);
  expect(await stored.rows('FROM app.visits')).toEqual([['0|1', '0|2', '0|3', '1|1', '1|2']]);
  // The epoch rises if a member replaces the group instead of joining it, or rewrites a stored state entry.
  expect(await epoch()).toEqual(before);
  expect(await stored.rows('SELECT FORMAT_VERSION FROM _FIRN.group_CHECKPOINT')).toEqual([[`${FORMAT_VERSION}`]]);
});
