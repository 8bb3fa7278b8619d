import { expect, test } from 'vitest';
import { systemClock } from '../../src/core/clock.ts';
import type { SourceEvent } from '../../src/core/event.ts';
import { silentLog } from '../../src/core/log.ts';
import type { ReadRequest, Source } from '../../src/core/source.ts';
import type { Table } from '../../src/core/table.ts';
import { CommandQueue } from '../../src/pipeline/commands/command-queue.ts';
import { createMapping } from '../../src/transform/mapping.ts';
import { copied, event, INT, insert, ScriptedSource } from '../support/events.ts';
import { Rig } from '../support/rig.ts';

async function run(rig: Rig, source: Source, commands: CommandQueue): Promise<void> {
  await rig.run([], { source, mapping: createMapping({}, silentLog), commands }).finally(() => commands.close());
}

const ids = async (rig: Rig, table: string) => (await rig.sql(`SELECT id FROM @.${table} ORDER BY id`)).join();

const resync = (table: Table, ...rows: string[]): SourceEvent[] => [
  { kind: 'copyStart', table, transaction: { time: null }, requested: true },
  ...rows.map((id) => copied(table, id)),
  event('publish', table),
];

/** Plays the script, and pauses `table` at its first commit. Then plays `later` in a new process. */
async function pauseThen(rig: Rig, table: Table, script: SourceEvent[][], later: SourceEvent[][]): Promise<string[]> {
  const first = new CommandQueue(systemClock);
  const events = () => first.pauses.pause(`${rig.name}.${table.name}`, table.id);
  await Promise.all([
    first.commit({ isDue: (position) => position === '1', events }, 100_000),
    run(rig, new ScriptedSource(script), first),
  ]);
  const second = new CommandQueue(systemClock);
  await run(rig, new ScriptedSource([...script, ...later]), second);
  return second.pauses.names.map((name) => name.slice(rig.name.length + 1));
}

test('a table that takes the name of a paused one loses no change, and the pause goes with the renamed one', async () => {
  await using rig = new Rig();
  const [paused, fresh] = ['t', 'fresh'].map((name) => rig.table(name, { id: INT }, { id: name })) as [Table, Table];
  const [old, successor] = [
    { ...paused, name: 'old' },
    { ...fresh, name: 't' },
  ];
  const script = [
    [insert(paused, '1'), insert(fresh, '1')],
    [insert(paused, '2'), event('define', old), event('define', successor), insert(successor, '3')],
  ];
  const names = await pauseThen(rig, paused, script, [
    [insert(successor, '4'), insert(old, '5')],
    resync(old, '1', '2', '5'),
    [insert(successor, '6'), insert(old, '7')],
  ]);
  expect([await ids(rig, 't'), await ids(rig, 'old'), names]).toEqual(['1,3,4,6', '1,2,5,7', []]);
});

test('a paused table that swaps names with another stays the only one paused', async () => {
  await using rig = new Rig();
  const [paused, other] = ['a', 'b'].map((name) => rig.table(name, { id: INT }, { id: name })) as [Table, Table];
  const [b, a] = [
    { ...paused, name: 'b' },
    { ...other, name: 'a' },
  ];
  const script = [
    [insert(paused, '1'), insert(other, '2')],
    [event('define', a), event('define', b), insert(b, '3')],
  ];
  const names = await pauseThen(rig, paused, script, [[insert(a, '4'), insert(b, '5')]]);
  expect([await ids(rig, 'a'), names]).toEqual(['2,4', ['b']]);
});

test('a rename that is taken back leaves the pause where a resync can end it', async () => {
  await using rig = new Rig();
  const paused = rig.table('t', { id: INT }, { id: 't' });
  const renamed = { ...paused, name: 'u' };
  const script = [[insert(paused, '1')], [insert(renamed, '2'), { kind: 'abort' } as const], resync(renamed, '1')];
  const names = await pauseThen(rig, paused, script, [[insert(renamed, '3')]]);
  expect([await ids(rig, 'u'), names]).toEqual(['1,3', []]);
});

test('skip takes the transaction at its place, even if a second read brings another partition first', async () => {
  await using rig = new Rig();
  const table = rig.table('t', { id: INT });
  const record = (file: string, offset: number) => ({ ...insert(table, String(offset)), file, offset });
  const transactions = { a: [record('a', 1), record('a', 2)], b: [record('b', 3)] };
  let reads = 0;
  const source = Object.assign(new ScriptedSource([]), {
    async *read({ position }: ReadRequest): AsyncGenerator<SourceEvent[]> {
      let done = position ?? '';
      for (const partition of reads++ === 0 ? (['a', 'b'] as const) : (['b', 'a'] as const)) {
        if (done.includes(partition)) continue;
        done += partition;
        yield [...transactions[partition], { kind: 'commit', position: done, time: null }];
      }
    },
  });
  const commands = new CommandQueue(systemClock);
  const [skipped] = await Promise.all([commands.skip('a:2', 100_000), run(rig, source, commands)]);
  expect([await ids(rig, 't'), skipped.place, skipped.records]).toEqual(['3', 'a, offset 1', 2]);
});
