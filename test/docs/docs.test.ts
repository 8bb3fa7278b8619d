import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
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

const PAGES = [...readdirSync('.').filter((name) => name.endsWith('.md')), ...filesIn('docs', '.md')];

const proseOf = (page: string) => read(page).replace(/```[\s\S]*?```/g, '');

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page: string): string[] {
  const headings = proseOf(page).match(/(?<=^#+ ).*/gm) ?? [];
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

/** A page's links within the repository. */
function linksOf(page: string): { file: string; anchor: string | undefined }[] {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, path, anchor]) => ({
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

test.each(PAGES)('every link in %s leads to a file or a heading', (page) => {
  const broken = linksOf(page).filter(
    ({ file, anchor }) => !existsSync(file) || (anchor !== undefined && !anchorsOf(file).includes(anchor)),
  );
  expect(broken).toEqual([]);
});

test.each(PAGES)('every file of the repository that %s names exists', (page) => {
  const named = read(page).match(/(?<![\w/.-])(src|test|config|docker)\/[\w@./-]+\.\w+/g) ?? [];
  expect(named.filter((path) => !existsSync(path))).toEqual([]);
});

test('the README links to every page', () => {
  const linked = new Set(linksOf('README.md').map(({ file }) => file));
  expect(PAGES.filter((page) => page !== 'README.md' && !linked.has(page))).toEqual([]);
});

test.each(filesIn('config', '.properties'))('%s loads once filled in, with its commented keys too', (path) => {
  vi.stubEnv('PGPASSWORD', 'a-password');
  vi.stubEnv('SNOWFLAKE_KEY_PASSPHRASE', 'a-passphrase');
  vi.stubEnv('GOLDENGATE_PASSWORD', 'a-password');
  const filled = read(path)
    .replace(/<(\w+)>/g, '$1')
    .replace(/^#(?=\w)/gm, '');
  expect(load([filled]).notices.filter(({ level }) => level !== 'info')).toEqual([]);
});
