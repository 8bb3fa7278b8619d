import { ByteReader } from './byte-reader.ts';
import { DigitBuffer } from './digit-buffer.ts';
import { unknownInput } from './failure.ts';
import { decimalDigits, decimalSize } from './numbers.ts';
import { lengthLimited, type RowWriter } from './row-writer.ts';
import { TYPE } from './table-map.ts';
import { packedText } from './times.ts';

/**
 * A document whose scalars are already text. Strings here hold a byte of UTF-8 in each character, so that no byte
 * changes on the way and keys sort as the server sorts them.
 */
export type Json = string | Json[] | Map<string, Json>;

const KIND = { largeArray: 3, literal: 4, int16: 5, uint16: 6, int32: 7, uint32: 8, int64: 9, uint64: 10 };
const [DOUBLE, STRING, OPAQUE] = [11, 12, 15];
const LITERALS = ['null', 'true', 'false'];
/** The server allows 100. */
const MAX_DEPTH = 200;
const VAR_STRING = 253;

/** Reads MySQL's binary form of a JSON value. */
class BinaryJson {
  /**
   * How many bytes may still be read. The parts of a valid value never overlap, so this stops damaged offsets from
   * expanding the same bytes again and again.
   */
  #budget: number;

  constructor(size: number) {
    this.#budget = size;
  }

  value(kind: number, from: ByteReader, depth: number): Json {
    const { data } = from;
    if (kind <= KIND.largeArray) return this.#container(kind < 2, kind % 2 ? 4 : 2, from, depth);
    switch (kind) {
      case KIND.literal:
        return LITERALS[from.uint(1)] ?? malformed();
      case KIND.int16:
        return String(data.readInt16LE(from.skip(2)));
      case KIND.uint16:
        return String(from.uint(2));
      case KIND.int32:
        return String(data.readInt32LE(from.skip(4)));
      case KIND.uint32:
        return String(from.uint(4));
      case KIND.int64:
        return String(BigInt.asIntN(64, from.bigint()));
      case KIND.uint64:
        return String(from.bigint());
      case DOUBLE:
        return doubleText(data.readDoubleLE(from.skip(8)));
      case STRING:
        return JSON.stringify(from.text(this.#length(from), 'latin1'));
      case OPAQUE:
        return opaqueText(from.uint(1), from.slice(this.#length(from)));
      default:
        throw unknownInput(`a JSON value of type ${kind}`);
    }
  }

  /** `word` is the size of its counts and offsets, which run from its start. */
  #container(isObject: boolean, word: number, from: ByteReader, depth: number): Json {
    if (depth > MAX_DEPTH) malformed();
    const start = from.at;
    const count = from.uint(word);
    const end = start + from.uint(word);
    if (end > from.end) malformed();
    const at = (offset: number) => new ByteReader(from.data, start + offset, end);
    this.#spend(count * (1 + word));
    const keys: string[] = [];
    while (isObject && keys.length < count) keys.push(at(from.uint(word)).text(this.#spend(from.uint(2)), 'latin1'));
    const values: Json[] = [];
    while (values.length < count) {
      const kind = from.uint(1);
      const isInline = kind >= KIND.literal && kind <= (word === 4 ? KIND.uint32 : KIND.uint16);
      values.push(this.value(kind, isInline ? from.slice(word) : at(from.uint(word)), depth + 1));
    }
    return isObject ? new Map(keys.map((key, index) => [key, values[index] as Json])) : values;
  }

  #length(from: ByteReader): number {
    let length = 0;
    for (let [unit, byte] = [1, 0x80]; byte & 0x80; unit *= 128) {
      byte = from.uint(1);
      length += (byte & 0x7f) * unit;
    }
    return this.#spend(length);
  }

  #spend(bytes: number): number {
    this.#budget -= bytes;
    return this.#budget >= 0 ? bytes : malformed();
  }
}

function malformed(): never {
  throw new RangeError('a JSON value is malformed');
}

/** The shortest digits that give the same double, in the server's notation. */
function doubleText(value: number): string {
  if (!Number.isFinite(value)) malformed();
  const sign = value < 0 || Object.is(value, -0) ? '-' : '';
  const [mantissa = '', exponent] = Math.abs(value).toExponential().split('e');
  const figures = mantissa.replace('.', '');
  const point = Number(exponent) + 1;
  if (point < -14 || (point > 15 && figures.length <= point)) return `${sign}${mantissa}e${point - 1}`;
  if (point <= 0) return `${sign}0.${'0'.repeat(-point)}${figures}`;
  return `${sign}${figures.slice(0, point).padEnd(point, '0')}.${figures.slice(point) || '0'}`;
}

/** A value of an SQL type that JSON does not have. */
function opaqueText(type: number, body: ByteReader): string {
  if (type === TYPE.decimal) {
    const [precision, scale] = [body.uint(1), body.uint(1)];
    const start = body.skip(decimalSize(precision, scale));
    return decimalDigits(new DigitBuffer(), body.data, start, precision, scale).toString();
  }
  if (type === VAR_STRING) return JSON.stringify(body.text(body.remaining, 'latin1'));
  const isStamp = type === TYPE.oldDatetime || type === TYPE.oldTimestamp;
  const kind = type === TYPE.date ? 'date' : type === TYPE.oldTime ? 'time' : isStamp ? 'datetime' : undefined;
  if (kind) return `"${packedText(kind, BigInt.asIntN(64, body.bigint()))}"`;
  return `"base64:type${type}:${body.text(body.remaining, 'base64').replace(/.{76}(?=.)/g, '$&\\n')}"`;
}

/** An empty value reads as JSON null. The server stores one in existing rows when a NOT NULL column is added. */
export function readJson(from: ByteReader): Json {
  return from.remaining === 0 ? 'null' : new BinaryJson(from.remaining).value(from.uint(1), from, 0);
}

function textOf(value: Json): string {
  if (typeof value === 'string') return value;
  if (Array.isArray(value)) return `[${value.map(textOf).join(', ')}]`;
  return `{${Array.from(value, ([key, each]) => `${JSON.stringify(key)}: ${textOf(each)}`).join(', ')}}`;
}

/** Adds the value's text, byte for byte as a SELECT gives it. */
export function addJson(row: RowWriter, value: Json): void {
  const bytes = Buffer.from(textOf(value), 'latin1');
  row.bytes(bytes, 0, bytes.length);
}

export const jsonConverter = lengthLimited((row, data, start, end) =>
  addJson(row, readJson(new ByteReader(data, start, end))),
);
