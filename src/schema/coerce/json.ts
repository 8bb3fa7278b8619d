import { isLosslessNumber, parse } from 'lossless-json';
import type { ColumnType } from '../../core/target-table.ts';
import { bad, type Coerced, type Coercer, isDigit } from './coercer.ts';
import { plainNumber, sameNumber } from './number.ts';

type Document = Extract<ColumnType, { parsed: boolean }>;

const [BACKSLASH, QUOTE, COLON, POINT, LOWER_E, UPPER_E] = Buffer.from('\\":.eE');
const DOUBLE_DIGITS = 15;
const ESCAPES = /\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|(u0000)|.)/gi;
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

/**
 * What one pass over a valid document finds outside its strings: the colon of each member, and whether a number has an
 * exponent or more digits than a double is sure to hold.
 */
export function scanJson(json: string): { members: number; hasLongNumber: boolean } {
  let members = 0;
  let digits = 0;
  let hasLongNumber = false;
  for (let at = 0; at < json.length; at++) {
    const character = json.charCodeAt(at);
    if (isDigit(character) || character === POINT) {
      if (++digits > DOUBLE_DIGITS) hasLongNumber = true;
      continue;
    }
    if (character === QUOTE) at = endOfString(json, at);
    else if (character === COLON) members++;
    else if (digits > 0 && (character === LOWER_E || character === UPPER_E)) hasLongNumber = true;
    digits = 0;
  }
  return { members, hasLongNumber };
}

/** The offset of the quote that closes the string which opens at `open`. */
function endOfString(json: string, open: number): number {
  for (let end = json.indexOf('"', open + 1); end >= 0; end = json.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(end - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return json.length;
}

function membersOf(value: unknown): number {
  let count = 0;
  // A loop, as a document may be nested more deeply than the stack allows.
  for (const open = [value]; open.length > 0; ) {
    const next = open.pop();
    if (next === null || typeof next !== 'object') continue;
    const children = Array.isArray(next) ? next : Object.values(next);
    if (children !== next) count += children.length;
    for (const child of children) if (typeof child === 'object') open.push(child);
  }
  return count;
}

/** Why the column cannot hold a valid document as it is, with the nearest one that it can. */
function lossOf(json: string, type: Document, hasLongNumber: boolean): Coerced | undefined {
  let reason: string | undefined;
  let nearest = json;
  if (json.includes('\\u')) {
    nearest = json.replace(ESCAPES, (sequence, halfPair, nul) => {
      if (!halfPair && !(nul && type.parsed)) return sequence;
      reason ??= halfPair ? 'JSON with half of a surrogate pair' : `${type.sql} cannot hold a NUL character`;
      return '\\ufffd';
    });
  }
  if (hasLongNumber) nearest = mapNumbers(nearest, nearestNumber);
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

/**
 * `plainText`: the source calls the value text, so what is not JSON is stored as a JSON string. `keepsRepeats`: a
 * document that has a member twice counts as bad where the column would keep only the last.
 */
export function jsonCoercer(type: Document, plainText: boolean, canonical: boolean, keepsRepeats: boolean): Coercer {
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
    if (!type.parsed) return lossOf(json, type, false);
    const { members, hasLongNumber } = scanJson(json);
    const loss = lossOf(json, type, hasLongNumber);
    if (!loss && keepsRepeats && members > 1 && members > membersOf(value))
      return { text: json, reason: `${type.sql} keeps only the last of two members with one name` };
    if (loss || !canonical) return loss;
    return { text: canonicalJson(parse(json, null, { onDuplicateKey: ({ newValue }) => newValue })) };
  };
}
