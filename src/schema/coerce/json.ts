import type { ColumnType } from '../../core/target-table.ts';
import { bad, type Coercer } from './coercer.ts';
import { sameNumber } from './number.ts';

type Document = Extract<ColumnType, { parsed: boolean }>;

const ESCAPES = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|(u0000)|.)/gi;
const MAYBE_LONG_NUMBER = /[\d.]{16}|\d[eE][+-]?\d{3}/;
const TOKENS = /\\.|"|-?\d[\d.]*(?:[eE][+-]?\d+)?/g;

/** Snowflake keeps a JSON number exact only if it has no exponent and fits NUMBER; any other becomes a double. */
function losesDigits(json: string): boolean {
  if (!MAYBE_LONG_NUMBER.test(json)) return false;
  let inString = false;
  for (const [token] of json.matchAll(TOKENS)) {
    if (token === '"') inString = !inString;
    if (inString || token === '"') continue;
    const fixed = !/e/i.test(token) && token.replace(/\D/g, '').length <= 38;
    if (!fixed && !sameNumber(token, String(Number(token)))) return true;
  }
  return false;
}

/** `plainText`: the source calls the value text, so what is not JSON is stored as a JSON string. */
export function jsonCoercer(type: Document, plainText: boolean): Coercer {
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
    if (json.includes('\\u')) {
      for (const [, halfPair, nul] of json.matchAll(ESCAPES)) {
        if (halfPair) return bad('JSON with half of a surrogate pair');
        if (nul && type.parsed) return bad(`${type.sql} cannot hold a NUL character`);
      }
    }
    return type.parsed && losesDigits(json) ? { text: json, reason: `${type.sql} rounds a number in it` } : undefined;
  };
}
