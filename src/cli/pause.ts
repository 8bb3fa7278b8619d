import type { Command } from 'commander';
import { waitOption } from './numbers.ts';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

interface PauseFlags extends ConfigOption {
  readonly resume?: boolean;
  readonly force?: boolean;
  readonly wait: number;
}

export function addPauseCommand(program: Command): void {
  program
    .command('pause')
    .description("drop one table's changes until its resync, while the others keep replicating")
    .argument('<table>', 'schema.table, as the source names it')
    .addOption(configOption())
    .option('--resume', 'end the pause without a copy, for a source that cannot be queried')
    .option('--force', 'pause a table that firn has not met yet; spell it exactly as the source does')
    .addOption(waitOption(600, 'for the transaction in hand to end'))
    .action(pause);
}

async function pause(typed: string, flags: PauseFlags): Promise<void> {
  const { settings, log } = await loadConfig(flags, 'warnings');
  const { pauseTable } = await import('../operations/pause.ts');
  const { resume = false, force = false } = flags;
  const name = await pauseTable(settings, log, typed, { resume, force, waitMs: flags.wait * 1000 });
  const wayBack = settings.source.can('queries') ? 'resync' : 'pause --resume';
  await print(resume ? `resumed ${name}` : `paused ${name} until firn ${wayBack} ${name}`);
}
