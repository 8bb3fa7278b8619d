import { type Cipher, createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { appendFileSync, createReadStream, mkdirSync, rmSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { asScratchError, FirnError } from '../../core/error.ts';

const BLOCK = 64 * 1024;
const CIPHER = 'aes-256-ctr';

/**
 * Holds the log of a table that is being copied, in a scratch file, until the copy can take it. The log is raw, with
 * any excluded or hashed column in it, so the file is encrypted under a key that exists only in this process's memory.
 */
export class Spool {
  readonly #path: string;
  readonly #key = randomBytes(32);
  readonly #nonce = randomBytes(16);
  #cipher: Cipher | undefined;
  #pending: Buffer[] = [];
  #size = 0;
  #written = 0;

  constructor(path: string) {
    this.#path = path;
  }

  /** Copies `bytes`, so that a few of them never keep a large buffer alive. */
  append(bytes: Buffer): void {
    this.#pending.push(Buffer.from(bytes));
    this.#size += bytes.length;
    if (this.#size < BLOCK) return;
    const flag = this.#cipher ? 'a' : 'w';
    this.#cipher ??= createCipheriv(CIPHER, this.#key, this.#nonce);
    const block = this.#cipher.update(Buffer.concat(this.#pending));
    try {
      if (flag === 'w') mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
      appendFileSync(this.#path, block, { mode: 0o600, flag });
    } catch (error) {
      throw asScratchError(error, this.#path);
    }
    this.#written += block.length;
    this.#pending = [];
    this.#size = 0;
  }

  /** All that was appended, in pieces that end anywhere. */
  async *read(): AsyncGenerator<Buffer> {
    if (this.#cipher) {
      const decipher = createDecipheriv(CIPHER, this.#key, this.#nonce);
      try {
        if (statSync(this.#path).size !== this.#written)
          throw new FirnError('SCRATCH_FAILED', 'a spool was changed while firn ran', { place: this.#path });
        for await (const block of createReadStream(this.#path, { highWaterMark: 4 * BLOCK }))
          yield decipher.update(block);
      } catch (error) {
        throw asScratchError(error, this.#path);
      }
    }
    yield Buffer.concat(this.#pending);
  }

  discard(): void {
    if (this.#cipher) rmSync(this.#path, { force: true });
  }
}
