import type { Settings } from '../../config/settings.ts';
import { systemClock } from '../../core/clock.ts';
import { storedNow } from '../../core/event.ts';
import { silentLog } from '../../core/log.ts';
import type { Source } from '../../core/source.ts';
import type { LiveSteps } from '../../core/steps.ts';
import type { Target } from '../../core/target.ts';
import { Pipeline } from '../../pipeline/pipeline.ts';
import { scratchOf } from '../run/scratch.ts';
import type { Scenario } from './scenarios.ts';

/** Longer than any scenario, so that a batch rolls only when its source says so. */
const ROLL_MS = 3_600_000;

interface LiveOptions {
  readonly steps: LiveSteps;
  /** Runs when the last transaction has been read, and the others have been merged. */
  beforeLastMerge(): Promise<void>;
}

/** Takes a scenario's transactions to the target through the same loop that `firn run` uses. */
export function play(scenario: Scenario, target: Target, settings: Settings, live?: LiveOptions): Promise<void> {
  return new Pipeline({
    ...settings.pipeline,
    source: sourceOf(scenario, live?.beforeLastMerge),
    live: live?.steps,
    mapping: { open: (_, emit) => emit },
    target,
    clock: systemClock,
    log: silentLog,
    scratch: scratchOf(settings, 'batches'),
    codec: settings.apply.codec,
    rollInterval: ROLL_MS,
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
function sourceOf({ table, transactions }: Scenario, beforeLastMerge?: () => Promise<void>): Source {
  const positions = transactions.map((_, index) => `${table}:${index}`);
  return {
    async *read({ position, signal }) {
      for (let index = positions.indexOf(position ?? '') + 1; index < positions.length; index++) {
        yield transactions[index] ?? [];
        const commit = { kind: 'commit', position: positions[index] ?? null, time: null } as const;
        if (beforeLastMerge && index === positions.length - 1) {
          yield [commit];
          await beforeLastMerge();
        } else {
          const stored = new AbortController();
          yield [storedNow(commit, () => stored.abort())];
          await systemClock.sleep(ROLL_MS, AbortSignal.any([stored.signal, signal]));
        }
      }
    },
    acknowledge: async () => {},
    describe: (position) => position,
    check: async () => [],
    status: () => ({}),
    close: async () => {},
  };
}
