import { type Begin, isPosition, nameOf, secondOf } from './address.ts';
import { ConnectionFailure } from './connection.ts';
import type { RecordIdentity } from './decoder.ts';
import { dataStreamError } from './errors.ts';
import type { ResumePoint } from './position.ts';
import { type ReadContext, RecordStream } from './record-stream.ts';

/**
 * Connects, and reads up to and including the resume point's last record. A server that has lost the position may hang,
 * fail or begin elsewhere, and yet still hold the record. So firn asks by position, then by time, then from the earliest.
 */
export async function resume(context: ReadContext, resumePoint: ResumePoint): Promise<RecordStream> {
  const { last, previous } = resumePoint;
  const begins: Begin[] = [...(previous ? [{ pos: previous }] : []), { time: last.time }, 'earliest'];
  for (let index = 0; ; index++) {
    const begin = begins[index] as Begin;
    const result = await resumeFrom(context, resumePoint, begin);
    if (result instanceof RecordStream) return result;
    const how = isPosition(begin) ? 'by its time' : 'from the earliest';
    context.log.info({ reason: result.reason }, `looking for the last record read ${how}`);
  }
}

/** Returns a reason if another way to begin may find the record. From `earliest` it returns the stream or throws. */
async function resumeFrom(
  context: ReadContext,
  resumePoint: ResumePoint,
  begin: Begin,
): Promise<RecordStream | { reason: string }> {
  const { last } = resumePoint;
  let records: RecordStream | undefined;
  try {
    records = await RecordStream.open(context, begin);
    const miss = await seek(records, resumePoint, context.stream.timeoutMs);
    if (!miss) return records;
    const isGap = begin === 'earliest' || (miss.passed && !isPosition(begin));
    if (!isGap) {
      records.close();
      return { reason: `the last record read ${miss.reason}` };
    }
    reportGap(context, `The record at pos ${last.pos}, of ${secondOf(last.time)}, ${miss.reason}`);
    if (!miss.passed) records.isNew = (identity) => isLater(identity, resumePoint);
    return records;
  } catch (error) {
    records?.close();
    // A lost connection is no reason to read the whole trail from its earliest record.
    const anotherMayWork = error instanceof ConnectionFailure && (isPosition(begin) || error.how === 'refused');
    if (!anotherMayWork || begin === 'earliest') throw error;
    return { reason: error.message };
  }
}

/**
 * Reads up to the last record, and returns undefined if it came. `passed`: the server has gone beyond where it should
 * be.
 */
async function seek(records: RecordStream, resumePoint: ResumePoint, timeoutMs: number) {
  const { last } = resumePoint;
  for (let header = await records.nextIdentified(timeoutMs); header; header = await records.nextIdentified(timeoutMs)) {
    const { identity } = header;
    if (identity.pos === last.pos) {
      if (identity.digest === last.digest && identity.time === last.time && identity.xid === last.xid) return undefined;
      return { passed: true, reason: "has changed, so the trail was replaced or the stream's format was altered" };
    }
    if (isLater(identity, resumePoint)) {
      records.putBack(header);
      return { passed: true, reason: `is gone: the server goes on with one of ${secondOf(identity.time)}` };
    }
    records.skipped.add(identity);
  }
  return { passed: false, reason: 'did not come within firn.datastream.timeout, though the server answers pings' };
}

function isLater(identity: RecordIdentity, { last, latest }: ResumePoint): boolean {
  if (identity.time > latest) return true;
  const [csn = '', lastCsn = ''] = [identity.csn, last.csn];
  return /^\d+$/.test(csn) && /^\d+$/.test(lastCsn) && BigInt(csn) > BigInt(lastCsn);
}

/**
 * Connects after a position that the user gave. No known record can prove that there is no gap. But a server that lacks
 * the position may begin with its earliest record, and that is detected here.
 */
export async function beginAfter(context: ReadContext, pos: string): Promise<RecordStream> {
  const { stream, log } = context;
  const probe = await RecordStream.open(context, 'earliest');
  const earliest = await probe.nextIdentified(stream.timeoutMs).finally(() => probe.close());
  let records: RecordStream | undefined;
  try {
    records = await RecordStream.open(context, { pos });
    const first = await records.nextIdentified(stream.quietMs);
    if (first) records.putBack(first);
    else
      log.warn({ pos }, 'no record has come yet: either the source is quiet, or the server has purged this position');
    if (first && first.identity.pos === earliest?.identity.pos && first.identity.pos !== pos) {
      reportGap(context, `Asked for what follows pos ${pos}, the server began with its earliest record`);
    }
    return records;
  } catch (error) {
    records?.close();
    if (!(error instanceof ConnectionFailure) || error.how !== 'refused') throw error;
    const message = `The server does not have pos ${pos}. ${error.message}`;
    const fix = 'Check the position. If it has been purged, load the tables again and begin at a time.';
    throw dataStreamError('DATASTREAM_GAP', message, { place: nameOf(stream), fix });
  }
}

export function reportGap({ stream, log }: ReadContext, message: string): void {
  const place = nameOf(stream);
  if (!stream.allowGaps) throw dataStreamError('DATASTREAM_GAP', message, { place });
  log.warn({ code: 'DATASTREAM_GAP', place }, `${message}; going on, and changes may be missing`);
}
