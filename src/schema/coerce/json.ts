import { isLosslessNumber, parse } from 'lossless-json';
import type { ColumnType } from '../../core/target-table.ts';
import { bad, type Coerced, type Coercer } from './coercer.ts';
import { plainNumber, sameNumber } from './number.ts';

type Document = Extract<ColumnType, { parsed: boolean }>;

const ESCAPES = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|(u0000)|.)/gi;
const MAYBE_LONG_NUMBER = /[\d.]{16}|\d[eE][+-]?\d{3}/;
const TOKENS = /\\.|"|-?\d[\d.]*(?:[eE][+-]?\d+)?/g;
/** Near the greatest double, in as many digits as Snowflake prints. */
const GREATEST = '1.797693134862315e308';

/** Replaces each number of a document. */
function mapNumbers(json: string, replace: (number: string) => string): string {
  let inString = false;
  return json.replace(TOKENS, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' ? token : replace(token);
  });
}

/** Snowflake keeps a JSON number exact only if it has no exponent and fits NUMBER; any other becomes a double. */
function nearestNumber(number: string): string {
  if (!/e/i.test(number) && number.replace(/\D/g, '').length <= 38) return number;
  const double = Number(number);
  if (!Number.isFinite(double)) return double < 0 ? `-${GREATEST}` : GREATEST;
  return sameNumber(number, String(double)) ? number : double.toExponential();
}

/** Why the column cannot hold a valid document as it is, with the nearest one that it can. */
function lossOf(json: string, type: Document): Coerced | undefined {
  let reason: string | undefined;
  let nearest = json;
  if (json.includes('\\u')) {
    nearest = json.replace(ESCAPES, (sequence, halfPair, nul) => {
      if (!halfPair && !(nul && type.parsed)) return sequence;
      reason ??= halfPair ? 'JSON with half of a surrogate pair' : `${type.sql} cannot hold a NUL character`;
      return '\\ufffd';
    });
  }
  if (type.parsed && MAYBE_LONG_NUMBER.test(json)) nearest = mapNumbers(nearest, nearestNumber);
  if (reason) return { ...bad(reason), nearest };
  return nearest === json ? undefined : { text: json, reason: `${type.sql} rounds a number in it`, nearest };
}

/** One spelling for all documents that are equal once parsed: members in order, and numbers in their shortest form. */
function canonicalJson(value: unknown): string {
  if (isLosslessNumber(value)) return plainNumber(value.value) ?? value.value;
  if (Array.isArray(value)) return `[${value.map(canonicalJson)}]`;
  if (value === null || typeof value !== 'object') return JSON.stringify(value);
  const members = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([name, member]) => `${JSON.stringify(name)}:${canonicalJson(member)}`)}}`;
}

/** `plainText`: the source calls the value text, so what is not JSON is stored as a JSON string. */
export function jsonCoercer(type: Document, plainText: boolean, canonical: boolean): Coercer {
  return (bytes, start, end) => {
    if (end - start > type.maxBytes) return bad(`longer than the ${type.maxBytes} bytes that ${type.sql} holds`);
    const json = bytes.toString('utf8', start, end);
    let value: unknown;
    try {
      value = JSON.parse(json);
    } catch {
      return plainText && type.kind === 'json' ? { text: JSON.stringify(json) } : bad('not valid JSON');
    }
    const shape = Array.isArray(value) ? 'array' : value !== null && typeof value === 'object' ? 'object' : 'json';
    if (type.kind !== 'json' && shape !== type.kind) return bad(`not a JSON ${type.kind}`);
    const loss = lossOf(json, type);
    if (loss || !(canonical && type.parsed)) return loss;
    return { text: canonicalJson(parse(json, null, { onDuplicateKey: ({ newValue }) => newValue })) };
  };
}
