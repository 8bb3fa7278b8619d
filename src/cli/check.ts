import type { Command } from 'commander';
import type { Finding } from '../core/finding.ts';
import { scrub } from '../core/secrets.ts';
import { type ConfigOption, configOption, print } from './shell.ts';

export function addCheckCommand(program: Command): void {
  program
    .command('check')
    .description('test the configuration, source, stage and target, without changing data')
    .addOption(configOption())
    .option('--json', 'print an object per finding')
    .action(async ({ config, json }: ConfigOption & { json?: boolean }) => {
      if (!(await printCheck(config, json))) process.exitCode = 2;
    });
}

/** Prints what the check finds, and returns whether it found no error. */
export async function printCheck(file: string, json = false): Promise<boolean> {
  const { checkPipeline } = await import('../operations/check.ts');
  const counts = { ok: 0, warning: 0, error: 0 };
  for await (const { level, subject, message, fix } of checkPipeline(file)) {
    const finding = { level, subject, message: scrub(message), fix: fix && scrub(fix) };
    counts[level]++;
    await print(json ? JSON.stringify(finding) : lineOf(finding));
  }
  if (!json) await print(`\n${counted(counts.error, 'error')}, ${counted(counts.warning, 'warning')}`);
  return counts.error === 0;
}

function lineOf({ level, subject, message, fix }: Finding): string {
  return `${level.padEnd(8)}${subject}: ${message}${fix ? `\n${' '.repeat(8)}fix: ${fix}` : ''}`;
}

function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
