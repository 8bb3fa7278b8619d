import { isUtf8 } from 'node:buffer';
import { Decimal } from 'decimal.js';
import { BSON } from 'mongodb';

// The same JSON as json-writer.ts makes, for verify. It must be able to catch that file's faults, so it shares no code
// with it, and has the driver's library find and decode the values.

interface Spelled {
  readonly json: string;
  /** Its entry in `$types`. */
  readonly note?: string;
}

const { BSONType, EJSON } = BSON;
const UNPROMOTED = { promoteValues: false, bsonRegExp: true };
const TEXT_TYPES: readonly number[] = [BSONType.string, BSONType.javascript, BSONType.symbol];

export function libraryJson(bson: Buffer): string {
  const { json, note } = container(bson, false);
  return note ? `${json.slice(0, -1)},"$types":${note}}` : json;
}

function container(bson: Buffer, isArray: boolean): Spelled {
  const seen = new Map<string, number>();
  const members = [...BSON.onDemand.parseToElements(bson)].map(([type, nameAt, nameLength, at, length], index) => {
    const name = isArray ? String(index) : nameOf(bson.subarray(nameAt, nameAt + nameLength));
    const count = (seen.get(name) ?? 0) + 1;
    seen.set(name, count);
    const label = JSON.stringify(count > 1 ? `$${count}:${name}` : name);
    return { label, ...spell(type, bson.subarray(at, at + length)) };
  });
  const notes = members.flatMap(({ label, note }) => (note ? `${label}:${note}` : []));
  return {
    json: isArray
      ? `[${members.map(({ json }) => json)}]`
      : `{${members.map(({ label, json }) => `${label}:${json}`)}}`,
    note: notes.length > 0 ? `{${notes}}` : undefined,
  };
}

function nameOf(bytes: Buffer): string {
  if (!isUtf8(bytes)) return `$hex:${bytes.toString('hex')}`;
  const name = bytes.toString();
  return name.startsWith('$') ? `$${name}` : name;
}

function spell(type: number, bytes: Buffer): Spelled {
  if (type === BSONType.object || type === BSONType.array) return container(bytes, type === BSONType.array);
  if (!hasSpelling(type, bytes)) return plain({ $bson: { type, base64: bytes.toString('base64') } });
  switch (type) {
    case BSONType.undefined:
      return plain({ $undefined: true });
    case BSONType.symbol:
      return plain({ $symbol: decode(BSONType.string, bytes) });
    case BSONType.int:
      return plain(Number(decode(type, bytes)));
    case BSONType.double:
      return double(Number(decode(type, bytes)));
    case BSONType.long: {
      const value = Number(String(decode(type, bytes)));
      return { json: String(decode(type, bytes)), note: value === (value | 0) ? '"long"' : undefined };
    }
    case BSONType.date: {
      const date = decode(type, bytes) as Date;
      const isUsual = date.getUTCFullYear() >= 1 && date.getUTCFullYear() <= 9999;
      return plain({ $date: isUsual ? date : { $numberLong: String(decode(BSONType.long, bytes)) } });
    }
    // The library would take the inner length out of a value of subtype 2, refuse a malformed vector (subtype 9), and
    // put a regular expression's options in order.
    case BSONType.binData:
      return plain({ $binary: { base64: bytes.toString('base64', 5), subType: bytes.toString('hex', 4, 5) } });
    case BSONType.regex: {
      const [pattern, options] = bytes.toString().split('\0');
      return plain({ $regularExpression: { pattern, options } });
    }
    default:
      return plain(decode(type, bytes));
  }
}

function hasSpelling(type: number, bytes: Buffer): boolean {
  if (TEXT_TYPES.includes(type)) return isUtf8(bytes.subarray(4)) && bytes.indexOf(0, 4) === bytes.length - 1;
  if (type === BSONType.regex) return isUtf8(bytes);
  return type !== BSONType.dbPointer && type !== BSONType.javascriptWithScope;
}

function decode(type: number, bytes: Buffer): unknown {
  const document = Buffer.concat([Buffer.of(0, 0, 0, 0, type), Buffer.from('v\0'), bytes, Buffer.of(0)]);
  document.writeInt32LE(document.length);
  return BSON.deserialize(document, UNPROMOTED).v;
}

function plain(value: unknown): Spelled {
  return { json: value instanceof BSON.BSONValue ? EJSON.stringify(value) : JSON.stringify(value) };
}

function double(value: number): Spelled {
  if (Object.is(value, -0)) return plain({ $numberDouble: '-0.0' });
  const number = new Decimal(value);
  if (!(number.e >= -20 && number.e <= 20)) return plain({ $numberDouble: String(value) });
  return { json: number.toFixed(), note: number.isInteger() ? '"double"' : undefined };
}
