import { expect, test } from 'vitest';
import { indexOfName, matches } from '../../src/transform/names.ts';

test.for([
  ['NFC', 'NFD'],
  ['NFD', 'NFC'],
] as const)('a name written in %s matches the same name in %s', ([inRule, inSource]) => {
  const [text, name] = ['NUMÉRO'.normalize(inRule), 'NUMÉRO'.normalize(inSource)];
  const patterns = [
    { text, parts: [{ text }] },
    { text, parts: [{ text, verbatim: true }] },
    { text, regex: new RegExp(`^${text}$`) },
  ];
  expect(patterns.map((pattern) => matches(pattern, { name }))).toEqual([true, true, true]);
  expect(patterns.map((pattern) => matches(pattern, { name: 'NUMERO' }))).toEqual([false, false, false]);
  expect(indexOfName([{ name: 'NUMERO' }, { name }], { text })).toBe(1);
  expect(indexOfName([{ name }, { name: text }], { text })).toBe(1);
});
