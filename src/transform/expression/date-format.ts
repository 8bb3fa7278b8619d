/** Microseconds since 1970 in UTC. Source dates reach years that a `number` of them cannot hold exactly. */
export type Instant = bigint;

export const SECOND = 1_000_000n;
export const DAY = 86_400n * SECOND;
/** Julian time starts at noon, not at midnight. */
const JULIAN_1970 = 210_866_760_000n * SECOND;
const JULIAN_DAY_1970 = 2_440_588n;
const [YEAR_1, YEAR_10000] = [-62_135_596_800n * SECOND, 253_402_300_800n * SECOND];
const MONTHS = 'JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC'.split(' ');
const WEEKDAYS = 'SUN MON TUE WED THU FRI SAT'.split(' ');

/** The parts of a date that have been read so far. */
export interface Fields {
  century?: number;
  year?: number;
  month?: number;
  day?: number;
  dayOfYear?: number;
  hour?: number;
  minute?: number;
  second?: number;
  micros?: number;
  instant?: Instant;
}

interface Descriptor {
  readonly pattern: string;
  readonly read: (text: string) => Fields;
  readonly write: (date: Date, instant: Instant) => string;
}

export function floorDivide(instant: Instant, unit: bigint): bigint {
  return instant / unit - (instant % unit < 0n ? 1n : 0n);
}

function digits(width: number, field: keyof Fields, of: (date: Date) => number): Descriptor {
  return {
    pattern: `\\d{1,${width}}`,
    read: (text) => ({ [field]: Number(text) }),
    write: (date) => String(of(date)).padStart(width, '0'),
  };
}

function count(unit: bigint, at1970: bigint): Descriptor {
  return {
    pattern: '-?\\d{1,20}',
    read: (text) => ({ instant: (BigInt(text) - at1970) * unit }),
    write: (_, instant) => String(floorDivide(instant, unit) + at1970),
  };
}

/** Read as a calendar date, so that a time of day can be added to it. */
const JULIAN_DAY: Descriptor = {
  ...count(DAY, JULIAN_DAY_1970),
  read(text) {
    const date = new Date(Number(BigInt(text) - JULIAN_DAY_1970) * 86_400_000);
    const year = date.getUTCFullYear();
    return { century: 0, year, month: date.getUTCMonth() + 1, day: date.getUTCDate() };
  },
};

function fraction(width: number): Descriptor {
  return {
    pattern: '\\d+',
    read: (text) => ({ micros: Number(text.slice(0, 6).padEnd(6, '0')) }),
    write: (_, instant) =>
      String(instant - floorDivide(instant, SECOND) * SECOND)
        .padStart(6, '0')
        .padEnd(width, '0')
        .slice(0, width),
  };
}

const weekday = (pattern: string, write: Descriptor['write']): Descriptor => ({ pattern, read: () => ({}), write });
const dayOfYear = (date: Date) => Math.floor((date.getTime() - new Date(date).setUTCMonth(0, 1)) / 86_400_000) + 1;

/** A descriptor comes before any that is a prefix of it. */
const DESCRIPTORS: Readonly<Record<string, Descriptor>> = {
  YYYY: {
    pattern: '\\d{4}',
    read: (text) => ({ century: Number(text.slice(0, 2)), year: Number(text.slice(2)) }),
    write: (date) => String(date.getUTCFullYear()).padStart(4, '0'),
  },
  YY: digits(2, 'year', (date) => date.getUTCFullYear() % 100),
  CC: digits(2, 'century', (date) => Math.floor(date.getUTCFullYear() / 100)),
  CDATE: count(SECOND, 0n),
  MMM: {
    pattern: MONTHS.join('|'),
    read: (text) => ({ month: MONTHS.indexOf(text.toUpperCase()) + 1 }),
    write: (date) => MONTHS[date.getUTCMonth()] as string,
  },
  MM: digits(2, 'month', (date) => date.getUTCMonth() + 1),
  DDD: digits(3, 'dayOfYear', dayOfYear),
  DD: digits(2, 'day', (date) => date.getUTCDate()),
  DOW0: weekday('\\d', (date) => String(date.getUTCDay())),
  DOW1: weekday('\\d', (date) => String(date.getUTCDay() + 1)),
  DOWA: weekday(WEEKDAYS.join('|'), (date) => WEEKDAYS[date.getUTCDay()] as string),
  HH: digits(2, 'hour', (date) => date.getUTCHours()),
  MI: digits(2, 'minute', (date) => date.getUTCMinutes()),
  SS: digits(2, 'second', (date) => date.getUTCSeconds()),
  JTSGMT: count(1n, JULIAN_1970),
  JTSLCT: count(1n, JULIAN_1970),
  JTS: count(1n, JULIAN_1970),
  JUL: JULIAN_DAY,
};

