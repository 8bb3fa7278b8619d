import { BYTE_ARRAY, chunksIn, PLAIN, RLE } from './row-group.ts';
import { encode, type Struct } from './thrift.ts';

const MAGIC = Buffer.from('PAR1');
const OPTIONAL = 1;
const UTF8 = 0;
const UNCOMPRESSED = 0;

/**
 * The plainest Parquet file there is: optional text columns, and a row group for each block. It is for DuckDB, which
 * has no Avro reader built in. DuckDB's appender and the Parquet libraries all want a JavaScript value per cell, and
 * CSV needs escapes and a limit on line length.
 */
export class ParquetContainer {
  readonly #fields: readonly string[];
  /** The footer's entry for each row group so far. */
  readonly #groups: Struct[] = [];
  #offset = MAGIC.length;
  #rows = 0;

  constructor(fields: readonly string[]) {
    this.#fields = fields;
  }

  header(): Buffer[] {
    return [MAGIC];
  }

  /** `data` is from `rowGroupOf`. */
  block(records: number, data: Buffer): Buffer[] {
    const rows = BigInt(records);
    const chunks = chunksIn(data, this.#fields.length).map((chunk, index): Struct => {
      const [start, size] = [BigInt(this.#offset + chunk.start), BigInt(chunk.size)];
      const path = [this.#fields[index] as string];
      return {
        2: start,
        3: { 1: BYTE_ARRAY, 2: [PLAIN, RLE], 3: path, 4: UNCOMPRESSED, 5: rows, 6: size, 7: size, 9: start },
      };
    });
    this.#groups.push({ 1: chunks, 2: BigInt(data.length), 3: rows });
    this.#offset += data.length;
    this.#rows += records;
    return [data];
  }

  footer(): Buffer[] {
    const schema = [
      { 4: 'schema', 5: this.#fields.length },
      ...this.#fields.map((name) => ({ 1: BYTE_ARRAY, 3: OPTIONAL, 4: name, 6: UTF8 })),
    ];
    const metadata = encode({ 1: 1, 2: schema, 3: BigInt(this.#rows), 4: this.#groups });
    const length = Buffer.alloc(4);
    length.writeUInt32LE(metadata.length);
    return [metadata, length, MAGIC];
  }
}
