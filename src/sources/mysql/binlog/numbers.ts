import { bigEndian, type DigitBuffer, littleEndian, MINUS, POINT } from './digit-buffer.ts';
import type { Converter, RowWriter } from './row-writer.ts';

export function integerConverter(bytes: number, unsigned: boolean): Converter {
  if (bytes === 8) return bigintConverter(unsigned);
  const range = 256 ** bytes;
  const firstNegative = unsigned ? range : range / 2;
  return (row, data, start, end) => {
    const value = littleEndian(data, start, end);
    const digits = row.digits.clear();
    row.addDigits(value < firstNegative ? digits.plain(value) : digits.char(MINUS).plain(range - value));
  };
}

function bigintConverter(unsigned: boolean): Converter {
  return (row, data, start, end) => {
    // Most values are below 2^48, and need no BigInt.
    const isSmall = data[end - 1] === 0 && data[end - 2] === 0;
    if (isSmall) addNumber(row, littleEndian(data, start, end - 2));
    else row.text(String(unsigned ? data.readBigUInt64LE(start) : data.readBigInt64LE(start)));
  };
}

function addNumber(row: RowWriter, value: number): void {
  row.addDigits(row.digits.clear().plain(value));
}

export const yearConverter: Converter = (row, data, start) => {
  const stored = data[start] as number;
  addNumber(row, stored === 0 ? 0 : 1900 + stored);
};

export const bitsConverter: Converter = (row, data, start, end) => {
  if (end - start <= 6) addNumber(row, bigEndian(data, start, end));
  else row.text(String(BigInt(`0x${data.toString('hex', start, end)}`)));
};

/** The shortest text that reads back as the same 32-bit float. */
export function singleText(value: number): string {
  for (let precision = 6; precision < 9; precision++) {
    const short = Number(value.toPrecision(precision));
    if (Math.fround(short) === value) return String(short);
  }
  return String(Number(value.toPrecision(9)));
}

export const floatConverter: Converter = (row, data, start) => row.text(singleText(data.readFloatLE(start)));
export const doubleConverter: Converter = (row, data, start) => row.text(String(data.readDoubleLE(start)));

/** A decimal is stored in groups of nine digits, counted from the point. These are a group's bytes by its digits. */
const GROUP_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
const GROUP_LIMIT = GROUP_BYTES.map((_, count) => 10 ** count);

const bytesOf = (count: number) => Math.floor(count / 9) * 4 + (GROUP_BYTES[count % 9] as number);

export function decimalSize(precision: number, scale: number): number {
  if (precision < 1 || precision > 81 || scale > precision) throw new RangeError('a decimal has impossible digits');
  return bytesOf(precision - scale) + bytesOf(scale);
}

/** Writes a stored decimal into `digits`. Its first bit is inverted, and a negative number has every bit inverted. */
export function decimalDigits(
  digits: DigitBuffer,
  data: Buffer,
  start: number,
  precision: number,
  scale: number,
): DigitBuffer {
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

export function decimalConverter(precision: number, scale: number): Converter {
  return (row, data, start) => row.addDigits(decimalDigits(row.digits, data, start, precision, scale));
}

export const vectorConverter: Converter = (row, data, start, end) => {
  if ((end - start) % 4 !== 0) throw new RangeError('a vector holds part of a number');
  const numbers = Array.from({ length: (end - start) / 4 }, (_, index) => data.readFloatLE(start + 4 * index));
  if (numbers.every(Number.isFinite)) row.text(`[${numbers.map(singleText).join(',')}]`);
  else row.invalidValue('holds a number that is not finite', `[${numbers.join(',')}]`);
};
