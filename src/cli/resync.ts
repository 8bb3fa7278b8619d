import type { Command } from 'commander';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

export function addResyncCommand(program: Command): void {
  program
    .command('resync')
    .description('copy tables again, while the others keep replicating')
    .argument('<table...>', 'schema.table, as the source names it')
    .addOption(configOption())
    .action(async (names: string[], options: ConfigOption) => {
      const { settings, log } = await loadConfig(options, 'warnings');
      const { resync } = await import('../operations/resync.ts');
      for (const table of await resync(settings, log, names)) await print(`copied ${table}`);
    });
}
