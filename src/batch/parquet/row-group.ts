import { copyBytes, copyPairsOfWords, LONG, viewOf } from '../../core/bytes.ts';
import { VALUE, writeLength } from '../../core/image.ts';
import { encode } from './thrift.ts';

export const BYTE_ARRAY = 6;
export const PLAIN = 0;
export const RLE = 3;
const DATA_PAGE = 0;
/** A chunk's size. */
const DIRECTORY_ENTRY_BYTES = 4;
/** The most memory that is kept from one row group for the next. */
const KEPT_BYTES = 8 * 1024 * 1024;

/** One column of a row group: its values, each after its length, and the rows that have none. */
class ColumnChunk {
  values = Buffer.allocUnsafeSlow(0);
  view = viewOf(this.values);
  size = 0;
  nulls = 0;
  /** A bit per row, which is set for a NULL. Rows past its end have values. */
  #nullBits = Buffer.alloc(0);

  grow(bytes: number): void {
    const values = Buffer.allocUnsafeSlow(Math.max(this.size + bytes, this.values.length * 2, 1024));
    this.values.copy(values, 0, 0, this.size);
    this.values = values;
    this.view = viewOf(values);
  }

  addNull(row: number): void {
    if (row >> 3 >= this.#nullBits.length) this.#nullBits = Buffer.concat([this.#nullBits], (row >> 2) + 64);
    (this.#nullBits[row >> 3] as number) |= 1 << (row & 7);
    this.nulls++;
  }

  /** The chunk as one data page, which is valid until `clear`. */
  page(rows: number): Buffer[] {
    const levels = this.#levels(rows);
    const length = Buffer.alloc(4);
    length.writeUInt32LE(levels.length);
    const size = length.length + levels.length + this.size;
    const header = encode({ 1: DATA_PAGE, 2: size, 3: size, 5: { 1: rows, 2: PLAIN, 3: RLE, 4: RLE } });
    return [header, length, levels, this.values.subarray(0, this.size)];
  }

  clear(): void {
    this.#nullBits.fill(0);
    this.size = this.nulls = 0;
  }

  /** Which rows have a value: one run if all or none do, and otherwise a bit for each. */
  #levels(rows: number): Buffer {
    const isRun = this.nulls === 0 || this.nulls === rows;
    const body = isRun
      ? Buffer.of(this.nulls === 0 ? 1 : 0)
      : Buffer.concat([this.#nullBits], Math.ceil(rows / 8)).map((nulls) => ~nulls);
    // The header is twice the length of a run, or one more than twice the number of bytes of bits.
    const header = Buffer.alloc(5);
    const end = writeLength(header, 0, isRun ? rows : body.length);
    if (!isRun) (header[0] as number) |= 1;
    return Buffer.concat([header.subarray(0, end), body]);
  }
}

/** The chunks of this thread's last row group. Using them again spares growing new ones for every block. */
let spareChunks: ColumnChunk[] = [];

/** Gathers records, cell by cell, as a Parquet row group with one page for each column. */
export class RowGroupWriter {
  /** About the bytes that the cells so far would take in images. */
  length = 0;
  readonly #chunks: readonly ColumnChunk[];
  #field = 0;
  #row = 0;

  constructor(fields: number) {
    this.#chunks = Array.from({ length: fields }, (_, field) => spareChunks[field] ?? new ColumnChunk());
    spareChunks = [];
  }

  null(): void {
    const row = this.#row;
    this.#next().addNull(row);
    this.length++;
  }

  /** Adds the value `source[start, end)`. */
  bytes(source: Buffer, start: number, end: number): void {
    const chunk = this.#open(end - start);
    chunk.size = copyBytes(source, start, end, chunk.values, chunk.size);
  }

  /** Like `bytes`, and faster, for a caller that has a view of `source` at hand. */
  viewed(source: Buffer, sourceView: DataView, start: number, end: number): void {
    const length = end - start;
    const chunk = this.#open(length);
    if (length > LONG || end + 8 > source.length) copyBytes(source, start, end, chunk.values, chunk.size);
    else copyPairsOfWords(sourceView, start, length, chunk.view, chunk.size);
    chunk.size += length;
  }

  text(value: string): void {
    const chunk = this.#open(Buffer.byteLength(value));
    chunk.size += chunk.values.write(value, chunk.size);
  }

  /** Adds encoded cells, none of them missing. With a `view` of them, many are added sooner. */
  cells(image: Buffer, view?: DataView): void {
    for (let at = 0; at < image.length; ) {
      if (image[at++] !== VALUE) {
        this.null();
        continue;
      }
      let byte = image[at++] as number;
      let length = (byte & 0x7f) >> 1;
      for (let shift = 6; byte & 0x80; shift += 7) {
        byte = image[at++] as number;
        length |= (byte & 0x7f) << shift;
      }
      if (view) this.viewed(image, view, at, at + length);
      else this.bytes(image, at, at + length);
      at += length;
    }
  }

  /**
   * Call it once, after whole records. The result begins with a directory for `chunksIn`. A reader never sees that, as
   * Parquet finds each chunk by its offset.
   */
  finish(): Buffer {
    const chunks = this.#chunks;
    const pages = chunks.map((chunk) => chunk.page(this.#row));
    const directory = Buffer.alloc(chunks.length * DIRECTORY_ENTRY_BYTES);
    for (const [field, page] of pages.entries()) directory.writeUInt32LE(sizeOf(page), field * DIRECTORY_ENTRY_BYTES);
    const group = Buffer.concat([directory, ...pages.flat()]);
    for (const chunk of chunks) chunk.clear();
    if (sizeOf(chunks.map(({ values }) => values)) <= KEPT_BYTES) spareChunks = [...chunks];
    return group;
  }

  /** Begins a value, and leaves room for it and for what `copyPairsOfWords` writes past it. */
  #open(length: number): ColumnChunk {
    const chunk = this.#next();
    if (chunk.size + length + 12 > chunk.values.length) chunk.grow(length + 12);
    chunk.view.setInt32(chunk.size, length, true);
    chunk.size += 4;
    this.length += 2 + length;
    return chunk;
  }

  #next(): ColumnChunk {
    const chunk = this.#chunks[this.#field] as ColumnChunk;
    if (++this.#field === this.#chunks.length) {
      this.#field = 0;
      this.#row++;
    }
    return chunk;
  }
}

const sizeOf = (buffers: readonly Buffer[]) => buffers.reduce((sum, { length }) => sum + length, 0);

/** Rearranges the cells of whole records, each with this many fields. */
export function rowGroupOf(cells: Buffer, fields: number): Buffer {
  const writer = new RowGroupWriter(fields);
  writer.cells(cells, viewOf(cells));
  return writer.finish();
}

/** Where each column's chunk lies in a row group. */
export function chunksIn(group: Buffer, fields: number): { readonly start: number; readonly size: number }[] {
  let end = fields * DIRECTORY_ENTRY_BYTES;
  return Array.from({ length: fields }, (_, field) => {
    const size = group.readUInt32LE(field * DIRECTORY_ENTRY_BYTES);
    end += size;
    return { start: end - size, size };
  });
}
