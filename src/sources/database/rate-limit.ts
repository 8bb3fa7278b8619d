import type { Clock } from '../../core/clock.ts';
import { type CopiedChunk, rowsIn } from '../../core/copy-block.ts';

/** Rows pass in pieces of at most this many seconds' worth, so that a low rate is a steady one. */
const PIECE_SECONDS = 0.1;

/** Limits the rows per second that all the copies of one read take together. */
export class RateLimit {
  readonly #rowsPerSecond: number | undefined;
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  /** When the rows so far will have used up their time. */
  #freeAt = 0;

  constructor(rowsPerSecond: number | undefined, clock: Clock, signal: AbortSignal) {
    this.#rowsPerSecond = rowsPerSecond;
    this.#clock = clock;
    this.#signal = signal;
  }

  /** The same rows, no faster than the limit. */
  pace(chunks: AsyncIterable<CopiedChunk>): AsyncIterable<CopiedChunk> {
    return this.#rowsPerSecond === undefined ? chunks : this.#paced(chunks, this.#rowsPerSecond);
  }

  /** Resolves once the rows before these have used up their time. */
  readonly admit = async (rows: number): Promise<void> => {
    if (this.#rowsPerSecond === undefined) return;
    const now = this.#clock.now();
    const startAt = Math.max(this.#freeAt, now);
    this.#freeAt = startAt + (1000 * rows) / this.#rowsPerSecond;
    if (startAt > now) await this.#clock.sleep(startAt - now, this.#signal);
  };

  async *#paced(chunks: AsyncIterable<CopiedChunk>, rowsPerSecond: number): AsyncGenerator<CopiedChunk> {
    const pieceRows = Math.ceil(rowsPerSecond * PIECE_SECONDS);
    for await (const chunk of chunks) {
      const rows = rowsIn(chunk);
      for (let at = 0; at < rows.length; at += pieceRows) {
        const piece = rows.slice(at, at + pieceRows);
        await this.admit(piece.length);
        yield piece;
      }
    }
  }
}
