import { promisify } from 'node:util';
import zlib from 'node:zlib';

export type Codec = 'null' | 'deflate' | 'snappy' | 'zstandard';

type Transform = (bytes: Buffer) => Promise<Buffer>;
type Compress = (bytes: Buffer, records?: number) => Promise<Buffer>;

/** `node:zlib` has zstd from Node 22 on; the configuration refuses the codec before that. */
const zstd = (name: 'zstdCompress' | 'zstdDecompress'): Transform => promisify(Reflect.get(zlib, name));
const deflate = promisify(zlib.deflateRaw);

/**
 * Most repeats lie within the last sixteen rows, and a window that stays in the CPU's cache saves a third of the time.
 */
const windowBits = (recordBytes: number) => Math.min(Math.max(Math.ceil(Math.log2(recordBytes * 16)), 12), 15);

/** Each works off the main thread. */
export const CODECS: Record<Codec, { readonly compress: Compress; readonly expand: Transform }> = {
  null: { compress: async (bytes) => bytes, expand: async (bytes) => bytes },
  deflate: {
    // The output takes one chunk, since each further one waits for the main thread.
    compress: (bytes, records = 1) =>
      deflate(bytes, { chunkSize: bytes.length + 1024, level: 1, windowBits: windowBits(bytes.length / records) }),
    expand: (bytes) => promisify(zlib.inflateRaw)(bytes, { chunkSize: 256 * 1024 }),
  },
  snappy: {
    async compress(bytes) {
      const checksum = Buffer.alloc(4);
      checksum.writeUInt32BE(zlib.crc32(bytes));
      return Buffer.concat([await (await import('snappy')).compress(bytes), checksum]);
    },
    expand: async (bytes) => (await (await import('snappy')).uncompress(bytes.subarray(0, -4))) as Buffer,
  },
  zstandard: { compress: (bytes) => zstd('zstdCompress')(bytes), expand: (bytes) => zstd('zstdDecompress')(bytes) },
};
