import { RecordFault } from '../../../formats/fault.ts';
import { trailError } from '../errors.ts';

/** Reads numbers in one byte order. A read past the end is a `RecordFault`. */
export class ByteOrder {
  readonly little: boolean;

  constructor(little: boolean) {
    this.little = little;
  }

  u16(bytes: Buffer, at: number): number {
    if (at + 2 > bytes.length) throw damaged('a field is cut short');
    const first = bytes[at] as number;
    const second = bytes[at + 1] as number;
    return this.little ? first | (second << 8) : (first << 8) | second;
  }

  u32(bytes: Buffer, at: number): number {
    const first = this.u16(bytes, at);
    const second = this.u16(bytes, at + 2);
    return this.little ? first + second * 0x10000 : first * 0x10000 + second;
  }

  u64(bytes: Buffer, at: number): bigint {
    if (at + 8 > bytes.length) throw damaged('a field is cut short');
    return this.little ? bytes.readBigUInt64LE(at) : bytes.readBigUInt64BE(at);
  }

  get other(): ByteOrder {
    return this.little ? BIG : LITTLE;
  }
}

export const BIG = new ByteOrder(false);
export const LITTLE = new ByteOrder(true);

export function damaged(reason: string): RecordFault {
  return new RecordFault(`The record is damaged or encrypted: ${reason}`, trailError.kind('TRAIL_DAMAGED'));
}

export function unsupported(what: string): RecordFault {
  return new RecordFault(`firn cannot read ${what}`, trailError.kind('TRAIL_UNSUPPORTED'));
}

const isDamage = (fault: unknown) => fault instanceof RecordFault && fault.code === 'TRAIL_DAMAGED';

/** A trail does not state the byte order of its parts, so each is read in the order that makes its lengths add up. */
export function inEitherOrder<T>(likely: ByteOrder, read: (order: ByteOrder) => T): T {
  try {
    return read(likely);
  } catch (fault) {
    if (!isDamage(fault)) throw fault;
    try {
      return read(likely.other);
    } catch (second) {
      throw isDamage(second) ? fault : second;
    }
  }
}

/**
 * Splits bytes into tokens: an id, an info byte, a length and a payload. Tokens marked as unset are left out.
 * In `metadata`, bit 0x40 of the info byte makes the length four bytes.
 */
export function tokensOf(bytes: Buffer | undefined, order: ByteOrder, metadata = false): Map<number, Buffer> {
  const tokens = new Map<number, Buffer>();
  for (let at = 0; bytes && at < bytes.length; ) {
    const id = bytes[at] as number;
    const info = bytes[at + 1] ?? 0;
    const long = metadata && info !== 0xff && (info & 0x40) !== 0;
    const start = at + (long ? 6 : 4);
    at = start + (long ? order.u32(bytes, at + 2) : order.u16(bytes, at + 2));
    if (at > bytes.length) throw damaged('a token is longer than what holds it');
    if (info !== 0xff) tokens.set(id, bytes.subarray(start, at));
  }
  return tokens;
}
