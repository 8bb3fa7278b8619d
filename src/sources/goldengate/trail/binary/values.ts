import { Lens } from '../../../../core/bytes.ts';
import type { ImageWriter } from '../../../../core/image.ts';
import type { ValueType } from '../../../../core/table.ts';
import type { BadCharacters } from '../../../../core/trail-text.ts';
import { scaled } from '../../../formats/value-text.ts';
import { decodeText, repairedText, validText } from './text.ts';
import { type ByteOrder, damaged, unsupported } from './tokens.ts';

/** A column as its definition describes it. */
export interface ColumnSpec {
  readonly name: string;
  readonly code: number;
  readonly subtype: number;
  readonly nativeType: number;
  readonly scale: number;
  /** The most bytes that a value has in a row. */
  readonly length?: number;
  /** Counts from the year, which is 0. */
  readonly leastDatePart?: number;
  readonly badCharacters?: BadCharacters;
  /** Undefined if the trail's id for it is not known. */
  readonly encoding: string | undefined;
}

/** Adds the value `data[start, end)` to an image, in its canonical text. */
export type ValueReader = (data: Buffer, start: number, end: number, order: ByteOrder, writer: ImageWriter) => void;

export interface ColumnDecoder {
  readonly type: ValueType;
  readonly read: ValueReader;
  /** Only its NULLs can be read. */
  readonly unsupported?: boolean;
}

const CODE = { char: 0, varchar: 64, int32: 132, int64: 134, dateTime: 192 };
const SUBTYPE = { plain: 0, utf16: 1, float: 2, fixed: 3, binary: 4, charWithLength: 5, utf8: 7 };
/** Oracle's CHAR and NCHAR. */
const NATIVE_CHAR = 96;
/** Oracle's BINARY_FLOAT and BINARY_DOUBLE. */
const NATIVE_FLOATS = new Set([100, 101]);
/** Oracle's timestamps with a zone, and its intervals. */
const NATIVE_ZONED = new Set([181, 182, 183, 188, 189, 190, 231, 232]);
/** Oracle's LONG, LONG RAW, XML, object types, CLOB and BLOB; MySQL's JSON and BLOBs. */
const NATIVE_LOBS = new Set([8, 24, 58, 108, 109, 112, 113, 245, 249, 250, 251, 252]);
const LONGEST_INLINE = 4000;
const DAY = 2;
const DATE_TIME = Buffer.from('0000-00-00:00:00:00.');
const [ZERO, POINT, SPACE] = [0x30, 0x2e, 0x20];
/** Working memory, shared by all columns. No result depends on what an earlier call left in it. */
const lens = new Lens();
const scratch = Buffer.allocUnsafeSlow(64);

export function columnDecoderOf(column: ColumnSpec): ColumnDecoder {
  const { name, code, subtype, nativeType } = column;
  const decoder = NATIVE_ZONED.has(nativeType) ? undefined : knownDecoder(column);
  const read = () => {
    throw unsupported(`the column ${name}, of type ${code}, subtype ${subtype} and native type ${nativeType}`);
  };
  return decoder ?? { type: { kind: 'unknown' }, read, unsupported: true };
}

/** Whether GoldenGate writes the column's values in pieces, so far as its definition shows. */
export function lobLikelihoodOf(column: ColumnSpec): 'likely' | 'possible' | 'no' {
  const { code, nativeType, length = 0 } = column;
  const { kind } = columnDecoderOf(column).type;
  const isVariable = code === CODE.varchar && (kind === 'text' || kind === 'binary');
  if (!isVariable && kind !== 'unknown') return 'no';
  return NATIVE_LOBS.has(nativeType) || length > LONGEST_INLINE ? 'likely' : 'possible';
}

function knownDecoder(column: ColumnSpec): ColumnDecoder | undefined {
  switch (column.code) {
    case CODE.char:
      return characters(column);
    case CODE.varchar:
      return counted(column.name, characters(column));
    case CODE.int32:
      return integer(column, 4);
    case CODE.int64:
      return integer(column, 8);
    case CODE.dateTime:
      return dateTime(column);
    default:
      return undefined;
  }
}

/** `Column.charWidth`, for a CHAR column. */
export function charWidthOf({ code, nativeType, length = 0 }: ColumnSpec, type: ValueType): { charWidth?: number } {
  return type.kind === 'text' && (code === CODE.char || nativeType === NATIVE_CHAR) ? { charWidth: length } : {};
}

