import type { FirnError } from '../../../core/error.ts';
import type { SourceEvent } from '../../../core/event.ts';
import type { Head } from '../../formats/datastream.ts';
import { type Begin, nameOf } from './address.ts';
import { type Bookmark, positionOf } from './bookmark.ts';
import { dataStreamError } from './errors.ts';
import { Feed, type FeedContext } from './feed.ts';
import { LinkFailure } from './link.ts';
import { Recent } from './recent.ts';
import { beginAfter, resume } from './resume.ts';
import { Transactions } from './transactions.ts';

/** A connection that lasted this long was working, even if it brought nothing. */
const HEALTHY_MS = 60_000;

/** One read of a stream, over as many connections as it takes. */
export class Reader {
  readonly #context: FeedContext;
  readonly #once: boolean;
  readonly #transactions: Transactions;
  readonly #recent = new Recent();
  /** Where to connect until a record has been taken. */
  #begin: Begin = 'earliest';
  /** `--begin now` may land inside a transaction, whose rest is then not wanted. */
  #skipsRest = false;
  /** The bookmark that this connection began at. */
  #resumedAt: Bookmark | undefined;
  /** The `pos` of the record that may have been a repeat, and made firn connect again. */
  #doubted: string | undefined;
  /** With `once`: a commit after this time ends the read, so that a busy stream does not keep it going. */
  #deadline: number | undefined;

  constructor(context: FeedContext, from: Bookmark | Begin, once: boolean) {
    this.#context = context;
    this.#once = once;
    this.#transactions = new Transactions(context);
    if (typeof from === 'object' && 'last' in from) {
      this.#transactions.bookmark = from;
      this.#recent.add(from.last);
    } else this.#begin = from;
  }

  /** `isFirst`: nothing is stored yet. */
  async *events(isFirst: boolean): AsyncGenerator<readonly SourceEvent[]> {
    const { clock, log } = this.#context;
    for (let store = isFirst; ; store = false) {
      const askedAt = clock.now();
      const feed = await this.#connect();
      try {
        const { serverTime = askedAt } = feed.link;
        if (this.#once) this.#deadline ??= (Math.max(askedAt, serverTime) + 1000) * 1000;
        if (this.#begin === 'now') {
          // Asked for again, `now` would be a later one. Of two clocks the earlier loses less.
          this.#begin = { time: Math.floor(Math.min(askedAt, serverTime) / 1000) * 1e6 };
          this.#skipsRest = true;
        }
        if (store && typeof this.#begin === 'object' && 'time' in this.#begin) {
          yield [{ kind: 'commit', position: positionOf(this.#begin), time: null, urgent: true }];
        }
        if ((yield* this.#follow(feed)) === 'done') return;
      } catch (error) {
        yield this.#transactions.drain();
        // The loop's retries are for a server that is down. To go through them now would drop the open transaction.
        const worked = this.#transactions.bookmark !== this.#resumedAt || clock.now() - askedAt > HEALTHY_MS;
        if (!(error instanceof LinkFailure) || !worked) throw error;
        log.warn({ code: error.code, place: error.place }, `${error.message}; connecting again`);
      } finally {
        this.#skipsRest = false;
        feed.close();
      }
    }
  }

  #connect(): Promise<Feed> {
    const [context, begin, { bookmark }] = [this.#context, this.#begin, this.#transactions];
    this.#resumedAt = bookmark;
    if (bookmark) return resume(context, bookmark);
    return typeof begin === 'object' && 'pos' in begin ? beginAfter(context, begin.pos) : Feed.open(context, begin);
  }

  async *#follow(feed: Feed): AsyncGenerator<readonly SourceEvent[], 'done' | 'doubt'> {
    const { stream, log } = this.#context;
    const transactions = this.#transactions;
    for (let quiet = false; ; ) {
      for (let head = feed.take(); head; head = feed.take()) {
        if (head.stamp && feed.isNew?.(head.stamp)) feed.isNew = undefined;
        const verdict = feed.isNew ? 'drop' : this.#judge(head, feed);
        if (verdict === 'doubt') return verdict;
        if (verdict === 'drop') continue;
        transactions.add(head);
        if (head.stamp) this.#recent.add(head.stamp);
      }
      if (quiet) transactions.settle();
      const events = transactions.drain();
      if (events.length > 0) yield events;
      if (this.#deadline !== undefined && (quiet || (transactions.committedTime ?? 0) > this.#deadline)) {
        if (quiet && transactions.open)
          log.warn({}, 'The last transaction is unfinished, so it is left for the next run');
        return 'done';
      }
      // With nothing to settle, quiet only sets the pace of the pings.
      quiet = !(await feed.refill(
        this.#once || transactions.open === 'grouped' ? stream.quietMs : stream.timeoutMs / 3,
      ));
    }
  }

  #judge({ stamp, boundary }: Head, feed: Feed): 'take' | 'drop' | 'doubt' {
    const { bookmark } = this.#transactions;
    const begin = this.#begin;
    if (!stamp) return bookmark || begin === 'earliest' ? 'take' : 'drop';
    const seen = this.#recent.digestAt(stamp.pos) ?? feed.repeats.digestAt(stamp.pos);
    if (seen === stamp.digest) return 'drop';
    if (seen !== undefined) throw this.#fault('DATASTREAM_PROTOCOL', `Two different records have the pos ${stamp.pos}`);
    if (typeof begin === 'object' && 'pos' in begin && begin.pos === stamp.pos) {
      if (!bookmark) return 'drop';
      throw this.#fault('DATASTREAM_GAP', `Asked for what follows pos ${stamp.pos}, the server began before it`);
    }
    if (bookmark) {
      // Either a clock went back or the server did, beyond memory. If a resume leads to it again, it was the clock.
      const wentBack = stamp.time < bookmark.last.time && !this.#recent.covers(stamp.time);
      if (!wentBack || (bookmark === this.#resumedAt && stamp.pos === this.#doubted)) return 'take';
      this.#doubted = stamp.pos;
      return 'doubt';
    }
    const inside = boundary === 'middle' || boundary === 'last';
    if (this.#skipsRest) return inside ? 'drop' : 'take';
    if (typeof begin === 'object' && 'time' in begin && stamp.time < begin.time) return 'drop';
    if (inside) this.#context.log.warn({ pos: stamp.pos }, 'the stream begins inside a transaction');
    return 'take';
  }

  #fault(code: 'DATASTREAM_PROTOCOL' | 'DATASTREAM_GAP', message: string): FirnError {
    return dataStreamError(code, message, { place: nameOf(this.#context.stream) });
  }
}
