import type { Settings } from '../config/settings.ts';
import { isDatabase } from '../core/database.ts';
import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import { askDaemon, controlPath } from '../monitor/control.ts';
import { openMapping, openSource, openTarget } from './open.ts';

const DAEMON_TIMEOUT = 10_000;

/** Drops firn's own objects at the source and in the target, and yields a description of each. */
export async function* teardown(settings: Settings, log: Log): AsyncGenerator<string> {
  if (await askDaemon(controlPath(settings.pipeline), 'status', null, DAEMON_TIMEOUT)) {
    throw new FirnError('USAGE', `the pipeline ${settings.pipeline.name} is running`, { fix: 'Stop it first.' });
  }
  // The source goes first: a slot that is left behind fills its disk, and one in use shows a daemon elsewhere.
  const source = await openSource(settings, (await openMapping(settings, log)).selection, log);
  if (isDatabase(source)) yield* await source.teardown();
  await source.close();
  const target = await openTarget(settings, log);
  yield* await target.teardown().finally(() => target.close());
}
