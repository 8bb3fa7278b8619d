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
    .option('--deep', 'then test firn itself on the target, in a scratch schema that is dropped afterwards')
    .action(async ({ config, json, deep }: ConfigOption & { json?: boolean; deep?: boolean }) => {
      const findings = deep ? deepFindings(config, program.version() ?? '') : findingsOf(config);
      if (!(await printFindings(findings, json))) process.exitCode = 2;
    });
}

/** Prints what the check finds, and returns whether it found no error. */
export function printCheck(file: string): Promise<boolean> {
  return printFindings(findingsOf(file));
}

async function* findingsOf(file: string): AsyncGenerator<Finding> {
  yield* (await import('../operations/check.ts')).checkPipeline(file);
}

/** The deep check needs the configuration and the target to be in order, but not the source. */
async function* deepFindings(file: string, version: string): AsyncGenerator<Finding> {
  let isReady = true;
  for await (const finding of findingsOf(file)) {
    if (finding.level === 'error' && finding.subject !== 'source') isReady = false;
    yield finding;
  }
  if (!isReady) return;
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());
  yield* (await import('../operations/deep-check/check.ts')).checkDeeply(file, version, stop.signal);
}

async function printFindings(findings: AsyncIterable<Finding>, json = false): Promise<boolean> {
  const counts = { ok: 0, warning: 0, error: 0 };
  for await (const { level, subject, message, fix } of findings) {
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
