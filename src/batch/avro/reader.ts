import { type FileHandle, open } from 'node:fs/promises';
import type { Codec } from '../../core/copy-block.ts';
import { FirnError } from '../../core/error.ts';
import { CODECS } from './codec.ts';
import { MAGIC, SYNC_BYTES } from './container.ts';

export interface Block {
  readonly records: number;
  /** The records' cells, one after another. */
  readonly cells: Buffer;
}

/** Reads back the blocks of a staged Avro file. */
export async function* readBlocks(path: string): AsyncGenerator<Block> {
  const file = await open(path);
  try {
    const input = new Input(file, path, (await file.stat()).size);
    if (!(await input.bytes(MAGIC.length)).equals(MAGIC)) throw input.damaged();
    const metadata = new Map<string, string>();
    for (let entries = await input.long(); entries > 0; entries--) metadata.set(await input.text(), await input.text());
    await input.long();
    const sync = await input.bytes(SYNC_BYTES);
    const { expand } = CODECS[metadata.get('avro.codec') as Codec];
    while (!input.ended) {
      const records = await input.long();
      const data = await input.bytes((await input.long()) + SYNC_BYTES);
      if (!data.subarray(-SYNC_BYTES).equals(sync)) throw input.damaged();
      yield { records, cells: await expand(data.subarray(0, -SYNC_BYTES)) };
    }
  } finally {
    await file.close();
  }
}

class Input {
  readonly #file: FileHandle;
  readonly #path: string;
  readonly #size: number;
  #at = 0;
  /** Bytes already read from `#at` on. */
  #ahead: Buffer = Buffer.alloc(0);

  constructor(file: FileHandle, path: string, size: number) {
    this.#file = file;
    this.#path = path;
    this.#size = size;
  }

  get ended(): boolean {
    return this.#at === this.#size;
  }

  async bytes(length: number): Promise<Buffer> {
    if (this.#at + length > this.#size) throw this.damaged();
    if (this.#ahead.length < length) {
      const buffer = Buffer.allocUnsafe(Math.min(length + 16384, this.#size - this.#at));
      const { bytesRead } = await this.#file.read(buffer, 0, buffer.length, this.#at);
      if (bytesRead < buffer.length) throw this.damaged();
      this.#ahead = buffer;
    }
    const bytes = this.#ahead.subarray(0, length);
    this.#ahead = this.#ahead.subarray(length);
    this.#at += length;
    return bytes;
  }

  async long(): Promise<number> {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = (await this.bytes(1))[0] as number;
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return Math.floor(value / 2);
    }
  }

  async text(): Promise<string> {
    return (await this.bytes(await this.long())).toString();
  }

  damaged(): FirnError {
    return new FirnError('SCRATCH_FAILED', 'a staged file is damaged', { place: this.#path });
  }
}
