import type { ColumnType } from '../../core/target-table.ts';
import { bad, type Coerced, type Coercer, isDigit, skipDigits } from './coercer.ts';

type Temporal = Extract<ColumnType, { fraction: number }>;

const CLOCK = /(\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,30}))?)?/.source;
const TIME = new RegExp(`^${CLOCK}$`);
/** GoldenGate joins date and time with a colon. */
const TIMESTAMP = new RegExp(
  `^(\\d{4})-(\\d\\d)-(\\d\\d)(?:[ T:]${CLOCK} ?(?:(Z|UTC)|([+-])(\\d\\d)(?::?(\\d\\d))?)?)?$`,
);
const DAYS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
const DASH = 0x2d;
const COLON = 0x3a;
const POINT = 0x2e;
const SPACE = 0x20;
const PLUS = 0x2b;

function isDay(year: number, month: number, day: number): boolean {
  const leap = month === 2 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return year >= 1 && year <= 9999 && month <= 12 && day >= 1 && day <= (DAYS[month] as number) + (leap ? 1 : 0);
}

/** The two digits at `at`, or a number that fails every range check. */
function twoDigits(bytes: Buffer, at: number): number {
  const tens = bytes[at] as number;
  const ones = bytes[at + 1] as number;
  return isDigit(tens) && isDigit(ones) ? (tens - 0x30) * 10 + ones - 0x30 : 10_000;
}

function isDate(bytes: Buffer, at: number): boolean {
  if (bytes[at + 4] !== DASH || bytes[at + 7] !== DASH) return false;
  return isDay(
    twoDigits(bytes, at) * 100 + twoDigits(bytes, at + 2),
    twoDigits(bytes, at + 5),
    twoDigits(bytes, at + 8),
  );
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

/** Rounds a fraction of a second to `digits`, which may carry into the next second. */
function round(fraction: string, digits: number): { text: string; carry: number; lost: boolean } {
  const lost = /[1-9]/.test(fraction.slice(digits));
  const units = Number(fraction.slice(0, digits).padEnd(digits, '0')) + ((fraction[digits] ?? '0') >= '5' ? 1 : 0);
  const carry = units === 10 ** digits ? 1 : 0;
  const text = carry ? '' : String(units).padStart(digits, '0').replace(/0+$/, '');
  return { text: text && `.${text}`, carry, lost };
}

const result = (text: string, lost: boolean, type: ColumnType): Coerced =>
  lost ? { text, reason: `rounded to fit ${type.sql}` } : { text };

export function dateCoercer(type: ColumnType): Coercer {
  return (bytes, start, end) => {
    if (end - start === 10 && isDate(bytes, start)) return undefined;
    const coerced = coerceTimestamp(
      bytes.toString('latin1', start, end),
      { ...type, kind: 'timestamp', fraction: 9 },
      true,
    );
    if (coerced.text === null) return coerced;
    if (coerced.reason || !coerced.text.endsWith(' 00:00:00')) return bad(`${type.sql} cannot hold its time of day`);
    return { text: coerced.text.slice(0, 10) };
  };
}

export function timeCoercer(type: Temporal, canonical: boolean): Coercer {
  const last = `23:59:59${type.fraction ? '.' : ''}${'9'.repeat(type.fraction)}`;
  return (bytes, start, end) => {
    if (skipClock(bytes, start, end, type.fraction, canonical) === end) return undefined;
    const [, hour, minute, second = '00', fraction = ''] = TIME.exec(bytes.toString('latin1', start, end).trim()) ?? [];
    const seconds = Number(hour) * 3600 + Number(minute) * 60 + Number(second);
    const inDay = seconds < 86400 || (seconds === 86400 && !/[1-9]/.test(fraction));
    if (!(inDay && Number(minute) < 60 && Number(second) < 60)) return bad(`not a time that ${type.sql} can hold`);
    const rounded = round(fraction, type.fraction);
    if (seconds + rounded.carry >= 86400) return result(last, true, type);
    const clock = new Date((seconds + rounded.carry) * 1000).toISOString().slice(11, 19);
    return result(clock + rounded.text, rounded.lost, type);
  };
}

export function timestampCoercer(type: Temporal, canonical: boolean): Coercer {
  const zoned = type.kind === 'timestamptz';
  return (bytes, start, end) => {
    if (end - start >= 19 && bytes[start + 10] === SPACE && isDate(bytes, start)) {
      const stop = skipClock(bytes, start + 11, end, type.fraction, canonical);
      if (stop === end && !(zoned && canonical)) return undefined;
      if (zoned && stop > 0 && bytes[stop] === PLUS && twoDigits(bytes, stop + 1) === 0) {
        if (end - stop === 3 && !canonical) return undefined;
        if (end - stop === 6 && bytes[stop + 3] === COLON && twoDigits(bytes, stop + 4) === 0) return undefined;
      }
    }
    return coerceTimestamp(bytes.toString('latin1', start, end), type, canonical);
  };
}

/** A value with no zone is taken as UTC, and a column with no zone takes a zoned value in UTC. */
function coerceTimestamp(text: string, type: Temporal, canonical: boolean): Coerced {
  const invalid = bad(`not a date that ${type.sql} can hold`);
  const match = TIMESTAMP.exec(text.trim());
  if (!match) return invalid;
  const [year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0] = match
    .slice(1, 7)
    .map((part) => Number(part ?? 0));
  const [fraction = '', , sign, zoneHours = '00', zoneMinutes = '00'] = match.slice(7);
  if (!isDay(year, month, day) || hour > 23 || minute > 59 || second > 59) return invalid;
  if (Number(zoneHours) > 18 || Number(zoneMinutes) > 59) return invalid;

  const rounded = round(fraction, type.fraction);
  const keepsZone = type.kind === 'timestamptz' && !canonical && sign !== undefined;
  const offsetMinutes = (sign === '-' ? -1 : 1) * (Number(zoneHours) * 60 + Number(zoneMinutes));
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  date.setUTCHours(hour, minute - (keepsZone ? 0 : offsetMinutes), second + rounded.carry);
  if (date.getUTCFullYear() < 1 || date.getUTCFullYear() > 9999) return invalid;

  let zone = '';
  if (type.kind === 'timestamptz') zone = keepsZone ? `${sign}${zoneHours}:${zoneMinutes}` : '+00:00';
  return result(date.toISOString().slice(0, 19).replace('T', ' ') + rounded.text + zone, rounded.lost, type);
}
