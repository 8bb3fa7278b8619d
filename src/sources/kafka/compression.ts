import zlib from 'node:zlib';
import { compressionsAlgorithms } from '@platformatic/kafka';
import { uncompressSync } from 'snappy';
import { unzstd } from '../../core/zstd.ts';

/** Java's producer frames snappy blocks behind this mark and two version numbers. librdkafka sends one bare block. */
const XERIAL = Buffer.from('\x82SNAPPY\0', 'latin1');
const XERIAL_HEAD = 16;

/** Decompressors, by the codec number in a batch's attributes. The one for zstd needs `loadZstd` first. */
export const CODECS: readonly ((bytes: Buffer) => Buffer)[] = [
  (bytes) => bytes,
  (bytes) => zlib.gunzipSync(bytes),
  unsnappy,
  (bytes) => compressionsAlgorithms.lz4.decompressSync(bytes),
  (bytes) => Buffer.concat([...unzstd(bytes)]),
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
