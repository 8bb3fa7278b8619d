import { promisify } from 'node:util';
import zlib from 'node:zlib';
import type { Codec } from '../../core/copy-block.ts';

interface Compression {
  /** Works on a thread of Node's own pool. */
  compress(bytes: Buffer, records?: number): Promise<Buffer>;
  expand(bytes: Buffer): Promise<Buffer>;
}

/** `node:zlib` has zstd from Node 22 on; the configuration refuses the codec before that. */
const zstd = (name: 'zstdCompress' | 'zstdDecompress') => Reflect.get(zlib, name);
const unchanged = async (bytes: Buffer) => bytes;

function deflateOptions(bytes: Buffer, records = 1): zlib.ZlibOptions {
  // Most repeats lie within the last sixteen rows, and a window that stays in the CPU's cache saves a third of the time.
  const windowBits = Math.min(Math.max(Math.ceil(Math.log2((bytes.length / records) * 16)), 12), 15);
  // The output takes one chunk, since each further one waits for the main thread.
  return { chunkSize: bytes.length + 1024, level: 1, windowBits };
}

/** Avro ends a snappy block with the checksum of the bytes before compression. */
function withChecksum(compressed: Buffer, bytes: Buffer): Buffer {
  const checksum = Buffer.alloc(4);
  checksum.writeUInt32BE(zlib.crc32(bytes));
  return Buffer.concat([compressed, checksum]);
}

export const CODECS: Record<Codec, Compression> = {
  null: { compress: unchanged, expand: unchanged },
  deflate: {
    compress: (bytes, records) => promisify(zlib.deflateRaw)(bytes, deflateOptions(bytes, records)),
    expand: (bytes) => promisify(zlib.inflateRaw)(bytes, { chunkSize: 256 * 1024 }),
  },
  snappy: {
    compress: async (bytes) => withChecksum(await (await import('snappy')).compress(bytes), bytes),
    expand: async (bytes) => (await (await import('snappy')).uncompress(bytes.subarray(0, -4))) as Buffer,
  },
  zstandard: {
    compress: (bytes) => promisify(zstd('zstdCompress'))(bytes),
    expand: (bytes) => promisify(zstd('zstdDecompress'))(bytes),
  },
};