const PIECE = new RegExp(`${Object.keys(DESCRIPTORS).join('|')}|F+|.`, 'gis');

/** A format of @DATE, such as `YYYY-MM-DD:HH:MI:SS`. */
export class DateFormat {
  /** Letters that belong to no descriptor, other than the T and Z of ISO 8601. */
  readonly strayLetters: string;
  readonly #pieces: readonly (Descriptor | string)[];
  readonly #descriptors: readonly Descriptor[];
  readonly #pattern: RegExp;

  constructor(text: string) {
    this.#pieces = (text.match(PIECE) ?? []).map(
      (piece) => DESCRIPTORS[piece.toUpperCase()] ?? (/^F/i.test(piece) ? fraction(piece.length) : piece),
    );
    this.#descriptors = this.#pieces.filter((piece) => typeof piece !== 'string');
    this.strayLetters = this.#pieces.filter((piece) => typeof piece === 'string' && /[A-SU-Y]/i.test(piece)).join('');
    // Any separator stands for any other, since GoldenGate spells with a colon what firn spells with a space. A source
    // leaves out a fraction of zero, and a date has no time, so the text may end before those.
    const source = this.#pieces.map((piece, index) => {
      if (typeof piece !== 'string') return `(${piece.pattern})`;
      const next = this.#pieces[index + 1];
      const isFraction = typeof next === 'object' && next.pattern === '\\d+';
      // Digits after a sign are a time zone offset, not a fraction of a second.
      if (isFraction && !/[-+]/.test(piece)) return '(?:$|(?=[-+Z])|\\D';
      return isFraction || next === DESCRIPTORS.HH ? '(?:$|\\D' : '\\D';
    });
    const closing = ')'.repeat(source.filter((part) => part.startsWith('(?:')).length);
    this.#pattern = new RegExp(`^ *${source.join('')}${closing}(?!\\d)`, 'i');
  }

  read(text: string): Fields | undefined {
    const match = this.#pattern.exec(text);
    if (!match || text.endsWith(' BC')) return undefined;
    return Object.assign(
      {},
      ...this.#descriptors.map(({ read }, index) => (match[index + 1] ? read(match[index + 1] as string) : {})),
    );
  }

  write(instant: Instant): string {
    const date = new Date(Number(floorDivide(instant, 1000n)));
    return this.#pieces.map((piece) => (typeof piece === 'string' ? piece : piece.write(date, instant))).join('');
  }
}

/** Undefined for a date that does not exist, such as 30 February. */
export function instantFrom(fields: Fields): Instant | undefined {
  const instant = fields.instant ?? calendarInstant(fields);
  return instant !== undefined && instant >= YEAR_1 && instant < YEAR_10000 ? instant : undefined;
}

function calendarInstant(fields: Fields): Instant | undefined {
  const { year = 70, month = 1, day = 1, hour = 0, minute = 0, second = 0, micros = 0 } = fields;
  const fullYear = (fields.century ?? (year < 50 ? 20 : 19)) * 100 + year;
  const date = new Date(0);
  date.setUTCFullYear(fullYear, month - 1, fields.dayOfYear ?? day);
  const exists =
    date.getUTCFullYear() === fullYear && (fields.dayOfYear !== undefined || date.getUTCMonth() === month - 1);
  if (!exists || hour > 23 || minute > 59 || second > 59) return undefined;
  return BigInt(date.setUTCHours(hour, minute, second)) * 1000n + BigInt(micros);
}
