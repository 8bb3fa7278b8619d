import { type Command, Option } from 'commander';
import { asFirnError, FirnError, messageOf } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import { resyncHandler } from './resync.ts';
import { type ConfigOption, configOption, openPipeline } from './shell.ts';
import { type StartFlags, startOf } from './start.ts';
import type { OpenPipeline } from './wiring.ts';

interface RunFlags extends ConfigOption, StartFlags {
  readonly once?: boolean;
  readonly dryRun?: boolean;
  readonly force?: boolean;
  readonly acceptSchemaChange?: boolean;
}

/** Inside the 90 seconds that the unit file and the compose file allow. */
export const SHUTDOWN_MS = 80_000;

export function addRunCommand(program: Command): void {
  program
    .command('run')
    .description('replicate until stopped')
    .addOption(configOption())
    .option('--once', 'apply what the source holds now, then exit')
    .option('--dry-run', 'print the DDL and SQL of the next batch; write and acknowledge nothing')
    .option('--begin <where>', 'on a first start: earliest, now, an ISO time or a position')
    .addOption(new Option('--at-csn <csn>', 'on a first start: begin with this transaction').conflicts('begin'))
    .addOption(
      new Option('--after-csn <csn>', 'on a first start: begin after this transaction').conflicts(['begin', 'atCsn']),
    )
    .option('--force', 'begin where the start option says, although there is a checkpoint')
    .option('--accept-schema-change', 'go on past the schema change that stopped firn')
    .action(run);
}

async function run(flags: RunFlags): Promise<void> {
  const start = startOf(flags);
  // A reload that comes while firn is still reading its settings must not end it.
  process.on('SIGHUP', () => {});
  const { settings, log } = await openPipeline(flags);
  (await import('./reload.ts')).reloadOnHangUp(settings, log);
  const { openReplicat } = await import('./wiring.ts');
  const dryRun = (statements: readonly string[]) => process.stdout.write(statements.map((sql) => `${sql};\n`).join(''));
  const pipeline = await openReplicat(settings, log, { ...flags, start, dryRun: flags.dryRun ? dryRun : undefined });
  if (flags.dryRun) return runUntilStopped(pipeline, log);

  const status = () => ({ ...pipeline.status(), paused: pipeline.commands.pauses.names });
  // The port comes first: a second process that cannot have it must leave the first its socket and its checkpoint.
  const http = await (await import('./wiring/http.ts')).openHttp(settings, log, status);
  const { controlPath, serveControl } = await import('../monitor/control.ts');
  const handlers = {
    status: async () => status(),
    resync: resyncHandler(pipeline.source),
    ...(await import('./wiring/verify.ts')).commandHandlers(pipeline, settings, log),
  };
  const control = await serveControl(controlPath(settings.pipeline), handlers).catch((error) => {
    log.warn({ code: asFirnError(error).code }, `${messageOf(error)}; other commands cannot reach this process`);
  });
  try {
    await runUntilStopped(pipeline, log);
  } finally {
    http?.close();
    await control?.close();
  }
}

/** The first SIGTERM or SIGINT lets the pipeline apply what it has in hand. Giving up on that loses nothing. */
export async function runUntilStopped(pipeline: OpenPipeline, log: Log): Promise<void> {
  const { showProgress } = await import('../monitor/progress.ts');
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
