import { mysqlError } from '../errors.ts';
import {
  geometryConverter,
  hexConverter,
  inet4Converter,
  inet6Converter,
  uuidConverter,
  zeroPadded,
} from './binary-values.ts';
import type { Charsets } from './charsets.ts';
import { loggedLabels } from './column-match.ts';
import { isUncertainLabel, typeOf } from './columns.ts';
import { inflateValue } from './compression.ts';
import { littleEndian } from './digit-buffer.ts';
import type { ColumnDefinition, TableMapColumn } from './events.ts';
import { unknownInput } from './failure.ts';
import { jsonConverter } from './json.ts';
import * as numbers from './numbers.ts';
import type { Converter } from './row-writer.ts';
import { TYPE } from './table-map.ts';
import * as times from './times.ts';

/** A value has `width` bytes, or as many as the `prefix` bytes before it say. */
export interface ValueSize {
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
const OLD_TIME_FORMATS: Readonly<Record<number, () => Converter>> = {
  [TYPE.oldTime]: () => times.oldTimeConverter,
  [TYPE.oldDatetime]: () => times.oldDatetimeConverter,
  [TYPE.oldTimestamp]: times.oldTimestampConverter,
};

export function valueSizeOf({ type, size, scale }: TableMapColumn, column: ColumnDefinition | null): ValueSize {
  // In the old format, a time with a fraction is longer than one without, but MariaDB logs the same type for both.
  // Only the column's definition can tell them apart.
  if (!column && OLD_TIME_FORMATS[type]) {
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

export const bitConverter: Converter = (row, data, start) => row.text((data[start] as number) & 1 ? 'true' : 'false');

/** The converter for a column's values in the log. `column` must match `mapped`. */
export async function loggedConverter(
  column: ColumnDefinition,
  mapped: TableMapColumn,
  charsets: Charsets,
): Promise<Converter> {
  const converter = OLD_TIME_FORMATS[mapped.type]?.() ?? (await plainConverter(column, mapped, charsets));
  if (mapped.type !== TYPE.compressedBlob && mapped.type !== TYPE.compressedVarchar) return converter;
  return (row, data, start, end) => {
    const value = inflateValue(data.subarray(start, end));
    converter(row, value, 0, value.length);
  };
}

async function plainConverter(
  column: ColumnDefinition,
  mapped: TableMapColumn,
  charsets: Charsets,
): Promise<Converter> {
  const { family, name, size, scale, unsigned, labels } = typeOf(column);
  switch (family) {
    case 'integer':
      return numbers.integerConverter(size, unsigned);
    case 'decimal':
      return numbers.decimalConverter(size, scale);
    case 'float':
      return numbers.floatConverter;
    case 'double':
      return numbers.doubleConverter;
    case 'bit':
      return size === 1 ? bitConverter : numbers.bitsConverter;
    case 'year':
      return numbers.yearConverter;
    case 'vector':
      return numbers.vectorConverter;
    case 'date':
      return times.dateConverter;
    case 'time':
      return times.timeConverter(size);
    case 'datetime':
      return times.datetimeConverter(size);
    case 'timestamp':
      return times.timestampConverter(size);
    case 'json':
    case 'text':
      return mapped.type === TYPE.json ? jsonConverter : (await charsets.named(column.charset ?? 'utf8mb4')).converter;
    case 'binary':
      return name === 'binary' ? zeroPadded(size, hexConverter) : hexConverter;
    case 'geometry':
      return geometryConverter;
    case 'uuid':
      return zeroPadded(16, uuidConverter);
    case 'inet4':
      return zeroPadded(4, inet4Converter);
    case 'inet6':
      return zeroPadded(16, inet6Converter);
    case 'enum':
    case 'set': {
      const logged = await loggedLabels(mapped, charsets);
      const known = logged ?? labels.map((label) => (isUncertainLabel(label, column.charset) ? undefined : label));
      return labelConverter(column, known, family === 'set');
    }
  }
}

function labelConverter(column: ColumnDefinition, labels: readonly (string | undefined)[], isSet: boolean): Converter {
  return (row, data, start, end) => {
    const members = isSet ? bitsOf(data, start, end) : [littleEndian(data, start, end)];
    let text = '';
    for (const member of members) {
      if (member > labels.length) throw mysqlError('BINLOG_MISMATCH', `${column.name} has no label ${member}`);
      // Outside strict mode, an ENUM takes 0 for a value that is not among its labels.
      const label = member === 0 ? '' : labels[member - 1];
      if (label === undefined) return row.lostValue('has a label whose text is not known', members.join(','));
      text += text ? `,${label}` : label;
    }
    row.text(text);
  };
}

/** The numbers of the bits that are set, counted from 1. */
function bitsOf(data: Buffer, start: number, end: number): number[] {
  const bits: number[] = [];
  for (let bit = 0; bit < 8 * (end - start); bit++) {
    if ((data[start + (bit >> 3)] as number) & (1 << (bit & 7))) bits.push(bit + 1);
  }
  return bits;
}
