import type { Command } from 'commander';
import type { Skipped } from '../pipeline/commands/skip.ts';
import { waitOption } from './numbers.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

export function addSkipCommand(program: Command): void {
  program
    .command('skip')
    .description('pass over one transaction, and keep its records in the rejects table')
    .argument('<position...>', "the place in firn's error, or the checkpoint that firn status shows")
    .addOption(configOption())
    .addOption(waitOption(60, 'for a running firn to come to it'))
    .action(async (words: string[], options: ConfigOption & { wait: number }) => {
      const { settings, log } = await loadConfig(options, 'warnings');
      const { withPipeline } = await import('../operations/control/client.ts');
      const { place, records, tables } = (await withPipeline(settings, log, 'once', (ask, isAlone) => {
        // A run of its own ends with the source, so it needs no time limit.
        const waitMs = isAlone ? 2 ** 31 : options.wait * 1000;
        return ask('skip', { position: words.join(' '), waitMs, thenHold: isAlone });
      })) as Skipped;
      const of = tables.length > 0 ? ` of ${tables.join(', ')}` : '';
      await print(`skipped the transaction at ${place}: ${records} record${records === 1 ? '' : 's'}${of}`);
    });
}
