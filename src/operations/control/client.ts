import type { Settings } from '../../config/settings.ts';
import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { askDaemon, controlPath } from '../../monitor/control.ts';
import { openPipeline } from '../run/pipeline.ts';
import { commandHandlers } from './handlers.ts';

/** Sends a command to the pipeline, wherever that runs. */
export type Ask = (command: string, args: unknown) => Promise<unknown>;

/** Undefined if no daemon is running. */
export async function daemonOf(settings: Settings): Promise<Ask | undefined> {
  const path = controlPath(settings.pipeline);
  if ((await askDaemon(path, 'status')) === null) return undefined;
  return async (command, args) => {
    const answer = await askDaemon(path, command, args);
    if (answer === null) throw new FirnError('REQUEST_INTERRUPTED', 'the running firn has stopped');
    return answer;
  };
}

/**
 * Reaches the running daemon. With none it claims the checkpoint and runs the pipeline here, for as long as `use` takes.
 * `reads` says how much of the source that run reads.
 */
export async function withPipeline<T>(
  settings: Settings,
  log: Log,
  reads: 'nothing' | 'once' | 'on',
  use: (ask: Ask, isAlone: boolean) => Promise<T>,
): Promise<T> {
  const daemon = await daemonOf(settings);
  if (daemon) return use(daemon, false);
  const pipeline = await openPipeline(settings, log, { once: reads === 'once' });
  pipeline.commands.holdsSource = reads === 'nothing';
  const handlers = commandHandlers(pipeline, settings, log);
  const stop = new AbortController();
  const running = pipeline.run(stop.signal);
  try {
    const result = use(async (command, args) => handlers[command]?.(args), true);
    return await Promise.race([result, running.then(() => result)]);
  } finally {
    stop.abort();
    // What stopped the pipeline says more than the request that it cut short.
    await running;
  }
}
