import type { Command } from 'commander';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

export function addTeardownCommand(program: Command): void {
  program
    .command('teardown')
    .description("drop the slot and firn's own objects; the replicated tables stay")
    .addOption(configOption())
    .action(async (options: ConfigOption) => {
      const { settings, log } = await loadConfig(options, 'warnings');
      const { teardown } = await import('../operations/teardown.ts');
      let count = 0;
      for await (const name of teardown(settings, log)) {
        await print(`dropped ${name}`);
        count++;
      }
      if (count === 0) await print('nothing to drop');
    });
}
