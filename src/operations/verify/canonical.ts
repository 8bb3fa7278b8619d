import { Decimal } from 'decimal.js';
import type { ColumnType } from '../../core/target-table.ts';
import { coercerFor } from '../../schema/coerce/column.ts';

/** Rewrites a value so that two texts are equal exactly when the column would hold them as one value. */
export type Normalizer = (text: string) => string;

const PLAIN_NUMBER = /^(?:0|-?[1-9]\d*|-?(?:0|[1-9]\d*)\.\d*[1-9])$/;
const UTC_CLOCK = /^((?:\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d)(?:(\.\d*[1-9])0*|\.0+)?(\+00(?::00)?)?$/;
const JSON_TOKEN = /"(?:[^"\\]+|\\.)*"|-?\d[\d.]*(?:[eE][+-]?\d+)?/g;

const same: Normalizer = (text) => text;

/** Undefined for a type that the target may spell in a way of its own. */
export function normalizerFor(type: ColumnType): Normalizer | undefined {
  switch (type.kind) {
    case 'decimal':
      return normalizeDecimal;
    case 'float':
      return (text) => {
        const value = Number(text.replace(/^(-?)inf$/i, '$1Infinity'));
        return String(type.single ? Math.fround(value) : value);
      };
    case 'time':
    case 'timestamp':
    case 'timestamptz':
      return temporalNormalizer(type);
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

function normalizeDecimal(text: string): string {
  if (PLAIN_NUMBER.test(text)) return text;
  if (/^-?[1-9]\d*\.\d+$/.test(text)) return text.replace(/\.?0+$/, '');
  try {
    const value = new Decimal(text);
    return Math.abs(value.e) > 100 ? value.toExponential() : value.toFixed();
  } catch {
    return text;
  }
}

function temporalNormalizer(type: Extract<ColumnType, { fraction: number }>): Normalizer {
  const coerce = coercerFor({ name: '', type: { kind: type.kind } }, { ...type, fraction: 9 }, true);
  const zone = type.kind === 'timestamptz' ? '+00:00' : '';
  return (text) => {
    const utc = UTC_CLOCK.exec(text);
    if (utc) return `${utc[1]}${utc[2] ?? ''}${zone}`;
    const bytes = Buffer.from(text);
    return coerce(bytes, 0, bytes.length)?.text ?? text;
  };
}

/** `parsed`: the target holds a number with an exponent as a double, and prints 16 of its digits. */
function normalizeJson(text: string, parsed: boolean): string {
  const number = (token: string) => {
    const isDouble = parsed && (/e/i.test(token) || token.replace(/\D/g, '').length > 38);
    return normalizeDecimal(isDouble ? Number(token).toPrecision(16) : token);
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
