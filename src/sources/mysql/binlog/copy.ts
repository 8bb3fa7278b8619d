import type { InvalidValue } from '../../../core/event.ts';
import type { Image } from '../../../core/image.ts';
import { mysqlError } from '../errors.ts';
import { geometryCodec, hexCodec } from './bytes.ts';
import type { Charsets } from './charsets.ts';
import { bitCodec } from './codecs.ts';
import { typeOf } from './columns.ts';
import { quoteName } from './connection.ts';
import { Cursor } from './cursor.ts';
import type { ColumnDefinition } from './events.ts';
import { singleText, vectorCodec } from './numbers.ts';
import { type Codec, sink, verbatim } from './sink.ts';

export interface CopiedRow {
  readonly image: Image;
  readonly invalidValues: InvalidValue[] | undefined;
}

const NULL = 0xfb;
const [ZERO, POINT] = [0x30, 0x2e];

/** Drops the zeros of ZEROFILL and of the year 0000. */
const unpadded: Codec = (row, data, start, end) => {
  let from = start;
  while (from < end - 1 && data[from] === ZERO && data[from + 1] !== POINT) from++;
  row.bytes(data, from, end);
};

const numberIn = (data: Buffer, start: number, end: number) => Number(data.toString('latin1', start, end));
const single: Codec = (row, data, start, end) => row.text(singleText(Math.fround(numberIn(data, start, end))));
const double: Codec = (row, data, start, end) => row.text(String(numberIn(data, start, end)));
const inUtc: Codec = (row, data, start, end) => row.text(`${data.toString('latin1', start, end)}+00:00`);

/** How to select a column so that nothing is lost, and how to spell the result as the log's value is spelled. */
async function planOf(column: ColumnDefinition, charsets: Charsets): Promise<[expression: string, codec: Codec]> {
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
      return [`CAST(${name} AS UNSIGNED)`, size === 1 ? bitCodec : verbatim];
    case 'timestamp':
      return [name, inUtc];
    case 'json':
    case 'text':
    case 'enum':
    case 'set':
      return [name, (await charsets.named(column.charset ?? 'utf8mb4')).codec];
    case 'binary':
      return [name, hexCodec];
    case 'geometry':
      return [name, geometryCodec];
    case 'vector':
      return [name, vectorCodec];
    default:
      return [name, verbatim];
  }
}

/** Turns the rows of a SELECT into the images that the log would give for them. `Connection.scan` drives it. */
export class CopyReader {
  /** What to put between SELECT and FROM. */
  readonly select: string;
  readonly #codecs: readonly Codec[];

  private constructor(select: string, codecs: readonly Codec[]) {
    this.select = select;
    this.#codecs = codecs;
  }

  static async open(columns: readonly ColumnDefinition[], charsets: Charsets): Promise<CopyReader> {
    const plans = [];
    for (const column of columns) plans.push(await planOf(column, charsets));
    return new CopyReader(
      plans.map(([expression]) => expression).join(', '),
      plans.map(([, codec]) => codec),
    );
  }

  /** Reads one row of the text protocol. */
  read(data: Buffer, start: number, end: number): CopiedRow {
    const row = new Cursor(data, start, end);
    const codecs = this.#codecs;
    try {
      for (sink.column = 0; sink.column < codecs.length; sink.column++) {
        if (data[row.at] === NULL) {
          row.skip(1);
          sink.null();
        } else (codecs[sink.column] as Codec)(sink, data, row.skip(row.packed()), row.at);
      }
      if (row.left > 0) throw new RangeError('it has too many values');
    } catch (cause) {
      sink.discard();
      sink.takeInvalidValues();
      throw mysqlError('MYSQL_REFUSED', 'MySQL sent a row that does not fit its columns', { cause });
    }
    return { image: sink.finish(), invalidValues: sink.takeInvalidValues() };
  }
}
