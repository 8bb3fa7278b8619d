import { TINY_SEGMENT_BYTES } from '../core/batch.ts';
import { Lens, viewOf } from '../core/bytes.ts';
import type { EncodedBlock, Encoding } from '../core/copy-block.ts';
import { NULL, VALUE, writeLength } from '../core/image.ts';
import { asBuffer } from '../core/workers.ts';
import { type Container, containerOf, encodeBlock } from './container.ts';
import { appendAll, createFile } from './files.ts';

const BLOCK_BYTES = 1024 * 1024;
/** A block ends after the record that takes it past `BLOCK_BYTES`, so its buffer has room to spare. */
const BUFFER_BYTES = BLOCK_BYTES + 65536;
/** Blocks being compressed side by side. Node has four threads for that. */
const IN_FLIGHT = 3;

/** Writes a staged file: it gathers cells into blocks, has each block encoded, and writes them in order. */
export class RecordWriter {
  bytes = 0;
  rawBytes = 0;
  readonly #path: string;
  readonly #encoding: Encoding;
  readonly #container: Container;
  readonly #fields: number;
  #block = Buffer.allocUnsafeSlow(4096);
  #view = viewOf(this.#block);
  /** Blocks that are done with, and can be filled again. */
  readonly #spares: Buffer<ArrayBuffer>[] = [];
  readonly #lens = new Lens();
  #at = 0;
  #records = 0;
  /** The writes under way, in file order. Each waits for the one before it. */
  readonly #writes: Promise<void>[] = [];
  #lastWrite: Promise<void> | undefined;

  /** It holds no open file, so it can be discarded at any time. */
  constructor(path: string, fields: readonly string[], encoding: Encoding) {
    this.#path = path;
    this.#encoding = encoding;
    this.#container = containerOf(encoding, path, fields);
    this.#fields = fields.length;
  }

  /** The cells of all the records, if they are tiny. Call it before `finish`. */
  tinyCells(): Buffer | undefined {
    const isTiny = this.rawBytes === 0 && this.#at <= TINY_SEGMENT_BYTES;
    return isTiny ? Buffer.from(this.#block.subarray(0, this.#at)) : undefined;
  }

  null(): void {
    this.#reserve(1);
    this.#block[this.#at++] = NULL;
  }

  /** A value made of ASCII characters. */
  ascii(text: string): void {
    this.#reserve(6);
    this.#block[this.#at++] = VALUE;
    this.#at = writeLength(this.#block, this.#at, text.length);
    this.encoded(text);
  }

  /** Cells that are already encoded, held as a string of bytes. */
  encoded(cells: string): void {
    this.#reserve(cells.length);
    if (cells.length > 32) this.#at += this.#block.write(cells, this.#at, 'latin1');
    else {
      const block = this.#block;
      const at = this.#at;
      for (let index = 0; index < cells.length; index++) block[at + index] = cells.charCodeAt(index);
      this.#at = at + cells.length;
    }
  }

  /** Cells that are already encoded, none of them missing. */
  cells(source: Buffer, start: number, end: number): void {
    this.#reserve(end - start);
    this.#at = this.#lens.copy(source, start, end, this.#block, this.#view, this.#at);
  }

  /** Ends a record. If it returns true, `cut` or await `flush` before the next. */
  endRecord(): boolean {
    this.#records++;
    return this.#at >= BLOCK_BYTES;
  }

  /** Ends the block, which is encoded and written while the next is filled. */
  cut(): void {
    if (this.#records === 0) return;
    const [full, block, records] = [this.#block, this.#block.subarray(0, this.#at), this.#records];
    const spare = () => void (full.length === BUFFER_BYTES && this.#spares.push(full));
    this.rawBytes += block.length;
    this.#at = 0;
    this.#records = 0;
    const encoded = encodeBlock(this.#encoding, { cells: block, records, fields: this.#fields });
    const framed = (data: Buffer) => this.#container.block(records, data);
    // With no codec, what is written is the block itself.
    if (this.#encoding === 'null') this.#queue(encoded, framed, spare);
    else this.#queue(encoded.finally(spare), framed);
    this.#use(this.#spares.pop() ?? Buffer.allocUnsafeSlow(block.length < BLOCK_BYTES ? 0 : BUFFER_BYTES));
  }

  /** Adds a block that is already in this file's encoding. It goes before the block being filled. */
  addBlock({ records, data, rawBytes }: EncodedBlock): void {
    this.rawBytes += rawBytes;
    this.#queue(asBuffer(data), (bytes) => this.#container.block(records, bytes));
  }

  /** As `cut`, and waits until few blocks are held. */
  async flush(): Promise<void> {
    // A block with a huge row is waited for, so that only one is ever held.
    const most = this.#block.length <= BUFFER_BYTES ? IN_FLIGHT - 1 : 0;
    this.cut();
    while (this.#writes.length > most) await this.#writes.shift();
  }

  async finish(): Promise<void> {
    this.cut();
    await this.#queue(undefined, () => this.#container.footer());
  }

  /** Writes `partsOf` in its turn, once `ready`. */
  #queue<T>(ready: Promise<T> | T, partsOf: (value: T) => Buffer[], written?: () => void): Promise<void> {
    const write = Promise.all([ready, this.#lastWrite ?? this.#create()]).then(([value]) => {
      this.bytes += appendAll(this.#path, partsOf(value));
      written?.();
    });
    // The failure surfaces at a later `flush` or at `finish`, and no later block is written.
    write.catch(() => {});
    this.#writes.push(write);
    this.#lastWrite = write;
    return write;
  }

  async #create(): Promise<void> {
    this.bytes += createFile(this.#path, this.#container.header());
  }

  #reserve(bytes: number): void {
    if (this.#at + bytes > this.#block.length) this.#grow(bytes);
  }

  #grow(bytes: number): void {
    const needed = this.#at + bytes;
    const block = Buffer.allocUnsafeSlow(needed > BUFFER_BYTES ? needed + 65536 : Math.min(needed * 2, BUFFER_BYTES));
    this.#block.copy(block, 0, 0, this.#at);
    this.#use(block);
  }

  #use(block: Buffer<ArrayBuffer>): void {
    this.#block = block;
    this.#view = viewOf(block);
  }
}
