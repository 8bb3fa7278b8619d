import { finished } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import iconv from 'iconv-lite';
import { damageOf } from './charset.ts';
import { trailError } from './errors.ts';
import type { FileBytes } from './file-bytes.ts';

/** Deflate can expand a thousandfold, so this bounds a chunk of a gzip file at 32 MB. */
const PACKED_CHUNK = 32 * 1024;
const NOT_UTF8 = Buffer.of(0xff);

/** A file's content, unpacked, and converted to UTF-8 if `charset` names another encoding. Offsets count these bytes. */
export class FileContent {
  readonly file: FileBytes;
  readonly #charset: string;
  readonly #packedStart = new FirstBytes();
  readonly #start = new FirstBytes();
  #gzip: Gzip | undefined;
  #transcode: ((bytes: Buffer) => Buffer) | undefined;

  constructor(file: FileBytes, charset = 'utf8') {
    this.file = file;
    this.#charset = charset;
  }

  /** Whether its offsets are the file's own. Known after the first `read`. */
  get plain(): boolean {
    return !this.#gzip && !this.#transcode;
  }

  /** Whether it is converted from another encoding. Known after the first `read`. */
  get converted(): boolean {
    return this.#transcode !== undefined;
  }

  /** Null if there is no more for now. The result is valid until the next call. */
  async read(): Promise<Buffer | null> {
    for (;;) {
      this.#gzip?.throwFailure();
      const raw = await this.file.read(this.#gzip || !this.#packedStart.passed ? PACKED_CHUNK : undefined);
      if (!raw) return null;
      let bytes = this.#packedStart.pass(raw, (first) => {
        if (first.readUInt16BE(0) === 0x1f8b) this.#gzip = new Gzip(this.file.path);
      });
      if (this.#gzip) bytes = await this.#gzip.unpack(bytes);
      bytes = this.#start.pass(bytes, (first) => {
        if (this.#charset !== 'utf8' && !isBinaryTrail(first)) this.#transcode = transcoder(this.#charset);
      });
      if (this.#transcode) bytes = this.#transcode(bytes);
      if (bytes.length > 0) return bytes;
    }
  }

  /** Whether the file is complete, and not cut inside a gzip stream. Nothing can be read afterwards. */
  async end(): Promise<boolean> {
    return this.#packedStart.isDrained && this.#start.isDrained && (!this.#gzip || (await this.#gzip.end()));
  }

  close(): Promise<void> {
    this.#gzip?.close();
    return this.file.close();
  }
}

/**
 * Holds back a stream's first byte until the second has come, as gzip and binary trails are recognised by two bytes.
 */
class FirstBytes {
  passed = false;
  #held = Buffer.alloc(0);

  get isDrained(): boolean {
    return this.passed || this.#held.toString().trim() === '';
  }

  pass(bytes: Buffer, look: (first: Buffer) => void): Buffer {
    if (this.passed) return bytes;
    const first = Buffer.concat([this.#held, bytes]);
    this.passed = first.length >= 2;
    this.#held = this.passed ? Buffer.alloc(0) : first;
    if (this.passed) look(first);
    return this.passed ? first : Buffer.alloc(0);
  }
}

class Gzip {
  readonly #stream = createGunzip({ chunkSize: 64 * 1024 });
  readonly #chunks: Buffer[] = [];
  readonly #path: string;
  #error: NodeJS.ErrnoException | undefined;
  #wake = () => {};

  constructor(path: string) {
    this.#path = path;
    this.#stream.on('data', (chunk) => this.#chunks.push(chunk));
    this.#stream.on('error', (error) => {
      this.#error = error;
      this.#wake();
    });
  }

  /** A failure is kept for the next call, so that what came before it is read first. */
  async unpack(bytes: Buffer): Promise<Buffer> {
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      this.#stream.write(Buffer.from(bytes), () => setImmediate(resolve));
    });
    return Buffer.concat(this.#chunks.splice(0));
  }

  throwFailure(): void {
    if (!this.#error) return;
    throw trailError('TRAIL_DAMAGED', `The gzip file is damaged: ${this.#error.message}`, { place: this.#path });
  }

  async end(): Promise<boolean> {
    await finished(this.#stream.end()).catch(() => {});
    if (this.#error?.code === 'Z_BUF_ERROR') return false;
    this.throwFailure();
    return true;
  }

  close(): void {
    this.#stream.destroy();
  }
}

export function isBinaryTrail(first: Buffer): boolean {
  return (first[0] === 0x46 && first[1] === 0) || (first[0] === 0x47 && first[1] === 1);
}

/** What is invalid in `encoding` becomes invalid UTF-8, so that the record that holds it is refused in its turn. */
function transcoder(encoding: string): (bytes: Buffer) => Buffer {
  const decoder = iconv.getDecoder(encoding as iconv.Encoding);
  const damage = damageOf(encoding);
  let half = '';
  return (bytes) => {
    const text = half + decoder.write(bytes);
    half = /[\uD800-\uDBFF]/.test(text.slice(-1)) ? text.slice(-1) : '';
    const pieces = text.slice(0, text.length - half.length).split(damage);
    return Buffer.concat(pieces.flatMap((piece) => [NOT_UTF8, Buffer.from(piece)]).slice(1));
  };
}
