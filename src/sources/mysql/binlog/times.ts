import { bigEndian, type Digits, digits, littleEndian, MINUS, POINT } from './digits.ts';
import type { Codec, Sink } from './sink.ts';

const COLON = 0x3a;
const SPACE = 0x20;
const DAY = 86_400;

/** Fields are spelled as they are stored, so a zero month or a 31st of February does not roll over. */
const date = (year: number, month: number, day: number): Digits =>
  digits.clear().padded(year, 4).char(MINUS).padded(month, 2).char(MINUS).padded(day, 2);

const clock = (text: Digits, hour: number, minute: number, second: number): Digits =>
  text
    .padded(hour, hour > 99 ? 3 : 2)
    .char(COLON)
    .padded(minute, 2)
    .char(COLON)
    .padded(second, 2);

/** `fields` has ten bits of hours, then six each of minutes and seconds. */
const packedClock = (text: Digits, fields: number): Digits =>
  clock(text, fields >> 12, (fields >> 6) & 63, fields & 63);

/** `fields` has the year times 13 plus the month, then five bits of days and 17 of the time of day. */
function packedDate(fields: number): Digits {
  const days = Math.floor(fields / 2 ** 17);
  return date(Math.floor((days >> 5) / 13), (days >> 5) % 13, days & 31);
}

const packedDatetime = (fields: number): Digits => packedClock(packedDate(fields).char(SPACE), fields % 2 ** 17);

/** A fraction is stored as an even number of digits. */
function fraction(text: Digits, stored: number, count: number): Digits {
  return count === 0 ? text : text.char(POINT).padded(count % 2 ? Math.floor(stored / 10) : stored, count);
}

export function fractionSize(count: number): number {
  if (count > 6) throw new RangeError('a time has too many digits');
  return (count + 1) >> 1;
}

export const dateCodec: Codec = (sink, data, start, end) => {
  const fields = littleEndian(data, start, end);
  date(fields >> 9, (fields >> 5) & 15, fields & 31).addTo(sink);
};

export function datetimeCodec(count: number): Codec {
  return (sink, data, start, end) => {
    const fields = bigEndian(data, start, start + 5) - 2 ** 39;
    if (fields < 0) throw new RangeError('a date is negative');
    fraction(packedDatetime(fields), bigEndian(data, start + 5, end), count).addTo(sink);
  };
}

/** The time and its fraction are one number, to which half its range was added. */
export function timeCodec(count: number): Codec {
  const unit = 256 ** fractionSize(count);
  return (sink, data, start, end) => {
    const signed = bigEndian(data, start, end) - 2 ** 23 * unit;
    const length = Math.abs(signed);
    if (signed < 0) digits.clear().char(MINUS);
    else digits.clear();
    fraction(packedClock(digits, Math.floor(length / unit)), length % unit, count).addTo(sink);
  };
}

/** The last day that was spelled, as rows near one another mostly share it. */
const last = { number: 0, year: 1970, month: 1, day: 1 };

function instant(sink: Sink, seconds: number, stored: number, count: number): void {
  const number = Math.floor(seconds / DAY);
  if (number !== last.number) {
    const day = new Date(number * DAY * 1000);
    Object.assign(last, { number, year: day.getUTCFullYear(), month: day.getUTCMonth() + 1, day: day.getUTCDate() });
  }
  const text = seconds === 0 && stored === 0 ? date(0, 0, 0) : date(last.year, last.month, last.day);
  clock(text.char(SPACE), Math.floor((seconds % DAY) / 3600), Math.floor((seconds % 3600) / 60), seconds % 60);
  fraction(text, stored, count).char(0x2b).padded(0, 2).char(COLON).padded(0, 2).addTo(sink);
}

export function timestampCodec(count: number): Codec {
  return (sink, data, start, end) =>
    instant(sink, bigEndian(data, start, start + 4), bigEndian(data, start + 4, end), count);
}

export const oldTimestampCodec: Codec = (sink, data, start, end) => instant(sink, littleEndian(data, start, end), 0, 0);

/** The old types are numbers whose decimal digits are the fields. */
export const oldDatetimeCodec: Codec = (sink, data, start) => {
  const text = String(data.readBigUInt64LE(start)).padStart(14, '0');
  sink.text(text.replace(/(....)(..)(..)(..)(..)(..)/, '$1-$2-$3 $4:$5:$6'));
};

export const oldTimeCodec: Codec = (sink, data, start) => {
  const signed = data.readIntLE(start, 3);
  const text = String(Math.abs(signed)).padStart(6, '0');
  sink.text((signed < 0 ? '-' : '') + text.replace(/(..)(..)$/, ':$1:$2'));
};

/** A date or time inside a JSON value: its fields, and 24 bits of microseconds. */
export function packedText(kind: 'date' | 'time' | 'datetime', packed: bigint): string {
  const length = packed < 0n ? -packed : packed;
  const fields = Number(length >> 24n);
  if (kind === 'date') return packedDate(fields).toString();
  const text = kind === 'time' ? packedClock(digits.clear(), fields % 2 ** 22) : packedDatetime(fields);
  return (packed < 0n ? '-' : '') + fraction(text, Number(length & 0xffffffn), 6).toString();
}
