import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { KNOWN_KEYS } from '../../src/config/settings.ts';
import { GENERATED } from '../docs/generated.ts';

const PAGE = 'docs/reference/properties.md';

test('every property has a type and a description of one or two sentences', () => {
  const sentencesIn = (text: string) => text.match(/\.(?= |$)/g)?.length ?? 0;
  const lacking = KNOWN_KEYS.filter(
    ({ type, description }) => !type.description || ![1, 2].includes(sentencesIn(description)),
  );
  expect(lacking.map(({ name }) => name)).toEqual([]);
});

test('the reference of properties is up to date, and names every property and alias', () => {
  const page = readFileSync(PAGE, 'utf8');
  expect(page, 'run npm run docs').toBe(GENERATED[PAGE]);
  const names = KNOWN_KEYS.flatMap(({ name, aliases = [] }) => [name, ...aliases]);
  expect(names.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
