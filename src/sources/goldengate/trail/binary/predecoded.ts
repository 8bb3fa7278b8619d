import { asBuffer, type Job, type Workers } from '../../../../core/workers.ts';
import { ImageCursor, type Images, type PackedImages } from '../packed-images.ts';
import type { Predecode } from '../read-ahead.ts';
import type { TableDefinition } from './definitions.ts';
import type { ByteOrder } from './tokens.ts';

export interface BinaryInput {
  /** Any part of a file. It may begin and end in the middle of a record. */
  readonly bytes: Uint8Array;
  /** By the indexes that the file gives them. */
  readonly tables: ReadonlyMap<number, Pick<TableDefinition, 'columns' | 'used'>>;
  /** The byte order of the images so far. */
  readonly isLittleEndian: boolean;
}

export const predecodeBinaryJob: Job<BinaryInput, PackedImages> = {
  name: 'trail.predecodeBinary',
  // The decoder brings the tables of many character sets, which a thread that only encodes copies has no use for.
  run: async (input) => (await import('./predecoder.ts')).predecodeBinary(asBuffer(input.bytes), input),
};

export function binaryPredecode(
  definitions: ReadonlyMap<number, TableDefinition>,
  order: ByteOrder,
  workers: Workers,
): Predecode<PredecodedImages> {
  const tables = new Map([...definitions].map(([index, { columns, used }]) => [index, { columns, used }]));
  const input = { tables, isLittleEndian: order.little };
  return async (bytes) =>
    new PredecodedImages(definitions, order, await workers.run(predecodeBinaryJob, { ...input, bytes }));
}

/** The row images that a worker read from one chunk of a file, to be taken in order. */
export class PredecodedImages {
  readonly #definitions: ReadonlyMap<number, TableDefinition>;
  readonly #order: ByteOrder;
  readonly #cursor: ImageCursor;

  constructor(definitions: ReadonlyMap<number, TableDefinition>, order: ByteOrder, packed: PackedImages) {
    this.#definitions = definitions;
    this.#order = order;
    this.#cursor = new ImageCursor(packed);
  }

  /** Whether the worker read a table's records as they would be read now. */
  isCurrent(tableIndex: number, definition: TableDefinition, order: ByteOrder | undefined): boolean {
    return order === this.#order && this.#definitions.get(tableIndex) === definition;
  }

  /** Of the record that begins at `start` in the chunk. Undefined if the worker left it out. */
  imagesAt(start: number): Images | undefined {
    return this.#cursor.seek(start) ? this.#cursor.images() : undefined;
  }
}
