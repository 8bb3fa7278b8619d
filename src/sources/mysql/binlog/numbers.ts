import { bigEndian, type Digits, digits, littleEndian, MINUS, POINT } from './digits.ts';
import type { Codec } from './sink.ts';

export function integerCodec(bytes: number, unsigned: boolean): Codec {
  if (bytes === 8) {
    return (sink, data, start, end) => {
      // Below 2^48, as most are, it needs no BigInt.
      if (data[end - 1] === 0 && data[end - 2] === 0)
        digits
          .clear()
          .plain(littleEndian(data, start, end - 2))
          .addTo(sink);
      else sink.text(String(unsigned ? data.readBigUInt64LE(start) : data.readBigInt64LE(start)));
    };
  }
  const range = 256 ** bytes;
  const firstNegative = unsigned ? range : range / 2;
  return (sink, data, start, end) => {
    const value = littleEndian(data, start, end);
    if (value < firstNegative) digits.clear().plain(value).addTo(sink);
    else
      digits
        .clear()
        .char(MINUS)
        .plain(range - value)
        .addTo(sink);
  };
}

export const yearCodec: Codec = (sink, data, start) => {
  const year = data[start] as number;
  digits
    .clear()
    .plain(year && 1900 + year)
    .addTo(sink);
};

export const bitsCodec: Codec = (sink, data, start, end) => {
  if (end - start <= 6)
    digits
      .clear()
      .plain(bigEndian(data, start, end))
      .addTo(sink);
  else sink.text(String(BigInt(`0x${data.toString('hex', start, end)}`)));
};

/** The shortest text that reads back as the same 32-bit float. */
export function singleText(value: number): string {
  for (let precision = 6; precision < 9; precision++) {
    const short = Number(value.toPrecision(precision));
    if (Math.fround(short) === value) return String(short);
  }
  return String(Number(value.toPrecision(9)));
}

export const floatCodec: Codec = (sink, data, start) => sink.text(singleText(data.readFloatLE(start)));
export const doubleCodec: Codec = (sink, data, start) => sink.text(String(data.readDoubleLE(start)));

/** A decimal is stored in groups of nine digits, counted from the point. These are a group's bytes by its digits. */
const GROUP_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const GROUP_LIMIT = GROUP_BYTES.map((_, count) => 10 ** count);

const bytesOf = (count: number) => Math.floor(count / 9) * 4 + (GROUP_BYTES[count % 9] as number);

export function decimalSize(precision: number, scale: number): number {
  if (precision < 1 || precision > 81 || scale > precision) throw new RangeError('a decimal has impossible digits');
  return bytesOf(precision - scale) + bytesOf(scale);
}

/** The first bit is inverted, and a negative number has every bit inverted. */
export function decimalDigits(data: Buffer, start: number, precision: number, scale: number): Digits {
  const mask = (data[start] as number) & 0x80 ? 0 : 0xff;
  digits.clear();
  if (mask) digits.char(MINUS);
  let at = start;
  let begun = false;
  for (let left = precision; left > 0; ) {
    const count = left > scale ? (left - scale) % 9 || 9 : Math.min(left, 9);
    let group = 0;
    for (const end = at + (GROUP_BYTES[count] as number); at < end; at++) {
      group = group * 256 + ((data[at] as number) ^ mask ^ (at === start ? 0x80 : 0));
    }
    if (group >= (GROUP_LIMIT[count] as number)) throw new RangeError('a decimal has impossible digits');
    if (left === scale) {
      if (!begun) digits.plain(0);
      digits.char(POINT);
      begun = true;
    }
    if (begun) digits.padded(group, count);
    else if (group > 0) digits.plain(group);
    begun ||= group > 0;
    left -= count;
  }
  return begun ? digits : digits.plain(0);
}

export function decimalCodec(precision: number, scale: number): Codec {
  return (sink, data, start) => decimalDigits(data, start, precision, scale).addTo(sink);
}

export const vectorCodec: Codec = (sink, data, start, end) => {
  if ((end - start) % 4 !== 0) throw new RangeError('a vector holds part of a number');
  const numbers = Array.from({ length: (end - start) / 4 }, (_, index) => data.readFloatLE(start + 4 * index));
  if (numbers.every(Number.isFinite)) sink.text(`[${numbers.map(singleText).join(',')}]`);
  else sink.invalidValue('holds a number that is not finite', `[${numbers.join(',')}]`);
};
