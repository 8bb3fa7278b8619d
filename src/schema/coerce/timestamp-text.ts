import type { Calendar, ColumnType } from '../../core/target-table.ts';
import { bad, type Coerced } from './coercer.ts';
import { Zones } from './zone.ts';

export type Temporal = Extract<ColumnType, { fraction: number }>;

export const CLOCK = /(\d\d):(\d\d)(?::(\d\d)(?:[.,](\d{1,30}))?)?/.source;
const ZONE = /(?:Z|UTC|GMT|([+-])(\d\d)(?::?(\d\d))?|([A-Za-z]+(?:\/[\w+-]+)+))/.source;
/** GoldenGate joins date and time with a colon. */
const TIMESTAMP = new RegExp(`^\\+?(\\d{4,7})-(\\d\\d)-(\\d\\d)(?:[ T:]${CLOCK} ?${ZONE}?)?( BC)?$`);
const DAYS = [0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/** The calendar repeats after this many years, which lets `Date` work out years beyond its own range. */
const CYCLE_YEARS = 400;

/** `year` counts 1 BC as 0. */
export function isDay(year: number, month: number, day: number): boolean {
  const leap = month === 2 && year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0);
  return month <= 12 && day >= 1 && day <= (DAYS[month] as number) + (leap ? 1 : 0);
}

/** Rounds a fraction of a second to `digits`, which may carry into the next second. */
export function round(fraction: string, digits: number): { text: string; carry: number; lost: boolean } {
  const lost = /[1-9]/.test(fraction.slice(digits));
  const units = Number(fraction.slice(0, digits).padEnd(digits, '0')) + ((fraction[digits] ?? '0') >= '5' ? 1 : 0);
  const carry = units === 10 ** digits ? 1 : 0;
  const text = carry ? '' : String(units).padStart(digits, '0').replace(/0+$/, '');
  return { text: text && `.${text}`, carry, lost };
}

/** A fraction of a second with its point, cut off after `digits`. */
export const cut = (fraction: string, digits: number): string => round(fraction.slice(0, digits), digits).text;

/** A timestamp to the second, as `ms` since 1970 plus `extraYears`, with its fraction and the text of its zone. */
interface Parsed {
  readonly ms: number;
  readonly extraYears: number;
  readonly fraction: string;
  readonly zone: string;
  /** False for a time that the clocks of a named zone skip or repeat. */
  readonly isCertain: boolean;
}

/**
 * Coerces a timestamp in any spelling. A value with no zone is taken as UTC, and a column with no zone takes a zoned
 * value in UTC.
 */
export class TimestampText {
  readonly #type: Temporal;
  readonly #canonical: boolean;
  readonly #calendar: Calendar;
  readonly #utc: string;
  readonly #zones = new Zones();

  constructor(type: Temporal, canonical: boolean, calendar: Calendar) {
    this.#type = type;
    this.#canonical = canonical;
    this.#calendar = calendar;
    this.#utc = type.kind === 'timestamptz' ? '+00:00' : '';
  }

  coerce(text: string): Coerced {
    const { sql, fraction: digits } = this.#type;
    const invalid = bad(`not a date that ${sql} can hold`);
    if (text === 'infinity' || text === '-infinity')
      return this.#calendar.hasEnds ? { text } : { ...invalid, nearest: this.#extreme(text === 'infinity') };
    const parsed = this.#parse(text.trim());
    if (!parsed) return invalid;

    const rounded = round(parsed.fraction, digits);
    const held = this.#spell(parsed, rounded.carry, rounded.text);
    if (held && !rounded.lost && parsed.isCertain) return { text: held };
    const isLate = new Date(parsed.ms).getUTCFullYear() + parsed.extraYears > this.#calendar.lastYear;
    const nearest = this.#spell(parsed, 0, cut(parsed.fraction, digits)) ?? this.#extreme(isLate);
    return held && parsed.isCertain
      ? { text: held, reason: `rounded to fit ${sql}`, nearest }
      : { ...invalid, nearest };
  }

  #parse(text: string): Parsed | undefined {
    const match = TIMESTAMP.exec(text);
    if (!match) return undefined;
    const [written = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0] = match
      .slice(1, 7)
      .map((part) => Number(part ?? 0));
    const [fraction = '', sign, zoneHours = '00', zoneMinutes = '00', region, era] = match.slice(7);
    const year = era ? 1 - written : written;
    if (written === 0 || !isDay(year, month, day) || hour > 23 || minute > 59 || second > 59) return undefined;
    if (Number(zoneHours) > 18 || Number(zoneMinutes) > 59) return undefined;

    const extraYears = year > 9999 ? Math.floor(year / CYCLE_YEARS - 10) * CYCLE_YEARS : 0;
    const wall = new Date(0);
    wall.setUTCFullYear(year - extraYears, month - 1, day);
    const wallMs = wall.setUTCHours(hour, minute, second);
    if (Number.isNaN(wallMs)) return undefined;
    if (this.#type.kind === 'timestamptz' && !this.#canonical && sign !== undefined)
      return { ms: wallMs, extraYears, fraction, zone: `${sign}${zoneHours}:${zoneMinutes}`, isCertain: true };

    const seconds = (sign === '-' ? -60 : 60) * (Number(zoneHours) * 60 + Number(zoneMinutes));
    const offset = region ? this.#zones.offsetAt(region, wallMs) : { seconds, isCertain: true };
    if (!offset) return undefined;
    return { ms: wallMs - offset.seconds * 1000, extraYears, fraction, zone: this.#utc, isCertain: offset.isCertain };
  }

  /** Undefined if the year is outside the calendar. */
  #spell({ ms, extraYears, zone }: Parsed, carry: number, fraction: string): string | undefined {
    const date = new Date(ms + carry * 1000);
    const year = date.getUTCFullYear() + extraYears;
    if (year < this.#calendar.firstYear || year > this.#calendar.lastYear) return undefined;
    const [monthAndDay = '', clock] = date.toISOString().slice(-20, -5).split('T');
    return `${dateText(year, monthAndDay)} ${clock}${fraction}${zone}`;
  }

  /** The last or first instant of the calendar. */
  #extreme(isLast: boolean): string {
    const { firstYear, lastYear } = this.#calendar;
    if (!isLast) return `${dateText(firstYear, '-01-01')} 00:00:00${this.#utc}`;
    return `${dateText(lastYear, '-12-31')} 23:59:59${cut('999999', this.#type.fraction)}${this.#utc}`;
  }
}

function dateText(year: number, monthAndDay: string): string {
  const digits = String(year > 0 ? year : 1 - year).padStart(4, '0');
  return `${digits}${monthAndDay}${year > 0 ? '' : ' (BC)'}`;
}
