import { inflateRawSync, inflateSync } from 'node:zlib';
import { unzstd } from '../../../core/zstd.ts';
import { ByteReader } from './byte-reader.ts';
import { unknownInput } from './failure.ts';

export const EVENT_HEADER = 19;
/** No server writes a longer event or value. */
const MAX_EVENT_BYTES = 2 ** 30 + 2 ** 20;
const FIELD = { end: 0, algorithm: 2, expandedSize: 3 };
const ALGORITHM = { zstd: 0, none: 255 };

/** MariaDB's compressed statement or rows. */
export function inflateEvent(body: ByteReader): Buffer {
  const head = body.uint(1);
  if (head >> 4 !== 8) throw unknownInput(`data compressed by method ${head >> 4}`);
  const length = body.bytes(head & 7).readUIntBE(0, head & 7);
  const inflate = head & 8 ? inflateRawSync : inflateSync;
  const bytes = inflate(body.bytes(body.remaining), { maxOutputLength: Math.min(length + 1, MAX_EVENT_BYTES) });
  if (bytes.length !== length) throw new RangeError('compressed data has the wrong length');
  return bytes;
}

/** The value of a column that MariaDB stores COMPRESSED. A short one is kept as it is, after a zero. */
export function inflateValue(value: Buffer): Buffer {
  return value[0] ? inflateEvent(new ByteReader(value)) : value.subarray(1);
}

/** The events of MySQL's compressed transaction. It is expanded as they are taken, never as a whole. */
export class CompressedTransaction {
  readonly #pieces: Iterator<Uint8Array>;
  #unread = 0;
  #buffered: Buffer = Buffer.alloc(0);

  constructor(body: ByteReader) {
    const fields = new Map<number, number>();
    for (let field = body.lengthEncoded(); field !== FIELD.end; field = body.lengthEncoded()) {
      fields.set(field, body.slice(body.lengthEncoded()).lengthEncoded());
    }
    const algorithm = fields.get(FIELD.algorithm);
    const bytes = body.bytes(body.remaining);
    if (algorithm !== ALGORITHM.zstd && algorithm !== ALGORITHM.none) {
      throw unknownInput(`a transaction compressed by method ${algorithm}`);
    }
    this.#unread = fields.get(FIELD.expandedSize) ?? bytes.length;
    this.#pieces = algorithm === ALGORITHM.zstd ? unzstd(bytes) : [bytes].values();
  }

  /** The next event, with its header, or undefined after the last. */
  next(): Buffer | undefined {
    if (this.#unread === 0) {
      if (this.#buffered.length > 0 || !this.#pieces.next().done) throw new RangeError('a transaction is too long');
      return undefined;
    }
    this.#fill(EVENT_HEADER);
    const size = this.#buffered.readUInt32LE(9);
    if (size < EVENT_HEADER || size > Math.min(this.#unread, MAX_EVENT_BYTES))
      throw new RangeError('an impossible length');
    this.#fill(size);
    const event = this.#buffered.subarray(0, size);
    this.#buffered = this.#buffered.subarray(size);
    this.#unread -= size;
    return event;
  }

  /** Frees the decoder, if the events were not all taken. */
  close(): void {
    this.#pieces.return?.();
  }

  #fill(size: number): void {
    if (this.#buffered.length >= size) return;
    const parts: Uint8Array[] = [this.#buffered];
    for (let length = this.#buffered.length; length < size; ) {
      const piece = this.#pieces.next();
      if (piece.done) throw new RangeError('a transaction is cut short');
      parts.push(piece.value);
      length += piece.value.length;
    }
    this.#buffered = Buffer.concat(parts);
  }
}
