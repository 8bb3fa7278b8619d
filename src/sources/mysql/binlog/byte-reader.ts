/** Reads little-endian fields from `data[at, end)`, and throws a `RangeError` at one that runs past the end. */
export class ByteReader {
  readonly data: Buffer;
  readonly end: number;
  at: number;

  constructor(data: Buffer, at = 0, end = data.length) {
    this.data = data;
    this.at = at;
    this.end = end;
  }

  get remaining(): number {
    return this.end - this.at;
  }

  /** Returns where the skipped bytes start. */
  skip(bytes: number): number {
    if (!(bytes >= 0 && bytes <= this.remaining)) throw new RangeError('a field runs past its end');
    this.at += bytes;
    return this.at - bytes;
  }

  /** Exact below 2^53. */
  uint(bytes: number): number {
    const start = this.skip(bytes);
    let value = 0;
    for (let at = start + bytes - 1; at >= start; at--) value = value * 256 + (this.data[at] as number);
    return value;
  }

  bigint(): bigint {
    return this.data.readBigUInt64LE(this.skip(8));
  }

  /** The protocol's length-encoded integer. */
  lengthEncoded(): number {
    const first = this.uint(1);
    if (first < 251) return first;
    if (first === 251 || first === 255) throw new RangeError('a length is not a number');
    return this.uint(first === 252 ? 2 : first === 253 ? 3 : 8);
  }

  /**
   * The variable-length integer of MySQL's newer events. The lowest set bits of its first byte count the bytes that
   * follow.
   */
  varLength(): bigint {
    const first = this.uint(1);
    if (first === 0xff) return this.bigint();
    let more = 0;
    while (first & (1 << more)) more++;
    let value = BigInt(first);
    for (let index = 1; index <= more; index++) value |= BigInt(this.uint(1)) << BigInt(8 * index);
    return value >> BigInt(more + 1);
  }

  bytes(length: number): Buffer {
    return this.data.subarray(this.skip(length), this.at);
  }

  text(length: number, encoding: BufferEncoding = 'utf8'): string {
    return this.data.toString(encoding, this.skip(length), this.at);
  }

  /** A reader for the next `length` bytes, which this one skips. */
  slice(length: number): ByteReader {
    return new ByteReader(this.data, this.skip(length), this.at);
  }
}
