import type { Command } from 'commander';
import type { Settings } from '../config/settings.ts';
import { type DatabaseSource, isDatabase } from '../core/database.ts';
import { FirnError } from '../core/error.ts';
import type { Log } from '../core/log.ts';
import type { Source } from '../core/source.ts';
import { type ConfigOption, configOption, openPipeline, print } from './shell.ts';

export function addResyncCommand(program: Command): void {
  program
    .command('resync')
    .description('copy tables again, while the others keep replicating')
    .argument('<table...>', 'schema.table, as the source names it')
    .addOption(configOption())
    .action(async (names: string[], options: ConfigOption) => {
      const { settings, log } = await openPipeline(options, 'warnings');
      const { askDaemon, controlPath } = await import('../monitor/control.ts');
      const answer = (await askDaemon(controlPath(settings.pipeline), 'resync', names)) as string[] | null;
      for (const table of answer ?? (await resyncAlone(settings, log, names))) await print(`copied ${table}`);
    });
}

/** The daemon's side. It answers once the target has committed the new copies. */
export function resyncHandler(source: Source): (names: unknown) => Promise<string[]> {
  return async (names) => {
    const { tables, copied } = await databaseOf(source).resync([names].flat().map(String));
    await copied;
    return tables;
  };
}

async function resyncAlone(settings: Settings, log: Log, names: string[]): Promise<string[]> {
  const [{ openReplicat }, { runUntilStopped }] = await Promise.all([import('./wiring.ts'), import('./run.ts')]);
  const pipeline = await openReplicat(settings, log, { once: true });
  const { tables, copied } = await databaseOf(pipeline.source).resync(names);
  await runUntilStopped(pipeline, log);
  // The run is over, so the copies have been settled by now, or a signal came first and they never will be.
  if (await Promise.race([copied.then(() => true), new Promise((resolve) => setImmediate(resolve))])) return tables;
  log.warn({ tables }, 'stopped before the copies were complete');
  return [];
}

function databaseOf(source: Source): DatabaseSource {
  if (isDatabase(source)) return source;
  throw new FirnError('USAGE', 'only a database source can be copied again', {
    fix: 'Load the table with the tool that feeds this source.',
  });
}
