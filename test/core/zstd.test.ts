import { beforeAll, expect, test } from 'vitest';
import { loadZstd, unzstd } from '../../src/core/zstd.ts';

const TEXT = Buffer.from('firn '.repeat(200_000));
/** `TEXT` as libzstd compresses it, with a checksum and no stated size. */
const FRAME = Buffer.from(
  'KLUv/QRQbAAAKGZpcm4gAQD4/8iLFkwAAAhyAQD8/zkQAkwAAAggAQD8/zkQAkwAAAhpAQD8/zkQAkwAAAhuAQD8/zkQAkwAAAhmAQD8/zkQAkwAAAhyAQD8/zkQAk0AAAggAQA8QjkQAodh4Qo=',
  'base64',
);

const expand = (bytes: Buffer) => Buffer.concat([...unzstd(bytes)]);

beforeAll(loadZstd);

test('frames are expanded in small pieces, one frame after another', () => {
  const pieces = [...unzstd(Buffer.concat([FRAME, FRAME]))];
  expect(Buffer.concat(pieces).equals(Buffer.concat([TEXT, TEXT]))).toBe(true);
  expect(Math.max(...pieces.map(({ length }) => length))).toBeLessThanOrEqual(128 * 1024);
});

test('a frame that is cut short, or followed by other bytes, is an error', () => {
  for (let length = 1; length < FRAME.length; length++) expect(() => expand(FRAME.subarray(0, length))).toThrow();
  expect(() => expand(Buffer.concat([FRAME, Buffer.from('not a frame')]))).toThrow('not valid zstd');
});

test('a damaged byte never gives other text', () => {
  for (let at = 0; at < FRAME.length; at++) {
    const damaged = Buffer.from(FRAME).fill((FRAME[at] as number) ^ 0x40, at, at + 1);
    expect(() => expand(damaged), `byte ${at}`).toThrow();
  }
});

test('a caller can stop early, and decoders that are open side by side do not disturb each other', () => {
  const open = unzstd(FRAME);
  const first = open.next().value as Uint8Array;
  const [taken] = unzstd(FRAME);
  expect(taken?.length).toBe(first.length);
  expect(Buffer.concat([first, ...open]).equals(TEXT)).toBe(true);
});
