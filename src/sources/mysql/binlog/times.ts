import { bigEndian, DigitBuffer, littleEndian, MINUS, POINT } from './digit-buffer.ts';
import type { Converter, RowWriter } from './row-writer.ts';

const COLON = 0x3a;
const PLUS = 0x2b;
const SPACE = 0x20;
const DAY = 86_400;

/** Fields are written as they are stored, so a zero month or a 31st of February does not roll over. */
const date = (text: DigitBuffer, year: number, month: number, day: number): DigitBuffer =>
  text.clear().padded(year, 4).char(MINUS).padded(month, 2).char(MINUS).padded(day, 2);

const clock = (text: DigitBuffer, hour: number, minute: number, second: number): DigitBuffer =>
  text
    .padded(hour, hour > 99 ? 3 : 2)
    .char(COLON)
    .padded(minute, 2)
    .char(COLON)
    .padded(second, 2);

/** `fields` has ten bits of hours, then six each of minutes and seconds. */
const packedClock = (text: DigitBuffer, fields: number): DigitBuffer =>
  clock(text, fields >> 12, (fields >> 6) & 63, fields & 63);

/** `fields` has the year times 13 plus the month, then five bits of days and 17 of the time of day. */
function packedDate(text: DigitBuffer, fields: number): DigitBuffer {
  const days = Math.floor(fields / 2 ** 17);
  return date(text, Math.floor((days >> 5) / 13), (days >> 5) % 13, days & 31);
}

const packedDatetime = (text: DigitBuffer, fields: number): DigitBuffer =>
  packedClock(packedDate(text, fields).char(SPACE), fields % 2 ** 17);

/** A fraction is stored as an even number of digits. */
function fraction(text: DigitBuffer, stored: number, precision: number): DigitBuffer {
  return precision === 0 ? text : text.char(POINT).padded(precision % 2 ? Math.floor(stored / 10) : stored, precision);
}

export function fractionSize(precision: number): number {
  if (precision > 6) throw new RangeError('a time has too many digits');
  return (precision + 1) >> 1;
}

export const dateConverter: Converter = (row, data, start, end) => {
  const fields = littleEndian(data, start, end);
  row.addDigits(date(row.digits, fields >> 9, (fields >> 5) & 15, fields & 31));
};

export function datetimeConverter(precision: number): Converter {
  return (row, data, start, end) => {
    const fields = bigEndian(data, start, start + 5) - 2 ** 39;
    if (fields < 0) throw new RangeError('a date is negative');
    row.addDigits(fraction(packedDatetime(row.digits, fields), bigEndian(data, start + 5, end), precision));
  };
}

/** The time and its fraction are one number, to which half its range was added. */
export function timeConverter(precision: number): Converter {
  const unit = 256 ** fractionSize(precision);
  return (row, data, start, end) => {
    const signed = bigEndian(data, start, end) - 2 ** 23 * unit;
    const length = Math.abs(signed);
    const text = row.digits.clear();
    if (signed < 0) text.char(MINUS);
    row.addDigits(fraction(packedClock(text, Math.floor(length / unit)), length % unit, precision));
  };
}

/** Writes TIMESTAMP values in UTC. It keeps the last date that it computed, which neighbouring rows mostly share. */
class InstantWriter {
  #daysSince1970 = 0;
  #year = 1970;
  #month = 1;
  #day = 1;

  add(row: RowWriter, seconds: number, stored: number, precision: number): void {
    const days = Math.floor(seconds / DAY);
    if (days !== this.#daysSince1970) this.#moveTo(days);
    const isZero = seconds === 0 && stored === 0;
    const text = isZero ? date(row.digits, 0, 0, 0) : date(row.digits, this.#year, this.#month, this.#day);
    clock(text.char(SPACE), Math.floor((seconds % DAY) / 3600), Math.floor((seconds % 3600) / 60), seconds % 60);
    row.addDigits(fraction(text, stored, precision).char(PLUS).padded(0, 2).char(COLON).padded(0, 2));
  }

  #moveTo(days: number): void {
    const midnight = new Date(days * DAY * 1000);
    this.#daysSince1970 = days;
    this.#year = midnight.getUTCFullYear();
    this.#month = midnight.getUTCMonth() + 1;
    this.#day = midnight.getUTCDate();
  }
}

export function timestampConverter(precision: number): Converter {
  const instants = new InstantWriter();
  return (row, data, start, end) =>
    instants.add(row, bigEndian(data, start, start + 4), bigEndian(data, start + 4, end), precision);
}

export function oldTimestampConverter(): Converter {
  const instants = new InstantWriter();
  return (row, data, start, end) => instants.add(row, littleEndian(data, start, end), 0, 0);
}

/** The old types are numbers whose decimal digits are the fields. */
export const oldDatetimeConverter: Converter = (row, data, start) => {
  const text = String(data.readBigUInt64LE(start)).padStart(14, '0');
  row.text(text.replace(/(....)(..)(..)(..)(..)(..)/, '$1-$2-$3 $4:$5:$6'));
};

export const oldTimeConverter: Converter = (row, data, start) => {
  const signed = data.readIntLE(start, 3);
  const text = String(Math.abs(signed)).padStart(6, '0');
  row.text((signed < 0 ? '-' : '') + text.replace(/(..)(..)$/, ':$1:$2'));
};

/** A date or time inside a JSON value: its fields, and 24 bits of microseconds. */
export function packedText(kind: 'date' | 'time' | 'datetime', packed: bigint): string {
  const length = packed < 0n ? -packed : packed;
  const fields = Number(length >> 24n);
  const digits = new DigitBuffer();
  if (kind === 'date') return packedDate(digits, fields).toString();
  const text = kind === 'time' ? packedClock(digits, fields % 2 ** 22) : packedDatetime(digits, fields);
  return (packed < 0n ? '-' : '') + fraction(text, Number(length & 0xffffffn), 6).toString();
}
