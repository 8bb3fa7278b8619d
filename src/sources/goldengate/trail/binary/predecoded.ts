import type { Image } from '../../../../core/image.ts';
import { asBuffer, type Job, type Workers } from '../../../../core/workers.ts';
import type { Predecode } from '../read-ahead.ts';
import type { TableDefinition } from './definitions.ts';
import { type Images, KINDS } from './images.ts';
import type { ByteOrder } from './tokens.ts';

/** The numbers that describe one record. `kind` is an index into `KINDS`. An image that it does not have is empty. */
const FIELD = { start: 0, kind: 1, beforeBytes: 2, afterBytes: 3 } as const;
export const FIELD_COUNT = 4;

export interface BinaryInput {
  /** Any part of a file. It may begin and end in the middle of a record. */
  readonly bytes: Uint8Array;
  /** By the indexes that the file gives them. */
  readonly tables: ReadonlyMap<number, Pick<TableDefinition, 'columns' | 'used'>>;
  /** The byte order of the images so far. */
  readonly isLittleEndian: boolean;
}

export interface PackedImages {
  readonly fields: Int32Array;
  /** Those of all the records, one after another. */
  readonly images: Uint8Array;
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
  readonly #fields: Int32Array;
  readonly #memory: ArrayBufferLike;
  /** Where the current record's fields begin, and where its images do. */
  #at = 0;
  #imageStart: number;

  constructor(definitions: ReadonlyMap<number, TableDefinition>, order: ByteOrder, { fields, images }: PackedImages) {
    this.#definitions = definitions;
    this.#order = order;
    this.#fields = fields;
    this.#memory = images.buffer;
    this.#imageStart = images.byteOffset;
  }

  /** Whether the worker read a table's records as they would be read now. */
  isCurrent(tableIndex: number, definition: TableDefinition, order: ByteOrder | undefined): boolean {
    return order === this.#order && this.#definitions.get(tableIndex) === definition;
  }

  /** Of the record that begins at `start` in the chunk. Undefined if the worker left it out. */
  imagesAt(start: number): Images | undefined {
    const { length } = this.#fields;
    for (; this.#at < length && this.#get(FIELD.start) < start; this.#at += FIELD_COUNT)
      this.#imageStart += this.#get(FIELD.beforeBytes) + this.#get(FIELD.afterBytes);
    if (this.#at === length || this.#get(FIELD.start) !== start) return undefined;
    const beforeBytes = this.#get(FIELD.beforeBytes);
    return {
      kind: KINDS[this.#get(FIELD.kind)] as Images['kind'],
      before: this.#image(this.#imageStart, beforeBytes),
      after: this.#image(this.#imageStart + beforeBytes, this.#get(FIELD.afterBytes)),
    };
  }

  #get(field: number): number {
    return this.#fields[this.#at + field] as number;
  }

  #image(start: number, bytes: number): Image | null {
    return bytes > 0 ? Buffer.from(this.#memory, start, bytes) : null;
  }
}
