import type { Change, Transaction } from './event.ts';
import type { Cell } from './image.ts';
import type { Column, Table } from './table.ts';
import type { Calendar, ColumnType } from './target-table.ts';
import type { Workers } from './workers.ts';

/**
 * Many rows of a copy, still as the source sent them. It stands for the `copy` changes that `rows` gives, and a step
 * that has to see each row passes those on in its place. A block that reaches the batch whole lets worker threads do
 * the work of the blocks after it, with no object made for a row.
 */
export interface CopyBlock {
  readonly kind: 'copyBlock';
  readonly table: Table;
  readonly transaction: Transaction;
  readonly file: string;
  readonly offset: null;
  readonly count: number;
  /** Decodes the rows, as changes of `table`. Call it at most once. */
  rows(table: Table): Change[];
  /** What a worker made of the rows. It is of use only if the batch still has the same encoder. */
  readonly encoded?: { readonly by: BlockEncoder; readonly block: EncodedBlock };
  /** Asks the source to have its next blocks encoded before it passes them on. */
  encodeNextWith(encoder: BlockEncoder): void;
}

export type CopiedChunk = readonly (Change | CopyBlock)[];

export interface BlockEncoder {
  readonly format: BlockFormat;
  readonly workers: Workers;
}

/** All that a worker needs to turn a source's rows into a block of one staged file. */
export interface BlockFormat {
  readonly encoding: Encoding;
  /** The cells that a record has before the source's columns, and after them. */
  readonly before: readonly Cell[];
  readonly after: readonly Cell[];
  /** One for each of the source's columns. */
  readonly checks: readonly ValueCheck[];
  /** A row that is longer may need some of its values set aside. */
  readonly maxRowBytes: number;
}

export type Codec = 'null' | 'deflate' | 'snappy' | 'zstandard';

/** Of a staged file: Avro with a codec, or Parquet. */
export type Encoding = Codec | 'parquet';

/** The arguments of `coercerFor`. */
export interface ValueCheck {
  readonly column: Column;
  readonly type: ColumnType;
  readonly canonical: boolean;
  readonly keeping: { readonly calendar: Calendar | undefined } | undefined;
}

/** A block of a staged file. */
export interface EncodedBlock {
  readonly records: number;
  readonly data: Uint8Array;
  /** The size of its cells before they were encoded. */
  readonly rawBytes: number;
}

export function countRows(chunk: CopiedChunk): number {
  return chunk.reduce((sum, event) => sum + (event.kind === 'copyBlock' ? event.count : 1), 0);
}

export function rowsIn(chunk: CopiedChunk): Change[] {
  return chunk.flatMap((event) => (event.kind === 'copyBlock' ? event.rows(event.table) : event));
}
