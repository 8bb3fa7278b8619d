import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Key } from '../../src/batch/key.ts';
import { KeyMap } from '../../src/batch/key-map.ts';

function expectToBeLikeMap(keys: readonly Key[]): void {
  const [map, model] = [new KeyMap<{ key: Key }>(), new Map<Key, { key: Key }>()];
  for (const key of keys) {
    if (map.get(key) !== model.get(key)) expect.fail(`${key} is found wrongly`);
    if (model.has(key)) continue;
    const item = { key };
    model.set(key, item);
    map.add(item);
  }
  expect(map.items.map(({ key }) => key)).toEqual([...model.keys()]);
  expect(map.items.filter((item) => map.get(item.key) !== item)).toEqual([]);
}

test('finds numbers and texts as a Map does, and keeps their order', () => {
  const key = fc.oneof(fc.nat(200), fc.maxSafeNat(), fc.nat(200).map(String));
  fc.assert(fc.property(fc.array(key, { maxLength: 600, size: 'max' }), expectToBeLikeMap));
});

test.for([1, 16, 1000, 2 ** 22, 2 ** 32, 2 ** 36])('tells apart numbers that are %d apart', (step) => {
  expectToBeLikeMap(Array.from({ length: 10_000 }, (_, index) => index * step));
});
