import type { Log } from '../../../core/log.ts';
import { scrub } from '../../../core/secrets.ts';
import type { Begin } from './address.ts';
import { type ConnectionContext, ConnectionFailure, StreamConnection } from './connection.ts';
import { type DataStreamJson, type RecordHeader, type RecordIdentity, ServerError } from './decoder.ts';
import { RecentRecords } from './recent-records.ts';

export interface ReadContext extends ConnectionContext {
  readonly decoder: DataStreamJson;
  readonly log: Log;
}

/** The records of one connection. All record streams share a decoder, so only one may be read at a time. */
export class RecordStream {
  readonly connection: StreamConnection;
  /** Set while the server may still send records that were read before. Records that fail this test are dropped. */
  isNew: ((identity: RecordIdentity) => boolean) | undefined;
  /**
   * The records that were skipped on the way to the resume point. They are duplicates, provided that point was found.
   */
  readonly skipped = new RecentRecords();
  readonly #context: ReadContext;
  #held: RecordHeader | undefined;
  #warned = false;

  static async open(context: ReadContext, begin: Begin): Promise<RecordStream> {
    return new RecordStream(context, await StreamConnection.open(context, begin));
  }

  private constructor(context: ReadContext, connection: StreamConnection) {
    this.#context = context;
    this.connection = connection;
    context.decoder.open(Buffer.alloc(0));
  }

  /** The next record of the current message. Decode it before taking another. */
  take(): RecordHeader | undefined {
    const held = this.#held;
    this.#held = undefined;
    try {
      return held ?? this.#context.decoder.next();
    } catch (error) {
      if (!(error instanceof ServerError)) throw error;
      const message = `The server sent no record, but ${error.message}`;
      throw new ConnectionFailure('refused', 'DATASTREAM_UNAVAILABLE', message, this.#context.stream);
    }
  }

  putBack(header: RecordHeader): void {
    this.#held = header;
  }

  /** Waits for another message. False if the server is quiet. */
  async refill(quietMs: number): Promise<boolean> {
    const { decoder, log, clock } = this.#context;
    for (let left = quietMs; ; ) {
      const began = clock.now();
      const message = await this.connection.next(Math.max(left, 0));
      if (!message) return false;
      if (!decoder.open(message) && !this.#warned) {
        this.#warned = true;
        log.warn({ text: scrub(message.toString()).slice(0, 200) }, 'the server sent a message that holds no records');
      }
      this.#held = this.take();
      if (this.#held) return true;
      // Keep-alive messages do not restart the wait, or the server would never count as quiet.
      left -= clock.now() - began;
    }
  }

  /** The next record that has a position, or undefined if the server is quiet. */
  async nextIdentified(quietMs: number) {
    do {
      for (let header = this.take(); header; header = this.take())
        if (header.identity) return { ...header, identity: header.identity };
    } while (await this.refill(quietMs));
    return undefined;
  }

  close(): void {
    this.connection.close();
  }
}
