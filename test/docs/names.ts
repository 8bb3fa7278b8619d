import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { createProgram } from '../../src/cli/program.ts';
import { KNOWN_KEYS } from '../../src/config/settings.ts';
import { ERRORS } from '../../src/connectors.ts';
import { METRICS } from '../../src/monitor/metrics.ts';

export const RELEASED = 'test/docs/released.txt';

export const releasedNames = (): string[] => readFileSync(RELEASED, 'utf8').split('\n').filter(Boolean);

function namesOf(command: Command, above = 'command'): string[] {
  const path = `${above} ${command.name()}`;
  const flags = command.options.flatMap(({ short, long }) => [short, long].filter(Boolean));
  return [path, ...flags.map((flag) => `${path} ${flag}`), ...command.commands.flatMap((each) => namesOf(each, path))];
}

/** What users' scripts, files and alerts may depend on, a line each. */
export const publicNames = (): string[] => [
  ...namesOf(createProgram()),
  ...KNOWN_KEYS.flatMap(({ name, aliases = [] }) => [name, ...aliases].map((each) => `property ${each}`)),
  ...Object.entries(ERRORS).map(([code, { exit }]) => `error ${code} exits ${exit}`),
  ...Object.entries(METRICS).flatMap(([name, { labels = [] }]) =>
    ['', ...labels].map((label) => `metric ${name} ${label}`.trim()),
  ),
];
