import pRetry from 'p-retry';
import type { Clock } from '../../../core/clock.ts';
import { asFirnError } from '../../../core/error.ts';
import type { Log } from '../../../core/log.ts';
import type { ChannelAddress, ChannelWriter } from '../ingest/client.ts';
import type { Channels } from '../streaming/channels.ts';

const SEND_EVERY_MS = 500;
const RETRY = { retries: Number.POSITIVE_INFINITY, minTimeout: 500, maxTimeout: 30_000 };
/** In characters, which take up to three bytes each. */
const CHUNK_LENGTH = 650_000;

interface Chunk {
  readonly lines: string;
  /** The number of its last journal row. */
  readonly lastRow: number;
  /** The offset token under which the open channel has taken it. */
  token?: number;
}

export interface SenderOptions {
  readonly channels: Channels;
  readonly address: ChannelAddress;
  readonly clock: Clock;
  readonly log: Log;
}

/**
 * Streams journal rows in the background, and never fails the pipeline. It keeps each row until Snowflake has committed
 * it or a merge has passed it, and after any fault sends all of them again. The views ignore a row that comes twice.
 */
export class JournalSender {
  /** The characters that it holds. */
  waiting = 0;
  readonly #options: SenderOptions;
  readonly #closing = new AbortController();
  #chunks: Chunk[] = [];
  #running: Promise<void> | undefined;

  constructor(options: SenderOptions) {
    this.#options = options;
  }

  /** `collect` is called before each round of requests, and may `add` rows. */
  start(collect: () => void): void {
    const { signal } = this.#closing;
    const onFailedAttempt = ({ error }: { error: Error }) => {
      if (signal.aborted) return;
      const { code, message, fix } = asFirnError(error);
      this.#options.log.warn({ code, fix }, `${message}; the live views wait while firn tries again`);
    };
    // It rejects only when it is closed. p-retry would give up at a TypeError, so every error is made one of firn's.
    const stream = () => this.#stream(collect).catch((error) => Promise.reject(asFirnError(error)));
    this.#running = pRetry(stream, { ...RETRY, signal, onFailedAttempt }).catch(() => {});
  }

  /** `first` is the number of the first line. */
  add(lines: readonly string[], first: number): void {
    let text = '';
    for (const [index, line] of lines.entries()) {
      text += line;
      if (text.length < CHUNK_LENGTH && index < lines.length - 1) continue;
      this.#chunks.push({ lines: text, lastRow: first + index });
      this.waiting += text.length;
      text = '';
    }
  }

  discardUpTo(mark: number): void {
    this.#keep(({ lastRow }) => lastRow > mark);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#options.channels.close();
    await this.#running;
  }

  async #stream(collect: () => void): Promise<void> {
    const { channels, address, clock } = this.#options;
    const { signal } = this.#closing;
    const writer = await this.#open();
    let token = writer.token ?? 0;
    for (const chunk of this.#chunks) chunk.token = undefined;
    while (!signal.aborted) {
      const pause = clock.sleep(SEND_EVERY_MS, signal);
      collect();
      for (const chunk of this.#chunks.filter((each) => each.token === undefined)) {
        token++;
        await writer.send({ first: token, last: token, lines: Buffer.from(chunk.lines) });
        chunk.token = token;
      }
      if (this.#chunks.length > 0) {
        const committed = await channels.committedToken(address);
        this.#keep((chunk) => chunk.token === undefined || chunk.token > committed);
      }
      await pause;
    }
  }

  /** A channel's count of dropped rows lasts as long as the channel, so one that has dropped any is made anew. */
  async #open(): Promise<ChannelWriter> {
    const { channels, address } = this.#options;
    const writer = await channels.open(undefined, address);
    if (!writer.fault) return writer;
    await channels.release(undefined, address);
    return channels.open(undefined, address);
  }

  #keep(isNeeded: (chunk: Chunk) => boolean): void {
    this.#chunks = this.#chunks.filter(isNeeded);
    this.waiting = this.#chunks.reduce((sum, { lines }) => sum + lines.length, 0);
  }
}
