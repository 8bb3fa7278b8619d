import type { Settings } from '../config/settings.ts';
import type { Log } from '../core/log.ts';
import { askDaemon, controlPath } from '../monitor/control.ts';
import { databaseOf } from './control/handlers.ts';
import { openPipeline } from './run/pipeline.ts';
import { runUntilStopped } from './run/shutdown.ts';

/** Has tables copied again, by the daemon or else by a pipeline run here. Returns those whose copy is committed. */
export async function resync(settings: Settings, log: Log, names: string[]): Promise<string[]> {
  const answer = (await askDaemon(controlPath(settings.pipeline), 'resync', names)) as string[] | null;
  return answer ?? resyncAlone(settings, log, names);
}

async function resyncAlone(settings: Settings, log: Log, names: string[]): Promise<string[]> {
  const pipeline = await openPipeline(settings, log, { once: true });
  const { tables, copied } = await databaseOf(pipeline.source).resync(names);
  await runUntilStopped(pipeline, log);
  // The run is over, so the copies have been settled by now, or a signal came first and they never will be.
  if (await Promise.race([copied.then(() => true), new Promise((resolve) => setImmediate(resolve))])) return tables;
  log.warn({ tables }, 'stopped before the copies were complete');
  return [];
}
