import { copyBytes, copyPairsOfWords, Lens, LONG, viewOf } from './bytes.ts';

/**
 * A row as bytes: one cell per column, in column order.
 *
 * A cell is a tag, and for a value its length and its canonical UTF-8 text (see `ValueType`). NULL and VALUE cells
 * are spelled as Avro spells the union `["null", "string"]`, so a whole row goes into a staged file with one copy.
 * An image may stop early; the cells it leaves out are missing.
 */
export type Image = Buffer;

export const NULL = 0;
export const VALUE = 2;
/** The source did not say. In an update it keeps the old value; in an insert it takes the column's default. */
export const MISSING = 4;

/** A cell as a JavaScript value: text, NULL, or `undefined` for missing. For tests and cold paths. */
export type Cell = string | null | undefined;

const SLAB = 256 * 1024;

/** Takes a row's cells from a decoder, in column order. */
export type CellWriter = Pick<ImageWriter, 'null' | 'bytes' | 'text'>;

/** Builds images one after another in large shared buffers. A finished image is never overwritten. */
export class ImageWriter {
  #slab: Buffer<ArrayBuffer>;
  #view: DataView;
  #memory: ArrayBuffer;
  readonly #lens = new Lens();
  #start = 0;
  #end = 0;

  constructor(expectedBytes = 0) {
    this.#slab = Buffer.allocUnsafeSlow(expectedBytes);
    this.#view = viewOf(this.#slab);
    this.#memory = this.#slab.buffer;
  }

  /** The bytes of the cells added since the last `finish`. */
  get length(): number {
    return this.#end - this.#start;
  }

  null(): void {
    this.#reserve(1);
    this.#slab[this.#end++] = NULL;
  }

  missing(): void {
    this.#reserve(1);
    this.#slab[this.#end++] = MISSING;
  }

  /** Adds a value whose canonical text is `source[start, end)`. */
  bytes(source: Buffer, start: number, end: number): void {
    this.#open(end - start);
    this.#end = this.#lens.copy(source, start, end, this.#slab, this.#view, this.#end);
  }

  /** Like `bytes`, for a few bytes from a scratch buffer. They are too few to be worth making a `DataView` for. */
  short(source: Buffer, start: number, end: number): void {
    this.#open(end - start);
    this.#end = copyBytes(source, start, end, this.#slab, this.#end);
  }

  /** Like `bytes`, and faster, for a caller that has a view of `source` at hand. */
  viewed(source: Buffer, sourceView: DataView, start: number, end: number): void {
    const length = end - start;
    if (length > LONG || end + 8 > source.length) {
      this.bytes(source, start, end);
      return;
    }
    this.#reserve(length + 16);
    const view = this.#view;
    let at = this.#end;
    if (length < 64) {
      view.setInt16(at, VALUE | (length << 9), true);
      at += 2;
    } else {
      view.setInt8(at, VALUE);
      at = writeLength(this.#slab, at + 1, length);
    }
    copyPairsOfWords(sourceView, start, length, view, at);
    this.#end = at + length;
  }

  /** Replaces the byte that is `back` bytes before the end of the value just added. */
  amend(back: number, byte: number): void {
    this.#slab[this.#end - back] = byte;
  }

  text(value: string): void {
    this.#open(Buffer.byteLength(value));
    this.#end += this.#slab.write(value, this.#end);
  }

  cell(value: Cell): void {
    if (value === undefined) this.missing();
    else if (value === null) this.null();
    else this.text(value);
  }

  /** Adds column `index` of another image, whatever its tag. */
  copy(cells: Cells, index: number): void {
    const tag = cells.tag(index);
    if (tag === VALUE) this.bytes(cells.image, cells.start(index), cells.end(index));
    else if (tag === NULL) this.null();
    else this.missing();
  }

  /** Adds all the cells of a short image. */
  cells(image: Image): void {
    this.#reserve(image.length);
    this.#end = copyBytes(image, 0, image.length, this.#slab, this.#end);
  }

  finish(): Image {
    const image = Buffer.from(this.#memory, this.#start, this.#end - this.#start);
    this.#start = this.#end;
    return image;
  }

  /** Forgets the cells added since the last `finish`. */
  discard(): void {
    this.#end = this.#start;
  }

  #open(length: number): void {
    this.#reserve(length + 6);
    this.#slab[this.#end++] = VALUE;
    this.#end = writeLength(this.#slab, this.#end, length);
  }

  #reserve(bytes: number): void {
    if (this.#end + bytes > this.#slab.length) this.#renew(bytes);
  }

  #renew(bytes: number): void {
    const held = this.#end - this.#start;
    const slab = Buffer.allocUnsafeSlow(Math.max(SLAB, held * 2 + bytes + 1024));
    this.#slab.copy(slab, 0, this.#start, this.#end);
    this.#slab = slab;
    this.#view = viewOf(slab);
    this.#memory = slab.buffer;
    this.#start = 0;
    this.#end = held;
  }
}

/** A reusable index of one image's cells. Columns past the image's end read as missing. */
export class Cells {
  image: Image = Buffer.alloc(0);
  count = 0;
  /** How many cells there are, or -1 if one of them is missing. */
  filled = 0;
  /** Three numbers a cell: its tag, and where its text starts and ends. */
  #index = new Int32Array(48);

  /** Indexes `image[from, to)`. Offsets count from the start of `image`. */
  load(image: Image, from = 0, to = image.length): this {
    let index = this.#index;
    let count = 0;
    let seen = 0;
    for (let at = from, next = 0; at < to; count++, next += 3) {
      if (next === index.length) index = this.#grow();
      const tag = image[at++] as number;
      let length = 0;
      if (tag === VALUE) {
        let byte = image[at++] as number;
        length = (byte & 0x7f) >> 1;
        for (let shift = 6; byte & 0x80; shift += 7) {
          byte = image[at++] as number;
          length |= (byte & 0x7f) << shift;
        }
      }
      seen |= tag;
      index[next] = tag;
      index[next + 1] = at;
      at += length;
      index[next + 2] = at;
    }
    this.image = image;
    this.count = count;
    this.filled = seen & MISSING ? -1 : count;
    return this;
  }

  tag(index: number): number {
    return index < this.count ? (this.#index[index * 3] as number) : MISSING;
  }

  /** Where the value's text starts in `image`. */
  start(index: number): number {
    return this.#index[index * 3 + 1] as number;
  }

  end(index: number): number {
    return this.#index[index * 3 + 2] as number;
  }

  cell(index: number): Cell {
    const tag = this.tag(index);
    if (tag === VALUE) return this.image.toString('utf8', this.start(index), this.end(index));
    return tag === NULL ? null : undefined;
  }

  #grow(): Int32Array<ArrayBuffer> {
    const index = new Int32Array(this.#index.length * 2);
    index.set(this.#index);
    this.#index = index;
    return index;
  }
}

/** Writes a length or count below 2^31 as an Avro long, and returns the offset after it. */
export function writeLength(target: Buffer, at: number, length: number): number {
  let to = at;
  let rest = (length << 1) >>> 0;
  for (; rest > 0x7f; rest >>>= 7) target[to++] = (rest & 0x7f) | 0x80;
  target[to++] = rest;
  return to;
}

const sharedWriter = new ImageWriter();

export function imageOf(cells: readonly Cell[]): Image {
  for (const cell of cells) sharedWriter.cell(cell);
  return sharedWriter.finish();
}

export function cellsOf(image: Image, width?: number): Cell[] {
  const cells = new Cells().load(image);
  return Array.from({ length: width ?? cells.count }, (_, index) => cells.cell(index));
}
