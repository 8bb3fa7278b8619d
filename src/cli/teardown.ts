import { createInterface } from 'node:readline/promises';
import type { Command } from 'commander';
import { type ConfigOption, configOption, loadConfig, print } from './shell.ts';

interface TeardownFlags extends ConfigOption {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

export function addTeardownCommand(program: Command): void {
  program
    .command('teardown')
    .description("drop firn's own slot and other objects; the replicated tables stay")
    .addOption(configOption())
    .option('--dry-run', 'list what would be dropped, and drop nothing')
    .option('-y, --yes', 'on a terminal, do not ask first')
    .action(run);
}

async function run(flags: TeardownFlags): Promise<void> {
  const { settings, log } = await loadConfig(flags, 'warnings');
  const { teardown } = await import('../operations/teardown.ts');
  const asks = process.stdin.isTTY && !flags.yes;
  if (flags.dryRun || asks) {
    const count = await printAll('would drop', teardown(settings, log, { dryRun: true }));
    if (flags.dryRun || count === 0) return;
    if (!(await confirm('Drop these? The pipeline cannot resume afterwards. [y/N] '))) return print('nothing dropped');
  }
  await printAll('dropped', teardown(settings, log, {}));
}

async function printAll(verb: string, names: AsyncIterable<string>): Promise<number> {
  let count = 0;
  for await (const name of names) {
    await print(`${verb} ${name}`);
    count++;
  }
  if (count === 0) await print('nothing to drop');
  return count;
}

async function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await terminal.question(question).catch(() => '');
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
