import { SnowflakeError } from './errors.ts';
import type { TimestampKind } from './types.ts';

/** No DuckDB type spans years 1 to 9999 in nanoseconds or keeps an offset, so timestamps are stored as this struct. */
export interface Timestamp {
  /** Since the epoch: of the instant, or for NTZ of the wall clock. */
  nanos: bigint;
  kind: TimestampKind;
  /** Minutes east of UTC. Zero unless the kind is TZ. */
  offset: number;
}

const SECOND = 1_000_000_000n;
export const DAY = 86_400n * SECOND;
const MINUTE = 60n * SECOND;

const CLOCK = String.raw`(\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d*))?)?`;
const TIME = new RegExp(`^${CLOCK}$`);
const TIMESTAMP = new RegExp(String.raw`^(\d{4,6})-(\d\d?)-(\d\d?)(?:[T ]${CLOCK} ?(?:(Z)|([+-]\d\d):?(\d\d)?)?)?$`);

export function floorTo(value: bigint, unit: bigint): bigint {
  return value - (((value % unit) + unit) % unit);
}

export function truncate(nanos: bigint, scale: number): bigint {
  return scale === 9 ? nanos : floorTo(nanos, 10n ** BigInt(9 - scale));
}

function clock([hour = '0', minute = '0', second = '0', fraction = '']: (string | undefined)[]): bigint | undefined {
  if (+hour > 23 || +minute > 59 || +second > 59) return undefined;
  return BigInt(+hour * 3600 + +minute * 60 + +second) * SECOND + BigInt(fraction.padEnd(9, '0').slice(0, 9));
}

export function parseTime(text: string): bigint {
  const match = TIME.exec(text.trim());
  const nanos = match ? clock(match.slice(1)) : undefined;
  if (nanos === undefined) throw new SnowflakeError('100108', `Time '${text}' is not recognized`);
  return nanos;
}

/** Text with an offset gives a TZ, and text without one an NTZ. */
export function parseTimestamp(text: string, as: 'Timestamp' | 'Date' = 'Timestamp'): Timestamp {
  if (/^-?\d+$/.test(text)) return { nanos: guessUnit(BigInt(text)), kind: 'TIMESTAMP_TZ', offset: 0 };
  const match = TIMESTAMP.exec(text.trim()) ?? [];
  const [, year = '', month = '', day = '', , , , , zulu, hours, minutes = '0'] = match;
  const date = new Date(0);
  date.setUTCFullYear(+year, +month - 1, +day);
  const time = clock(match.slice(4, 8));
  if (time === undefined || date.getUTCMonth() !== +month - 1 || date.getUTCDate() !== +day) {
    throw new SnowflakeError(as === 'Date' ? '100040' : '100035', `${as} '${text}' is not recognized`);
  }
  const offset = hours ? +hours * 60 + (hours.startsWith('-') ? -minutes : +minutes) : 0;
  const nanos = BigInt(date.getTime()) * 1_000_000n + time - BigInt(offset) * MINUTE;
  return { nanos, kind: zulu || hours ? 'TIMESTAMP_TZ' : 'TIMESTAMP_NTZ', offset };
}

function guessUnit(count: bigint): bigint {
  let unit = SECOND;
  for (let limit = 31_536_000_000n; unit > 1n && count >= limit; limit *= 1000n) unit /= 1000n;
  return count * unit;
}

const zones = new Map<string, Intl.DateTimeFormat>();

export function zoneOffset(zone: string, nanos: bigint): number {
  if (zone === 'UTC') return 0;
  const format = zones.get(zone) ?? new Intl.DateTimeFormat('en', { timeZone: zone, timeZoneName: 'longOffset' });
  zones.set(zone, format);
  const [, sign, hours = '0', minutes = '0'] =
    /GMT([+-])(\d\d):(\d\d)/.exec(format.format(Number(nanos / 1_000_000n))) ?? [];
  return (sign === '-' ? -1 : 1) * (+hours * 60 + +minutes);
}

function offsetOf(value: Timestamp, zone: string): number {
  return value.kind === 'TIMESTAMP_LTZ' ? zoneOffset(zone, value.nanos) : value.offset;
}

export function wallClock(value: Timestamp, zone: string): bigint {
  return value.nanos + BigInt(offsetOf(value, zone)) * MINUTE;
}

export function convertTimestamp(value: Timestamp, kind: TimestampKind, zone: string): Timestamp {
  if (kind === 'TIMESTAMP_NTZ') return { nanos: wallClock(value, zone), kind, offset: 0 };
  let { nanos } = value;
  let offset = offsetOf(value, zone);
  if (value.kind === 'TIMESTAMP_NTZ') {
    offset = zoneOffset(zone, nanos - BigInt(zoneOffset(zone, nanos)) * MINUTE);
    nanos -= BigInt(offset) * MINUTE;
  }
  return { nanos, kind, offset: kind === 'TIMESTAMP_TZ' ? offset : 0 };
}

export function formatTimestamp(value: Timestamp, format: string, zone: string): string {
  const wall = wallClock(value, zone);
  const seconds = floorTo(wall, SECOND);
  const date = new Date(Number(seconds / 1_000_000n));
  const offset = offsetOf(value, zone);
  const pad = (number: number | bigint, width = 2) => String(number).padStart(width, '0');
  const offsetHours = (offset < 0 ? '-' : '+') + pad(Math.floor(Math.abs(offset) / 60));
  const offsetMinutes = pad(Math.abs(offset) % 60);
  const elements: Record<string, string> = {
    YYYY: pad(date.getUTCFullYear(), 4),
    MM: pad(date.getUTCMonth() + 1),
    DD: pad(date.getUTCDate()),
    HH24: pad(date.getUTCHours()),
    MI: pad(date.getUTCMinutes()),
    SS: pad(date.getUTCSeconds()),
    'TZH:TZM': offset === 0 ? 'Z' : `${offsetHours}:${offsetMinutes}`,
    TZHTZM: offset === 0 ? 'Z' : offsetHours + offsetMinutes,
    TZH: offsetHours,
    TZM: offsetMinutes,
  };
  return format.replace(
    /"([^"]*)"|FF(\d?)|YYYY|MM|DD|HH24|MI|SS|TZH:?TZM|TZH|TZM/gi,
    (element, text?: string, digits?: string) => {
      return text ?? elements[element.toUpperCase()] ?? pad(wall - seconds, 9).slice(0, Number(digits || 9));
    },
  );
}
