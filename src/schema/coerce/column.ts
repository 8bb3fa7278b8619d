import { isUtf8 } from 'node:buffer';
import { Lens } from '../../core/bytes.ts';
import type { Column } from '../../core/table.ts';
import type { Calendar, ColumnType } from '../../core/target-table.ts';
import { bad, type Coercer } from './coercer.ts';
import { jsonCoercer } from './json.ts';
import { decimalCoercer, floatCoercer, safeDigitsOf } from './number.ts';
import { COMMON_CALENDAR, dateCoercer, timeCoercer, timestampCoercer } from './time.ts';

/** Given where `firn.onBadValue` is `keep`. */
interface Keeping {
  readonly calendar: Calendar | undefined;
}

/**
 * The coercer from a source column to a target column's type. With `canonical`, equal values come out as equal bytes.
 */
export function coercerFor(column: Column, type: ColumnType, canonical: boolean, keeping?: Keeping): Coercer {
  const from = column.type.kind;
  const calendar = keeping?.calendar ?? COMMON_CALENDAR;
  switch (type.kind) {
    case 'boolean':
      return coerceBoolean;
    case 'decimal':
      return decimalCoercer(type, canonical);
    case 'float':
      return floatCoercer(type, from === 'float', canonical);
    case 'text':
      return textCoercer(type);
    case 'binary':
      return binaryCoercer(type, from === 'binary' ? 'hex' : column.inferred ? 'base64' : 'utf8');
    case 'date':
      return dateCoercer(type, calendar);
    case 'time':
      return timeCoercer(type, canonical, calendar);
    case 'timestamp':
    case 'timestamptz':
      return timestampCoercer(type, canonical, calendar);
    case 'json':
    case 'array':
    case 'object':
      return jsonCoercer(type, from !== 'json' && from !== 'array', canonical, keeping !== undefined);
    case 'other':
      return textCoercer({ ...type, kind: 'text', maxBytes: Number.POSITIVE_INFINITY });
  }
}

/**
 * The column's coercer passes every ASCII value of up to this many bytes, if it is spelled as its `ValueType` says. It is
 * -1 where no length is safe.
 */
export function safeAsciiBytes({ type: from }: Column, type: ColumnType): number {
  if (type.kind === 'text') return Math.min(type.maxBytes, type.maxCharacters ?? type.maxBytes, 2 ** 30);
  const takesIntegers = from.kind === 'integer' && type.kind === 'decimal' && type.range?.[0] !== '0';
  return takesIntegers ? safeDigitsOf(type) : -1;
}

const [TRUE, FALSE] = [Buffer.from('true'), Buffer.from('false')];
/** Past this many bytes, a call into Node checks text sooner than a loop does. */
const SHORT_TEXT = 256;
/** Shared by all columns, since their values lie in the same buffers. It only caches a view. */
const lens = new Lens();

const coerceBoolean: Coercer = (bytes, start, end) => {
  const word = end - start === TRUE.length ? TRUE : FALSE;
  let same = end - start === word.length;
  for (let at = 0; same && at < word.length; at++) same = bytes[start + at] === word[at];
  if (same) return undefined;
  const text = bytes.toString('latin1', start, Math.min(end, start + 8));
  if (/^(t|true|y|yes|on|1)$/i.test(text)) return { text: 'true' };
  return /^(f|false|n|no|off|0)$/i.test(text) ? { text: 'false' } : bad('not a boolean');
};

function textCoercer(type: Extract<ColumnType, { kind: 'text' }>): Coercer {
  const maxCharacters = type.maxCharacters ?? Number.POSITIVE_INFINITY;
  return (bytes, start, end) => {
    const length = end - start;
    if (length > type.maxBytes) return bad(`longer than the ${type.maxBytes} bytes that ${type.sql} holds`);
    const isPlain = length < SHORT_TEXT && lens.isAscii(bytes, start, end);
    if (!isPlain && !isUtf8(bytes.subarray(start, end)))
      return { ...bad('not UTF-8'), raw: bytes.toString('hex', start, end) };
    if (length <= maxCharacters) return undefined;
    let characters = 0;
    for (let at = start; at < end; at++) if (((bytes[at] as number) & 0xc0) !== 0x80) characters++;
    if (characters <= maxCharacters) return undefined;
    const nearest = [...bytes.toString('utf8', start, end)].slice(0, maxCharacters).join('');
    return { ...bad(`longer than ${type.sql}`), nearest };
  };
}

function binaryCoercer(type: Extract<ColumnType, { kind: 'binary' }>, spelling: 'hex' | 'base64' | 'utf8'): Coercer {
  const tooLong = bad(`longer than the ${type.maxBytes} bytes that ${type.sql} holds`);
  return (bytes, start, end) => {
    if (spelling === 'hex') {
      if (end - start > type.maxBytes * 2) return tooLong;
      for (let at = start; at < end; at++) {
        const byte = bytes[at] as number;
        if (!((byte >= 0x30 && byte <= 0x39) || (byte >= 0x61 && byte <= 0x66))) return bad('not hexadecimal');
      }
      return (end - start) % 2 === 0 ? undefined : bad('not hexadecimal');
    }
    let value = bytes.subarray(start, end);
    if (spelling === 'base64') {
      const text = value.toString('latin1').replace(/[\r\n]/g, '');
      value = Buffer.from(text, 'base64');
      if (value.toString('base64') !== text) return bad('not base64');
    }
    return value.length > type.maxBytes ? tooLong : { text: value.toString('hex') };
  };
}
