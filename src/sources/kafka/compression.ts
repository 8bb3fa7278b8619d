import zlib from 'node:zlib';
import { compressionsAlgorithms } from '@platformatic/kafka';
import { decompress as unzstd } from 'fzstd';
import { uncompressSync } from 'snappy';

/** Java's producer frames snappy blocks behind this mark and two version numbers. librdkafka sends one bare block. */
const XERIAL = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEAD = 16;

/** Node has zstd from version 22. */
const { zstdDecompressSync } = zlib as { zstdDecompressSync?: (bytes: Buffer) => Buffer };

/** By the number that a batch's attributes hold. */
export const CODECS: readonly ((bytes: Buffer) => Buffer)[] = [
  (bytes) => bytes,
  (bytes) => zlib.gunzipSync(bytes),
  unsnappy,
  (bytes) => compressionsAlgorithms.lz4.decompressSync(bytes),
  zstdDecompressSync ?? ((bytes) => Buffer.from(unzstd(bytes))),
];

function unsnappy(bytes: Buffer): Buffer {
  const block = (start: number, end: number) =>
    uncompressSync(bytes.subarray(start, end), { asBuffer: true }) as Buffer;
  if (!bytes.subarray(0, XERIAL.length).equals(XERIAL)) return block(0, bytes.length);
  const blocks: Buffer[] = [];
  for (let at = XERIAL_HEAD; at < bytes.length; ) {
    const end = at + 4 + bytes.readUInt32BE(at);
    blocks.push(block(at + 4, end));
    at = end;
  }
  return Buffer.concat(blocks);
}
