import { inflateRawSync, inflateSync } from 'node:zlib';
import { unzstd } from '../../../core/zstd.ts';
import { Cursor } from './cursor.ts';
import { unknownInput } from './failure.ts';

export const EVENT_HEADER = 19;
/** No server writes a longer event or value. */
const LONGEST = 2 ** 30 + 2 ** 20;
const FIELD = { end: 0, algorithm: 2, expandedSize: 3 };
const ALGORITHM = { zstd: 0, none: 255 };

/** MariaDB's compressed statement or rows. */
export function inflateEvent(body: Cursor): Buffer {
  const head = body.uint(1);
  if (head >> 4 !== 8) throw unknownInput(`data compressed by method ${head >> 4}`);
  const length = body.bytes(head & 7).readUIntBE(0, head & 7);
  const inflate = head & 8 ? inflateRawSync : inflateSync;
  const bytes = inflate(body.bytes(body.left), { maxOutputLength: Math.min(length + 1, LONGEST) });
  if (bytes.length !== length) throw new RangeError('compressed data has the wrong length');
  return bytes;
}

/** The value of a column that MariaDB stores COMPRESSED. A short one is kept as it is, after a zero. */
export function inflateValue(value: Buffer): Buffer {
  return value[0] ? inflateEvent(new Cursor(value)) : value.subarray(1);
}

/** The events of MySQL's compressed transaction. It is expanded as they are taken, never as a whole. */
export class Payload {
  readonly #pieces: Iterator<Uint8Array>;
  #unread = 0;
  #held: Buffer = Buffer.alloc(0);

  constructor(body: Cursor) {
    const fields = new Map<number, number>();
    for (let field = body.packed(); field !== FIELD.end; field = body.packed()) {
      fields.set(field, body.part(body.packed()).packed());
    }
    const algorithm = fields.get(FIELD.algorithm);
    const bytes = body.bytes(body.left);
    if (algorithm !== ALGORITHM.zstd && algorithm !== ALGORITHM.none) {
      throw unknownInput(`a transaction compressed by method ${algorithm}`);
    }
    this.#unread = fields.get(FIELD.expandedSize) ?? bytes.length;
    this.#pieces = algorithm === ALGORITHM.zstd ? unzstd(bytes) : [bytes].values();
  }

  next(): Buffer | undefined {
    if (this.#unread === 0) {
      if (this.#held.length > 0 || !this.#pieces.next().done) throw new RangeError('a transaction is too long');
      return undefined;
    }
    this.#fill(EVENT_HEADER);
    const size = this.#held.readUInt32LE(9);
    if (size < EVENT_HEADER || size > Math.min(this.#unread, LONGEST)) throw new RangeError('an impossible length');
    this.#fill(size);
    const event = this.#held.subarray(0, size);
    this.#held = this.#held.subarray(size);
    this.#unread -= size;
    return event;
  }

  /** Frees the decoder, if the events were not all taken. */
  close(): void {
    this.#pieces.return?.();
  }

  #fill(size: number): void {
    if (this.#held.length >= size) return;
    const parts: Uint8Array[] = [this.#held];
    for (let length = this.#held.length; length < size; ) {
      const piece = this.#pieces.next();
      if (piece.done) throw new RangeError('a transaction is cut short');
      parts.push(piece.value);
      length += piece.value.length;
    }
    this.#held = Buffer.concat(parts);
  }
}
