import { copyBytes } from '../core/bytes.ts';
import { type Cells, MISSING, VALUE, writeLength } from '../core/image.ts';

const SLAB = 1024 * 1024;

/** A row's bytes in an arena. */
export interface StoredRow {
  slab: Buffer;
  start: number;
  end: number;
  /** How many cells it has, or -1 if one of them is missing. */
  filled: number;
}

/**
 * Stores the rows of a segment in a few large buffers. `bytes` counts those, and what the folds add for their entries.
 */
export class Arena {
  bytes = 0;
  #slab = Buffer.allocUnsafeSlow(0);
  #at = 0;

  hold(row: Cells, into: StoredRow): void {
    const { image } = row;
    this.#open(image.length, into);
    into.slab.set(image, into.start);
    this.#close(into.start + image.length, row.filled, into);
  }

  /** Stores `top`, with its missing cells taken from `base`. `size` is at least the bytes of both together. */
  overlay(base: Cells, top: Cells, size: number, into: StoredRow): void {
    const count = Math.max(base.count, top.count);
    let filled = count;
    this.#open(size + count, into);
    let at = into.start;
    for (let index = 0; index < count; index++) {
      const from = top.tag(index) === MISSING ? base : top;
      const tag = from.tag(index);
      into.slab[at++] = tag;
      if (tag === MISSING) filled = -1;
      if (tag !== VALUE) continue;
      at = writeLength(into.slab, at, from.end(index) - from.start(index));
      at = copyBytes(from.image, from.start(index), from.end(index), into.slab, at);
    }
    this.#close(at, filled, into);
  }

  #open(size: number, into: StoredRow): void {
    if (this.#at + size > this.#slab.length) {
      this.bytes += this.#slab.length - this.#at;
      this.#slab = Buffer.allocUnsafeSlow(Math.max(size, Math.min(SLAB, this.bytes * 2 + 4096)));
      this.#at = 0;
    }
    into.slab = this.#slab;
    into.start = this.#at;
  }

  #close(end: number, filled: number, into: StoredRow): void {
    this.bytes += end - this.#at;
    this.#at = end;
    into.end = end;
    into.filled = filled;
  }
}
