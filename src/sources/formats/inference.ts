import type { ValueType } from '../../core/table.ts';
import {
  ARRAY,
  BOOLEAN,
  DECIMAL,
  ESCAPED,
  INTEGER,
  type JsonIndex,
  type JsonToken,
  OBJECT,
  STRING,
} from './json-index.ts';

// The classes of value that a column has held, as bit flags. Its type is the narrowest that holds them all.
const INT64 = 1;
/** A whole number of up to 20 digits that `integer` cannot hold or spell. */
const WHOLE20 = 2;
const WHOLE38 = 4;
/** Up to 20 whole and 18 fraction digits. */
const FRACTION = 8;
const TRUTH = 16;
const NESTED = 32;
const TEXT = 64;
const LOB = 128;

const LOB_BYTES = 8 << 20;

export function valueClassOf(json: JsonIndex, token: JsonToken): number {
  const length = json.end(token) - json.start(token);
  const size = length > LOB_BYTES ? LOB : 0;
  switch (json.kind(token)) {
    case STRING:
    case ESCAPED:
      return TEXT | size;
    case INTEGER:
      return length <= 18 ? INT64 : classOfInteger(json.text(token));
    case DECIMAL:
      return length <= 20 && !hasExponent(json, token) ? FRACTION : classOfDecimal(json.text(token));
    case BOOLEAN:
      return TRUTH;
    case OBJECT:
    case ARRAY:
      return NESTED | size;
    default:
      return 0;
  }
}

export function typeOfValueClasses(valueClasses: number): ValueType {
  const only = (allowed: number) => (valueClasses & ~allowed) === 0;
  if (valueClasses === 0) return { kind: 'unknown' };
  if (only(INT64)) return { kind: 'integer', bits: 64 };
  if (only(INT64 | WHOLE20 | WHOLE38)) return { kind: 'decimal', precision: 38, scale: 0 };
  if (only(INT64 | WHOLE20 | FRACTION)) return { kind: 'number' };
  if (only(TRUTH)) return { kind: 'boolean' };
  if (only(NESTED | LOB)) return { kind: 'json' };
  return valueClasses & LOB ? { kind: 'text', lob: true } : { kind: 'text' };
}

function hasExponent(json: JsonIndex, token: JsonToken): boolean {
  for (let at = json.start(token); at < json.end(token); at++) if ((json.bytes[at] as number) > 0x39) return true;
  return false;
}

function classOfInteger(text: string): number {
  const digits = text.length - (text.startsWith('-') ? 1 : 0);
  if (digits > 20) return digits > 38 ? TEXT : WHOLE38;
  return BigInt.asIntN(64, BigInt(text)) === BigInt(text) ? INT64 : WHOLE20;
}

function classOfDecimal(text: string): number {
  if (text.length > 200) return TEXT;
  const [, whole = '', fraction = '', exponent = '0'] = /^-?(\d+)(?:\.(\d+))?(?:e(.+))?$/i.exec(text) ?? [];
  const digits = whole + fraction;
  const point = whole.length + Number(exponent);
  const first = digits.search(/[1-9]/);
  if (first < 0) return FRACTION;
  const wholeDigits = point - first;
  const fractionDigits = digits.replace(/0+$/, '').length - point;
  if (wholeDigits <= 20 && fractionDigits <= 18) return FRACTION;
  return wholeDigits <= 38 && fractionDigits <= 0 ? WHOLE38 : TEXT;
}
