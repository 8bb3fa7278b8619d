import type { Stamp } from '../../formats/datastream.ts';
import { type Begin, nameOf, secondOf } from './address.ts';
import type { Bookmark } from './bookmark.ts';
import { dataStreamError } from './errors.ts';
import { Feed, type FeedContext } from './feed.ts';
import { LinkFailure } from './link.ts';

/**
 * Connects, and reads up to and including the bookmark's last record. Whatever the server sends before that is a
 * repeat. A server that has lost the position may hang, fail or begin elsewhere, and may still hold the record, so it
 * is asked again by time, and then for all it has.
 */
export async function resume(context: FeedContext, bookmark: Bookmark): Promise<Feed> {
  const { last, previous } = bookmark;
  const begins: Begin[] = [...(previous ? [{ pos: previous }] : []), { time: last.time }, 'earliest'];
  for (let attempt = 0; ; attempt++) {
    const begin = begins[attempt] as Begin;
    const byPosition = typeof begin === 'object' && 'pos' in begin;
    let feed: Feed | undefined;
    let reason: string;
    try {
      feed = await Feed.open(context, begin);
      const miss = await seek(feed, bookmark, context.stream.timeoutMs);
      if (!miss) return feed;
      if (begin === 'earliest' || (miss.passed && !byPosition)) {
        reportGap(context, `The record at pos ${last.pos}, of ${secondOf(last.time)}, ${miss.reason}`);
        if (!miss.passed) feed.isNew = (stamp) => isLater(stamp, bookmark);
        return feed;
      }
      reason = `the last record read ${miss.reason}`;
    } catch (error) {
      feed?.close();
      // A bad network must not cost a reading of the whole trail.
      const mayHelp = error instanceof LinkFailure && (byPosition || error.how === 'refused');
      if (!mayHelp || begin === 'earliest') throw error;
      reason = error.message;
    }
    feed?.close();
    context.log.info(
      { reason },
      `looking for the last record read ${byPosition ? 'by its time' : 'from the earliest'}`,
    );
  }
}

/** Undefined once the record has come. `passed`: the server has gone beyond its place. */
async function seek(feed: Feed, bookmark: Bookmark, timeoutMs: number) {
  const { last } = bookmark;
  for (let head = await feed.stamped(timeoutMs); head; head = await feed.stamped(timeoutMs)) {
    const { stamp } = head;
    if (stamp.pos === last.pos) {
      if (stamp.digest === last.digest && stamp.time === last.time && stamp.xid === last.xid) return undefined;
      return { passed: true, reason: "has changed, so the trail was replaced or the stream's format was altered" };
    }
    if (isLater(stamp, bookmark)) {
      feed.putBack(head);
      return { passed: true, reason: `is gone: the server goes on with one of ${secondOf(stamp.time)}` };
    }
    feed.repeats.add(stamp);
  }
  return { passed: false, reason: 'did not come within firn.datastream.timeout, though the server answers pings' };
}

function isLater(stamp: Stamp, { last, latest }: Bookmark): boolean {
  if (stamp.time > latest) return true;
  const [csn = '', lastCsn = ''] = [stamp.csn, last.csn];
  return /^\d+$/.test(csn) && /^\d+$/.test(lastCsn) && BigInt(csn) > BigInt(lastCsn);
}

/**
 * Connects after a position that the user gave. No record is known there to prove it by, but a server that falls back
 * on its earliest record gives itself away by beginning with it.
 */
export async function beginAfter(context: FeedContext, pos: string): Promise<Feed> {
  const { stream, log } = context;
  const probe = await Feed.open(context, 'earliest');
  const earliest = await probe.stamped(stream.timeoutMs).finally(() => probe.close());
  let feed: Feed | undefined;
  try {
    feed = await Feed.open(context, { pos });
    const first = await feed.stamped(stream.quietMs);
    if (first) feed.putBack(first);
    else
      log.warn({ pos }, 'no record has come yet: either the source is quiet, or the server has purged this position');
    if (first && first.stamp.pos === earliest?.stamp.pos && first.stamp.pos !== pos) {
      reportGap(context, `Asked for what follows pos ${pos}, the server began with its earliest record`);
    }
    return feed;
  } catch (error) {
    feed?.close();
    if (!(error instanceof LinkFailure) || error.how !== 'refused') throw error;
    const message = `The server does not have pos ${pos}. ${error.message}`;
    const fix = 'Check the position. If it has been purged, load the tables again and begin at a time.';
    throw dataStreamError('DATASTREAM_GAP', message, { place: nameOf(stream), fix });
  }
}

function reportGap({ stream, log }: FeedContext, message: string): void {
  const place = nameOf(stream);
  if (!stream.allowGaps) throw dataStreamError('DATASTREAM_GAP', message, { place });
  log.warn({ code: 'DATASTREAM_GAP', place }, `${message}; going on, and changes may be missing`);
}
