import { Decimal } from 'decimal.js';
import type { ValueType } from '../../core/table.ts';
import type { ColumnType } from '../../core/target-table.ts';

// Verify must be able to catch firn's own coercion, so nothing here uses it, and nothing here rounds.

/** Rewrites a value so that two texts are equal exactly when they are one value. What it cannot read stays as it is. */
export type Normalizer = (text: string) => string;

const PLAIN_NUMBER = /^(?:0|-?[1-9]\d*|-?(?:0|[1-9]\d*)\.\d*[1-9])$/;
const CLOCK = /(\d\d:\d\d)(:\d\d)?(?:[.,](\d+))?/.source;
const TIME = new RegExp(`^${CLOCK}$`);
/** DuckDB marks a year before Christ after the date, and PostgreSQL at the end. */
const TIMESTAMP = new RegExp(
  `^(\\d{4,}-\\d\\d-\\d\\d)( \\(BC\\))?(?:[ T:]${CLOCK} ?(?:Z|UTC|([+-]\\d\\d):?(\\d\\d)?)?)?( BC)?$`,
);
const JSON_TOKEN = /"(?:[^"\\]+|\\.)*"|-?\d[\d.]*(?:[eE][+-]?\d+)?/g;

const same: Normalizer = (text) => text;

/**
 * For the values of a column of `type`, and the source's values that go there. Undefined for a type that the target
 * may spell in a way of its own.
 */
export function normalizerFor(type: ColumnType, source?: ValueType): Normalizer | undefined {
  switch (type.kind) {
    case 'boolean':
      return normalizeBoolean;
    case 'decimal':
      return normalizeDecimal;
    case 'float':
      if (source && source.kind !== 'float') return normalizeDecimal;
      return type.single ? normalizeSingle : normalizeDouble;
    case 'time':
      return normalizeTime;
    case 'date':
    case 'timestamp':
    case 'timestamptz':
      return (text) => normalizeTimestamp(text, type.kind);
    case 'json':
    case 'array':
    case 'object':
      return (text) => normalizeJson(text, type.parsed);
    case 'other':
      if (type.sql === 'UUID') return (text) => text.toLowerCase();
      return type.sql.startsWith('ENUM') ? same : undefined;
    default:
      return same;
  }
}

/** For a number or a time that is stored in a text column, where one value may have several spellings. */
export function normalizerInText({ kind }: ValueType): Normalizer {
  if (kind === 'integer' || kind === 'decimal' || kind === 'number') return normalizeDecimal;
  if (kind === 'float') return normalizeDouble;
  if (kind === 'time') return normalizeTime;
  const isTimestamp = kind === 'date' || kind === 'timestamp' || kind === 'timestamptz';
  return isTimestamp ? (text) => normalizeTimestamp(text, kind) : same;
}

function normalizeBoolean(text: string): string {
  if (/^(t|true|y|yes|on|1)$/i.test(text)) return 'true';
  return /^(f|false|n|no|off|0)$/i.test(text) ? 'false' : text;
}

function normalizeDecimal(text: string): string {
  if (PLAIN_NUMBER.test(text)) return text;
  if (/^-?[1-9]\d*\.\d+$/.test(text)) return text.replace(/\.?0+$/, '');
  try {
    const value = new Decimal(withInfinity(text.trim()));
    return Math.abs(value.e) > 100 ? value.toExponential() : value.toFixed();
  } catch {
    return text;
  }
}

const withInfinity = (text: string) => text.replace(/^(-?)inf$/i, '$1Infinity');

function normalizeDouble(text: string): string {
  const value = Number(withInfinity(text));
  if (!Number.isNaN(value)) return String(value);
  return /^-?nan$/i.test(text) ? 'NaN' : text;
}

/** A single is known by all its digits, or by the fewest that tell it from other singles. */
function normalizeSingle(text: string): string {
  const value = Number(withInfinity(text));
  for (let digits = 1; digits <= 9 && Math.fround(value) === value; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return normalizeDouble(text);
}

const fractionOf = (digits: string) => `.${digits}`.replace(/\.?0*$/, '');

function normalizeTime(text: string): string {
  const [, minute, second = ':00', fraction = ''] = TIME.exec(text) ?? [];
  return minute ? minute + second + fractionOf(fraction) : text;
}

/** In UTC, which is also what a value with no zone means. */
function normalizeTimestamp(text: string, kind: ColumnType['kind']): string {
  const [, day, era, minute = '00:00', second = ':00', fraction = '', hours = '+00', minutes = '00', eraAtEnd] =
    TIMESTAMP.exec(text) ?? [];
  if (!day) return text;
  let whole = `${day} ${minute}${second}`;
  if (Number(hours) !== 0 || Number(minutes) !== 0) {
    const instant = new Date(`${day}T${minute}${second}${hours}:${minutes}`);
    if (Number.isNaN(instant.getTime()) || era || eraAtEnd) return text;
    whole = instant.toISOString().slice(0, -5).replace('T', ' ');
  }
  const exact = whole + fractionOf(fraction);
  const shown = kind === 'date' ? exact.replace(/ 00:00:00$/, '') : exact;
  return `${shown}${kind === 'timestamptz' ? '+00:00' : ''}${era || eraAtEnd ? ' BC' : ''}`;
}

/** `parsed`: the target holds a number with an exponent as a double, and prints 16 of its digits. */
function normalizeJson(text: string, parsed: boolean): string {
  const number = (token: string) => {
    const exact = normalizeDecimal(token);
    const isDouble = parsed && (/e/i.test(token) || token.replace(/\D/g, '').length > 38);
    const fitsDouble = isDouble && exact === normalizeDecimal(String(Number(token)));
    return fitsDouble ? normalizeDecimal(Number(token).toPrecision(16)) : exact;
  };
  try {
    // Numbers go through the parser as marked strings, so that no digit is lost.
    return write(JSON.parse(text.replace(JSON_TOKEN, (t) => (t[0] === '"' ? `"s${t.slice(1)}` : `"n${number(t)}"`))));
  } catch {
    return text;
  }
}

function write(value: unknown): string {
  if (typeof value === 'string') return value[0] === 'n' ? value.slice(1) : JSON.stringify(value.slice(1));
  if (Array.isArray(value)) return `[${value.map(write)}]`;
  if (value === null || typeof value !== 'object') return String(value);
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([name, member]) => `${write(name)}:${write(member)}`)}}`;
}
