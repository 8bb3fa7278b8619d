import type { Settings } from '../config/settings.ts';
import { isDatabase } from '../core/database.ts';
import { asFirnError, FirnError } from '../core/error.ts';
import type { State } from '../core/event.ts';
import type { Log } from '../core/log.ts';
import type { Target } from '../core/target.ts';
import { type TeardownOptions, tearDown } from '../core/teardown.ts';
import { askDaemon, controlPath } from '../monitor/control.ts';
import { openLive, openMapping, openSource, openTarget } from './open.ts';

const DAEMON_TIMEOUT = 10_000;
/** A checkpoint like these cannot be read, and a teardown is the way out of it. */
const UNREADABLE = ['FORMAT_NEWER', 'CHECKPOINT_DAMAGED'];

/** Drops what firn made for the pipeline at the source and in the target, and yields a description of each. */
export async function* teardown(settings: Settings, log: Log, options: TeardownOptions): AsyncGenerator<string> {
  if (await askDaemon(controlPath(settings.pipeline), 'status', null, DAEMON_TIMEOUT)) {
    throw new FirnError('USAGE', `the pipeline ${settings.pipeline.name} is running`, { fix: 'Stop it first.' });
  }
  const source = await openSource(settings, (await openMapping(settings, log)).selection, log);
  const target = await openTarget(settings, log);
  try {
    // The source goes first: the target's state says what is firn's there, and a slot in use shows a daemon elsewhere.
    if (isDatabase(source)) yield* await source.teardown(await stateOf(target), options);
    const live = await openLive(settings, target, log);
    if (live) yield* await tearDown(await live.ownObjects((await stateOf(target)) ?? new Map()), options);
    yield* await target.teardown(options);
  } finally {
    await source.close();
    await target.close();
  }
}

async function stateOf(target: Target): Promise<State | undefined> {
  const stored = await target.peek().catch((error) => {
    if (!UNREADABLE.includes(asFirnError(error).code)) throw error;
  });
  return stored?.checkpoint.state;
}
