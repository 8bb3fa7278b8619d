const ZERO = 0x30;

/** The text of one number or time, built without a string. */
export class DigitBuffer {
  readonly bytes = Buffer.allocUnsafe(128);
  length = 0;

  clear(): this {
    this.length = 0;
    return this;
  }

  char(code: number): this {
    this.bytes[this.length++] = code;
    return this;
  }

  /** The last `width` digits of a whole number below 2^31. */
  padded(value: number, width: number): this {
    let rest = value;
    for (let at = this.length + width - 1; at >= this.length; at--) {
      const tens = (rest / 10) | 0;
      this.bytes[at] = ZERO + rest - tens * 10;
      rest = tens;
    }
    this.length += width;
    return this;
  }

  /** A whole number below 2^53. */
  plain(value: number): this {
    if (value >= 1e9) return this.plain((value - (value % 1e9)) / 1e9).padded(value % 1e9, 9);
    let width = 1;
    for (let limit = 10; limit <= value; limit *= 10) width++;
    return this.padded(value, width);
  }

  toString(): string {
    return this.bytes.toString('latin1', 0, this.length);
  }
}

export const MINUS = 0x2d;
export const POINT = 0x2e;

/** Up to six bytes. The caller has checked that they are there. */
export function littleEndian(data: Buffer, start: number, end: number): number {
  let value = 0;
  for (let at = end - 1; at >= start; at--) value = value * 256 + (data[at] as number);
  return value;
}

export function bigEndian(data: Buffer, start: number, end: number): number {
  let value = 0;
  for (let at = start; at < end; at++) value = value * 256 + (data[at] as number);
  return value;
}
