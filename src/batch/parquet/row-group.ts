import { copyBytes, copyPairsOfWords, LONG, viewOf } from '../../core/bytes.ts';
import { VALUE, writeLength } from '../../core/image.ts';
import { encode } from './thrift.ts';

export const BYTE_ARRAY = 6;
export const PLAIN = 0;
export const RLE = 3;
const DATA_PAGE = 0;
/** A chunk's start and its size. */
const DIRECTORY_ENTRY_BYTES = 8;
/** Values are copied eight bytes at a time, so each chunk is followed by this much room that is not its own. */
const GAP_BYTES = 8;

/** What one pass over a block's cells finds of each column. */
interface Measures {
  /** The bytes of its values, each with the four that give its length. */
  readonly sizes: Int32Array;
  readonly counts: Int32Array;
  /** For one column after another, a bit per row for whether it has a value. */
  readonly bits: Buffer;
}

/**
 * Rearranges records as a Parquet row group, with one page for each column. It begins with a directory for `chunksIn`,
 * which a reader never sees, as Parquet finds each chunk by its offset.
 */
export function rowGroupOf(cells: Buffer, records: number, fields: number): Buffer {
  const { sizes, counts, bits } = measure(cells, records, fields);
  const stride = bits.length / fields;
  const heads = Array.from(sizes, (size, field) => {
    const levels = levelsOf(bits.subarray(field * stride, (field + 1) * stride), counts[field] as number, records);
    return pageHead(levels, size, records);
  });
  const bytesOf = (head: Buffer, field: number) => head.length + (sizes[field] as number);
  const total = heads.reduce((sum, head, field) => sum + DIRECTORY_ENTRY_BYTES + bytesOf(head, field) + GAP_BYTES, 0);

  const group = Buffer.allocUnsafe(total);
  const cursors = new Int32Array(fields);
  let start = fields * DIRECTORY_ENTRY_BYTES;
  for (const [field, head] of heads.entries()) {
    const size = bytesOf(head, field);
    group.writeUInt32LE(size, group.writeUInt32LE(start, field * DIRECTORY_ENTRY_BYTES));
    cursors[field] = start + head.copy(group, start);
    start += size + GAP_BYTES;
  }
  distribute(cells, group, cursors);
  for (const end of cursors) group.fill(0, end, end + GAP_BYTES);
  return group;
}

/** Where each column's chunk lies in a row group. */
export function chunksIn(group: Buffer, fields: number): { readonly start: number; readonly size: number }[] {
  return Array.from({ length: fields }, (_, field) => {
    const at = field * DIRECTORY_ENTRY_BYTES;
    return { start: group.readUInt32LE(at), size: group.readUInt32LE(at + 4) };
  });
}

function measure(cells: Buffer, records: number, fields: number): Measures {
  const stride = Math.ceil(records / 8);
  const [sizes, counts, bits] = [new Int32Array(fields), new Int32Array(fields), Buffer.alloc(stride * fields)];
  for (let row = 0, at = 0; row < records; row++) {
    for (let field = 0; field < fields; field++) {
      if (cells[at++] !== VALUE) continue;
      const length = lengthAt(cells, at);
      at += bytesOfLength(length) + length;
      (sizes[field] as number) += 4 + length;
      (counts[field] as number)++;
      (bits[field * stride + (row >> 3)] as number) |= 1 << (row & 7);
    }
  }
  return { sizes, counts, bits };
}

/** Copies each value, after its length, to its column's cursor in `group`. */
function distribute(cells: Buffer, group: Buffer, cursors: Int32Array): void {
  const [source, target] = [viewOf(cells), viewOf(group)];
  const [end, fields] = [cells.length, cursors.length];
  for (let at = 0; at < end; ) {
    for (let field = 0; field < fields; field++) {
      if (cells[at++] !== VALUE) continue;
      const length = lengthAt(cells, at);
      const to = (cursors[field] as number) + 4;
      at += bytesOfLength(length);
      target.setInt32(to - 4, length, true);
      if (length > LONG || at + length + 8 > end) copyBytes(cells, at, at + length, group, to);
      else copyPairsOfWords(source, at, length, target, to);
      cursors[field] = to + length;
      at += length;
    }
  }
}

/** The reverse of `writeLength`. */
function lengthAt(cells: Buffer, start: number): number {
  let at = start;
  let byte = cells[at] as number;
  let length = (byte & 0x7f) >> 1;
  for (let shift = 6; byte & 0x80; shift += 7) {
    byte = cells[++at] as number;
    length |= (byte & 0x7f) << shift;
  }
  return length;
}

function bytesOfLength(length: number): number {
  return length < 64 ? 1 : ((39 - Math.clz32(length)) / 7) | 0;
}

/** Which rows have a value: one run if all or none do, and otherwise their bits. */
function levelsOf(bits: Buffer, count: number, records: number): Buffer {
  const isRun = count === 0 || count === records;
  const header = Buffer.alloc(5);
  // The header is twice the length of a run, or one more than twice the number of packed bytes.
  const end = writeLength(header, 0, isRun ? records : bits.length);
  if (!isRun) (header[0] as number) |= 1;
  return Buffer.concat([header.subarray(0, end), isRun ? Buffer.of(count === 0 ? 0 : 1) : bits]);
}

/** All of a page that comes before its values. */
function pageHead(levels: Buffer, valueBytes: number, records: number): Buffer {
  const length = Buffer.alloc(4);
  length.writeUInt32LE(levels.length);
  const size = length.length + levels.length + valueBytes;
  const header = encode({ 1: DATA_PAGE, 2: size, 3: size, 5: { 1: records, 2: PLAIN, 3: RLE, 4: RLE } });
  return Buffer.concat([header, length, levels]);
}
