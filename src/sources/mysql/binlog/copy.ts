import type { InvalidValue } from '../../../core/event.ts';
import type { Image } from '../../../core/image.ts';
import { mysqlError } from '../errors.ts';
import { geometryConverter, hexConverter } from './binary-values.ts';
import { ByteReader } from './byte-reader.ts';
import type { Charsets } from './charsets.ts';
import { typeOf } from './columns.ts';
import { quoteName } from './connection.ts';
import { bitConverter } from './converters.ts';
import type { ColumnDefinition } from './events.ts';
import { singleText, vectorConverter } from './numbers.ts';
import { type Converter, RowWriter, verbatim } from './row-writer.ts';

export interface CopiedRow {
  readonly image: Image;
  readonly invalidValues: InvalidValue[] | undefined;
}

const NULL = 0xfb;
const [ZERO, POINT] = [0x30, 0x2e];

/** Drops the zeros of ZEROFILL and of the year 0000. */
const unpadded: Converter = (row, data, start, end) => {
  let from = start;
  while (from < end - 1 && data[from] === ZERO && data[from + 1] !== POINT) from++;
  row.bytes(data, from, end);
};

const numberIn = (data: Buffer, start: number, end: number) => Number(data.toString('latin1', start, end));
const single: Converter = (row, data, start, end) => row.text(singleText(Math.fround(numberIn(data, start, end))));
const double: Converter = (row, data, start, end) => row.text(String(numberIn(data, start, end)));
const inUtc: Converter = (row, data, start, end) => row.text(`${data.toString('latin1', start, end)}+00:00`);

/**
 * The expression that selects a column without loss, and the converter that gives the same text as the log's value
 * would.
 */
async function planOf(
  column: ColumnDefinition,
  charsets: Charsets,
): Promise<[expression: string, converter: Converter]> {
  const { family, size } = typeOf(column);
  const name = quoteName(column.name);
  switch (family) {
    case 'integer':
    case 'decimal':
    case 'year':
      return [name, unpadded];
    case 'float':
    case 'double':
      // By itself a FLOAT is shown to six digits, and either type to its declared scale.
      return [`${name} + 0e0`, family === 'float' ? single : double];
    case 'bit':
      return [`CAST(${name} AS UNSIGNED)`, size === 1 ? bitConverter : verbatim];
    case 'timestamp':
      return [name, inUtc];
    case 'json':
    case 'text':
    case 'enum':
    case 'set':
      return [name, (await charsets.named(column.charset ?? 'utf8mb4')).converter];
    case 'binary':
      return [name, hexConverter];
    case 'geometry':
      return [name, geometryConverter];
    case 'vector':
      return [name, vectorConverter];
    default:
      return [name, verbatim];
  }
}

/** Turns the rows of a SELECT into the images that the log would give for them. `Connection.scan` drives it. */
export class CopyReader {
  /** What to put between SELECT and FROM. */
  readonly select: string;
  readonly #converters: readonly Converter[];
  readonly #writer = new RowWriter();

  private constructor(select: string, converters: readonly Converter[]) {
    this.select = select;
    this.#converters = converters;
  }

  static async open(columns: readonly ColumnDefinition[], charsets: Charsets): Promise<CopyReader> {
    const plans = [];
    for (const column of columns) plans.push(await planOf(column, charsets));
    return new CopyReader(
      plans.map(([expression]) => expression).join(', '),
      plans.map(([, converter]) => converter),
    );
  }

  /** Reads one row of the text protocol. */
  read(data: Buffer, start: number, end: number): CopiedRow {
    const row = this.#writer;
    const packet = new ByteReader(data, start, end);
    const converters = this.#converters;
    try {
      for (row.column = 0; row.column < converters.length; row.column++) {
        if (data[packet.at] === NULL) {
          packet.skip(1);
          row.null();
        } else (converters[row.column] as Converter)(row, data, packet.skip(packet.lengthEncoded()), packet.at);
      }
      if (packet.remaining > 0) throw new RangeError('it has too many values');
    } catch (cause) {
      row.discard();
      row.takeInvalidValues();
      throw mysqlError('MYSQL_REFUSED', 'MySQL sent a row that does not fit its columns', { cause });
    }
    return { image: row.finish(), invalidValues: row.takeInvalidValues() };
  }
}
