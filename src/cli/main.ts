#!/usr/bin/env node
import { CommanderError } from 'commander';
import { asFirnError, FirnError } from '../core/error.ts';
import { collectGarbageLessOften } from '../core/heap.ts';
import { logStrayOutput } from '../monitor/stray-output.ts';
import { createProgram } from './program.ts';

/** Logs the one line that says why firn is ending, and returns the exit status. */
async function explain(thrown: unknown): Promise<number> {
  if (thrown instanceof CommanderError && thrown.exitCode === 0) return 0;
  if (thrown instanceof CommanderError && thrown.code === 'commander.help') return 2;
  const error =
    thrown instanceof CommanderError
      ? new FirnError('USAGE', thrown.message.replace(/^error: /, ''))
      : asFirnError(thrown);
  const stack = error.code === 'INTERNAL' ? (error.cause instanceof Error ? error.cause : error).stack : undefined;
  const { createLog } = await import('../monitor/log.ts');
  createLog().error({ code: error.code, place: error.place, fix: error.fix, stack }, error.message);
  return error.exit;
}

/** Ends the process whatever timers a driver has left, but only once a pipe has taken all that was written. */
async function exit(status: number | string | undefined): Promise<never> {
  for (const stream of [process.stdout, process.stderr]) await new Promise((resolve) => stream.write('', resolve));
  process.exit(status);
}

/** The log may fail to load, as when the package has been replaced. That must not come back here as another failure. */
function die(error: unknown): void {
  void explain(error)
    .catch(() => 1)
    .then((status) => process.exit(status));
}

// A reader that has seen enough, such as `head`, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code === 'EPIPE') process.exit(process.exitCode);
  die(error);
});
process.stderr.on('error', () => {});
logStrayOutput();
collectGarbageLessOften();
// Node's own report would print the error unscrubbed.
process.on('uncaughtException', die);

try {
  await createProgram().parseAsync();
  await exit(process.exitCode);
} catch (error) {
  await exit(await explain(error));
}
