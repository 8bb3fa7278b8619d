/*
 * The rejects table is a stored format, and has no column that says what firn put in place of a bad value, or whether
 * ORIGINAL is all of it. Only the text in REASON tells. Coercing the value again cannot, as the column's type has
 * usually been changed by the time of a replay. So the phrases below are part of that format, and this is the only
 * file that reads them.
 */
import type { Reject } from '../../core/batch.ts';

const PIECE = /\(part \d+ of \d+\)$/;
const ROUNDED = /^rounded to fit/;
const STORED_AS_NULL = /^(too large for|longer than|not a (number|date|time) that|\S+ cannot hold its time)/;

type RejectText = Pick<Reject, 'reason' | 'original'>;

export interface RejectedValue {
  /** The source's value, whole. */
  readonly text: string;
  /** What firn wrote to the target in its place. */
  readonly storedAs: 'null' | 'rounded';
}

/** Whether the original was too long for one row of the rejects table, and this row has only a part of it. */
export function isPiece({ reason }: RejectText): boolean {
  return PIECE.test(reason);
}

/** The value in a reject of kind `value`. Undefined if the original may be something else, such as hexadecimal. */
export function decodeValueReject(reject: RejectText): RejectedValue | undefined {
  if (isPiece(reject)) return undefined;
  if (ROUNDED.test(reject.reason)) return { text: reject.original, storedAs: 'rounded' };
  return STORED_AS_NULL.test(reject.reason) ? { text: reject.original, storedAs: 'null' } : undefined;
}
