import { copyShared } from '../../../core/bytes.ts';
import { digest, digestOf } from '../../formats/digest.ts';
import type { FileContent } from './file-content.ts';

export const MAX_RECORD_BYTES = 200 << 20;
/** A position's fingerprint covers this much of the file's start, and this much before the position itself. */
export const HEAD_BYTES = 1024;
export const TAIL_BYTES = 768;
const USUAL_SIZE = 1 << 20;

/** The part of a file's content that has been read and not yet used: `bytes[at, end)`. */
export class ReadBuffer {
  bytes = Buffer.allocUnsafeSlow(USUAL_SIZE);
  at = 0;
  end = 0;
  /** The first bytes of the content. */
  head = Buffer.alloc(0);
  /** Content past this offset is left out. */
  limit = Number.POSITIVE_INFINITY;
  readonly content: FileContent;
  /** What `fill` reads: the content, or something that reads it ahead. */
  chunks: Pick<FileContent, 'read'>;
  /** Where in `bytes` the chunk that was read last begins. */
  chunkStart = 0;
  #view = new DataView(this.bytes.buffer);
  /** The offset of `bytes[0]` in the content. */
  #base = 0;

  constructor(content: FileContent) {
    this.content = this.chunks = content;
  }

  get offset(): number {
    return this.#base + this.at;
  }

  get pending(): number {
    return this.end - this.at;
  }

  /**
   * Reads more, and returns whether there was any. The pending bytes are an incomplete record, which will be parsed
   * again from its start. Reading until they have doubled keeps the work on a huge record linear.
   */
  async fill(): Promise<boolean> {
    const had = this.pending;
    const wanted = Math.min(had * 2, MAX_RECORD_BYTES);
    do {
      const room = this.limit - this.#base - this.end;
      const chunk = room > 0 ? await this.chunks.read() : null;
      if (!chunk) break;
      this.#append(chunk.subarray(0, Math.min(room, chunk.length)));
    } while (this.pending <= wanted);
    return this.pending > had;
  }

  /** Moves on to `offset`, and says whether the content reaches it. */
  async skipTo(offset: number): Promise<boolean> {
    while (this.head.length < Math.min(offset, HEAD_BYTES)) if (!(await this.fill())) return false;
    if (this.content.plain && offset - TAIL_BYTES > this.#base + this.end) {
      this.#base = offset - TAIL_BYTES;
      this.at = this.end = 0;
      this.content.file.seek(this.#base);
    }
    while (this.#base + this.end < offset) {
      this.at = this.end;
      if (!(await this.fill())) return false;
    }
    this.at = offset - this.#base;
    return true;
  }

  headDigest(): number {
    return digestOf(this.head.subarray(0, Math.min(this.offset, HEAD_BYTES)));
  }

  /** A checksum of the bytes just before `offset`, leaving out any before `floor`. */
  tailDigest(floor: number): number {
    return digest(this.#view, this.at - Math.min(TAIL_BYTES, this.offset - floor), this.at);
  }

  #append(chunk: Buffer): void {
    if (this.head.length < HEAD_BYTES) {
      this.head = Buffer.concat([this.head, chunk.subarray(0, HEAD_BYTES - this.head.length)]);
    }
    const from = Math.max(0, this.at - TAIL_BYTES);
    const needed = this.end - from + chunk.length;
    const size = this.bytes.length;
    const resize = needed > size || (size > USUAL_SIZE && needed * 8 < size);
    const target = resize ? Buffer.allocUnsafeSlow(Math.max(USUAL_SIZE, needed * 2)) : this.bytes;
    if (resize || from > 0) this.bytes.copy(target, 0, from, this.end);
    if (resize) this.#view = new DataView(target.buffer);
    this.bytes = target;
    this.#base += from;
    this.at -= from;
    this.chunkStart = this.end - from;
    this.end = copyShared(chunk, target, this.chunkStart);
  }
}
