import { FirnError } from '../../core/error.ts';
import type { Log } from '../../core/log.ts';
import { showProgress } from '../../monitor/progress.ts';
import type { OpenPipeline } from './pipeline.ts';

/** Inside the 90 seconds that the unit file and the compose file allow. */
export const SHUTDOWN_MS = 80_000;

/**
 * The first SIGTERM or SIGINT lets the pipeline apply the whole transactions it has read. If that takes too long
 * it gives up, and the next start reads them again.
 */
export async function runUntilStopped(pipeline: OpenPipeline, log: Log): Promise<void> {
  const progress = await showProgress(() => pipeline.source.status(), log);
  const stop = new AbortController();
  const givenUp = new Promise<never>((_, reject) => {
    const giveUp = (why: string) =>
      reject(new FirnError('SHUTDOWN_TIMEOUT', `stopped without the batch in hand, ${why}`));
    const onSignal = (signal: NodeJS.Signals) => {
      if (stop.signal.aborted) return;
      log.info({ signal }, 'stopping, once the whole transactions in hand are applied');
      setTimeout(giveUp, SHUTDOWN_MS, `after ${SHUTDOWN_MS / 1000} seconds`).unref();
      // A terminal and a parent such as npm may each pass on the same Ctrl-C.
      setTimeout(() => process.once('SIGINT', () => giveUp('at a second interrupt')), 1000).unref();
      stop.abort();
    };
    process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
  });
  try {
    await Promise.race([pipeline.run(stop.signal), givenUp]);
  } finally {
    progress.stop();
  }
}
