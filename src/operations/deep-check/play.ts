import type { Settings } from '../../config/settings.ts';
import { systemClock } from '../../core/clock.ts';
import { silentLog } from '../../core/log.ts';
import type { Source } from '../../core/source.ts';
import type { Target } from '../../core/target.ts';
import { Pipeline } from '../../pipeline/pipeline.ts';
import { scratchOf } from '../run/scratch.ts';
import type { Scenario } from './scenarios.ts';

/** Takes a scenario's transactions to the target through the same loop that `firn run` uses. */
export function play(scenario: Scenario, target: Target, settings: Settings): Promise<void> {
  return new Pipeline({
    ...settings.pipeline,
    source: sourceOf(scenario),
    mapping: { open: (_, emit) => emit },
    target,
    clock: systemClock,
    log: silentLog,
    scratch: scratchOf(settings, 'batches'),
    codec: settings.apply.codec,
    rollInterval: settings.apply.rollInterval,
    foldsInSql: settings.apply.foldInSql,
    retries: 0,
    retryInterval: 0,
    onBadValue: 'stop',
    onSchemaChange: 'evolve',
    createsTables: true,
    dropsColumns: false,
    dropsTables: false,
    wholeImages: false,
    stopsOnMissingRow: true,
    start: { kind: 'default' },
    force: false,
    once: true,
  }).run(new AbortController().signal);
}

/** The scenarios share one checkpoint, so a position names its scenario as well as its transaction. */
function sourceOf({ table, transactions }: Scenario): Source {
  const positions = transactions.map((_, index) => `${table}:${index}`);
  return {
    async *read({ position }) {
      for (let index = positions.indexOf(position ?? '') + 1; index < positions.length; index++) {
        yield transactions[index] ?? [];
        yield [{ kind: 'commit', position: positions[index] ?? null, time: null, urgent: true }];
      }
    },
    acknowledge: async () => {},
    describe: (position) => position,
    check: async () => [],
    status: () => ({}),
    close: async () => {},
  };
}
