import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const page = readFileSync('docs/internals/architecture.md', 'utf8');

test('every file and function that the architecture page names exists', () => {
  const files = [...page.matchAll(/`([\w/-]+\.ts)`/g)].map(([, path]) => `src/${path}`);
  const members = [...page.matchAll(/`([\w.#]+)` in\s`([\w/-]+\.ts)`/g)];
  const missing = members.filter(([, name = '', path]) => {
    const source = readFileSync(`src/${path}`, 'utf8');
    return !name.split('.').every((part) => source.includes(part));
  });
  expect(members.length).toBeGreaterThan(10);
  expect(files.filter((file) => !existsSync(file))).toEqual([]);
  expect(missing.map(([text]) => text)).toEqual([]);
});
