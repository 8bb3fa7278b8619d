import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { KNOWN_KEYS } from '../../src/config/settings.ts';
import { load } from '../config/load.ts';
import { firn } from '../support/firn.ts';
import { GENERATED } from './generated.ts';
import { publicNames, releasedNames } from './names.ts';

const read = (path: string) => readFileSync(path, 'utf8');
const filesIn = (folder: string, ending: string) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));

test.each(Object.entries(GENERATED))('%s is as npm run docs writes it', (path, content) => {
  expect(read(path)).toBe(content);
});

test('no command, flag, property, error code, exit status or metric of a release is gone', () => {
  const now = new Set(publicNames());
  expect(releasedNames().filter((name) => !now.has(name))).toEqual([]);
});

test('the docs name every property', () => {
  const docs = filesIn('docs', '.md').map(read).join().replaceAll('`~.', '`gg.eventhandler.snowflake.');
  const names = KNOWN_KEYS.flatMap(({ name, aliases = [] }) => [name, ...aliases]);
  // The keys that can be set for one table are described once, under their pipeline-wide names.
  const isNamed = (name: string) =>
    [name, name.replace('table.<schema>.<table>.', '')].some((each) => docs.includes(`\`${each}\``));
  expect(names.filter((name) => !isNamed(name))).toEqual([]);
});

test('docs/reference/commands.md names every command', async () => {
  const commands = [...(await firn(['--help'])).stdout.matchAll(/^ {2}(?!help)([a-z]+) /gm)].map((match) => match[1]);
  expect(commands).toContain('run');
  expect(commands.filter((name) => !read('docs/reference/commands.md').includes(`\`firn ${name}`))).toEqual([]);
});

test.each(filesIn('config', '.properties'))('%s loads once filled in, with its commented keys too', (path) => {
  vi.stubEnv('PGPASSWORD', 'a-password');
  vi.stubEnv('GOLDENGATE_PASSWORD', 'a-password');
  const filled = read(path)
    .replace(/<(\w+)>/g, '$1')
    .replace(/^#(?=\w)/gm, '');
  expect(load([filled]).notices.filter(({ level }) => level !== 'info')).toEqual([]);
});
