import type { Change } from '../../../core/event.ts';
import type { Image } from '../../../core/image.ts';

const KINDS: readonly Change['kind'][] = ['insert', 'read', 'update', 'delete', 'truncate', 'copy'];

/** The numbers that describe one record. `kind` is an index into `KINDS`. An image that it does not have is empty. */
const FIELD = { start: 0, kind: 1, beforeBytes: 2, afterBytes: 3 } as const;
export const FIELD_COUNT = 4;

export type Images = Pick<Change, 'kind' | 'before' | 'after'>;

/** The row images of a chunk's records, in a form that is cheap to copy between threads. */
export interface PackedImages {
  readonly fields: Int32Array;
  /** Those of all the records, one after another. */
  readonly images: Uint8Array;
}

/** Packs images on a worker, in the order of their records. */
export class ImagePacker {
  readonly #fields: number[] = [];
  readonly #images: Image[] = [];

  /** `start` is the record's offset in the chunk. */
  add(start: number, { kind, before, after }: Images): void {
    this.#fields.push(start, KINDS.indexOf(kind), before?.length ?? 0, after?.length ?? 0);
    if (before) this.#images.push(before);
    if (after) this.#images.push(after);
  }

  finish(): PackedImages {
    return { fields: new Int32Array(this.#fields), images: Buffer.concat(this.#images) };
  }
}

/** Unpacks them on the main thread, in the same order. */
export class ImageCursor {
  readonly #fields: Int32Array;
  readonly #memory: ArrayBufferLike;
  #index = 0;
  /** Where the current record's images begin. */
  #imageStart: number;

  constructor({ fields, images }: PackedImages) {
    this.#fields = fields;
    this.#memory = images.buffer;
    this.#imageStart = images.byteOffset;
  }

  /** The current record's place among those that were packed. */
  get index(): number {
    return this.#index;
  }

  /** Moves to the record that begins at `start` in the chunk. False if the worker left it out. */
  seek(start: number): boolean {
    const count = this.#fields.length / FIELD_COUNT;
    for (; this.#index < count && this.#get(FIELD.start) < start; this.#index++)
      this.#imageStart += this.#get(FIELD.beforeBytes) + this.#get(FIELD.afterBytes);
    return this.#index < count && this.#get(FIELD.start) === start;
  }

  images(): Images {
    const beforeBytes = this.#get(FIELD.beforeBytes);
    return {
      kind: KINDS[this.#get(FIELD.kind)] as Images['kind'],
      before: this.#image(this.#imageStart, beforeBytes),
      after: this.#image(this.#imageStart + beforeBytes, this.#get(FIELD.afterBytes)),
    };
  }

  #get(field: number): number {
    return this.#fields[this.#index * FIELD_COUNT + field] as number;
  }

  #image(start: number, bytes: number): Image | null {
    return bytes > 0 ? Buffer.from(this.#memory, start, bytes) : null;
  }
}
