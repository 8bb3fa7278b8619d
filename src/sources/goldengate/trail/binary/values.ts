import { isAscii, isUtf8 } from 'node:buffer';
import iconv from 'iconv-lite';
import { Lens } from '../../../../core/bytes.ts';
import type { ImageWriter } from '../../../../core/image.ts';
import type { ValueType } from '../../../../core/table.ts';
import { RecordFault } from '../../../formats/fault.ts';
import { scaled } from '../../../formats/value-text.ts';
import { damageOf } from '../charset.ts';
import { type ByteOrder, damaged, unsupported } from './tokens.ts';

/** A column as its definition describes it. */
export interface ColumnSpec {
  readonly name: string;
  readonly code: number;
  readonly subtype: number;
  readonly nativeType: number;
  readonly scale: number;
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
const CHARSET_FIX = 'Set firn.source.charset to the character set of the source, such as windows-1252.';
const SUBTYPE = { plain: 0, utf16: 1, float: 2, fixed: 3, binary: 4, charWithLength: 5, utf8: 7 };
/** Oracle's BINARY_FLOAT and BINARY_DOUBLE. */
const NATIVE_FLOATS = new Set([100, 101]);
/** Oracle's timestamps with a zone, and its intervals. */
const NATIVE_ZONED = new Set([181, 182, 183, 188, 189, 190, 231, 232]);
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
      // Oracle's DATE has a time of day too.
      return { type: { kind: 'timestamp' }, read: dateTime(column.name) };
    default:
      return undefined;
  }
}

function characters({ name, subtype, nativeType, encoding }: ColumnSpec): ColumnDecoder | undefined {
  switch (subtype) {
    case SUBTYPE.plain:
    case SUBTYPE.charWithLength:
      return text(name, encoding);
    case SUBTYPE.utf8:
      return text(name, 'utf8');
    case SUBTYPE.utf16:
      return text(name, 'utf16be');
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

function text(name: string, encoding: string | undefined): ColumnDecoder {
  const what = `The column ${name}`;
  const read: ValueReader = (data, start, end, _, writer) => {
    if (encoding === 'utf8' && lens.isAscii(data, start, end)) writer.bytes(data, start, end);
    else writer.text(decodeText(data.subarray(start, end), encoding, what));
  };
  return { type: { kind: 'text' }, read };
}

/** In a character set that is not known, ASCII is taken as it is, unless a NUL suggests UTF-16. */
export function decodeText(bytes: Buffer, encoding: string | undefined, what: string): string {
  if (encoding === undefined || encoding === 'utf8') {
    if (encoding ? isUtf8(bytes) : isAscii(bytes) && !bytes.includes(0)) return bytes.toString();
  } else if (!encoding.startsWith('utf16') || bytes.length % 2 === 0) {
    const decoded = iconv.decode(bytes, encoding as iconv.Encoding, { stripBOM: false });
    if (!damageOf(encoding).test(decoded)) return decoded;
  }
  const problem = encoding ? `is not valid ${encoding}` : 'is not ASCII, and firn does not know its character set';
  throw new RecordFault(`${what} ${problem}`, 'RECORD_INVALID', CHARSET_FIX);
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

function dateTime(name: string): ValueReader {
  return (data, start, end, _, writer) => {
    if (!isDateTime(data, start, end)) throw unsupported(`the column ${name}, whose value is not YYYY-MM-DD:HH:MM:SS`);
    writer.bytes(data, start, end);
    writer.amend(end - start - 10, SPACE);
  };
}
