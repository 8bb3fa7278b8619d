import type { Calendar, ColumnType } from '../../core/target-table.ts';
import { bad, type Coercer, isDigit, skipDigits } from './coercer.ts';
import { CLOCK, cut, isDay, round, type Temporal, TimestampText } from './timestamp-text.ts';

/** What every target holds. */
export const COMMON_CALENDAR: Calendar = { firstYear: 1, lastYear: 9999, hasEnds: false };

const TIME = new RegExp(`^${CLOCK}$`);
const TIME_OF_DAY = / \d\d:.*/;
const DASH = 0x2d;
const COLON = 0x3a;
const POINT = 0x2e;
const SPACE = 0x20;
const PLUS = 0x2b;

/** The two digits at `at`, or a number that fails every range check. */
function twoDigits(bytes: Buffer, at: number): number {
  const tens = bytes[at] as number;
  const ones = bytes[at + 1] as number;
  return isDigit(tens) && isDigit(ones) ? (tens - 0x30) * 10 + ones - 0x30 : 10_000;
}

/** Whether a plain `YYYY-MM-DD` from `firstYear` to `lastYear` is at `at`. */
function isDate(bytes: Buffer, at: number, firstYear: number, lastYear: number): boolean {
  if (bytes[at + 4] !== DASH || bytes[at + 7] !== DASH) return false;
  const year = twoDigits(bytes, at) * 100 + twoDigits(bytes, at + 2);
  return year >= firstYear && year <= lastYear && isDay(year, twoDigits(bytes, at + 5), twoDigits(bytes, at + 8));
}

/** The end of a plain `HH:MM:SS[.fraction]` at `at` that the column holds whole, or -1. */
function skipClock(bytes: Buffer, at: number, end: number, fraction: number, canonical: boolean): number {
  if (end - at < 8 || bytes[at + 2] !== COLON || bytes[at + 5] !== COLON) return -1;
  if (!(twoDigits(bytes, at) < 24 && twoDigits(bytes, at + 3) < 60 && twoDigits(bytes, at + 6) < 60)) return -1;
  if (at + 8 === end || bytes[at + 8] !== POINT) return at + 8;
  const stop = skipDigits(bytes, at + 9, end);
  const digits = stop - at - 9;
  return digits > 0 && digits <= fraction && !(canonical && bytes[stop - 1] === 0x30) ? stop : -1;
}

export function dateCoercer(type: ColumnType, calendar: Calendar): Coercer {
  const timestamps = new TimestampText({ ...type, kind: 'timestamp', fraction: 9 }, true, calendar);
  return (bytes, start, end) => {
    if (end - start === 10 && isDate(bytes, start, 1, 9999)) return undefined;
    const coerced = timestamps.coerce(bytes.toString('latin1', start, end));
    const day = (coerced.nearest ?? coerced.text)?.replace(TIME_OF_DAY, '');
    if (coerced.text === null) return { ...coerced, nearest: day };
    const isWholeDay = !coerced.reason && (coerced.text === day || coerced.text === `${day} 00:00:00`);
    return isWholeDay ? { text: day ?? null } : { ...bad(`${type.sql} cannot hold its time of day`), nearest: day };
  };
}

export function timeCoercer(type: Temporal, canonical: boolean, calendar: Calendar): Coercer {
  const last = `23:59:59${type.fraction ? '.' : ''}${'9'.repeat(type.fraction)}`;
  const reason = `rounded to fit ${type.sql}`;
  const clock = (seconds: number) => new Date(seconds * 1000).toISOString().slice(11, 19);
  return (bytes, start, end) => {
    if (skipClock(bytes, start, end, type.fraction, canonical) === end) return undefined;
    const [, hour, minute, second = '00', fraction = ''] = TIME.exec(bytes.toString('latin1', start, end).trim()) ?? [];
    const seconds = Number(hour) * 3600 + Number(minute) * 60 + Number(second);
    const inDay = seconds < 86400 || (seconds === 86400 && !/[1-9]/.test(fraction));
    if (!(inDay && Number(minute) < 60 && Number(second) < 60)) return bad(`not a time that ${type.sql} can hold`);
    if (seconds === 86400 && calendar.hasEnds) return { text: '24:00:00' };
    const rounded = round(fraction, type.fraction);
    if (seconds + rounded.carry >= 86400) return { text: last, reason };
    const text = clock(seconds + rounded.carry) + rounded.text;
    return rounded.lost ? { text, reason, nearest: clock(seconds) + cut(fraction, type.fraction) } : { text };
  };
}

export function timestampCoercer(type: Temporal, canonical: boolean, calendar: Calendar): Coercer {
  const zoned = type.kind === 'timestamptz';
  const [firstYear, lastYear] = [Math.max(calendar.firstYear, 1), Math.min(calendar.lastYear, 9999)];
  const timestamps = new TimestampText(type, canonical, calendar);
  return (bytes, start, end) => {
    if (end - start >= 19 && bytes[start + 10] === SPACE && isDate(bytes, start, firstYear, lastYear)) {
      const stop = skipClock(bytes, start + 11, end, type.fraction, canonical);
      if (stop === end && !(zoned && canonical)) return undefined;
      if (zoned && stop > 0 && bytes[stop] === PLUS && twoDigits(bytes, stop + 1) === 0) {
        if (end - stop === 3 && !canonical) return undefined;
        if (end - stop === 6 && bytes[stop + 3] === COLON && twoDigits(bytes, stop + 4) === 0) return undefined;
      }
    }
    return timestamps.coerce(bytes.toString('latin1', start, end));
  };
}
