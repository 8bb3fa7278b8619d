import { encodeBlock } from '../batch/container.ts';
import type { BlockFormat, EncodedBlock } from '../core/copy-block.ts';
import { type CellWriter, ImageWriter, imageOf } from '../core/image.ts';
import type { Coercer } from './coerce/coercer.ts';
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
  readonly #before: Buffer;
  readonly #after: Buffer;
  readonly #block: ImageWriter;
  #column = 0;
  #records = 0;
  #rowStart = 0;
  #isSpoiled = false;

  /** `sourceBytes` is the size of the rows as the source sent them. */
  constructor(format: BlockFormat, sourceBytes: number) {
    this.#format = format;
    this.#coercers = format.checks.map(({ column, type, canonical, keeping }) =>
      coercerFor(column, type, canonical, keeping),
    );
    this.#safeAsciiBytes = Int32Array.from(format.checks, ({ column, type }) => safeAsciiBytes(column, type));
    this.#before = imageOf(format.before);
    this.#after = imageOf(format.after);
    this.#block = new ImageWriter(sourceBytes + (sourceBytes >> 2));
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
    if (coerced === undefined) this.#block.bytes(source, start, end);
    else if (coerced.reason) this.#isSpoiled = true;
    else this.#block.cell(coerced.text);
  }

  /** Like `bytes`, for ASCII that is spelled as its `ValueType` says. Most such values need no check. */
  ascii(source: Buffer, view: DataView, start: number, end: number): void {
    const column = this.#column++;
    const isSafe = end - start <= (this.#safeAsciiBytes[column] as number);
    const coerced = isSafe ? undefined : (this.#coercers[column] as Coercer)(source, start, end);
    if (coerced === undefined) this.#block.viewed(source, view, start, end);
    else if (coerced.reason) this.#isSpoiled = true;
    else this.#block.cell(coerced.text);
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
    const cells = this.#block.finish();
    const { encoding, before, checks, after } = this.#format;
    const fields = before.length + checks.length + after.length;
    const data = await encodeBlock(encoding, { cells, records: this.#records, fields });
    return { records: this.#records, data, rawBytes: cells.length };
  }
}
