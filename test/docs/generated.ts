import { starter } from '../../src/config/starter.ts';
import { ERRORS } from '../../src/connectors.ts';
import { publicNames, RELEASED, releasedNames } from './names.ts';

const EXITS = {
  1: ['Outages', 'firn retries these, INTERNAL aside, and exits when the retries run out. A restart may help.'],
  2: ['Usage, configuration and credentials', 'A restart will not help until the cause is mended.'],
  3: ['Stops that protect the data', 'The target holds whole transactions up to its checkpoint, and nothing after it.'],
};

function errorReference(): string {
  const cell = (text: string) => text.replace(/[|<*_]/g, '\\$&');
  const entries = Object.entries(ERRORS).sort(([a], [b]) => (a < b ? -1 : 1));
  const sections = Object.entries(EXITS).map(([exit, [title, lead]]) => {
    const rows = entries
      .filter(([, entry]) => entry.exit === Number(exit))
      .map(([code, { cause, fix }]) => `| \`${code}\` | ${cell(cause)} | ${cell(fix)} |\n`);
    return `## Exit ${exit}: ${title}\n\n${lead}\n\n| Code | Cause | Fix |\n|---|---|---|\n${rows.join('')}`;
  });
  return [
    '<!-- Written by `npm run docs` from src/core/errors. -->\n# Errors\n',
    "firn's last log line gives a `code`, the `place` and a `fix`, which is often more exact than the one here.\n",
    ...sections,
  ].join('\n');
}

/** The files that `npm run docs` writes, by path. */
export const GENERATED: Readonly<Record<string, string>> = {
  'docs/errors.md': errorReference(),
  // Lines are only ever added.
  [RELEASED]: `${[...new Set([...releasedNames(), ...publicNames()])].sort().join('\n')}\n`,
  'config/trail-to-duckdb.properties': starter({ source: 'trail', target: 'duckdb' }),
  'config/trail-to-snowflake.properties': starter({ source: 'trail', target: 'snowflake' }),
};
