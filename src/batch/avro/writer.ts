import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { TINY_SEGMENT_BYTES } from '../../core/batch.ts';
import { Lens, viewOf } from '../../core/bytes.ts';
import type { Codec, EncodedBlock } from '../../core/copy-block.ts';
import { NULL, VALUE, writeLength } from '../../core/image.ts';
import { asBuffer } from '../../core/workers.ts';
import { writeAll } from '../write.ts';
import { CODECS } from './codec.ts';

export const MAGIC = Buffer.from('Obj\x01', 'latin1');
export const SYNC_BYTES = 16;
const BLOCK_BYTES = 1024 * 1024;
/** A block ends after the record that takes it past `BLOCK_BYTES`, so its buffer has room to spare. */
const BUFFER_BYTES = BLOCK_BYTES + 65536;
/** Blocks being compressed side by side. Node has four threads for that, and for all file work. */
const IN_FLIGHT = 3;

function long(value: number): Buffer {
  const bytes = Buffer.alloc(5);
  return bytes.subarray(0, writeLength(bytes, 0, value));
}

/**
 * Writes an Avro container file whose fields are all nullable strings. It is not left to a library because rows are
 * already held in this encoding, and a library would need an object per record and a string per value.
 */
export class AvroWriter {
  bytes = 0;
  rawBytes = 0;
  readonly #path: string;
  #file: FileHandle | undefined;
  #opened = () => {};
  readonly #codec: Codec;
  readonly #sync: Buffer;
  readonly #header: Buffer[];
  #block = Buffer.allocUnsafeSlow(4096);
  #view = viewOf(this.#block);
  /** Blocks that are done with, and can be filled again. */
  readonly #spares: Buffer<ArrayBuffer>[] = [];
  readonly #lens = new Lens();
  #at = 0;
  #records = 0;
  /** The writes under way, in file order. Each waits for the one before it. */
  readonly #writes: Promise<void>[] = [];

  /** Until `open` is called, blocks stay in memory, and the writer can be discarded without being closed. */
  constructor(path: string, fields: readonly string[], codec: Codec) {
    this.#path = path;
    this.#codec = codec;
    this.#sync = createHash('sha256').update(path).digest().subarray(0, SYNC_BYTES);
    const schema = {
      type: 'record',
      name: 'Change',
      fields: fields.map((name) => ({ name, type: ['null', 'string'] })),
    };
    const metadata = ['avro.schema', JSON.stringify(schema), 'avro.codec', codec].map((text) => Buffer.from(text));
    const entries = metadata.flatMap((bytes) => [long(bytes.length), bytes]);
    const opened = new Promise<void>((resolve) => {
      this.#opened = resolve;
    });
    this.#header = [MAGIC, long(2), ...entries, long(0), this.#sync];
    this.#queue(opened.then(() => this.#header));
  }

  async open(): Promise<void> {
    this.#file = await open(this.#path, 'wx', 0o600);
    this.#opened();
  }

  /**
   * If all the records so far are tiny, writes them as the whole file, and returns their cells. It does so on this thread,
   * as handing each step to another would take several times the CPU.
   */
  async saveIfTiny(): Promise<Buffer | undefined> {
    if (this.rawBytes > 0 || this.#records === 0 || this.#at > TINY_SEGMENT_BYTES) return undefined;
    const cells = Buffer.from(this.#block.subarray(0, this.#at));
    const data = await CODECS[this.#codec].compressHere(cells, this.#records);
    const content = Buffer.concat([...this.#header, ...this.#framed(this.#records, data)]);
    writeFileSync(this.#path, content, { flag: 'wx', mode: 0o600 });
    this.rawBytes = cells.length;
    this.bytes = content.length;
    return cells;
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

  /** Ends the block, which is compressed and written while the next is filled. */
  cut(): void {
    if (this.#records === 0) return;
    const [full, block, records] = [this.#block, this.#block.subarray(0, this.#at), this.#records];
    const spare = () => void (full.length === BUFFER_BYTES && this.#spares.push(full));
    this.rawBytes += block.length;
    this.#at = 0;
    this.#records = 0;
    const framed = (data: Buffer) => this.#framed(records, data);
    if (this.#codec === 'null') this.#queue(Promise.resolve(framed(block)), spare);
    else this.#queue(CODECS[this.#codec].compress(block, records).then(framed).finally(spare));
    this.#use(this.#spares.pop() ?? Buffer.allocUnsafeSlow(block.length < BLOCK_BYTES ? 0 : BUFFER_BYTES));
  }

  /** Adds a block that is already compressed with this file's codec. It goes before the block being filled. */
  addBlock({ records, data, rawBytes }: EncodedBlock): void {
    this.rawBytes += rawBytes;
    this.#queue(Promise.resolve(this.#framed(records, asBuffer(data))));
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
    await this.#writes.at(-1);
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#writes);
    await this.#file?.close();
  }

  #framed(records: number, data: Buffer): Buffer[] {
    return [long(records), long(data.length), data, this.#sync];
  }

  #queue(parts: Promise<Buffer[]>, written?: () => void): void {
    const write = Promise.all([parts, this.#writes.at(-1)]).then(async ([buffers]) => {
      const length = await writeAll(this.#file as FileHandle, buffers);
      this.bytes += length;
      written?.();
    });
    // The failure surfaces at a later `flush` or at `finish`, and no later block is written.
    write.catch(() => {});
    this.#writes.push(write);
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
