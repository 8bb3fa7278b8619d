import type { Command } from 'commander';
import { isDatabase } from '../core/database.ts';
import { FirnError } from '../core/error.ts';
import { type ConfigOption, configOption, openPipeline, print } from './shell.ts';

const DAEMON_TIMEOUT = 10_000;

export function addTeardownCommand(program: Command): void {
  program
    .command('teardown')
    .description("drop the slot and firn's own objects; the replicated tables stay")
    .addOption(configOption())
    .action(async (options: ConfigOption) => {
      const { settings, log } = await openPipeline(options, 'warnings');
      const { askDaemon, controlPath } = await import('../monitor/control.ts');
      if (await askDaemon(controlPath(settings.pipeline), 'status', null, DAEMON_TIMEOUT)) {
        throw new FirnError('USAGE', `the pipeline ${settings.pipeline.name} is running`, { fix: 'Stop it first.' });
      }
      const { openMapping, openSource, openTarget } = await import('./wiring.ts');
      let count = 0;
      const report = async (dropped: readonly string[]) => {
        for (const name of dropped) await print(`dropped ${name}`);
        count += dropped.length;
      };
      // The source goes first: a slot that is left behind fills its disk, and one in use shows a daemon elsewhere.
      const source = await openSource(settings, (await openMapping(settings, log)).selection, log);
      if (isDatabase(source)) await report(await source.teardown());
      await source.close();
      const target = await openTarget(settings, log);
      await report(await target.teardown().finally(() => target.close()));
      if (count === 0) await print('nothing to drop');
    });
}
