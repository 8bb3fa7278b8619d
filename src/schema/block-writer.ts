import { CODECS } from '../batch/avro/codec.ts';
import { RowGroupWriter } from '../batch/parquet/row-group.ts';
import type { BlockFormat, EncodedBlock } from '../core/copy-block.ts';
import { type CellWriter, type Image, ImageWriter, imageOf } from '../core/image.ts';
import type { Coerced, Coercer } from './coerce/coercer.ts';
import { coercerFor, safeAsciiBytes } from './coerce/column.ts';

/**
 * Checks a copy's values against their columns as a decoder finds them, and writes them straight into one block of a
 * staged file. It runs on a worker thread, so it decides nothing: a value that its column cannot hold spoils the block,
 * whose rows then go through `Binding` one by one.
 */
export class BlockWriter implements CellWriter {
  readonly #format: BlockFormat;
  readonly #coercers: readonly Coercer[];
  readonly #safeAsciiBytes: Int32Array;
  readonly #before: Image;
  readonly #after: Image;
  readonly #block: ImageWriter | RowGroupWriter;
  #column = 0;
  #records = 0;
  #rowStart = 0;
  #isSpoiled = false;

  /** `sourceBytes` is the size of the rows as the source sent them. */
  constructor(format: BlockFormat, sourceBytes: number) {
    const { encoding, before, checks, after } = format;
    this.#format = format;
    this.#coercers = checks.map(({ column, type, canonical, keeping }) => coercerFor(column, type, canonical, keeping));
    this.#safeAsciiBytes = Int32Array.from(checks, ({ column, type }) => safeAsciiBytes(column, type));
    this.#before = imageOf(before);
    this.#after = imageOf(after);
    this.#block =
      encoding === 'parquet'
        ? new RowGroupWriter(before.length + checks.length + after.length)
        : new ImageWriter(sourceBytes + (sourceBytes >> 2));
  }

  beginRow(): void {
    this.#column = 0;
    this.#rowStart = this.#block.length;
    this.#block.cells(this.#before);
  }

  null(): void {
    this.#column++;
    this.#block.null();
  }

  bytes(source: Buffer, start: number, end: number): void {
    const coerced = (this.#coercers[this.#column++] as Coercer)(source, start, end);
    if (coerced) this.#replace(coerced);
    else this.#block.bytes(source, start, end);
  }

  /** Like `bytes`, for ASCII that is spelled as its `ValueType` says. Most such values need no check. */
  ascii(source: Buffer, view: DataView, start: number, end: number): void {
    const column = this.#column++;
    const isSafe = end - start <= (this.#safeAsciiBytes[column] as number);
    const coerced = isSafe ? undefined : (this.#coercers[column] as Coercer)(source, start, end);
    if (coerced) this.#replace(coerced);
    else this.#block.viewed(source, view, start, end);
  }

  text(value: string): void {
    const bytes = Buffer.from(value);
    this.bytes(bytes, 0, bytes.length);
  }

  /** False once the block is spoiled. */
  endRow(): boolean {
    this.#block.cells(this.#after);
    this.#records++;
    const isWhole = this.#column === this.#coercers.length;
    this.#isSpoiled ||= !isWhole || this.#block.length - this.#rowStart > this.#format.maxRowBytes;
    return !this.#isSpoiled;
  }

  /** Call it only if no `endRow` was false. */
  async finish(): Promise<EncodedBlock> {
    const { encoding } = this.#format;
    const [records, rawBytes] = [this.#records, this.#block.length];
    const written = this.#block.finish();
    const data = encoding === 'parquet' ? written : await CODECS[encoding].compress(written, records);
    return { records, data, rawBytes };
  }

  #replace({ text, reason }: Coerced): void {
    if (reason) this.#isSpoiled = true;
    else if (text === null) this.#block.null();
    else this.#block.text(text);
  }
}

/** See `Job.moved`. A small block lies in Node's pool of buffers, which cannot be handed over. */
export function memoryOf(block: EncodedBlock | undefined): ArrayBuffer[] {
  return block && block.data.length > Buffer.poolSize ? [block.data.buffer as ArrayBuffer] : [];
}