function characters(column: ColumnSpec): ColumnDecoder | undefined {
  const { subtype, nativeType, encoding } = column;
  switch (subtype) {
    case SUBTYPE.plain:
    case SUBTYPE.charWithLength:
      return text(column, encoding);
    case SUBTYPE.utf8:
      return text(column, 'utf8');
    case SUBTYPE.utf16:
      return text(column, 'utf16be');
    case SUBTYPE.binary:
      return {
        type: { kind: 'binary' },
        read: (data, start, end, _, writer) => writer.text(data.toString('hex', start, end)),
      };
    case SUBTYPE.float:
    case SUBTYPE.fixed:
      return {
        type: { kind: NATIVE_FLOATS.has(nativeType) ? 'float' : 'number' },
        // Oracle writes a half as ".5".
        read: (data, start, end, _, writer) =>
          writer.text(data.toString('latin1', start, end).replace(/(?<=^-?)\./, '0.')),
      };
    default:
      return undefined;
  }
}

function text({ name, badCharacters }: ColumnSpec, encoding: string | undefined): ColumnDecoder {
  const what = `The column ${name}`;
  const decode = (bytes: Buffer) =>
    badCharacters && encoding
      ? (validText(bytes, encoding) ?? repairedText(bytes, encoding, badCharacters))
      : decodeText(bytes, encoding, what);
  const read: ValueReader = (data, start, end, _, writer) => {
    if (encoding === 'utf8' && lens.isAscii(data, start, end)) writer.bytes(data, start, end);
    else writer.cell(decode(data.subarray(start, end)));
  };
  return { type: { kind: 'text' }, read };
}

function counted(name: string, inner: ColumnDecoder | undefined): ColumnDecoder | undefined {
  if (!inner) return undefined;
  const read: ValueReader = (data, start, end, order, writer) => {
    if (order.u16(data, start) !== end - start - 2) throw damaged(`the two lengths of the column ${name} differ`);
    inner.read(data, start + 2, end, order, writer);
  };
  return { type: inner.type, read };
}

/** The definition gives a precision only roughly, so the type holds whatever the bytes can. They are always big-endian. */
function integer({ name, scale }: ColumnSpec, width: 4 | 8): ColumnDecoder | undefined {
  if (scale > 38) return undefined;
  const read: ValueReader = (data, start, end, _, writer) => {
    if (end - start !== width) throw damaged(`the integer in the column ${name} has ${end - start} bytes`);
    const low = int32(data, end - 4);
    if (low >= 0 && (width === 4 || int32(data, start) === 0)) writeSmall(low, scale, writer);
    else writer.text(scaled(width === 4 ? BigInt(data.readInt32BE(start)) : data.readBigInt64BE(start), scale));
  };
  if (scale === 0) return { type: { kind: 'integer', bits: width === 4 ? 32 : 64 }, read };
  return { type: { kind: 'decimal', precision: Math.max(width === 4 ? 10 : 19, scale), scale }, read };
}

const int32 = (data: Buffer, at: number) =>
  ((data[at] as number) << 24) |
  ((data[at + 1] as number) << 16) |
  ((data[at + 2] as number) << 8) |
  (data[at + 3] as number);

/** Spells a value from 0 to 2^31 - 1 as `scaled` does, with no `bigint` or string. */
function writeSmall(value: number, scale: number, writer: ImageWriter): void {
  const end = scratch.length;
  let at = end;
  for (let rest = value, digits = 0; rest > 0 || digits <= scale; digits++) {
    if (digits === scale && scale > 0) scratch[--at] = POINT;
    const tens = (rest / 10) | 0;
    scratch[--at] = ZERO + rest - tens * 10;
    rest = tens;
  }
  writer.short(scratch, at, end);
}

/** Whether it is `YYYY-MM-DD:HH:MM:SS`, with or without a fraction. */
function isDateTime(data: Buffer, start: number, end: number): boolean {
  if (end - start < 19 || end - start === 20) return false;
  for (let at = start; at < end; at++) {
    const byte = data[at] as number;
    const wanted = at - start < 20 ? DATE_TIME[at - start] : ZERO;
    if (wanted === ZERO ? byte < ZERO || byte > ZERO + 9 : byte !== wanted) return false;
  }
  return true;
}

/** Oracle's DATE has a time of day too. MySQL's has none, and is written as ten characters. */
function dateTime({ name, leastDatePart }: ColumnSpec): ColumnDecoder {
  const isDate = leastDatePart === DAY;
  const read: ValueReader = (data, start, end, _, writer) => {
    const day = end - start === 10 ? data.toString('latin1', start, end) : '';
    if (day && /^\d{4}-\d\d-\d\d$/.test(day)) return writer.text(isDate ? day : `${day} 00:00:00`);
    if (!isDateTime(data, start, end)) throw unsupported(`the column ${name}, whose value is not YYYY-MM-DD:HH:MM:SS`);
    writer.bytes(data, start, end);
    writer.amend(end - start - 10, SPACE);
  };
  return { type: { kind: isDate ? 'date' : 'timestamp' }, read };
}
