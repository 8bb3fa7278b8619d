import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect } from 'vitest';
import { type ObjectStore, PART_BYTES } from '../../src/storage/object-store.ts';

/** Writes bytes in one part and in several, reads them back, and removes them. */
export async function expectRoundTrip(store: ObjectStore): Promise<void> {
  const { signal } = new AbortController();
  const read = async (key: string) => buffer(await store.get(key, signal));
  for (const size of [100, PART_BYTES + 100]) {
    const [key, content] = [`a b/${size}.bin`, randomBytes(size)];
    await store.put(key, content, signal);
    expect((await read(key)).equals(content)).toBe(true);
    await store.remove(key, signal);
    await store.remove(key, signal);
    expect(await read(key).catch((error) => store.statusOf(error))).toBe(404);
  }
}
