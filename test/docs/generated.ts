import type { Key } from '../../src/config/section.ts';
import { ALL_SECTIONS } from '../../src/config/settings.ts';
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
    "<!-- Written by `npm run docs` from src/core/errors and each backend's errors.ts. -->\n# Errors\n",
    "firn's last log line gives a `code`, the `place` and a `fix`, which is often more exact than the one here.\n",
    ...sections,
  ].join('\n');
}

function propertyRow({
  name,
  aliases = [],
  type,
  path,
  secret,
  description,
  defaultText,
  default: value,
}: Key<unknown>): string {
  const shownType = path
    ? 'a path'
    : secret === true
      ? 'a secret'
      : (type.description ?? '').replace(/[|<*_]/g, '\\$&');
  const shownDefault = defaultText ?? (value === undefined ? '' : `\`${value}\``);
  const otherNames = aliases.map((alias) => ` Also spelled \`${alias}\`.`).join('');
  return `| \`${name}\` | ${shownType} | ${shownDefault} | ${description}${otherNames} |\n`;
}

function propertyReference(): string {
  const anchorOf = (title: string) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-');
  const contents = ALL_SECTIONS.map(({ title }) => `- [${title}](#${anchorOf(title)})\n`);
  const tables = ALL_SECTIONS.map(({ title, keys }) => {
    const rows = Object.values(keys).map(propertyRow);
    return `## ${title}\n\n| Property | Type | Default | Meaning |\n|---|---|---|---|\n${rows.join('')}`;
  });
  return [
    '<!-- Written by `npm run docs` from the description beside each key in src. -->\n# Properties\n',
    'Every property that firn reads. [Configuration](configuration.md) has the syntax of the file.\n',
    'A time has a unit, as in `500ms`, `30s`, `15m`, `1h` or `2d`, and so has a size, as in `64k`, `256m` or `2g`.',
    "A relative path starts at the properties file's folder. A secret is never shown in firn's output.",
    'Where a property is given in two spellings, the one in the first column counts.\n',
    contents.join(''),
    ...tables,
  ].join('\n');
}

/** The files that `npm run docs` writes, by path. */
export const GENERATED: Readonly<Record<string, string>> = {
  'docs/reference/errors.md': errorReference(),
  'docs/reference/properties.md': propertyReference(),
  // Lines are only ever added.
  [RELEASED]: `${[...new Set([...releasedNames(), ...publicNames()])].sort().join('\n')}\n`,
  'config/trail-to-duckdb.properties': starter({ source: 'trail', target: 'duckdb' }),
  'config/trail-to-snowflake.properties': starter({ source: 'trail', target: 'snowflake' }),
};
