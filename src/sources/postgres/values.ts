import type { InvalidValue } from '../../core/event.ts';
import type { CellWriter } from '../../core/image.ts';
import { arrayToJson, hasNestedElements, losesShape } from './arrays.ts';
import type { Charset } from './charset.ts';
import { type Format, OID, valueTypeOf } from './types.ts';

/** Adds the value whose PostgreSQL text is `data[start, end)` to an image. The copy and the stream share these. */
export type Codec = (writer: CellWriter, data: Buffer, start: number, end: number) => void;

const BOOLEANS = Buffer.from('truefalse');
const BRACKET = 0x5b;
const JSON_NUMBER = /^-?\d/;

export const verbatim: Codec = (writer, data, start, end) => writer.bytes(data, start, end);
const binary: Codec = (writer, data, start, end) => writer.bytes(data, start + 2, end);
const boolean: Codec = (writer, data, start) =>
  data[start] === 0x74 ? writer.bytes(BOOLEANS, 0, 4) : writer.bytes(BOOLEANS, 4, 9);

/** The codec of one column in a UTF8 database. A value that it cannot give exactly also goes to `invalidValues`. */
export function columnCodec(format: Format, column: number, invalidValues: InvalidValue[]): Codec {
  return format.element ? keepingShape(codecOf(format), format, column, invalidValues) : codecOf(format);
}

export function codecOf(format: Format): Codec {
  if (format.type === OID.bool) return boolean;
  if (format.type === OID.bytea) return binary;
  if (!format.element && format.type !== OID.money) return verbatim;
  const convert = canonical(format);
  return (writer, data, start, end) => writer.text(convert(data.toString('utf8', start, end)));
}

/** From PostgreSQL's text of a value to firn's. */
export function canonical(format: Format): (text: string) => string {
  if (format.element) {
    const element = jsonOf(format.element);
    return (text) => arrayToJson(text, format.delimiter ?? ',', element);
  }
  if (format.type === OID.bool) return (text) => String(text === 't');
  if (format.type === OID.bytea) return (text) => text.slice(2);
  if (format.type === OID.money) return (text) => amountOf(text, format.modifier);
  return (text) => text;
}

function jsonOf(format: Format): (text: string) => string {
  const convert = canonical(format);
  const { kind } = valueTypeOf(format);
  if (kind === 'boolean' || kind === 'json' || kind === 'array') return convert;
  const isNumber = kind === 'integer' || kind === 'decimal' || kind === 'number' || kind === 'float';
  return (text) => {
    const value = convert(text);
    return isNumber && JSON_NUMBER.test(value) ? value : JSON.stringify(value);
  };
}

/** Money is spelled by the server's locale, which also decides what its digits are worth, so it is not pinned. */
function amountOf(text: string, scale: number): string {
  const digits = text.replace(/\D/g, '').padStart(scale + 1, '0');
  const amount = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
  return /[-(]/.test(text) ? `-${amount}` : amount;
}

/** For a database that is not UTF8: a value that Unicode cannot spell is passed on as its bytes. */
export function guarded(codec: Codec, charset: Charset, column: number, invalidValues: InvalidValue[]): Codec {
  const reason =
    charset.name === 'SQL_ASCII' ? 'is not valid UTF-8' : `has a ${charset.name} character that Unicode lacks`;
  return (writer, data, start, end) => {
    const text = charset.toUtf8(data.subarray(start, end));
    if (text) return codec(writer, text, 0, text.length);
    writer.null();
    invalidValues.push({ column, reason, original: data.toString('hex', start, end), exact: true });
  };
}

/** For an array column: a value that its JSON does not determine is also an `InvalidValue`, with PostgreSQL's text. */
function keepingShape(codec: Codec, format: Format, column: number, invalidValues: InvalidValue[]): Codec {
  const isNested = hasNestedElements(format);
  return (writer, data, start, end) => {
    codec(writer, data, start, end);
    if (!isNested && data[start] !== BRACKET) return;
    const original = data.toString('utf8', start, end);
    if (losesShape(original, format))
      invalidValues.push({
        column,
        reason: 'an array whose bounds or nesting JSON cannot show',
        original,
        exact: true,
      });
  };
}
