import type { Log } from '../../../core/log.ts';
import { scrub } from '../../../core/secrets.ts';
import { type DataStreamJson, type Head, ServerComplaint, type Stamp } from '../../formats/datastream.ts';
import type { Begin } from './address.ts';
import { Link, type LinkContext, LinkFailure } from './link.ts';
import { Recent } from './recent.ts';

export interface FeedContext extends LinkContext {
  readonly decoder: DataStreamJson;
  readonly log: Log;
}

/** The records of one connection. Feeds share a decoder, so only one may be read at a time. */
export class Feed {
  readonly link: Link;
  /** Set if the server may yet send records that were read before: they are those that this test fails. */
  isNew: ((stamp: Stamp) => boolean) | undefined;
  /** What it sent before the last record read. Only if that record then came are these known to be repeats. */
  readonly repeats = new Recent();
  readonly #context: FeedContext;
  #held: Head | undefined;
  #warned = false;

  static async open(context: FeedContext, begin: Begin): Promise<Feed> {
    return new Feed(context, await Link.open(context, begin));
  }

  private constructor(context: FeedContext, link: Link) {
    this.#context = context;
    this.link = link;
    context.decoder.open(Buffer.alloc(0));
  }

  /** The next record of the message in hand. It must be decoded before another is taken. */
  take(): Head | undefined {
    const held = this.#held;
    this.#held = undefined;
    try {
      return held ?? this.#context.decoder.next();
    } catch (error) {
      if (!(error instanceof ServerComplaint)) throw error;
      const message = `The server sent no record, but ${error.message}`;
      throw new LinkFailure('refused', 'DATASTREAM_UNAVAILABLE', message, this.#context.stream);
    }
  }

  putBack(head: Head): void {
    this.#held = head;
  }

  /** Waits for another message. False if the server is quiet. */
  async refill(quietMs: number): Promise<boolean> {
    const { decoder, log, clock } = this.#context;
    for (let left = quietMs; ; ) {
      const began = clock.now();
      const message = await this.link.next(Math.max(left, 0));
      if (!message) return false;
      if (!decoder.open(message) && !this.#warned) {
        this.#warned = true;
        log.warn({ text: scrub(message.toString()).slice(0, 200) }, 'the server sent a message that holds no records');
      }
      this.#held = this.take();
      if (this.#held) return true;
      // Messages that only keep the connection alive must not put off the quiet for ever.
      left -= clock.now() - began;
    }
  }

  /** The next record that has a position, or undefined if the server is quiet. */
  async stamped(quietMs: number) {
    do {
      for (let head = this.take(); head; head = this.take()) if (head.stamp) return { ...head, stamp: head.stamp };
    } while (await this.refill(quietMs));
    return undefined;
  }

  close(): void {
    this.link.close();
  }
}
