import type { Encoding } from '../core/copy-block.ts';
import { CODECS } from './avro/codec.ts';
import { AvroContainer } from './avro/container.ts';
import { ParquetContainer } from './parquet/container.ts';
import { rowGroupOf } from './parquet/row-group.ts';

/** What goes around the encoded blocks of one staged file. Its methods are called in the file's order. */
export interface Container {
  header(): Buffer[];
  block(records: number, data: Buffer): Buffer[];
  footer(): Buffer[];
}

/** Some records of a staged file, before they are encoded. */
export interface RawBlock {
  /** The records' cells, one after another. */
  readonly cells: Buffer;
  readonly records: number;
  /** How many cells each record has. */
  readonly fields: number;
}

export function containerOf(encoding: Encoding, path: string, fields: readonly string[]): Container {
  return encoding === 'parquet' ? new ParquetContainer(fields) : new AvroContainer(path, fields, encoding);
}

/** The result may be `block.cells` itself. */
export async function encodeBlock(encoding: Encoding, block: RawBlock): Promise<Buffer> {
  if (encoding === 'parquet') return rowGroupOf(block.cells, block.fields);
  return CODECS[encoding].compress(block.cells, block.records);
}
