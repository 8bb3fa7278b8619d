import { mysqlError } from '../errors.ts';
import { geometryCodec, hexCodec, inet4Codec, inet6Codec, uuidCodec, zeroPadded } from './bytes.ts';
import type { Charsets } from './charsets.ts';
import { isDoubtful, typeOf } from './columns.ts';
import { inflateValue } from './compression.ts';
import { loggedLabels } from './definitions.ts';
import { littleEndian } from './digits.ts';
import type { ColumnDefinition, MappedColumn } from './events.ts';
import { unknownInput } from './failure.ts';
import { jsonCodec } from './json.ts';
import * as numbers from './numbers.ts';
import type { Codec } from './sink.ts';
import { TYPE } from './table-map.ts';
import * as times from './times.ts';

/** A value has `width` bytes, or as many as the `prefix` bytes before it say. */
export interface Extent {
  readonly width: number;
  readonly prefix: number;
}

const WIDTHS: Readonly<Record<number, (size: number, scale: number) => number>> = {
  [TYPE.tiny]: () => 1,
  [TYPE.short]: () => 2,
  [TYPE.int24]: () => 3,
  [TYPE.long]: () => 4,
  [TYPE.longlong]: () => 8,
  [TYPE.float]: () => 4,
  [TYPE.double]: () => 8,
  [TYPE.year]: () => 1,
  [TYPE.date]: () => 3,
  [TYPE.oldTime]: () => 3,
  [TYPE.oldDatetime]: () => 8,
  [TYPE.oldTimestamp]: () => 4,
  [TYPE.time]: (size) => 3 + times.fractionSize(size),
  [TYPE.datetime]: (size) => 5 + times.fractionSize(size),
  [TYPE.timestamp]: (size) => 4 + times.fractionSize(size),
  [TYPE.bit]: (size) => (size + 7) >> 3,
  [TYPE.decimal]: numbers.decimalSize,
  [TYPE.enum]: (size) => size,
  [TYPE.set]: (size) => size,
};
const BY_CAPACITY: readonly number[] = [TYPE.char, TYPE.varchar, TYPE.compressedVarchar];
const BY_SIZE: readonly number[] = [TYPE.blob, TYPE.compressedBlob, TYPE.json, TYPE.geometry, TYPE.vector];
const OLD: Readonly<Record<number, Codec>> = {
  [TYPE.oldTime]: times.oldTimeCodec,
  [TYPE.oldDatetime]: times.oldDatetimeCodec,
  [TYPE.oldTimestamp]: times.oldTimestampCodec,
};

export function extentOf({ type, size, scale }: MappedColumn, column: ColumnDefinition | null): Extent {
  // MariaDB logs an old time with a fraction, which is longer, as it logs one without.
  if (!column && OLD[type]) {
    throw mysqlError('BINLOG_TYPE', 'a column that is left out holds times in the format of MariaDB 5.3', {
      fix: 'Rebuild the table with ALTER TABLE ... FORCE, and run firn resync for it.',
    });
  }
  const width = WIDTHS[type]?.(size, scale);
  if (width) return { width, prefix: 0 };
  if (BY_CAPACITY.includes(type)) return { width: 0, prefix: size > 255 ? 2 : 1 };
  if (BY_SIZE.includes(type) && size >= 1 && size <= 4) return { width: 0, prefix: size };
  throw unknownInput(`a column of type ${type} and size ${size}`);
}

export const bitCodec: Codec = (sink, data, start) => sink.text((data[start] as number) & 1 ? 'true' : 'false');

/** The codec for a column's values in the log. The two must match. */
export async function loggedCodec(column: ColumnDefinition, mapped: MappedColumn, charsets: Charsets): Promise<Codec> {
  const codec = OLD[mapped.type] ?? (await plainCodec(column, mapped, charsets));
  if (mapped.type !== TYPE.compressedBlob && mapped.type !== TYPE.compressedVarchar) return codec;
  return (sink, data, start, end) => {
    const value = inflateValue(data.subarray(start, end));
    codec(sink, value, 0, value.length);
  };
}

async function plainCodec(column: ColumnDefinition, mapped: MappedColumn, charsets: Charsets): Promise<Codec> {
  const { family, name, size, scale, unsigned, labels } = typeOf(column);
  switch (family) {
    case 'integer':
      return numbers.integerCodec(size, unsigned);
    case 'decimal':
      return numbers.decimalCodec(size, scale);
    case 'float':
      return numbers.floatCodec;
    case 'double':
      return numbers.doubleCodec;
    case 'bit':
      return size === 1 ? bitCodec : numbers.bitsCodec;
    case 'year':
      return numbers.yearCodec;
    case 'vector':
      return numbers.vectorCodec;
    case 'date':
      return times.dateCodec;
    case 'time':
      return times.timeCodec(size);
    case 'datetime':
      return times.datetimeCodec(size);
    case 'timestamp':
      return times.timestampCodec(size);
    case 'json':
    case 'text':
      return mapped.type === TYPE.json ? jsonCodec : (await charsets.named(column.charset ?? 'utf8mb4')).codec;
    case 'binary':
      return name === 'binary' ? zeroPadded(size, hexCodec) : hexCodec;
    case 'geometry':
      return geometryCodec;
    case 'uuid':
      return zeroPadded(16, uuidCodec);
    case 'inet4':
      return zeroPadded(4, inet4Codec);
    case 'inet6':
      return zeroPadded(16, inet6Codec);
    case 'enum':
    case 'set': {
      const logged = await loggedLabels(mapped, charsets);
      const known = logged ?? labels.map((label) => (isDoubtful(label, column.charset) ? undefined : label));
      return labelCodec(column, known, family === 'set');
    }
  }
}

function labelCodec(column: ColumnDefinition, labels: readonly (string | undefined)[], isSet: boolean): Codec {
  return (sink, data, start, end) => {
    const members = isSet ? bitsOf(data, start, end) : [littleEndian(data, start, end)];
    let text = '';
    for (const member of members) {
      if (member > labels.length) throw mysqlError('BINLOG_MISMATCH', `${column.name} has no label ${member}`);
      // Outside strict mode, an ENUM takes 0 for a value that is not among its labels.
      const label = member === 0 ? '' : labels[member - 1];
      if (label === undefined) return sink.invalidValue('has a label whose text is not known', members.join(','));
      text += text ? `,${label}` : label;
    }
    sink.text(text);
  };
}

/** Counted from 1. */
function bitsOf(data: Buffer, start: number, end: number): number[] {
  const bits: number[] = [];
  for (let bit = 0; bit < 8 * (end - start); bit++) {
    if ((data[start + (bit >> 3)] as number) & (1 << (bit & 7))) bits.push(bit + 1);
  }
  return bits;
}
